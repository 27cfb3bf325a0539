//! Where the library of the launcher's MPI may be.

use std::env;
use std::path::{Path, PathBuf};

use crate::sys::launcher::clues::{self, Family};

const STANDARD: &str = "libmpi_abi.so.1";
const OPEN_MPI: &[&str] = &["libmpi.so.40"];
/// Debian and Cray give it names of their own.
const MPICH: &[&str] = &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];

/// The standard's library comes first, as it may be a layer over one of the others.
pub(super) fn all_names() -> Vec<&'static str> {
    [&[STANDARD], OPEN_MPI, MPICH].concat()
}

/// The names of the libraries that may suit the launcher, the likeliest first.
fn names() -> Vec<&'static str> {
    let native = match clues::family() {
        Some(Family::OpenMpi) => OPEN_MPI.to_vec(),
        Some(Family::Mpich) => MPICH.to_vec(),
        // Any other launcher may start either. As a rule Open MPI speaks PMIx, and MPICH PMI.
        None if clues::speaks_only_pmi() => [MPICH, OPEN_MPI].concat(),
        None => [OPEN_MPI, MPICH].concat(),
    };
    [&native[..], &[STANDARD]].concat()
}

/// The library directories of the installation whose `bin` holds `program`.
fn directories_beside(program: Option<PathBuf>) -> Vec<PathBuf> {
    let prefix = program
        .as_deref()
        .and_then(Path::parent)
        .and_then(Path::parent);
    let Some(prefix) = prefix else {
        return Vec::new();
    };
    // Intel MPI has used the last.
    Vec::from(["lib", "lib64", "lib/release"].map(|name| prefix.join(name)))
}

/// Leaves out relative entries, which would make the choice depend on the working directory.
fn directories_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    Vec::from_iter(env::split_paths(&list).filter(|directory| directory.is_absolute()))
}

fn mpiexec_on_path() -> Option<PathBuf> {
    let directories = directories_in("PATH");
    directories
        .iter()
        .find_map(|directory| directory.join("mpiexec").canonicalize().ok())
}

/// What to try to load: one file, or else names for the system to look up. Each directory is
/// searched for all names, so that the MPI of a module comes before the system's of another family.
pub(super) fn candidates() -> Vec<PathBuf> {
    let names = names();
    let mut directories = directories_beside(clues::executable());
    directories.extend(directories_in("LD_LIBRARY_PATH"));
    directories.extend(directories_beside(mpiexec_on_path()));
    for directory in directories {
        let mut files = names.iter().map(|name| directory.join(name));
        if let Some(file) = files.find(|file| file.exists()) {
            return vec![file];
        }
    }
    Vec::from_iter(names.into_iter().map(PathBuf::from))
}
