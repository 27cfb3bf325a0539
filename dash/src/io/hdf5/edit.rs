//! Unit 0's part in writing a dataset: it edits a copy of the file, and swaps the copy in when all units have filled it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use dart::{Result, fingerprint};

use super::library;
use crate::io::draft::{Draft, directory_of};
use crate::io::failure::cannot;
use crate::io::info::ArrayInfo;
use crate::io::sys;

/// Room for the library's own records. It cannot close a file on a full disk, and then crashes at exit.
const METADATA_BYTES: u64 = 64 << 10;

/// Changes whenever the file at `path` is replaced, modified, made or removed.
pub(super) fn version(path: &Path) -> u64 {
    fingerprint(&fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec())))
}

/// Makes the draft: the old file's contents and the new dataset, unwritten. Returns the dataset's offset.
pub(super) fn prepare(draft: &Draft, dataset: &str, info: &ArrayInfo) -> Result<u64> {
    let (path, target) = (draft.path(), draft.target());
    let copy = || {
        let mut new = File::create_new(path)?;
        let old_len = match File::open(target) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => 0,
            old => io::copy(&mut old?, &mut new)?,
        };
        sys::reserve(&new, old_len + METADATA_BYTES)?;
        if old_len == 0 { fs::remove_file(path) } else { new.set_len(old_len).and_then(|()| sys::close(new)) }
    };
    copy().map_err(cannot("write", target))?;
    let offset = library::allocate(path, target, dataset, info)?;
    let reserve = || sys::reserve(&File::options().write(true).open(path)?, fs::metadata(path)?.len());
    reserve().map_err(cannot("write", target))?;
    Ok(offset)
}

/// Publishes the draft, unless another writer has changed the file since it had the version `copied`.
pub(super) fn commit(draft: &Draft, copied: u64, durable: bool) -> Result<bool> {
    let directory = File::open(directory_of(draft.target())).map_err(cannot("replace", draft.target()))?;
    sys::lock(&directory);
    if version(draft.target()) != copied {
        return Ok(false);
    }
    draft.publish(durable).map(|()| true)
}
