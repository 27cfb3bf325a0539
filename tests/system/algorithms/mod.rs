//! The collective algorithms.

pub mod axes;
pub mod basic;
pub mod footprints;
pub mod integers;
pub mod layouts;
pub mod numbers;
pub mod selection;
pub mod sorting;
pub mod zips;
