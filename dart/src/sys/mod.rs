//! Where this unit runs: its cores, its launcher, its threads and its place in the job.

mod ancestors;
pub(crate) mod census;
pub(crate) mod cores;
#[cfg(feature = "mpi")]
pub(crate) mod deadline;
#[cfg(feature = "mpi")]
pub(crate) mod executable;
#[cfg(feature = "mpi")]
pub(crate) mod exit;
pub(crate) mod launcher;
pub(crate) mod peek;
mod proc;
pub(crate) mod threads;
