//! The work that a unit does on its own elements.

pub(crate) mod exact;
pub(crate) mod kernels;

pub(crate) mod prefixes;
pub(crate) mod race;
pub(crate) mod simd;
pub(crate) mod split;
pub(crate) mod total;
pub(crate) mod uncached;
