//! Telling the operating system's refusals from a file's flaws in the library's errors.

use std::io;
use std::path::Path;

use dart::{Error, ErrorKind};

use crate::io::failure::{cannot, in_use, refused};

/// The error for `cause`, if the trouble lies not in what the file at `path` holds.
pub(super) fn of_the_system(cause: &hdf5::Error, verb: &str, path: &Path) -> Option<Error> {
    // The library gives the system's error number only as text.
    cause.stack()?.iter().rev().find_map(|frame| {
        let text = frame.desc();
        if text.contains("already open for write") {
            let cure = "Close it there first. If that program crashed, run `h5clear -s` on the file.";
            let message = format!("{path:?} is marked as open for writing in another program. {cure}");
            return Some(refused(io::ErrorKind::ResourceBusy, message));
        }
        let digits = text.rsplit_once("errno = ")?.1.split(',').next()?;
        let cause = io::Error::from_raw_os_error(digits.parse().ok()?);
        Some(match cause.kind() {
            io::ErrorKind::WouldBlock => in_use(path),
            _ if text.starts_with("unable to lock") => {
                let cure = "If its file system has no locks, set HDF5_USE_FILE_LOCKING=FALSE.";
                let message = format!("cannot lock {path:?}: {cause}. {cure}");
                Error::from_io(cause, message)
            }
            _ => cannot(verb, path)(cause),
        })
    })
}

/// For `map_err` where the library opens the file at `path`.
pub(super) fn unusable_file(path: &Path) -> impl Fn(hdf5::Error) -> Error + '_ {
    move |cause| {
        of_the_system(&cause, "open", path).unwrap_or_else(|| {
            Error::new(ErrorKind::Format, format!("{path:?} is not an HDF5 file, or is damaged: {cause}."))
        })
    }
}
