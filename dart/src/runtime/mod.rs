//! Starting the runtime, running the program's closure, and shutting down.

pub(crate) mod builder;
#[cfg(feature = "mpi")]
mod closing;
pub(crate) mod farewell;
#[cfg(feature = "mpi")]
mod job;
pub(crate) mod life;
#[cfg(feature = "mpi")]
mod neighbours;
mod profiling;
#[cfg(feature = "mpi")]
mod start_up;
