//! Ghosts for plain arrays, and stencils over them. A halo is padded storage like that of a
//! [`Padded`](crate::Padded) array, into which the rim of a plain array is copied for each exchange.

mod cells;
mod rim;
mod stencil;
mod steps;
mod view;

pub use cells::Halo;
pub use stencil::Stencil;
pub use view::HaloView;
