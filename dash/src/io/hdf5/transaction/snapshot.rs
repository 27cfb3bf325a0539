//! Reading a file that transactions change meanwhile.
//!
//! The library's own driver will not do. All handles of a process on one file share a cache, so a
//! new handle would see the records that an older one has read. Through an overlay each handle has
//! its own cache, and sees a journal as applied.
//!
//! A commit may still change the records between two reads. Each one moves the file's end, which
//! the superblock holds, so a reader that finds the same superblock before and after has seen one
//! state. What it has opened by then stays valid: a series neither changes nor frees a finished
//! dataset.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dart::Result;
use hdf5::plist::FileAccess;
use hdf5::sync::sync;

use super::driver::{self, Mode};
use super::journal::{self, FileJournal};
use super::overlay::Overlay;
use crate::io::failure::{cannot, refused};
use crate::io::hdf5::failure::unusable_file;
use crate::io::signature;

/// Enough to hold the file's end in every version of the superblock.
const SUPERBLOCK_BYTES: usize = 56;
/// How long a reader tries to get through between two commits of another process.
const PATIENCE: Duration = Duration::from_secs(60);

/// Differs between any two states of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::io::hdf5) struct Stamp {
    inode: u64,
    superblock: [u8; SUPERBLOCK_BYTES],
}

/// The state after the last commit whose journal is whole.
pub(in crate::io::hdf5) struct Snapshot {
    pub stamp: Stamp,
    journal: Option<FileJournal>,
}

impl Snapshot {
    pub fn of(file: &File) -> io::Result<Self> {
        let inode = file.metadata()?.ino();
        loop {
            let before = superblock_of(file)?;
            let journal = FileJournal::find(file)?;
            let (offset, mut superblock) = superblock_of(file)?;
            match &journal {
                Some(journal) => journal::overlay(&journal.patches, offset, &mut superblock),
                None if before != (offset, superblock) => continue,
                None => {}
            }
            return Ok(Self {
                stamp: Stamp { inode, superblock },
                journal,
            });
        }
    }

    fn is_current(&self, file: &File) -> io::Result<bool> {
        Ok(Self::of(file)?.stamp == self.stamp)
    }

    fn open(&self, file: &File, name: &Path) -> Result<hdf5::File> {
        let mut overlay = file
            .try_clone()
            .and_then(Overlay::new)
            .map_err(cannot("read", name))?;
        overlay.patches = self
            .journal
            .iter()
            .flat_map(|journal| journal.patches.clone())
            .collect();
        let overlay = Arc::new(Mutex::new(overlay));
        let opened = FileAccess::try_new()
            .and_then(|access| driver::open(&overlay, name, &access, Mode::Read));
        opened.map_err(unusable_file(name))
    }
}

/// Its offset and its first bytes. It may follow a user block, whose size is a power of two.
fn superblock_of(file: &File) -> io::Result<(u64, [u8; SUPERBLOCK_BYTES])> {
    let mut offset = 0;
    loop {
        let mut bytes = [0; SUPERBLOCK_BYTES];
        if file.read_at(&mut bytes, offset)? == 0 || bytes.starts_with(signature::HDF5) {
            return Ok((offset, bytes));
        }
        offset = (2 * offset).max(512);
    }
}

/// Opens `file` in the library and passes that to `look`, as often as it takes to see a single
/// state. Also gives that state.
pub(in crate::io::hdf5) fn read<R>(
    file: &File,
    name: &Path,
    look: impl Fn(Result<hdf5::File>) -> Result<R>,
) -> Result<(R, Stamp)> {
    let attempt = || -> io::Result<_> {
        let snapshot = Snapshot::of(file)?;
        let outcome = look(snapshot.open(file, name));
        Ok(snapshot
            .is_current(file)?
            .then(|| outcome.map(|found| (found, snapshot.stamp))))
    };
    let start = dart::thread::now();
    loop {
        // The commits of this process take the library's lock too, so they never make a reader
        // start again.
        if let Some(outcome) = sync(attempt).map_err(cannot("read", name))? {
            return outcome;
        }
        if dart::thread::now() - start > PATIENCE {
            let message = format!(
                "{name:?} gets new frames faster than it can be read. Read it when its job has \
                 ended."
            );
            return Err(refused(io::ErrorKind::ResourceBusy, message));
        }
    }
}

/// Fills `copy` with a single state of `file`, and flushes it to the disk.
pub(in crate::io::hdf5) fn copy(mut file: &File, mut copy: &File) -> io::Result<()> {
    // A writer that has lost its claim can finish one commit at most.
    loop {
        let snapshot = Snapshot::of(file)?;
        file.rewind()?;
        copy.rewind()?;
        copy.set_len(0)?;
        io::copy(&mut file, &mut copy)?;
        if snapshot.is_current(file)? {
            if let Some(journal) = snapshot.journal {
                journal.apply(copy, false)?;
            }
            return copy.sync_all();
        }
    }
}
