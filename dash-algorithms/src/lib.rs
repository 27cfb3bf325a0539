//! Collective algorithms over distributed ranges. Use them through the `dash` crate, which
//! re-exports them.
//!
//! An algorithm takes a [`dart::Context`] and one or more [`GlobalRange`]s. Every unit of the
//! context's team calls it with the same ranges, from whichever thread holds the context. Each unit
//! works on its own elements, on several threads if the context's policy allows, so closures are
//! `Fn + Sync` and run in no fixed order.

pub mod algorithms;
mod argument;
mod buffer;
mod fallible;
mod integer;
mod layout;
mod local;
mod local_box;
mod number;
mod operand;
mod ordered;
mod payload;
mod plan;
mod range;
mod redistribute;
mod rounds;
mod segments;
mod sort;
mod workspace;
mod zip;

pub use number::Number;
pub use ordered::Ordered;
pub use range::{Descriptor, Element, GlobalIndex, GlobalRange, GlobalRangeMut};

// What `dash` builds its containers from. It may change in any release, so `dash` asks for this
// exact version.
#[doc(hidden)]
pub use {
    argument::Value,
    buffer::{reserved, zeroed},
    integer::{
        Accumulator, Exact, Sums, can_be_exact, has_integers, is_integer, magnitude_bits,
        never_overflows, overflow,
    },
    layout::{Layout, Run, Stretches},
    local::simd::{prefetch, widest},
    local_box::{LocalAxis, LocalBox},
    redistribute::redistribute,
    workspace::Workspace,
    zip::{Geometry, Members, Sealed, access::ReadShifted},
};
