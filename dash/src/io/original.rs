//! The file that a write is about to replace: whether it may be replaced, and what its successor
//! inherits.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use dart::Result;
use dart::internal::files;

use super::failure::{cannot, in_use};
use super::lookup;

/// Changes whenever a file is replaced or modified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Version {
    inode: u64,
    len: u64,
    modified: (i64, i64),
}

impl Version {
    pub fn of(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            len: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
        }
    }
}

/// An open file with a shared lock, as a reader of HDF5 takes it. That keeps out the writers that
/// lock.
#[derive(Debug)]
pub(super) struct Original {
    #[cfg_attr(
        not(target_os = "linux"),
        allow(dead_code, reason = "it holds the lock")
    )]
    pub file: File,
    pub about: Metadata,
}

impl Original {
    /// The file at `path`, if there is one. It is an error if it is write-protected or a writer has
    /// locked it.
    pub fn hold(path: &Path) -> Result<Option<Self>> {
        lookup::refresh(path);
        // Open it for writing only to test the permission: a rename would replace even a
        // write-protected file.
        let file = match File::options().read(true).write(true).open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(cannot("write", path))?,
        };
        if !files::try_lock_shared(&file) {
            return Err(in_use(path));
        }
        Ok(Some(Self {
            about: file.metadata().map_err(cannot("write", path))?,
            file,
        }))
    }

    /// Whether this very file has changed since it was opened.
    #[cfg(feature = "hdf5")]
    pub fn was_edited(&self) -> bool {
        let then = Version::of(&self.about);
        let now = self.file.metadata().map(|now| Version::of(&now));
        now.is_ok_and(|now| now.inode == then.inode && now != then)
    }

    /// Gives `heir` this file's permissions and, as far as this user may, its owner, group and
    /// extended attributes.
    pub fn bequeath(&self, heir: &File) -> io::Result<()> {
        let owner = self.about.uid();
        let group = self.about.gid();
        let mut mode = self.about.mode();
        let _ = fchown(heir, Some(owner), Some(group)).or_else(|_| fchown(heir, None, Some(group)));
        if heir.metadata()?.gid() != group {
            // The heir's group must not gain the old group's rights, so it gets only those of
            // "others".
            mode = mode & !0o070 | (mode & 0o007) << 3;
        }
        heir.set_permissions(Permissions::from_mode(mode))?;
        // Last, as setting the mode can rewrite an access list.
        #[cfg(target_os = "linux")]
        files::copy_extended_attributes(&self.file, heir);
        Ok(())
    }
}
