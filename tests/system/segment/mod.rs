//! One-sided calls on global memory.

pub mod access;
pub mod global_mutex;
