//! Starting the runtime, running the program's closure, and shutting down.

pub(crate) mod builder;
#[cfg(feature = "mpi")]
mod closing;
#[cfg(feature = "mpi")]
mod job;
pub(crate) mod life;
#[cfg(feature = "mpi")]
mod neighbours;
mod profiling;
#[cfg(feature = "mpi")]
mod start_up;
