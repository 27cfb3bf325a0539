//! Collective algorithms over distributed ranges. Use them through the `dash` crate, which re-exports them.
//!
//! An algorithm takes a [`dart::Context`] and one or more [`GlobalRange`]s. Every unit of the context's team calls
//! it with the same ranges, from whichever thread holds the context. Each unit works on its own elements, on
//! several threads if the context's policy allows, so closures are `Fn + Sync` and run in no fixed order.

pub mod algorithms;
mod buffer;
mod fallible;
mod layout;
mod local;
mod operand;
mod ordered;
mod payload;
mod range;
mod redistribute;
mod segments;
mod sort;

pub use buffer::zeroed;
pub use layout::{Layout, Run, Stretches};
pub use ordered::Ordered;
pub use range::{Descriptor, Element, GlobalIndex, GlobalRange, GlobalRangeMut};
pub use redistribute::redistribute;
pub use sort::{sort, sort_by, sort_by_key};
