//! Starting and ending a job.

pub mod clusters;
#[cfg(any(feature = "mpi", feature = "any-mpi"))]
pub mod communicators;
#[cfg(any(feature = "mpi", feature = "any-mpi"))]
pub mod hosts;
#[cfg(feature = "mpi")]
pub mod interop;
pub mod lanes;
#[cfg(feature = "any-mpi")]
pub mod loading;
pub mod settings;
pub mod start_up;
