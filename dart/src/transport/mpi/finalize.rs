//! Ending the MPI library. The network has closed by now, so no other thread of ours calls MPI.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::time::Duration;

use mpi::ffi;

use super::code::check;
use super::comm::Operation;
use super::{faults, library, network};
use crate::base::error::{Result, error};
use crate::sync::clock::Clock;

/// Over TCP, MPICH 4 closes each connection with a handshake, then stops answering. A rank that is
/// still polling lets a quicker one get that far, and then waits for it for ever.
pub(crate) fn is_known_to_hang() -> bool {
    library::name().starts_with("MPICH Version: 4.") && !library::is_alone()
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
pub(crate) fn await_all_ranks(patience: Duration) -> Result<()> {
    // Some ranks may be dead, and `finalize` waits for none.
    if network::survives_failures() {
        return Ok(());
    }
    return_errors();
    // SAFETY: MPI is running, and the operation keeps the request.
    let begin = |_, request| unsafe { ffi::MPI_Ibarrier(ffi::RSMPI_COMM_WORLD, request) };
    let mut barrier = Operation::start(Default::default(), "MPI_Ibarrier", begin)?;
    let clock = Clock::default();
    let start = clock.now();
    while barrier.test()?.is_none() {
        if clock.now() - start > patience {
            return Err(error!(
                Timeout,
                "the other ranks did not exit within DASH_GRACE ({patience:?})."
            ));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Collective. It first runs the hooks that tools and libraries have set on `MPI_COMM_SELF`.
pub(crate) fn finalize() -> Result<()> {
    faults::skip_final_fence();
    // SAFETY: MPI is running.
    match unsafe { ffi::MPI_Finalize() } {
        0 => Ok(()),
        // MPI can no longer be asked what the code means.
        code => Err(error!(
            Transport,
            "MPI_Finalize returned the error code {code}. See what MPI has printed."
        )),
    }
}

/// As [`finalize`], for the MPI that [`is_known_to_hang`]. It calls `before_hang` once the hooks of
/// all ranks are done, which MPICH runs before those on `MPI_COMM_WORLD`.
pub(crate) fn finalize_in_step(mut before_hang: &mut dyn FnMut()) -> Result<()> {
    unsafe extern "C" fn hook(
        world: ffi::MPI_Comm,
        _: c_int,
        before_hang: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: a hook may still use the world, and all ranks come here.
        let code = unsafe { ffi::MPI_Barrier(world) };
        // Starting together after a silence makes the hang rare.
        std::thread::sleep(Duration::from_millis(100));
        // SAFETY: the attribute points to the argument below, whose function is waiting for this
        // call.
        unsafe { (*before_hang.cast::<&mut dyn FnMut()>())() };
        code
    }

    let mut key = 0;
    // SAFETY: MPICH takes null for "do not copy". Only `MPI_Finalize` calls the hook, while
    // `before_hang` lives.
    unsafe {
        check(
            ffi::MPI_Comm_create_keyval(None, Some(hook), &mut key, null_mut()),
            "MPI_Comm_create_keyval",
        )?;
        let code =
            ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_WORLD, key, (&raw mut before_hang).cast());
        check(code, "MPI_Comm_set_attr")?;
    }
    finalize()
}

/// Whether MPI's own part of `MPI_Finalize` is over. A tool that wraps the call may be at work
/// still.
pub(crate) fn is_finalized() -> bool {
    let mut flag = 0;
    // SAFETY: this call is allowed at any time, and only reads a flag.
    unsafe { ffi::MPI_Finalized(&mut flag) };
    flag != 0
}
