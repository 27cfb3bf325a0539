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
mod plan;
mod range;
mod redistribute;
mod segments;
mod sort;

pub use ordered::Ordered;
pub use range::{Element, GlobalIndex, GlobalRange, GlobalRangeMut};

// What `dash` builds its containers from. It may change in any release, so `dash` asks for this exact version.
#[doc(hidden)]
pub use {
    buffer::zeroed,
    layout::{Layout, Run},
    range::Descriptor,
};
