//! The only code that calls MPI.

mod code;
pub(crate) mod comm;
mod endpoint;
mod faults;
pub(crate) mod library;
pub(crate) mod network;
pub(crate) mod sign_off;
pub(crate) mod window;

pub use ::mpi as bindings;
