//! What MPI sees of DASH, and how the transport bears pressure.

pub mod fastboxes;
pub mod long_data;
pub mod pressure;
pub mod spy;
