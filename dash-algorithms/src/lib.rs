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
mod grouping;
mod integer;
mod layout;
mod local;
mod local_box;
mod matches;
mod number;
mod operand;
mod ordered;
mod payload;

mod range;
mod redistribute;

mod segments;
mod selection;
mod sort;
mod stretches;
mod workspace;
mod zip;

pub use number::Number;
pub use ordered::Ordered;
pub use range::{Descriptor, Element, GlobalIndex, GlobalRange, GlobalRangeMut};

/// What `dash` builds its containers from, and does not export. It may change in any release, so
/// `dash` asks for this exact version.
#[doc(hidden)]
pub mod internal {
    pub use crate::algorithms::scan::check_operation;
    pub use crate::argument::Value;
    pub use crate::buffer::{AlignedBuffer, reserved, zeroed};
    pub use crate::grouping::{counted, reduced_by_key};
    pub use crate::integer::{
        Accumulator, Exact, Sums, can_be_exact, has_integers, is_integer, magnitude_bits,
        never_overflows, overflow,
    };
    pub use crate::layout::{AxisOwner, Layout, Run};
    pub use crate::local::simd::{widest, widest_into};
    pub use crate::local_box::{LocalAxis, LocalBox, PerAxis, StridedBox};
    pub use crate::matches::Matches;
    pub use crate::ordered::{greater, lesser};
    pub use crate::range::{DescriptorExt, Private};
    pub use crate::redistribute::{permute, redistribute, redistribute_by_position};
    pub use crate::stretches::Stretches;
    pub use crate::workspace::Workspace;
    pub use crate::zip::access::{IndexAccess, ReadTaps, Reference, WriteAccess};
    pub use crate::zip::dots::exact_dots;
    pub use crate::zip::operands::ZipOperand;
    pub use crate::zip::roster::{OperandRole, Roster};
    pub use crate::zip::sweep::sweep;
}
