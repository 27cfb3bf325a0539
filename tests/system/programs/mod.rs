//! Programs that use many features at once.

pub mod concurrency;
pub mod faults;
pub mod info;
pub mod mixed;
pub mod outside;
pub mod random;
pub mod simulations;
pub mod soak;
pub mod workloads;
