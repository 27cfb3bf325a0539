//! Plain files, as each unit opens them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use dart::Result;
use dart::internal::files;

use super::failure::{cannot, malformed};
use super::{checksum, lookup};

/// Opens a regular file and gives its length. Other kinds are refused first, as opening a named
/// pipe would block.
pub(super) fn open(path: &Path) -> Result<(File, u64)> {
    lookup::refresh(path);
    if !fs::metadata(path).map_err(cannot("open", path))?.is_file() {
        return Err(malformed(path, "is not a regular file"));
    }
    File::open(path)
        .and_then(|file| file.metadata().map(|about| (file, about.len())))
        .map_err(cannot("open", path))
}

#[cfg(feature = "hdf5")]
pub(super) fn open_to_edit(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// Whether `path` still leads to `file`.
pub(super) fn is_current(file: &File, path: &Path) -> bool {
    let inode = |file: &File| file.metadata().ok().map(|about| about.ino());
    open(path).is_ok_and(|(current, _)| inode(&current) == inode(file))
}

/// One unit's handle on a file that all units fill.
pub(super) struct RawWriter<'a> {
    file: File,
    /// The file's final name, for messages.
    name: &'a Path,
    /// If a checksum is wanted: the file's final length, and what this unit's writes add to its
    /// CRC-32.
    seal: Option<(u64, u32)>,
}

impl<'a> RawWriter<'a> {
    /// Opens a file that its maker has closed: only then does NFS show other hosts what is in it.
    pub fn open(path: &Path, name: &'a Path, sealed_len: Option<u64>) -> Result<Self> {
        lookup::refresh(path);
        let file = File::options()
            .write(true)
            .open(path)
            .map_err(cannot("write", name))?;
        Ok(Self {
            file,
            name,
            seal: sealed_len.map(|len| (len, 0)),
        })
    }

    /// Writes `bytes`, starting at the file's byte `at`.
    pub fn write_at(&mut self, at: u64, bytes: &[u8]) -> Result<()> {
        if let Some((len, crc)) = &mut self.seal {
            *crc ^= checksum::contribution(bytes, at, *len);
        }
        self.file
            .write_all_at(bytes, at)
            .map_err(cannot("write", self.name))
    }

    /// Closes the file, after flushing it to the disk if `durable`, and returns this unit's part of
    /// the CRC-32.
    pub fn finish(self, durable: bool) -> Result<u32> {
        let flushed: io::Result<()> = if durable {
            self.file.sync_all()
        } else {
            Ok(())
        };
        flushed
            .and_then(|()| files::close(self.file))
            .map_err(cannot("write", self.name))?;
        Ok(self.seal.map_or(0, |(_, crc)| crc))
    }
}
