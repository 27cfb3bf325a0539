//! A file as the library sees it during a transaction. Writes to what was there before stay in
//! memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use dart::Error;

use super::claim::{Claim, Intent};
use super::journal::{self, FilePatch};

pub(super) struct Overlay {
    pub file: File,
    /// Writes below this offset go to `patches`, not to the file. It is 0 for a draft.
    pub frontier: u64,
    /// The end of the space that the library has allocated: HDF5's EOA.
    pub end: u64,
    /// The file's length as the library sees it, patches included: HDF5's EOF.
    pub len: u64,
    /// In the order of the writes.
    pub patches: Vec<FilePatch>,
    /// The first I/O error. Once set, all writes go to `patches`. The library is never told of a
    /// failed write, because it then cannot close the file, and crashes at exit.
    pub failure: Option<io::Error>,
    /// The length to which dropping cuts the file back.
    pub undo: Option<u64>,
    /// `None` for a draft, and for a reader.
    pub claim: Option<Arc<Claim>>,
    /// Kept from the first change to the file until the units fill it.
    pub intent: Option<Intent>,
    /// Why there can be no intent. `failure` is then set too.
    pub refusal: Option<Error>,
}

impl Overlay {
    /// One that changes nothing in `file`.
    pub fn new(file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self {
            file,
            frontier: u64::MAX,
            end: 0,
            len,
            patches: Vec::new(),
            failure: None,
            undo: None,
            claim: None,
            intent: None,
            refusal: None,
        })
    }

    /// Whether the file may be changed now. It makes an intent if one is needed.
    pub fn announce(&mut self) -> bool {
        let Some(claim) = self.claim.as_ref().filter(|_| self.intent.is_none()) else {
            return true;
        };
        match claim.announce() {
            Ok(intent) => self.intent = Some(intent),
            Err(error) => {
                self.refusal = Some(error);
                self.failure
                    .get_or_insert(io::ErrorKind::ResourceBusy.into());
            }
        }
        self.intent.is_some()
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
        journal::overlay(&self.patches, at, out);
        true
    }

    pub fn write(&mut self, at: u64, bytes: &[u8]) {
        self.len = self.len.max(at + bytes.len() as u64);
        let (old, new) =
            bytes.split_at(self.frontier.saturating_sub(at).min(bytes.len() as u64) as usize);
        if self.failure.is_none() && !new.is_empty() && self.announce() {
            self.failure = self.file.write_all_at(new, at + old.len() as u64).err();
        }
        let held = if self.failure.is_some() { bytes } else { old };
        if !held.is_empty() {
            self.patches.push(FilePatch {
                at,
                bytes: held.to_vec(),
            });
        }
    }

    /// Space below the frontier is not taken back, or it would be handed out again while the old
    /// file still uses it.
    pub fn free(&mut self, at: u64, len: u64) {
        if at >= self.frontier && at + len == self.end {
            self.end = at;
        }
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        if let Some(len) = self.undo
            && self.announce()
        {
            // If this fails, the extra bytes lie past the end that the file declares, and only
            // waste space.
            let _ = self.file.set_len(len);
        }
    }
}
