//! DASH timed beside hand-written MPI. `scripts/bench` runs it; `docs/performance.md` gives the
//! method.
//!
//! MPI's thread level belongs to a process, so each side of a row is a job of its own. [`driver`]
//! starts both and gives them turns; their ranks run [`serve`].

pub mod driver;
mod figure;
pub mod job;
mod launched;
mod memory;
pub mod modelled;
mod pages;
mod raw;
pub mod row;
pub mod rows;
pub mod serve;
pub mod timing;
mod vector;
