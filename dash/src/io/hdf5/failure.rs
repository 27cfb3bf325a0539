//! Finding the true cause behind the library's errors.

use std::io;
use std::path::Path;

use dart::Error;
use dart::internal::ErrorExt;

use super::{placement, untyped};
use crate::io::failure::{bad_format, cannot, in_use, malformed, refused};
use crate::io::signature;

/// How many of a group's members an error lists.
const LISTED: usize = 12;

/// The error for `cause` if it is a failed system call or another writer's lock, and not a flaw in
/// the file's contents.
pub(super) fn of_the_system(cause: &hdf5::Error, verb: &str, path: &Path) -> Option<Error> {
    // The library gives the system's error number only as text.
    cause.stack()?.iter().rev().find_map(|frame| {
        let text = frame.desc();
        if text.contains("already open for write") {
            let cure =
                "Close it there first. If that program crashed, run `h5clear -s` on the file.";
            let message =
                format!("{path:?} is marked as open for writing in another program. {cure}");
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
            let start = std::fs::File::open(path)
                .and_then(|file| signature::start_of(&file))
                .unwrap_or_default();
            match signature::identify(&start).filter(|_| !start.starts_with(signature::HDF5)) {
                Some(words) => malformed(path, format!("is not an HDF5 file: it is {words}")),
                None if is_too_new(&cause) => {
                    malformed(path, format!("cannot be opened: {}", too_new(&cause)))
                }
                None => malformed(path, format!("is not an HDF5 file, or is damaged: {cause}")),
            }
        })
    }
}

/// For `map_err` where the library reads an object, which messages call `name`.
pub(super) fn unreadable<'a>(path: &'a Path, name: &'a str) -> impl Fn(hdf5::Error) -> Error + 'a {
    move |cause| {
        of_the_system(&cause, "read", path).unwrap_or_else(|| {
            let words = if is_too_new(&cause) {
                too_new(&cause)
            } else {
                cause.to_string()
            };
            bad_format(format!("cannot read {name}: {words}."))
        })
    }
}

/// For `map_err` where the library opens the object `inner` of `file`, which messages call `name`.
pub(super) fn absent<'a>(
    file: &'a hdf5::File,
    path: &'a Path,
    inner: &'a str,
    name: &'a str,
) -> impl Fn(hdf5::Error) -> Error + 'a {
    move |cause| {
        if is_too_new(&cause) || of_the_system(&cause, "read", path).is_some() {
            return unreadable(path, name)(cause);
        }
        let kind = placement::object(file, inner).and_then(|object| object.loc_type());
        let flaw = match kind {
            Ok(hdf5::LocationType::Group) => "that is a group".into(),
            Ok(_) => "that is a dataset".into(),
            Err(_) => cause.to_string(),
        };
        // The deepest existing group along the path `inner`, whose members the error lists.
        let mut ends = inner.rmatch_indices('/').map(|(at, _)| at);
        let group = file
            .group(inner)
            .ok()
            .or_else(|| ends.find_map(|end| file.group(&inner[..end]).ok()));
        let some_of = |group: &hdf5::Group| {
            Vec::from_iter(group.member_names().into_iter().flatten().take(LISTED))
        };
        let near = group
            .filter(|it| it.name() != "/")
            .map(|it| format!(", and {:?} holds {:?}", it.name(), some_of(&it)));
        let root = some_of(file);
        let near = near.unwrap_or_default();
        bad_format(format!(
            "there is no {name}: {flaw}. The file's root holds {root:?}{near}."
        ))
    }
}

fn is_too_new(cause: &hdf5::Error) -> bool {
    let is_sign = |text: &str| {
        text.starts_with("bad version number for") || text.starts_with("bad superblock version")
    };
    cause
        .stack()
        .is_some_and(|stack| stack.iter().any(|frame| is_sign(frame.desc())))
}

fn too_new(cause: &hdf5::Error) -> String {
    let (major, minor, patch) = hdf5::library_version();
    format!(
        "it is in a format that this program's HDF5 {major}.{minor}.{patch} does not know, a \
         newer one unless it is damaged. Build with a newer HDF5 (set HDF5_DIR), or have h5py \
         write the data again with `libver=\"earliest\"` ({cause})"
    )
}

/// If `dataset` needs a filter that the library lacks, an error that names the filter. Otherwise
/// `cause`.
pub(super) fn with_missing_filter(cause: hdf5::Error, dataset: &hdf5::Dataset) -> hdf5::Error {
    let Ok(Some(number)) = untyped::missing_filter(dataset) else {
        return cause;
    };
    // The numbers are registered with the HDF Group.
    let name = match number {
        4 => "szip",
        307 => "bzip2",
        32001 => "blosc",
        32004 => "lz4",
        32008 => "bitshuffle",
        32013 => "zfp",
        32015 => "zstd",
        32026 => "blosc2",
        _ => "a plug-in",
    };
    format!(
        "it is compressed with {name} (filter {number}), which this HDF5 library lacks. Set \
         HDF5_PLUGIN_PATH to a directory with that plug-in, or have h5py and hdf5plugin write the \
         data again with `compression=\"gzip\"`"
    )
    .into()
}
