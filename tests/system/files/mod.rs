//! Files, checkpoints, and jobs that outlive a unit.

pub mod checkpoints;
pub mod elastic;
pub mod failures;
#[cfg(feature = "hdf5")]
pub mod hdf5;
pub mod heat;
pub mod kills;
pub mod npy;
pub mod python;
pub mod support;
