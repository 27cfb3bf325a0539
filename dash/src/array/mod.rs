//! Distributed arrays of any rank, and views of them.

mod allocate;
mod container;
mod label;
mod view;

pub use container::{Array, Matrix, NArray};
pub use view::{View, ViewMut};
