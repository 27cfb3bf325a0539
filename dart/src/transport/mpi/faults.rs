//! Learning of dead ranks from an MPI that lets the others live: Open MPI 5 under `--with-ft ulfm`.
//!
//! The calls are looked up at run time, because most MPIs lack them.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use super::comm::Comm;
use super::table::{Handle, mpi, symbol};

// Only Open MPI has them, and its handles are pointers.
type Acknowledge = extern "C" fn(Handle) -> c_int;
type Acknowledged = extern "C" fn(Handle, &mut Handle) -> c_int;

#[derive(Clone, Copy)]
pub(super) struct Faults {
    acknowledge: Acknowledge,
    acknowledged: Acknowledged,
}

/// `MPI_Finalize` starts with a fence that can wait for ever once two ranks have died. The units
/// have already taken leave of each other, so a fault-tolerant job skips it, as the MCA parameter
/// `async_mpi_finalize` would.
pub(super) fn skip_final_fence() {
    if let Some(flag) = Faults::find().and_then(|_| symbol(c"ompi_async_mpi_finalize")) {
        // SAFETY: the symbol is a C `bool` that only `MPI_Finalize` reads, later and on this
        // thread.
        unsafe { flag.cast::<bool>().write(true) };
    }
}

impl Faults {
    /// `None` unless the job was started with fault tolerance.
    pub fn find() -> Option<Self> {
        use std::mem::transmute;
        // SAFETY: in Open MPI these symbols are a C `bool` and functions of these types.
        unsafe {
            (*symbol(c"ompi_ftmpi_enabled")?.cast::<u8>() != 0).then_some(Faults {
                acknowledge: transmute::<*mut c_void, Acknowledge>(symbol(
                    c"MPIX_Comm_failure_ack",
                )?),
                acknowledged: transmute::<*mut c_void, Acknowledged>(symbol(
                    c"MPIX_Comm_failure_get_acked",
                )?),
            })
        }
    }

    /// All ranks known to be dead. Asking also lets probes for any source work again.
    pub fn dead_ranks(&self, comm: &Comm) -> Vec<usize> {
        let mpi = mpi();
        let mut dead = mpi.abi.group_empty;
        if (self.acknowledge)(comm.raw) != 0 || (self.acknowledged)(comm.raw, &mut dead) != 0 {
            return Vec::new();
        }
        let mut count = 0;
        mpi.MPI_Group_size(dead, &mut count);
        let places = Vec::from_iter(0..count);
        let mut ranks = vec![0; places.len()];
        if count > 0 {
            let mut all = Handle::default();
            mpi.MPI_Comm_group(comm.raw, &mut all);
            // SAFETY: both lists have `count` entries.
            unsafe {
                mpi.MPI_Group_translate_ranks(dead, count, places.as_ptr(), all, ranks.as_mut_ptr())
            };
            mpi.MPI_Group_free(&mut all);
        }
        if dead != mpi.abi.group_empty {
            mpi.MPI_Group_free(&mut dead);
        }
        ranks.into_iter().map(|rank| rank as usize).collect()
    }
}
