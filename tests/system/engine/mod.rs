//! Matching, waiting, and what happens when a unit fails or stalls.

pub mod causes;
pub mod deadlocks;
pub mod failures;
pub mod lifetimes;
pub mod matching;
pub mod stalls;
