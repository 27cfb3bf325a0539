//! What the launcher gives away about the MPI that it belongs to.

use std::path::PathBuf;

use super::{Launch, own_number};
use crate::sys::ancestors;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    OpenMpi,
    /// Also Intel MPI and MVAPICH.
    Mpich,
}

/// `None` without a launcher, or under one that belongs to no MPI, such as srun.
pub(crate) fn family() -> Option<Family> {
    if own_number("OMPI_COMM_WORLD_SIZE").is_some() {
        Some(Family::OpenMpi)
    } else {
        own_number("MPI_LOCALNRANKS").map(|_| Family::Mpich)
    }
}

/// True under `srun --mpi=pmi2`.
pub(crate) fn speaks_only_pmi() -> bool {
    own_number("PMI_RANK").is_some() && own_number("PMIX_RANK").is_none()
}

/// The file of an MPI's mpirun, or of its daemon on this host. That is the nearest ancestor that was
/// not itself started as this rank, as a script in between was.
pub(crate) fn executable() -> Option<PathBuf> {
    family()?;
    let launch = Launch::find()?;
    let mut ancestors = ancestors::all();
    ancestors
        .find(|process| Launch::of(process).as_ref() != Some(&launch))?
        .executable()
}
