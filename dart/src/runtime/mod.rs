//! Starting the runtime, running the program's closure, and shutting down.

pub(crate) mod builder;
#[cfg(feature = "mpi")]
mod closing;
mod deterministic;
mod exploration;
#[cfg(loom)]
mod in_loom;
#[cfg(feature = "mpi")]
mod job;
mod life;
#[cfg(all(test, dash_loom))]
mod models;
#[cfg(feature = "mpi")]
mod neighbours;
mod profiling;
pub(crate) mod simulation;
#[cfg(feature = "mpi")]
mod start_up;
mod world;
