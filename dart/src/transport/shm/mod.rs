//! Messages between the processes of one node, through shared memory.

#[cfg(feature = "mpi")]
pub(super) mod inbox;
#[cfg(feature = "mpi")]
mod region;
mod ring;
mod slots;
