//! Starting the runtime, running the program's closure, and shutting down.

pub(crate) mod builder;
#[cfg(has_mpi)]
mod closing;
pub(crate) mod farewell;
#[cfg(has_mpi)]
mod job;
pub(crate) mod life;
#[cfg(has_mpi)]
mod neighbours;
mod profiling;
#[cfg(has_mpi)]
mod start_up;
