//! All index arithmetic: which unit holds an element, where, and in what order.

mod axis;
mod blocks;
mod derived;
mod divisor;
mod grid;
mod map;
mod picture;
mod reframed;
mod region;
mod selection;
mod starts;
#[cfg(test)]
mod tests;

pub use axis::{Axis, Distribution};
pub(crate) use blocks::Blocks;

pub use map::Pattern;
pub(crate) use map::{coarse_below, flatten, indices, is_within, slice_position, unflatten};
pub(crate) use region::Bounds;
pub use region::{Coordinates, IndexBox, Region};
pub(crate) use selection::Selection;
