//! Files, checkpoints, and jobs that outlive a unit.

pub mod arguments;
pub mod checkpoints;
pub mod claims;
pub mod elastic;
pub mod failures;
#[cfg(feature = "hdf5")]
pub mod hdf5;
#[cfg(feature = "hdf5")]
pub mod hdf5_edits;
pub mod heat;
pub mod kills;
pub mod matrix_market;
pub mod network;
pub mod npy;
pub mod python;
pub mod replacing;
pub mod support;
#[cfg(feature = "fft")]
pub mod transforms;
pub mod unreadable;
pub mod views;
