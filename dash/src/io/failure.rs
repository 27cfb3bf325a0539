//! Errors that name the file and say what to do about the problem, which the code calls the *cure*.

use std::fmt::Display;
use std::io::{self, ErrorKind as Cause, Write};
use std::path::Path;

use dart::internal::ErrorExt;
use dart::{Error, ErrorKind};

/// How much of the start and of the end of a long message is kept. The end has the cure.
const HEAD_BYTES: usize = 480;
const TAIL_BYTES: usize = 280;

/// For `map_err`: "cannot `verb` `path`", with the cause and what to do about it.
pub(super) fn cannot<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |cause| {
        let cure = match cause.kind() {
            Cause::UnexpectedEof => {
                return malformed(path, "is truncated: it ended before all its data was read");
            }
            Cause::NotFound => " Check the path; every unit must see the same file system.",
            Cause::StorageFull | Cause::QuotaExceeded | Cause::FileTooLarge => {
                " Free some space or write elsewhere."
            }
            Cause::PermissionDenied | Cause::ReadOnlyFilesystem => {
                " Check the permissions of it and its directory."
            }
            _ => "",
        };
        let message = format!("cannot {verb} {path:?}: {cause}.{cure}");
        Error::from_io(cause, shortened(message))
    }
}

/// A refusal of DASH's own, with the `cause` that the operating system would give.
pub(super) fn refused(cause: Cause, message: String) -> Error {
    Error::from_io(cause.into(), shortened(message))
}

pub(super) fn in_use(path: &Path) -> Error {
    let cure = "Close it there first, or use another file.";
    refused(
        Cause::ResourceBusy,
        format!("{path:?} is open for writing, in this program or another. {cure}"),
    )
}

/// The file is not what it should be; `flaw` continues a sentence that starts with its name.
pub(super) fn malformed(path: &Path, flaw: impl Display) -> Error {
    bad_format(format!("{path:?} {flaw}."))
}

/// A file does not hold what it should, or what the program asks for.
pub(super) fn bad_format(message: String) -> Error {
    Error::new(ErrorKind::Format, shortened(message))
}

/// The file that messages call `name` takes more memory to read than there is.
pub(super) fn no_room(name: impl Display) -> Error {
    let cure = "Use more units, or raise `ulimit -v` or `ulimit -d` if they are set.";
    Error::new(
        ErrorKind::OutOfMemory,
        format!("there is not enough memory to read {name}. {cure}"),
    )
}

/// Messages quote names and words from files, which can have any length.
fn shortened(message: String) -> String {
    if message.len() <= HEAD_BYTES + TAIL_BYTES {
        return message;
    }
    let boundary = |at: usize| {
        (0..=at)
            .rfind(|&at| message.is_char_boundary(at))
            .unwrap_or(0)
    };
    format!(
        "{} [...] {}",
        &message[..boundary(HEAD_BYTES)],
        &message[boundary(message.len() - TAIL_BYTES)..]
    )
}

/// Prints a line on stderr in one write, so that other units' output cannot split it.
pub(super) fn notice(text: impl Display) {
    let _ = io::stderr().write_all(format!("dash: {text}\n").as_bytes());
}
