//! What MPI sees of DASH, and how the transport bears pressure.

pub mod pressure;
pub mod spy;
