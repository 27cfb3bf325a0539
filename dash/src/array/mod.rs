//! Distributed arrays of any rank, and views of them.

mod allocate;
mod container;
mod copies;
mod label;
mod mail;
mod tiles;
mod view;

pub(crate) use allocate::{ArrayRequest, under_one_id};
pub use container::{Array, Matrix, NArray};
pub use copies::copy_between_teams;
pub use mail::IndexMailer;
pub use view::{View, ViewMut};
