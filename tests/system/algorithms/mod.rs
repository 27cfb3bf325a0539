//! The collective algorithms.

pub mod basic;
pub mod footprints;
pub mod integers;
pub mod layouts;
pub mod numbers;
pub mod sorting;
pub mod zips;
