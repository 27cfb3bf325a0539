//! Data that every unit may access at any time, with no phases.

mod array;
mod scalar;

pub use array::SharedArray;
pub use scalar::Shared;
