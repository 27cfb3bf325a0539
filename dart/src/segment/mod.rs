//! Memory that spans a team, and the one-sided calls on it.

mod allocate;
mod far;
pub(crate) mod gather;
pub(crate) mod map;
pub(crate) mod mutex;
pub(crate) mod owned;
mod phase;
pub(crate) mod pointer;
pub(crate) mod read;
mod requests;
pub(crate) mod share;
pub(crate) mod shared;
mod tracker;
mod until;
