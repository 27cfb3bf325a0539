//! Memory that spans a team, and the one-sided calls on it.

mod allocate;
mod far;
pub(crate) mod gather;
pub(crate) mod map;
pub(crate) mod mutex;
mod offers;
pub(crate) mod owned;
pub(crate) mod parts;
mod phase;
pub(crate) mod pointer;
pub(crate) mod read;
mod requests;
pub(crate) mod share;
pub(crate) mod shared;
#[cfg(all(test, not(dash_loom)))]
mod store_order;
mod tracker;
mod until;
