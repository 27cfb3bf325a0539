//! Changing a file by way of a copy, which then replaces it.

use std::fs::File;
use std::io;
use std::path::Path;

use dart::internal::files;
use dart::{Context, Result};

use super::failure::unusable_file;
use super::transaction::{self, Transaction, refusal};
use super::turns;
use crate::io::draft::Draft;
use crate::io::failure::{cannot, in_use};
use crate::io::original::{Original, Version};
use crate::io::{agree, raw, same_file};

/// One attempt at a change. Only unit 0 has the transaction.
pub(super) struct Edit<'a, Plan> {
    pub draft: &'a Path,
    pub begun: Option<(&'a Transaction, Plan)>,
}

/// Copies the file at `path`, if there is one, and runs the collective `change` on the copy.
/// Collective.
///
/// Unit 0 first runs `plan` with the copy open read-only, because the library opens the targets of
/// external links in the same mode as the copy. If `plan` fails, the error reads "cannot `what`".
#[track_caller]
pub(super) fn replace<Plan: Default>(
    ctx: &Context,
    (path, durable): (&Path, bool),
    (what, plan): (&str, impl Fn(&hdf5::File) -> hdf5::Result<Plan>),
    change: impl Fn(Edit<'_, Plan>) -> Result<()>,
) -> Result<()> {
    // If another writer gets in first, start again from its file, so that neither change is lost.
    loop {
        let draft = Draft::new(ctx, path)?;
        let mut copied = None;
        let mut begun = None;
        agree::first(ctx, || {
            let target = draft.target();
            turns::check_no_series(target)?;
            copied = Original::hold(target)?;
            let file = copy(&draft, copied.as_ref()).map_err(cannot("write", target))?;
            transaction::repair(&file, target)?;
            let plan = match file.metadata().map_err(cannot("write", target))?.len() {
                0 => Plan::default(),
                _ => plan(&hdf5::File::open(draft.path()).map_err(unusable_file(target))?)
                    .map_err(refusal(what, target))?,
            };
            begun = Some((Transaction::on_draft(file, target)?, plan));
            Ok(0)
        })?;
        same_file::check_witness(ctx, draft.path(), path)?;
        let (transaction, plan) = begun.unzip();
        change(Edit {
            draft: draft.path(),
            begun: transaction.as_ref().zip(plan),
        })?;
        let publish = || {
            transaction.expect("unit 0 began it").commit(durable)?;
            publish(&draft, copied, durable).map(u64::from)
        };
        if agree::first(ctx, publish)? == 1 {
            return Ok(());
        }
    }
}

fn copy(draft: &Draft, original: Option<&Original>) -> io::Result<File> {
    let mut new = draft.create(original)?;
    original.map_or(Ok(0), |old| io::copy(&mut &old.file, &mut new))?;
    files::close(new)?;
    raw::open_to_edit(draft.path())
}

/// Publishes the draft, unless another writer has replaced the file that was `copied`.
fn publish(draft: &Draft, copied: Option<Original>, durable: bool) -> Result<bool> {
    let target = draft.target();
    let turn = turns::await_turn(target)?;
    turns::check_no_series(target)?;
    let current = Original::hold(target)?;
    let version = |file: &Option<Original>| file.as_ref().map(|file| Version::of(&file.about));
    if version(&current) != version(&copied) {
        // An edit in place comes from a program that ignores the lock and may still be writing, so
        // do not retry.
        let was_edited = copied.is_some_and(|copied| copied.was_edited());
        return if was_edited {
            Err(in_use(target))
        } else {
            Ok(false)
        };
    }
    drop(copied);
    if !turn.is_held().map_err(cannot("read", turn.path()))? {
        return Ok(false);
    }
    draft.publish(current, durable).map(|()| true)
}
