//! Starting and ending the MPI library, and asking about it.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use mpi::{Threading, ffi};

use super::code::check;
use super::comm::Operation;
use crate::base::error::{Result, error};
use crate::base::settings::ThreadLevel;
use crate::machine::exit::Deadline;

/// Calls `MPI_Init_thread`. The `mpi` crate's `Universe` would finalize while unwinding, so it is not used.
pub(crate) fn initialize(wanted: ThreadLevel) -> Result<()> {
    // Two threads may come here at once, as two tests of one binary do.
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    if CLAIMED.swap(true, SeqCst) || mpi::environment::is_initialized() {
        return Err(error!(
            InvalidArgument,
            "MPI has been started before, and a process can do that only once. Call `run` once; inside an MPI program \
             use `Builder::run_on`, and in tests `run_in_process`."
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
        ffi::MPI_Init_thread(std::ptr::null_mut(), std::ptr::null_mut(), required, &mut provided)
    };
    check(code, "MPI_Init_thread")
}

/// An error would otherwise abort the job.
fn return_errors() {
    // SAFETY: MPI is running, and these are its own communicators.
    unsafe {
        ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_WORLD, ffi::RSMPI_ERRORS_RETURN);
        ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_SELF, ffi::RSMPI_ERRORS_RETURN);
    }
}

/// Collective: a barrier of the world that leaves the cores to the ranks that are still at work.
pub(crate) fn await_all_ranks() -> Result<()> {
    // Some ranks may be dead, and `finalize` waits for none.
    if super::network::survives_failures() {
        return Ok(());
    }
    return_errors();
    // SAFETY: the network has closed, so no other thread of ours calls MPI.
    let begin = |_, request| unsafe { ffi::MPI_Ibarrier(ffi::RSMPI_COMM_WORLD, request) };
    let mut barrier = Operation::start(Default::default(), "MPI_Ibarrier", begin)?;
    while barrier.test()?.is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Collective, after the network has closed. It may hang.
pub(crate) fn finalize() -> Result<()> {
    return_errors();
    super::faults::skip_final_fence();
    // Over TCP, MPICH 4 closes each connection with a handshake, then stops answering. A rank that is still polling
    // lets a quicker one get that far, and then waits for it for ever. Starting together after a silence makes that rare.
    if name().starts_with("MPICH Version: 4.") {
        // SAFETY: every rank of the world is on its way here, and no other thread of ours calls MPI.
        check(unsafe { ffi::MPI_Barrier(ffi::RSMPI_COMM_WORLD) }, "MPI_Barrier")?;
        std::thread::sleep(Duration::from_millis(100));
    }
    // SAFETY: no other thread of ours calls MPI once the network has closed.
    match unsafe { ffi::MPI_Finalize() } {
        0 => Ok(()),
        // MPI can no longer be asked what the code means.
        code => Err(error!(Transport, "MPI_Finalize returned the error code {code}")),
    }
}

/// Ends the job with a failure. `MPI_Abort` can return, and can hang when a link is cut.
pub(crate) fn abort(may_call_mpi: bool) -> ! {
    // MPICH's launcher drops what it has not yet forwarded of stderr, which has just been told the cause.
    std::thread::sleep(Duration::from_millis(200));
    let _deadline = Deadline::set(Duration::from_secs(2), 1, || ());
    // SAFETY: any thread that may call MPI may abort, and `_exit` runs no code of the process.
    unsafe {
        if may_call_mpi {
            ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1);
        }
        libc::_exit(1)
    }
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
    version.split([',', '\n', '\0']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether our tests have seen dynamic windows work across hosts on this MPI.
pub(crate) fn has_tested_rma() -> bool {
    let name = name();
    let major = name.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok());
    matches!((name.split(' ').next(), major), (Some("Open"), Some(5)) | (Some("MPICH"), Some(4 | 5)))
}

/// Whether a receive from any rank may be posted before its message is known. On MPICH 5.0 over UCX, one whose message
/// has arrived already takes it and never ends. So all but the libraries that are known to work probe first.
pub(super) fn can_receive_ahead() -> bool {
    ["Open MPI", "MPICH Version: 4.0"].iter().any(|known| name().starts_with(known))
}

static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// Stops the thread that is closing the network. If it polled on, Open MPI 5 would abort the job when a rank exits.
pub(crate) fn give_up_closing() {
    HAS_GIVEN_UP.store(true, SeqCst);
}

pub(super) fn check_not_given_up() -> Result<()> {
    if HAS_GIVEN_UP.load(SeqCst) { Err(error!(Timeout, "the network did not close in time.")) } else { Ok(()) }
}
