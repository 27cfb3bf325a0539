//! Telling MPICH's mpirun that this rank has finished, in place of an `MPI_Finalize` that could
//! not.
//!
//! It takes a rank that exits without telling it for a crash: it kills the others, and fails the
//! job.
#![allow(unsafe_code)]

use std::io::{Read, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

/// A duplicate of MPI's socket to the launcher.
pub(crate) struct SignOff(UnixStream);

impl SignOff {
    /// Call it before `MPI_Finalize` starts to close things. `None` under other launchers.
    pub fn prepare() -> Option<Self> {
        let number = |name| {
            std::env::var(name)
                .ok()?
                .parse::<RawFd>()
                .ok()
                .filter(|number| *number >= 0)
        };
        // Slurm sets `PMI_FD` too, but expects no sign-off. `MPI_LOCALNRANKS` tells MPICH's
        // launcher from it.
        let fd = number("MPI_LOCALNRANKS").and(number("PMI_FD"))?;
        // SAFETY: the descriptor is only duplicated, which fails cleanly if it is closed.
        let socket = UnixStream::from(
            unsafe { BorrowedFd::borrow_raw(fd) }
                .try_clone_to_owned()
                .ok()?,
        );
        // In a process that has merely inherited the variable, the number may be that of some file.
        socket.peer_addr().is_ok().then_some(SignOff(socket))
    }

    /// MPI must make no call during this one or after it. It may hang.
    pub fn send(&self) {
        let mut socket = &self.0;
        if socket.write_all(b"cmd=finalize\n").is_ok() {
            // The launcher answers and hangs up. It fails if the rank has gone before it can
            // answer.
            while socket.read(&mut [0; 64]).is_ok_and(|len| len > 0) {}
        }
    }
}
