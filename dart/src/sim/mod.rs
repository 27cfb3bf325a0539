//! Whole jobs in one process, with a thread for each unit: run freely, under a seeded scheduler, or
//! inside loom.

mod deterministic;
mod exploration;
#[cfg(loom)]
mod in_loom;
#[cfg(all(test, dash_loom))]
mod models;
pub(crate) mod simulation;
mod world;
