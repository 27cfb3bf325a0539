//! Starts jobs, watches them and cleans up after them.

mod hosts;
mod job;
mod lane;
mod mpi;
mod outcome;
mod process;
mod running;
mod scratch;

pub use hosts::Hosts;
pub use job::Job;
pub use lane::{Lane, Place};
pub use mpi::Mpi;
pub use outcome::Outcome;
pub use process::Signal;
pub use running::Running;
pub use scratch::Scratch;
