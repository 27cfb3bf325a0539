//! Starting and ending a job.

pub mod clusters;
#[cfg(feature = "mpi")]
pub mod interop;
pub mod lanes;
pub mod settings;
pub mod start_up;
