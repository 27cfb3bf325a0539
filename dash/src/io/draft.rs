//! Replacing a file atomically: write a hidden draft beside it, then rename the draft over it.
//!
//! A writer that is killed leaves its draft behind. To tell that from the draft of one that is at
//! work, each holds the lease of a numbered *slot* beside the file, and has that number in its
//! draft's name. Whoever takes over a lapsed lease removes the slot's drafts. So only a write after
//! a kill lists the directory, which may be large.

use std::cell::RefCell;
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
use super::lease::Lease;
use super::lookup::{self, directory_of};
use super::original::Original;

/// Writers of one file beyond this number at a time go without a slot.
const SLOTS: u64 = 8;

/// The name of a file's next version while that is being written. On drop every unit removes an
/// unpublished draft, since the unit that made it may have died.
#[derive(Debug)]
pub(super) struct Draft {
    path: PathBuf,
    target: PathBuf,
    /// Only unit 0 has one, until the draft is published.
    slot: RefCell<Option<Lease>>,
}

/// A number that no other writer is using.
pub(super) fn fresh_token() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

impl Draft {
    /// Names a new draft of `target`, and removes those of killed writers. It does not create the
    /// draft. Collective.
    #[track_caller]
    pub fn new(ctx: &Context, target: &Path) -> Result<Self> {
        let mut draft = agree::all(ctx, Self::named(target, 0))?;
        let mut name = [fresh_token(), SLOTS];
        if ctx.team().unit() == 0
            && let Some((slot, lease)) = take_slot(&draft.target)
        {
            name[1] = slot;
            draft.slot = RefCell::new(Some(lease));
        }
        let [token, slot] = ctx.broadcast(0, name)?;
        draft.path = hidden_beside(&draft.target, &format!("{token:016x}{}", ending(slot)));
        Ok(draft)
    }

    /// As [`Self::new`], for one unit alone and without a slot. `token` tells it from other drafts.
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
            let cause = if target.is_dir() {
                io::ErrorKind::IsADirectory
            } else {
                io::ErrorKind::InvalidInput
            };
            return Err(refused(
                cause,
                format!("cannot write {target:?}: it is not a regular file."),
            ));
        }
        Ok(Self {
            path: hidden_beside(&target, &format!("{token:016x}.partial")),
            target,
            slot: RefCell::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Makes the empty draft, with permissions no wider than those of the `original`.
    pub fn create(&self, original: Option<&Original>) -> io::Result<File> {
        let Some(original) = original else {
            return File::create_new(&self.path);
        };
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&self.path)?;
        original.bequeath(&file).map(|()| file)
    }

    /// Renames the draft over the target. `original` is the file that this replaces, if any. If
    /// `durable`, the new name is on the disk on return; the writers must have flushed the
    /// contents.
    pub fn publish(&self, original: Option<Original>, durable: bool) -> Result<()> {
        let replace = || {
            // This also closes the original. NFS would move an open file aside first, and leave the
            // name empty.
            if let Some(original) = original {
                original.bequeath(&File::open(&self.path)?)?;
            }
            fs::rename(&self.path, &self.target)?;
            self.slot.take();
            if durable {
                sync_directory(directory_of(&self.target))
            } else {
                Ok(())
            }
        };
        replace().map_err(cannot("replace", &self.target))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // A published draft is already gone, and a failure here must not hide the error that caused
        // the drop.
        let _ = fs::remove_file(&self.path);
    }
}

/// How the names of the drafts of `slot` end.
fn ending(slot: u64) -> String {
    format!("-{slot}.partial")
}

/// Takes the first free slot of `target`, and clears those whose writers are dead. This only saves
/// space, so an error is left for the write itself to meet.
fn take_slot(target: &Path) -> Option<(u64, Lease)> {
    let mut taken = None;
    for slot in 0..SLOTS {
        let path = hidden_beside(target, &format!("{slot}.writer"));
        lookup::refresh(&path);
        let was_used = path.exists();
        if taken.is_some() && !was_used {
            break;
        }
        if let Ok(Some(lease)) = Lease::take(&path, fresh_token()) {
            if was_used {
                remove_drafts(target, slot);
            }
            taken.get_or_insert((slot, lease));
        }
    }
    taken
}

fn remove_drafts(target: &Path, slot: u64) {
    let start = hidden_beside(target, "");
    let start = start.file_name().unwrap_or_default().as_bytes();
    let end = ending(slot);
    for entry in fs::read_dir(directory_of(target))
        .into_iter()
        .flatten()
        .flatten()
    {
        let name = entry.file_name();
        let token = name
            .as_bytes()
            .strip_prefix(start)
            .and_then(|rest| rest.strip_suffix(end.as_bytes()));
        if token.is_some_and(|token| token.len() == 16 && token.iter().all(u8::is_ascii_hexdigit)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// `.NAME.suffix`, which fits the file system's limit even if the name of `target` only just does.
pub(super) fn hidden_beside(target: &Path, suffix: &str) -> PathBuf {
    let mut hidden = OsStr::new(".").to_owned();
    let name = target.file_name().unwrap_or_default();
    hidden.push(OsStr::from_bytes(&name.as_bytes()[..name.len().min(200)]));
    hidden.push(format!(".{suffix}"));
    target.with_file_name(hidden)
}

/// Makes the directory's entries survive a power cut.
pub(super) fn sync_directory(path: &Path) -> io::Result<()> {
    match File::open(path).and_then(|directory| directory.sync_all()) {
        // A directory that may be written but not read cannot be synced.
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        // Some network file systems commit names at once and refuse the call.
        Err(cause)
            if matches!(
                cause.kind(),
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}
