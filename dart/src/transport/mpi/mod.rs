//! The only code that calls MPI. Each call goes through the `table`.

mod buffers;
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
pub(crate) mod table;
pub(crate) mod team_comms;
pub(crate) mod window;

#[cfg(feature = "mpi")]
pub use ::mpi as bindings;
