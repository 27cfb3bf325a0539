//! Work along axes. A *lane* is a line of elements along one axis, as in ndarray.
//!
//! Nothing here sends a message itself. Partial results, or whole lanes where those will not do, are
//! arrays of their own layout, which the one redistribution moves.

mod choice;
mod kernels;
mod lanes;
mod reduce;
mod scan;
mod slabs;

pub use choice::Axes;
pub use lanes::for_each_lane;
pub use reduce::{max_axis, min_axis, reduce_axis, sum_axis};
pub use scan::{exclusive_scan_axis, inclusive_scan_axis};
