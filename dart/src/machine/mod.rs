//! Where this unit runs: its cores, its launcher, its threads and its place in the job.

pub(crate) mod census;
pub(crate) mod cores;
#[cfg(feature = "mpi")]
pub(crate) mod executable;
#[cfg(feature = "mpi")]
pub(crate) mod exit;
#[cfg(feature = "mpi")]
pub(crate) mod expendable;
pub(crate) mod launcher;
pub(crate) mod peek;
pub(crate) mod pool;
mod proc;
#[cfg(feature = "mpi")]
pub(crate) mod signals;
pub(crate) mod site;
pub(crate) mod threads;
