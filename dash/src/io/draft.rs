//! Replacing a file atomically: write a hidden draft beside it, then rename the draft over it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use dart::{Error, ErrorKind, Result};

use super::failure::cannot;

/// The name of a file's next version while it is being written. Dropping it removes whatever was not published,
/// on every unit, since the unit that made the file may have died.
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
    /// Names the draft of `target` that belongs to `token`. It creates nothing.
    pub fn new(target: &Path, token: u64) -> Result<Self> {
        // Write through a symbolic link instead of replacing the link.
        let target = if target.is_symlink() {
            fs::canonicalize(target).map_err(cannot("follow the link", target))?
        } else {
            target.to_owned()
        };
        let replaceable = fs::metadata(&target).map_or(true, |old| old.is_file());
        let Some(name) = target.file_name().filter(|_| replaceable) else {
            return Err(Error::new(ErrorKind::Io, format!("cannot write {target:?}: it is not a regular file.")));
        };
        // The draft's name must fit the file system's limit even if the target's only just does.
        let mut hidden = OsStr::new(".").to_owned();
        hidden.push(OsStr::from_bytes(&name.as_bytes()[..name.len().min(200)]));
        hidden.push(format!(".{token:016x}.partial"));
        Ok(Self { path: target.with_file_name(hidden), target })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    #[cfg(feature = "hdf5")]
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Puts the draft in the target's place, with the target's permissions. If `durable`, the new name is on the
    /// disk on return; the writers must have flushed the contents.
    pub fn publish(&self, durable: bool) -> Result<()> {
        let replace = || {
            if let Ok(old) = fs::metadata(&self.target) {
                fs::set_permissions(&self.path, old.permissions())?;
            }
            fs::rename(&self.path, &self.target)?;
            if durable { sync_directory(directory_of(&self.target)) } else { Ok(()) }
        };
        replace().map_err(cannot("replace", &self.target))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // It is absent once published, and a failure here must not hide the error that led here.
        let _ = fs::remove_file(&self.path);
    }
}

pub(super) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the directory's entries survive a power cut.
pub(super) fn sync_directory(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        // Some network file systems commit names at once and refuse the call.
        Err(cause) if matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}
