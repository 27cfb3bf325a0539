//! Learning of dead ranks from an MPI that lets the others live: Open MPI 5 under `--with-ft ulfm`.
//!
//! The calls are looked up at run time, because most MPIs lack them.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};

use mpi::ffi;

use super::comm::Comm;

type Acknowledge = unsafe extern "C" fn(ffi::MPI_Comm) -> c_int;
type Acknowledged = unsafe extern "C" fn(ffi::MPI_Comm, *mut ffi::MPI_Group) -> c_int;

#[derive(Clone, Copy)]
pub(super) struct Faults {
    acknowledge: Acknowledge,
    acknowledged: Acknowledged,
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a valid C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
        .filter(|address| !address.is_null())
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
        // SAFETY: the communicator is live, the groups are set before use, and both lists have
        // `count` entries.
        unsafe {
            let mut dead = ffi::RSMPI_GROUP_EMPTY;
            let mut all = ffi::RSMPI_GROUP_EMPTY;
            let mut count = 0;
            if (self.acknowledge)(comm.raw) != 0 || (self.acknowledged)(comm.raw, &mut dead) != 0 {
                return Vec::new();
            }
            ffi::MPI_Group_size(dead, &mut count);
            let (places, mut ranks): (Vec<c_int>, _) =
                ((0..count).collect(), vec![0; count as usize]);
            if count > 0 {
                ffi::MPI_Comm_group(comm.raw, &mut all);
                ffi::MPI_Group_translate_ranks(
                    dead,
                    count,
                    places.as_ptr(),
                    all,
                    ranks.as_mut_ptr(),
                );
                ffi::MPI_Group_free(&mut all);
            }
            if dead != ffi::RSMPI_GROUP_EMPTY {
                ffi::MPI_Group_free(&mut dead);
            }
            ranks.into_iter().map(|rank| rank as usize).collect()
        }
    }
}
