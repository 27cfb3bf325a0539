//! Opening a file to read it, also if it is a series that grows meanwhile.

use std::fs::File;
use std::path::Path;

use dart::internal::files;
use dart::{Context, Result};

use super::failure::unusable_file;
use super::series::is_series;
use super::transaction::snapshot::{self, Snapshot, Stamp};
use crate::io::failure::in_use;
use crate::io::raw;
use crate::io::same_file::{self, MAX_REOPENINGS, Opened};

/// Runs `look` on every unit, until all have found the same. `fingerprint` tells that. Collective.
#[track_caller]
pub(super) fn open<R>(
    ctx: &Context,
    path: &Path,
    look: impl Fn(&File, &hdf5::File) -> Result<R>,
    fingerprint: impl Fn(&R) -> u64,
) -> Result<Opened<R>> {
    for _ in 0..MAX_REOPENINGS {
        let Opened {
            file,
            contents: (contents, stamp),
            copies,
        } = same_file::open(ctx, path, || look_into(path, &look))?;
        let Err(difference) = same_file::compare(ctx, path, &fingerprint(&contents)) else {
            return Ok(Opened {
                file,
                contents,
                copies,
            });
        };
        // Some units may have looked before a commit, and others after it.
        let has_changed =
            stamp.is_some_and(|stamp| Snapshot::of(&file).is_ok_and(|now| now.stamp != stamp));
        if ctx.all_reduce(u8::from(has_changed), u8::max)? == 0 {
            return Err(difference);
        }
    }
    Err(in_use(path))
}

/// Opens the file at `path` both as plain bytes and in the library, and runs `look` on the two. Of
/// a series it also gives the state that `look` has seen.
pub(super) fn look_into<R>(
    path: &Path,
    look: impl Fn(&File, &hdf5::File) -> Result<R>,
) -> Result<(File, (R, Option<Stamp>))> {
    for _ in 0..MAX_REOPENINGS {
        let file = raw::open(path)?.0;
        let in_series = |opened: Result<hdf5::File>| match opened {
            // The library's own driver takes this lock too, which keeps writers such as h5py apart
            // from readers.
            Ok(in_library) if is_series(&in_library) => match files::try_lock_shared(&file) {
                true => look(&file, &in_library).map(Some),
                false => Err(in_use(path)),
            },
            // If it does not open, the library's own driver tells the cause.
            _ => Ok(None),
        };
        if let (Some(found), stamp) = snapshot::read(&file, path, in_series)? {
            return Ok((file, (found, Some(stamp))));
        }
        let in_library = hdf5::File::open(path).map_err(unusable_file(path))?;
        // The library opens the file anew. An offset in a newer version would mean nothing in
        // `file`.
        if raw::is_current(&file, path) {
            let found = look(&file, &in_library)?;
            return Ok((file, (found, None)));
        }
    }
    Err(in_use(path))
}
