//! MPI's functions and constants, in one form for all binary interfaces.
//!
//! The feature `mpi` fills the table from the library that is `linked`. The feature `any-mpi` fills
//! it from one that is `loaded` at run time. With both, the linked one serves, as a process has room
//! for one MPI only.

mod abi;
mod code;
mod functions;
#[cfg(feature = "mpi")]
pub(crate) mod linked;
#[cfg(not(feature = "mpi"))]
mod loaded;
#[cfg(not(feature = "mpi"))]
mod recognize;
#[cfg(not(feature = "mpi"))]
mod search;

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use parking_lot::Mutex;

pub(crate) use self::abi::{Handle, Status};
pub(super) use self::code::Code;
pub(super) use self::functions::Table;
#[cfg(feature = "mpi")]
use self::linked as source;
#[cfg(not(feature = "mpi"))]
use self::loaded as source;
use crate::base::error::Result;
use crate::base::settings::Settings;

static TABLE: OnceLock<Table> = OnceLock::new();

/// The table, once it is filled.
#[inline]
pub(super) fn mpi() -> &'static Table {
    TABLE.get().expect("each entry point fills the table first")
}

/// For a program in which DASH starts MPI.
pub(crate) fn fill(settings: &Settings) -> Result<()> {
    fill_with(|| source::for_own_job(settings))
}

/// For a program that has started MPI itself.
pub(crate) fn fill_from_host() -> Result<()> {
    fill_with(source::of_host)
}

fn fill_with(make: impl FnOnce() -> Result<Table>) -> Result<()> {
    // Two threads must not load two libraries.
    static FILLING: Mutex<()> = Mutex::new(());
    let _lock = FILLING.lock();
    if TABLE.get().is_none() {
        let table = make()?;
        TABLE.get_or_init(|| table);
    }
    Ok(())
}

/// Finds a symbol as the dynamic linker would. So a preloaded profiler's functions come before
/// MPI's, and so do a C program's copies of Open MPI's variables, which are the ones in use.
#[allow(unsafe_code)]
pub(super) fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a valid C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}
