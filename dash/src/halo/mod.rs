//! Ghost cells around a unit's part of an array, and stencils over them.

mod border;
mod exchange;
mod frame;
mod plan;
mod stencil;
mod sweep;

pub use border::Border;
pub use exchange::{Halo, HaloView};
pub use stencil::Stencil;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/halos.md")]
struct Manual;
