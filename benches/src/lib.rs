//! DASH timed beside hand-written MPI. `scripts/bench` runs it; `docs/performance.md` gives the method.

pub mod job;
mod memory;
mod raw;
pub mod row;
pub mod rows;
pub mod timing;
