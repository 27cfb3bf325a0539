//! The only code that calls MPI.

mod buffers;
mod code;
pub(crate) mod comm;
mod direct;
mod endpoint;
mod faults;
pub(crate) mod finalize;
pub(crate) mod library;
pub(crate) mod network;
mod operations;
mod regions;
mod sequence;
pub(crate) mod sign_off;
mod staging;
pub(crate) mod window;

pub use ::mpi as bindings;

// Fails to compile if the bindings are left over from another MPI.
include!(concat!(env!("OUT_DIR"), "/chosen_mpi.rs"));
