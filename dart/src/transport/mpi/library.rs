//! Starting and aborting the MPI library, and asking about it.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::table::mpi;
use crate::base::error::{Result, error};
use crate::base::settings::ThreadLevel;
use crate::sys::deadline::Deadline;
use crate::sys::exit::exit_at_once;

/// Calls `MPI_Init_thread`. The `mpi` crate's `Universe` would finalize while unwinding, so it is
/// not used.
pub(crate) fn initialize(wanted: ThreadLevel) -> Result<()> {
    // Two threads may come here at once, as two tests of one binary do.
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    if CLAIMED.swap(true, SeqCst) || is_initialized() {
        return Err(error!(
            InvalidArgument,
            "MPI has been started before, and a process can do that only once. Call `run` once; \
             inside an MPI program use `Builder::run_on` or `run_on_handle`, and in tests `run_in_process`."
        ));
    }
    let abi = &mpi().abi;
    let required = match wanted {
        ThreadLevel::Single => abi.thread_funneled,
        ThreadLevel::Serialized => abi.thread_serialized,
        ThreadLevel::Multiple => abi.thread_multiple,
    };
    // SAFETY: MPI is not running yet, and it accepts null for the arguments.
    unsafe { mpi().MPI_Init_thread(null_mut(), null_mut(), required, &mut 0) }.check()
}

fn is_initialized() -> bool {
    let mut flag = 0;
    mpi().MPI_Initialized(&mut flag);
    flag != 0
}

pub(super) fn is_running() -> bool {
    is_initialized() && !super::finalize::is_finalized()
}

/// Ends the job with a failure. `MPI_Abort` can return, and can hang when a link is cut.
pub(crate) fn abort(may_call_mpi: bool, status: i32) -> ! {
    // MPICH's launcher drops what it has not yet forwarded of stderr, which has just been told the
    // cause.
    std::thread::sleep(Duration::from_millis(200));
    let _deadline = Deadline::set(Duration::from_secs(2), status, move || exit_at_once(status));
    if may_call_mpi {
        mpi().MPI_Abort(mpi().abi.comm_world, status);
    }
    exit_at_once(status)
}

/// Whether MPI's world has this rank alone. A program that has not called `MPI_Init` has no world.
pub(crate) fn is_alone() -> bool {
    let mut size = 0;
    if is_initialized() {
        mpi().MPI_Comm_size(mpi().abi.comm_world, &mut size);
    }
    size == 1
}

pub(crate) fn thread_level() -> ThreadLevel {
    let mut level = 0;
    mpi().MPI_Query_thread(&mut level);
    if level == mpi().abi.thread_multiple {
        ThreadLevel::Multiple
    } else if level == mpi().abi.thread_serialized {
        ThreadLevel::Serialized
    } else {
        ThreadLevel::Single
    }
}

/// Such as "Open MPI v4.1.4" or "MPICH Version: 4.0.2".
pub(crate) fn name() -> String {
    mpi().name()
}

/// Whether a receive from any rank may be posted before its message is known. On MPICH 5.0 over
/// UCX, one whose message has arrived already takes it and never ends. So all but the libraries
/// that are known to work probe first.
pub(super) fn can_receive_ahead() -> bool {
    ["Open MPI", "MPICH Version: 4.0"]
        .iter()
        .any(|known| name().starts_with(known))
}
