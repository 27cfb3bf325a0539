//! Moving elements between a range and a file, in one of two ways.
//!
//! If every unit's elements form long stretches of the file, each reads or writes its own.
//! Otherwise that would take a system call for every few elements, so the file is cut into
//! *portions* instead. In each round every unit moves one portion through a buffer, and one
//! all-to-all exchanges the elements with their owners. A team on several hosts always writes in
//! the second way, in portions of whole [`pages`](super::pages).
//!
//! An element here is a [scalar](scalars) of the file.

mod exchange;
mod read;
mod scalars;
mod share;
mod write;

#[cfg(feature = "hdf5")]
pub(super) use exchange::PortionExchange;
pub(super) use read::{FileAccess, FileTransfer};
#[cfg(feature = "hdf5")]
pub(super) use share::Portion;
pub(super) use share::Share;
#[cfg(feature = "hdf5")]
pub(super) use write::misfit;
pub(super) use write::write;
