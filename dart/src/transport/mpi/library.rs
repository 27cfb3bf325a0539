//! Starting and aborting the MPI library, and asking about it.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use mpi::{Threading, ffi};

use super::code::check;
use crate::base::error::{Result, error};
use crate::base::settings::ThreadLevel;
use crate::sys::deadline::Deadline;
use crate::sys::exit::exit_at_once;

/// Calls `MPI_Init_thread`. The `mpi` crate's `Universe` would finalize while unwinding, so it is
/// not used.
pub(crate) fn initialize(wanted: ThreadLevel) -> Result<()> {
    // Two threads may come here at once, as two tests of one binary do.
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    if CLAIMED.swap(true, SeqCst) || mpi::environment::is_initialized() {
        return Err(error!(
            InvalidArgument,
            "MPI has been started before, and a process can do that only once. Call `run` once; \
             inside an MPI program use `Builder::run_on`, and in tests `run_in_process`."
        ));
    }
    let mut provided = 0;
    // SAFETY: MPI is not running yet, and it accepts null for the arguments.
    let code = unsafe {
        let required = match wanted {
            ThreadLevel::Single => ffi::RSMPI_THREAD_FUNNELED,
            ThreadLevel::Serialized => ffi::RSMPI_THREAD_SERIALIZED,
            ThreadLevel::Multiple => ffi::RSMPI_THREAD_MULTIPLE,
        };
        ffi::MPI_Init_thread(
            std::ptr::null_mut(),
            std::ptr::null_mut(),
            required,
            &mut provided,
        )
    };
    check(code, "MPI_Init_thread")
}

/// Ends the job with a failure. `MPI_Abort` can return, and can hang when a link is cut.
pub(crate) fn abort(may_call_mpi: bool, status: i32) -> ! {
    // MPICH's launcher drops what it has not yet forwarded of stderr, which has just been told the
    // cause.
    std::thread::sleep(Duration::from_millis(200));
    let _deadline = Deadline::set(Duration::from_secs(2), status, move || exit_at_once(status));
    if may_call_mpi {
        // SAFETY: any thread that may call MPI may abort.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status) };
    }
    exit_at_once(status)
}

/// Whether MPI's world has this rank alone. A program that uses only MPI's sessions has no world.
pub(crate) fn is_alone() -> bool {
    mpi::environment::is_initialized() && SimpleCommunicator::world().size() == 1
}

pub(crate) fn thread_level() -> ThreadLevel {
    match mpi::environment::threading_support() {
        Threading::Multiple => ThreadLevel::Multiple,
        Threading::Serialized => ThreadLevel::Serialized,
        Threading::Single | Threading::Funneled => ThreadLevel::Single,
    }
}

/// Such as "Open MPI v4.1.4" or "MPICH Version: 4.0.2".
pub(crate) fn name() -> String {
    let version = mpi::environment::library_version().unwrap_or_default();
    version
        .split([',', '\n', '\0'])
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// Whether a receive from any rank may be posted before its message is known. On MPICH 5.0 over
/// UCX, one whose message has arrived already takes it and never ends. So all but the libraries
/// that are known to work probe first.
pub(super) fn can_receive_ahead() -> bool {
    ["Open MPI", "MPICH Version: 4.0"]
        .iter()
        .any(|known| name().starts_with(known))
}
