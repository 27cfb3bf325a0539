//! Errors that name the file and say what to do about the problem, which the code calls the *cure*.

use std::fmt::Display;
use std::io::{self, ErrorKind as Cause, Write};
use std::path::Path;

use dart::{Error, ErrorKind};

/// For `map_err`: "cannot `verb` `path`", with the cause and what to do about it.
pub(super) fn cannot<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |cause| {
        let cure = match cause.kind() {
            Cause::UnexpectedEof => return malformed(path, "is truncated: it ended before all its data was read"),
            Cause::NotFound => " Check the path; every unit must see the same file system.",
            Cause::StorageFull | Cause::QuotaExceeded | Cause::FileTooLarge => " Free some space or write elsewhere.",
            Cause::PermissionDenied | Cause::ReadOnlyFilesystem => " Check the permissions of it and its directory.",
            _ => "",
        };
        let message = format!("cannot {verb} {path:?}: {cause}.{cure}");
        Error::from_io(cause, message)
    }
}

/// A refusal of DASH's own, with the `cause` that the operating system would give.
pub(super) fn refused(cause: Cause, message: String) -> Error {
    Error::from_io(cause.into(), message)
}

pub(super) fn in_use(path: &Path) -> Error {
    let cure = "Close it there first, or use another file.";
    refused(Cause::ResourceBusy, format!("{path:?} is open for writing, in this program or another. {cure}"))
}

/// The file is not what it should be; `flaw` continues a sentence that starts with its name.
pub(super) fn malformed(path: &Path, flaw: impl Display) -> Error {
    Error::new(ErrorKind::Format, format!("{path:?} {flaw}."))
}

/// Prints a line on stderr in one write, so that other units' output cannot split it.
pub(super) fn notice(text: impl Display) {
    let _ = io::stderr().write_all(format!("dash: {text}\n").as_bytes());
}
