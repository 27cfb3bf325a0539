//! The scheduler of a deterministic run.
//!
//! The job's threads are real, so thread-locals and panics work, but only the one that holds the
//! *baton* runs. At each call, and whenever it must wait, that thread lets the seed choose what is
//! next. If that is another thread, it hands over the baton. If it is an *errand*, a message's
//! delivery or an asynchronous call's effect, it runs the errand itself. Time is virtual, and jumps
//! to the next timer when all threads wait.

pub(crate) mod baton;
#[cfg(loom)]
pub(crate) mod model;
mod ready;
mod spares;
pub(crate) mod stage;
pub(crate) mod strategy;
pub(crate) mod supervisor;
mod trace;
