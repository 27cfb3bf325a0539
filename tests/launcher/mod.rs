//! Starts jobs, watches them and cleans up after them.

mod hosts;
mod job;
mod lane;
mod mpi;
mod namespace;
mod outcome;
mod placement;
mod process;
mod running;
mod scratch;
mod slurm;

pub use hosts::Hosts;
pub use job::Job;
pub use lane::{Lane, Place, built};
pub use mpi::Mpi;
pub use outcome::Outcome;
pub use placement::Placement;
pub use process::{Signal, launcher_rank};
pub use running::Running;
pub use scratch::Scratch;
