//! Replacing a file atomically: write a hidden draft beside it, then rename the draft over it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use dart::{Context, Result};

use super::agree;
use super::failure::{cannot, refused};
use super::lookup::{self, directory_of};
use super::original::Original;

/// The name of a file's next version while that is being written. On drop every unit removes an unpublished draft,
/// since the unit that made it may have died.
#[derive(Debug)]
pub(super) struct Draft {
    path: PathBuf,
    target: PathBuf,
}

/// A number that no other writer is using.
pub(super) fn fresh_token() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

impl Draft {
    /// Names a new draft of `target`. It creates nothing. Collective.
    #[track_caller]
    pub fn new(ctx: &Context, target: &Path) -> Result<Self> {
        agree::all(ctx, Self::named(target, ctx.broadcast(0, fresh_token())?))
    }

    /// As [`Self::new`], for one unit alone. `token` tells it from other drafts.
    pub fn named(target: &Path, token: u64) -> Result<Self> {
        lookup::refresh(target);
        // Write through a symbolic link instead of replacing the link.
        let target = if target.is_symlink() {
            fs::canonicalize(target).map_err(cannot("follow the link", target))?
        } else {
            target.to_owned()
        };
        let replaceable = fs::metadata(&target).map_or(true, |old| old.is_file());
        if !replaceable || target.file_name().is_none() {
            let cause = if target.is_dir() { io::ErrorKind::IsADirectory } else { io::ErrorKind::InvalidInput };
            return Err(refused(cause, format!("cannot write {target:?}: it is not a regular file.")));
        }
        Ok(Self { path: hidden_beside(&target, &format!("{token:016x}.partial")), target })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Makes the empty draft, with permissions no wider than those of the `original`.
    pub fn create(&self, original: Option<&Original>) -> io::Result<File> {
        let Some(original) = original else { return File::create_new(&self.path) };
        let file = File::options().write(true).create_new(true).mode(0o600).open(&self.path)?;
        original.bequeath(&file).map(|()| file)
    }

    /// Renames the draft over the target. `original` is the file that this replaces, if any. If `durable`, the new name
    /// is on the disk on return; the writers must have flushed the contents.
    pub fn publish(&self, original: Option<Original>, durable: bool) -> Result<()> {
        let replace = || {
            // This also closes the original. NFS would move an open file aside first, and leave the name empty.
            if let Some(original) = original {
                original.bequeath(&File::open(&self.path)?)?;
            }
            fs::rename(&self.path, &self.target)?;
            if durable { sync_directory(directory_of(&self.target)) } else { Ok(()) }
        };
        replace().map_err(cannot("replace", &self.target))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // A published draft is already gone, and a failure here must not hide the error that caused the drop.
        let _ = fs::remove_file(&self.path);
    }
}

/// `.NAME.suffix`, which fits the file system's limit even if the name of `target` only just does.
pub(super) fn hidden_beside(target: &Path, suffix: &str) -> PathBuf {
    let (mut hidden, name) = (OsStr::new(".").to_owned(), target.file_name().unwrap_or_default());
    hidden.push(OsStr::from_bytes(&name.as_bytes()[..name.len().min(200)]));
    hidden.push(format!(".{suffix}"));
    target.with_file_name(hidden)
}

/// Makes the directory's entries survive a power cut.
pub(super) fn sync_directory(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        // Some network file systems commit names at once and refuse the call.
        Err(cause) if matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}
