//! One-sided access by global index, inside a phase.

mod aggregator;
mod atomic;
mod combiner;
mod gets;
mod iter;
mod locator;
mod read;
mod share;

pub use aggregator::Aggregator;
pub use iter::Iter;
pub(crate) use locator::Locator;
pub use read::ReadHandle;
pub use share::ShareHandle;
