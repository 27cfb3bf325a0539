//! Arrays in files: NumPy's [`Npy`], HDF5 datasets and time series (feature `hdf5`) and
//! [`Checkpoints`]; and sparse matrices in [`MatrixMarket`] files.
//!
//! Reading and writing are collective, work from any thread and for any distribution, and need a
//! file system that all units share. Each unit moves its share of the bytes through a few bounded
//! buffers. A failure on any unit is the same error on all of them, and the context stays usable.
//!
//! The manual is `docs/files.md`, `docs/hdf5.md`, `docs/series.md` and `docs/checkpoints.md` in the
//! repository.

mod agree;
mod background;
mod checkpoint;
mod checksum;
mod draft;
mod elements;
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
mod reading;
mod same_file;
mod signature;
mod strided;

mod tiles;
mod transfer;
pub(crate) mod types;

#[cfg(feature = "hdf5")]
pub use self::hdf5::{Attribute, Attributes, CellShape, Frame, Hdf5, Member, Series};
pub use background::{Background, in_background};
pub use checkpoint::{Checkpoint, Checkpoints, Snapshot};
pub use info::ArrayInfo;
pub use matrix_market::{MatrixMarket, MatrixValue, Triplets};
pub use npy::Npy;
pub use progress::Progress;
pub use types::Storable;

/// What [`record!`](crate::record) expands to. It may change in any release.
#[doc(hidden)]
pub mod hidden {
    pub use super::types::{Description, NamedField};
}
