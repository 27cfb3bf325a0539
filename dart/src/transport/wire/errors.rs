//! Errors on their way to another unit, with their lineage and sources.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::codec::{Buffer, WireField, record, write_text};
use crate::base::error::{Error, ErrorKind, ErrorSource, Lineage};

/// Longer chains of sources are cut, so that a damaged message cannot exhaust the stack.
const MOST_SOURCES: usize = 8;

/// Numbers the kinds of I/O errors that have no OS error code, since `io::ErrorKind` has no stable
/// numbering.
const IO_KINDS: &[io::ErrorKind] = {
    use io::ErrorKind::*;
    &[
        Other,
        NotFound,
        PermissionDenied,
        AlreadyExists,
        WouldBlock,
        NotADirectory,
        IsADirectory,
        DirectoryNotEmpty,
        ReadOnlyFilesystem,
        StaleNetworkFileHandle,
        InvalidInput,
        InvalidData,
        TimedOut,
        WriteZero,
        StorageFull,
        NotSeekable,
        QuotaExceeded,
        FileTooLarge,
        ResourceBusy,
        ExecutableFileBusy,
        Deadlock,
        CrossesDevices,
        TooManyLinks,
        InvalidFilename,
        ArgumentListTooLong,
        Interrupted,
        Unsupported,
        UnexpectedEof,
        OutOfMemory,
        BrokenPipe,
        ConnectionRefused,
        ConnectionReset,
        ConnectionAborted,
        NotConnected,
        HostUnreachable,
        NetworkUnreachable,
        NetworkDown,
        AddrInUse,
        AddrNotAvailable,
    ]
};

const NO_SOURCE: u8 = 0;
const CAUSE: u8 = 1;
const OS_ERROR: u8 = 2;
const OTHER_IO_ERROR: u8 = 3;

record!(Lineage {
    root,
    is_echo,
    depth
});

impl WireField for Error {
    fn write(&self, out: &mut Buffer) {
        write(self, MOST_SOURCES, out);
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        read(MOST_SOURCES, input)
    }
}

fn write(error: &Error, sources: usize, out: &mut Buffer) {
    out.push(error.kind() as u8);
    error.unit().write(out);
    write_text(error.message(), out);
    error.lineage().write(out);
    match error.direct_source() {
        Some(ErrorSource::Cause(cause)) if sources > 0 => {
            out.push(CAUSE);
            write(cause, sources - 1, out);
        }
        Some(ErrorSource::Io(error)) => match error.raw_os_error() {
            Some(number) => {
                out.push(OS_ERROR);
                number.cast_unsigned().write(out);
            }
            None => {
                out.extend([
                    OTHER_IO_ERROR,
                    IO_KINDS
                        .iter()
                        .position(|&kind| kind == error.kind())
                        .unwrap_or(0) as u8,
                ]);
                write_text(&error.to_string(), out);
            }
        },
        _ => out.push(NO_SOURCE),
    }
}

fn read(sources: usize, input: &mut &[u8]) -> Option<Error> {
    let kind = *ErrorKind::ALL.get(usize::from(u8::read(input)?))?;
    let unit = WireField::read(input)?;
    let message = WireField::read(input)?;
    let lineage = WireField::read(input)?;
    let of_io = |error| Some(ErrorSource::Io(Arc::new(AssertUnwindSafe(error))));
    let source = match u8::read(input)? {
        NO_SOURCE => None,
        CAUSE => Some(ErrorSource::Cause(read(sources.checked_sub(1)?, input)?)),
        OS_ERROR => of_io(io::Error::from_raw_os_error(
            u32::read(input)?.cast_signed(),
        )),
        OTHER_IO_ERROR => of_io(io::Error::new(
            *IO_KINDS.get(usize::from(u8::read(input)?))?,
            String::read(input)?,
        )),
        _ => return None,
    };
    Some(Error::from_parts(kind, unit, message, lineage, source))
}
