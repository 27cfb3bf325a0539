//! Where this unit runs: its cores, its launcher, its threads and its place in the job.

pub(crate) mod cores;
#[cfg(feature = "mpi")]
pub(crate) mod executable;
pub(crate) mod launcher;
pub(crate) mod pool;
pub(crate) mod site;
