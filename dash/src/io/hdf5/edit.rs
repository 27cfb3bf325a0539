//! Unit 0's part in writing a dataset: it edits a copy of the file, and swaps the copy in when all units have filled it.

use std::fs::{self, File};
use std::io;
use std::time::Duration;

use dart::Result;

use super::placement;
use crate::io::draft::{Draft, fresh_token};
use crate::io::failure::{cannot, in_use};
use crate::io::info::ArrayInfo;
use crate::io::lease::Lease;
use crate::io::original::{Original, Version};
use crate::io::sys;

/// Room for the library's own records. It cannot close a file on a full disk, and then crashes at exit.
const METADATA_BYTES: u64 = 64 << 10;
/// A writer has its turn for one rename. One that keeps it this long is suspended.
const LONGEST_TURN: Duration = Duration::from_secs(60);

/// Makes the draft: the contents of the `original` and the dataset, yet to be written. Returns the dataset's offset.
pub(super) fn prepare(draft: &Draft, original: Option<&Original>, dataset: &str, info: &ArrayInfo) -> Result<u64> {
    let (path, target) = (draft.path(), draft.target());
    let copy = || {
        let mut new = draft.create(original)?;
        let old_len = original.map_or(Ok(0), |old| io::copy(&mut &old.file, &mut new))?;
        sys::reserve(&new, old_len + METADATA_BYTES)?;
        new.set_len(old_len)?;
        sys::close(new).map(|()| old_len)
    };
    let is_empty = copy().map_err(cannot("write", target))? == 0;
    let offset = placement::allocate(path, is_empty, target, dataset, info)?;
    let reserve = || sys::reserve(&File::options().write(true).open(path)?, fs::metadata(path)?.len());
    reserve().map_err(cannot("write", target))?;
    Ok(offset)
}

/// Publishes the draft, unless another writer has replaced the file that was `copied`.
pub(super) fn commit(draft: &Draft, copied: Option<Original>, durable: bool) -> Result<bool> {
    let (target, turn) = (draft.target(), await_turn(draft)?);
    let current = Original::hold(target)?;
    let version = |file: &Option<Original>| file.as_ref().map(|file| Version::of(&file.about));
    if version(&current) != version(&copied) {
        // DASH never changes a file in place. A program that does so without the lock may well go on.
        let was_edited = copied.is_some_and(|copied| copied.was_edited());
        return if was_edited { Err(in_use(target)) } else { Ok(false) };
    }
    drop(copied);
    if !turn.is_held().map_err(cannot("read", turn.path()))? {
        return Ok(false);
    }
    draft.publish(current, durable).map(|()| true)
}

/// Keeps other DASH writers from publishing between this one's last look at the file and its rename.
fn await_turn(draft: &Draft) -> Result<Lease> {
    let (path, start) = (draft.beside_target("lock"), dart::thread::now());
    loop {
        match Lease::take(&path, fresh_token()).map_err(cannot("replace", draft.target()))? {
            Some(turn) => return Ok(turn),
            None if dart::thread::now() - start > LONGEST_TURN => return Err(in_use(draft.target())),
            None => dart::thread::sleep(Duration::from_millis(1)),
        }
    }
}
