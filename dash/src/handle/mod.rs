//! One-sided access by global index, inside a phase.

mod aggregator;
mod atomic;
mod gets;
mod iter;
mod locator;
mod read;
mod share;

pub use aggregator::Aggregator;
pub use iter::Iter;
pub use read::ReadHandle;
pub use share::ShareHandle;
