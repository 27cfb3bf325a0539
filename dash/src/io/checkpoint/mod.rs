//! Checkpoints: sets of arrays that are published atomically and restore on any number of units.

mod claim;
mod directory;
mod manifest;
mod saved;
mod snapshot;
mod store;
mod verify;

pub use saved::Checkpoint;
pub use snapshot::Snapshot;
pub use store::Checkpoints;
