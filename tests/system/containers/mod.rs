//! The containers of the `dash` crate, and what works on them as a whole.

pub mod arrays;
pub mod boundaries;
pub mod copies;
pub mod grids;
pub mod habits;
pub mod halos;
pub mod handles;
pub mod lists;
pub mod maps;
pub mod matrices;
pub mod meshes;
pub mod particles;
pub mod products;
pub mod refills;
pub mod renumberings;
pub mod solvers;
#[cfg(feature = "fft")]
pub mod transforms;
