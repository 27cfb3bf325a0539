//! Ending the MPI library. The network has closed by now, so no other thread of ours calls MPI.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::time::Duration;

use super::comm::Operation;
use super::table::mpi;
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
    let abi = &mpi().abi;
    mpi().MPI_Comm_set_errhandler(abi.comm_world, abi.errors_return);
    mpi().MPI_Comm_set_errhandler(abi.comm_self, abi.errors_return);
}

/// Collective: a barrier of the world that leaves the cores to the ranks that are still at work.
pub(crate) fn await_all_ranks(patience: Duration) -> Result<()> {
    // Some ranks may be dead, and `finalize` waits for none.
    if network::survives_failures() {
        return Ok(());
    }
    return_errors();
    let mut barrier = Operation::start(Default::default(), |_, request| {
        mpi().MPI_Ibarrier(mpi().abi.comm_world, request)
    })?;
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
    match mpi().MPI_Finalize().value {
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
    // MPICH's handles are `int`s.
    unsafe extern "C" fn hook(
        _world: c_int,
        _: c_int,
        before_hang: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        // A hook may still use the world, and all ranks come here.
        let code = mpi().MPI_Barrier(mpi().abi.comm_world);
        // Starting together after a silence makes the hang rare.
        std::thread::sleep(Duration::from_millis(100));
        // SAFETY: the attribute points to the argument below, whose function is waiting for this
        // call.
        unsafe { (*before_hang.cast::<&mut dyn FnMut()>())() };
        code.value
    }

    let mut key = 0;
    // SAFETY: MPICH takes null for "do not copy". Only `MPI_Finalize` calls the hook, while
    // `before_hang` lives.
    unsafe {
        mpi()
            .MPI_Comm_create_keyval(null(), hook as *const (), &mut key, null_mut())
            .check()?;
        mpi()
            .MPI_Comm_set_attr(mpi().abi.comm_world, key, (&raw mut before_hang).cast())
            .check()?;
    }
    finalize()
}

/// Whether MPI's own part of `MPI_Finalize` is over. A tool that wraps the call may be at work
/// still.
pub(crate) fn is_finalized() -> bool {
    let mut flag = 0;
    mpi().MPI_Finalized(&mut flag);
    flag != 0
}
