//! The heap, and the limits of the machine.

pub mod heap;
pub mod limits;
