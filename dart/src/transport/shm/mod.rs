//! Messages between the processes of one node, through shared memory.

#[cfg(has_mpi)]
pub(super) mod inbox;
#[cfg(has_mpi)]
mod region;
mod ring;
mod slots;
