//! The scheduler of a deterministic run.
//!
//! The job's threads are real, so thread-locals and panics work, but only the one that holds the baton runs. At each
//! call, and whenever it must wait, it asks the seed who is next: a thread, a message, or an asynchronous call. It runs
//! the last two itself, and hands the baton to the first. Time is a number, which jumps when all wait.

pub(crate) mod baton;
#[cfg(loom)]
pub(crate) mod model;
mod spares;
mod stage;
pub(crate) mod strategy;
pub(crate) mod supervisor;
mod trace;
