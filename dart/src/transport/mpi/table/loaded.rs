//! The table of an MPI that is loaded at run time.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use super::functions::{Functions, Table};
use super::{recognize, search, symbol};
use crate::base::error::{Result, error};
use crate::base::settings::Settings;
use crate::sys::launcher::check_lone_unit;
use crate::sys::launcher::clues::{self, Family};

const CURE: &str = "set DASH_MPI_LIBRARY to the path of the library of the launcher's MPI";
const PRESENT: &str = "the MPI library that is loaded in this process";

pub(super) fn for_own_job(settings: &Settings) -> Result<Table> {
    let table = if is_present() {
        read_table(PRESENT)?
    } else {
        let file = load(settings)?;
        read_table(&file.display().to_string())?
    };
    check_launcher(&table.name(), settings)?;
    Ok(table)
}

pub(super) fn of_host() -> Result<Table> {
    if !is_present() {
        return Err(error!(
            InvalidArgument,
            "no MPI library is loaded in this process, so there is no communicator to run on. \
             Start MPI first, or call `run`. A program that links MPI statically needs DASH's \
             feature `mpi`."
        ));
    }
    read_table(PRESENT)
}

/// The library stays for good. Its symbols become global, as Open MPI's plug-ins need them too.
fn open(file: &Path, flags: c_int) -> std::result::Result<(), libloading::Error> {
    // SAFETY: it runs the initializers of the MPI that the user has installed or named, as linking
    // that library would.
    let library = unsafe { Library::open(Some(file), RTLD_LAZY | RTLD_GLOBAL | flags) }?;
    std::mem::forget(library);
    Ok(())
}

/// Whether the process has an MPI already. Python loads its modules' libraries with their symbols
/// hidden, so each is also asked for by name.
fn is_present() -> bool {
    // A profiler defines the plain name too.
    symbol(c"PMPI_Init_thread").is_some()
        || search::all_names()
            .iter()
            .any(|name| open(name.as_ref(), libc::RTLD_NOLOAD).is_ok())
}

/// Returns the file that it has loaded.
fn load(settings: &Settings) -> Result<PathBuf> {
    if let Some(file) = &settings.mpi_library {
        return match open(file, 0) {
            Ok(()) => Ok(file.clone()),
            Err(cause) => Err(error!(
                Setting,
                "DASH_MPI_LIBRARY is {file:?}, which cannot be loaded: {cause}. Unset it, or {CURE}."
            )),
        };
    }
    let mut causes = Vec::new();
    for file in search::candidates() {
        match open(&file, 0) {
            Ok(()) => return Ok(file),
            Err(cause) => causes.push(cause.to_string()),
        }
    }
    Err(error!(
        Setting,
        "no MPI library could be loaded ({}). Install an MPI or load its module, or {CURE}.",
        causes.join("; ")
    ))
}

/// `library` names it in errors.
fn read_table(library: &str) -> Result<Table> {
    let functions = Functions::look_up().map_err(|missing| {
        error!(
            Setting,
            "{library} is no library of MPI 3 or later, as it lacks {missing}; {CURE}."
        )
    })?;
    let abi = recognize::abi().ok_or_else(|| {
        error!(
            Setting,
            "{library} has an unknown binary interface: not Open MPI's, MPICH's or that of the MPI \
             5 standard. Build with the feature `mpi` for this MPI, or use another and {CURE}."
        )
    })?;
    Ok(Table { abi, functions })
}

/// Start-up would notice lone ranks too, but some MPIs abort as they start under a foreign launcher.
fn check_launcher(library: &str, settings: &Settings) -> Result<()> {
    let is_open_mpi = library.starts_with("Open MPI") || symbol(c"ompi_mpi_comm_world").is_some();
    let family = if is_open_mpi {
        Family::OpenMpi
    } else {
        Family::Mpich
    };
    if clues::family().is_some_and(|launchers| launchers != family) {
        check_lone_unit(settings, Some(library))?;
    }
    Ok(())
}
