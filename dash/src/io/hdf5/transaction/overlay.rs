//! A file as the library sees it during a transaction. Writes to what was there before stay in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::journal::Patch;
use crate::io::lease::Lease;

pub(super) struct Overlay {
    pub file: File,
    /// Writes below this offset go to `patches`, not to the file. It is 0 for a draft.
    pub frontier: u64,
    /// The end of the space that the library has allocated: HDF5's EOA.
    pub end: u64,
    /// The file's length as the library sees it, patches included: HDF5's EOF.
    pub len: u64,
    /// In the order of the writes.
    pub patches: Vec<Patch>,
    /// The first I/O error. Once set, all writes go to `patches`. The library is never told of a failed write, because
    /// it then cannot close the file, and crashes at exit.
    pub failure: Option<io::Error>,
    /// The length to which dropping cuts the file back.
    pub undo: Option<u64>,
    /// The lease on the file. A suspended writer may have lost it to another, whose additions it must not cut off.
    pub claim: Option<Arc<Lease>>,
}

impl Overlay {
    pub fn is_claimed(&self) -> io::Result<bool> {
        self.claim.as_ref().map_or(Ok(true), |claim| claim.is_held())
    }

    /// Reads from `at` with the patches applied. `out` must be zeroed, for bytes past the file's
    /// end. False on an error.
    pub fn read(&mut self, at: u64, out: &mut [u8]) -> bool {
        let mut done = 0;
        while done < out.len() {
            match self.file.read_at(&mut out[done..], at + done as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => {
                    self.failure.get_or_insert(cause);
                    return false;
                }
            }
        }
        for patch in &self.patches {
            let (start, end) = (at.max(patch.at), (at + out.len() as u64).min(patch.at + patch.bytes.len() as u64));
            if start < end {
                let bytes = &patch.bytes[(start - patch.at) as usize..(end - patch.at) as usize];
                out[(start - at) as usize..][..bytes.len()].copy_from_slice(bytes);
            }
        }
        true
    }

    pub fn write(&mut self, at: u64, bytes: &[u8]) {
        self.len = self.len.max(at + bytes.len() as u64);
        let (old, new) = bytes.split_at(self.frontier.saturating_sub(at).min(bytes.len() as u64) as usize);
        if self.failure.is_none() {
            self.failure = self.file.write_all_at(new, at + old.len() as u64).err();
        }
        let held = if self.failure.is_some() { bytes } else { old };
        if !held.is_empty() {
            self.patches.push(Patch { at, bytes: held.to_vec() });
        }
    }

    /// Space below the frontier is not taken back, or it would be handed out again while the old file still uses it.
    pub fn free(&mut self, at: u64, len: u64) {
        if at >= self.frontier && at + len == self.end {
            self.end = at;
        }
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        // If this fails, the extra bytes lie past the end that the file declares, and the next
        // transaction cuts them off.
        let _ = self.undo.filter(|_| self.is_claimed().unwrap_or(false)).map(|len| self.file.set_len(len));
    }
}
