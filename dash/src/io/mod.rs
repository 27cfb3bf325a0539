//! Arrays in files: NumPy's [`Npy`], HDF5 datasets (feature `hdf5`) and [`Checkpoints`]; and sparse
//! matrices in [`MatrixMarket`] files.
//!
//! Reading and writing are collective, work from any thread and for any distribution, and need a file system that
//! all units share. Each unit moves its share of the bytes through one bounded buffer. A failure on any unit is the
//! same error on all of them, and the context stays usable.
//!
//! The manual is `docs/files.md` and `docs/checkpoints.md` in the repository.

mod agree;
mod checkpoint;
mod checksum;
mod draft;
mod dtype;
mod failure;
#[cfg(feature = "hdf5")]
mod hdf5;
mod info;
mod lease;
mod lookup;
mod matrix_market;
mod npy;
mod original;
mod pages;
mod progress;
mod raw;
mod sys;
mod tiles;
mod transfer;

#[cfg(feature = "hdf5")]
pub use self::hdf5::Hdf5;
pub use checkpoint::{Checkpoint, Checkpoints, Snapshot};
pub use info::ArrayInfo;
pub use matrix_market::{MatrixMarket, Triplets};
pub use npy::Npy;
pub use progress::Progress;

#[cfg(all(doctest, feature = "hdf5"))]
#[doc = include_str!("../../../docs/files.md")]
struct FilesManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/checkpoints.md")]
struct CheckpointsManual;
