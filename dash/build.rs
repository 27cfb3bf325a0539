//! Stops a build whose HDF5 library is the parallel one of another MPI.
//!
//! Such a library calls MPI as it starts, even for serial files. It would get the program's MPI,
//! whose handles differ from its own, and abort the job.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The build scripts of `dart` and of the HDF5 bindings set these.
    if let Ok(ours) = env::var("DEP_DASH_DART_FAMILY")
        && env::var_os("DEP_HDF5_HAVE_PARALLEL").is_some()
        && let Ok(headers) = env::var("DEP_HDF5_INCLUDE")
        && let Some(library) = find_library(Path::new(&headers))
        && let Some(theirs) = family_of(&library)
        && theirs != ours
    {
        println!(
            "cargo::error=the HDF5 library {} is built for {theirs}, but DASH for {ours}, so the \
             program would abort. Set HDF5_DIR to a serial HDF5 (Debian: \
             /usr/lib/{}-linux-gnu/hdf5/serial, from libhdf5-dev), or to one for {ours}.",
            library.display(),
            env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_default()
        );
    }
}

/// The bindings tell only where the headers are. They have the library from the same prefix, or
/// from pkg-config.
fn find_library(headers: &Path) -> Option<PathBuf> {
    let mut directories = Vec::new();
    if pkg_config("--cflags-only-I")
        .iter()
        .any(|directory| directory == headers)
    {
        directories = pkg_config("--libs-only-L");
    }
    directories.extend(["lib", "lib64"].map(|name| headers.with_file_name(name)));
    let mut files = directories
        .iter()
        .flat_map(|directory| ["libhdf5.so", "libhdf5.a"].map(|name| directory.join(name)));
    files.find(|file| file.exists())
}

/// The directories in flags such as `-L/usr/lib`.
fn pkg_config(query: &str) -> Vec<PathBuf> {
    let Ok(output) = Command::new("pkg-config").args([query, "hdf5"]).output() else {
        return Vec::new();
    };
    let flags = String::from_utf8_lossy(&output.stdout);
    flags
        .split_whitespace()
        .filter_map(|flag| flag.get(2..))
        .map(PathBuf::from)
        .collect()
}

/// In Open MPI's binary interface `MPI_COMM_SELF` is a symbol, and in MPICH's a number.
fn family_of(library: &Path) -> Option<&'static str> {
    let bytes = std::fs::read(library).ok()?;
    Some(
        if String::from_utf8_lossy(&bytes).contains("ompi_mpi_comm_self") {
            "Open MPI"
        } else {
            "MPICH"
        },
    )
}
