//! The right to change a file in place, and how it passes from a writer that may only be suspended.
//!
//! The right is a lease, so a writer can lose it between any two system calls, and wake up with the
//! file still open. No check of its own can stop the next write. So its successor takes the file
//! out of its reach:
//!
//! - While a writer may extend, cut or patch the file, it keeps an [`Intent`]: a file that it makes
//!   *before* it checks its lease. The successor looks for intents *after* it has taken the lease,
//!   so at least one of them sees the other. If it finds one whose maker may be alive, it goes on
//!   in a copy of the file.
//! - Without an intent, units only fill space that lies within the file's length. No later
//!   transaction uses that space. This is where a frame spends its time, so a kill seldom costs a
//!   copy.
//! - A draft is made under an intent, and the lease is checked once it exists. The successor
//!   removes it, so that it cannot be renamed over anything.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use dart::internal::files;
use dart::{Error, Result};

use crate::io::draft::{Draft, fresh_token, hidden_beside};
use crate::io::failure::{cannot, refused};
use crate::io::hdf5::turns;
use crate::io::lease::{self, Lease};
use crate::io::lookup::{self, directory_of};
use crate::io::original::Original;

/// The name of an intent is `.NAME.intent-TOKEN`.
const INTENT: &str = "intent-";

#[derive(Debug)]
pub(in crate::io::hdf5) struct Claim {
    lease: Lease,
    token: u64,
    /// The file, with symbolic links followed.
    target: PathBuf,
}

/// Tells a successor that this writer may be about to change the file. Dropping it takes that back.
pub(in crate::io::hdf5) struct Intent(PathBuf);

impl Drop for Intent {
    fn drop(&mut self) {
        // One that stays costs the successor a copy at worst.
        let _ = fs::remove_file(&self.0);
    }
}

/// An earlier writer that has left an intent.
pub(in crate::io::hdf5) struct Predecessor {
    /// It names that writer's drafts.
    pub token: u64,
    pub may_be_alive: bool,
    intent: PathBuf,
}

impl Predecessor {
    /// Call it once the file and the drafts are out of this writer's reach.
    pub fn forget(self) {
        drop(Intent(self.intent));
    }
}

impl Claim {
    pub fn take(target: &Path) -> Result<Self> {
        let lease = turns::claim_for_series(target)?;
        let target = std::path::absolute(target).map_err(cannot("write", target))?;
        Ok(Self {
            lease,
            token: fresh_token(),
            target,
        })
    }

    /// Tells this writer from all others.
    pub fn token(&self) -> u64 {
        self.token
    }

    pub fn is_lost(&self) -> bool {
        self.lease.is_held().is_ok_and(|is_held| !is_held)
    }

    pub fn confirm(&self) -> Result<()> {
        match self
            .lease
            .is_held()
            .map_err(cannot("read", self.lease.path()))?
        {
            true => Ok(()),
            false => Err(lost(&self.target)),
        }
    }

    /// Allows changes through the descriptors that are open by now. A later one may lead to a
    /// successor's copy.
    pub fn announce(&self) -> Result<Intent> {
        let intent = Intent(intent_path(&self.target, self.token));
        let write = || {
            let mut file = File::create(&intent.0)?;
            file.write_all(lease::this_process().as_bytes())?;
            files::close(file)
        };
        write().map_err(cannot("write", &self.target))?;
        self.confirm()?;
        Ok(intent)
    }

    /// Replaces `original`, the file at `path`, with what `fill` writes to a draft.
    pub fn replace<R>(
        &self,
        path: &Path,
        original: Option<Original>,
        durable: bool,
        fill: impl FnOnce(File, &Path, Option<&Original>) -> Result<R>,
    ) -> Result<R> {
        let _intent = self.announce()?;
        let draft = Draft::named(path, self.token())?;
        let file = draft
            .create(original.as_ref())
            .map_err(cannot("write", path))?;
        let filled = fill(file, draft.path(), original.as_ref());
        self.confirm()?;
        let filled = filled?;
        // It fails if a successor has removed the draft.
        draft
            .publish(original, durable)
            .or_else(|error| self.confirm().and(Err(error)))?;
        Ok(filled)
    }

    /// Call it before the first [`Self::announce`].
    pub fn predecessors(&self) -> Result<Vec<Predecessor>> {
        let prefix = hidden_beside(&self.target, INTENT);
        let prefix = prefix.file_name().unwrap_or_default();
        let list = || -> io::Result<_> {
            lookup::refresh(&self.target);
            let mut found = Vec::new();
            for entry in fs::read_dir(directory_of(&self.target))? {
                let entry = entry?;
                let name = entry.file_name();
                let digits = name
                    .as_bytes()
                    .strip_prefix(prefix.as_bytes())
                    .filter(|digits| digits.len() == 16);
                let token = digits
                    .and_then(|digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
                if let Some(token) = token {
                    let has_ended = fs::read_to_string(entry.path())
                        .is_ok_and(|process| lease::has_ended(&process));
                    found.push(Predecessor {
                        token,
                        may_be_alive: !has_ended,
                        intent: entry.path(),
                    });
                }
            }
            Ok(found)
        };
        let found = list().map_err(cannot("list the directory of", &self.target))?;
        // Otherwise one of them could be a successor.
        self.confirm()?;
        Ok(found)
    }
}

/// Where the writer with `token` keeps its intent to change `target`.
pub(in crate::io::hdf5) fn intent_path(target: &Path, token: u64) -> PathBuf {
    hidden_beside(target, &format!("{INTENT}{token:016x}"))
}

pub(in crate::io::hdf5) fn lost(target: &Path) -> Error {
    let message = format!(
        "this series has lost its claim on {target:?}: another job has taken the file over, as it \
         may while this one is suspended. Let that job go on, or use another file."
    );
    refused(io::ErrorKind::ResourceBusy, message)
}
