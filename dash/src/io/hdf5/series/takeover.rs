//! Getting hold of a series' file: making it, or taking it over from the writer that had it last.

use std::fs::File;
use std::io;
use std::path::Path;

use dart::Result;
use dart::internal::ErrorExt;
use dart::internal::files;

use super::xdmf::Xdmf;
use crate::io::draft::{Draft, fresh_token};
use crate::io::failure::cannot;
use crate::io::hdf5::transaction::claim::Claim;
use crate::io::hdf5::transaction::{Transaction, snapshot};
use crate::io::hdf5::turns;
use crate::io::original::Original;
use crate::io::raw;

/// The path of the file itself, if `path` is a symbolic link.
pub(super) fn target_of(path: &Path) -> Result<std::path::PathBuf> {
    Ok(Draft::named(path, fresh_token())?.target().to_owned())
}

pub(super) fn claim(path: &Path) -> Result<Claim> {
    let target = target_of(path)?;
    let claim = Claim::take(&target)?;
    // A writer that checked for a series just before this claim may still be replacing the file, so
    // wait for it.
    drop(turns::await_turn(&target)?);
    Ok(claim)
}

/// Puts the series at `path` and its XDMF file out of the reach of earlier writers, as [`Claim`]'s
/// module describes.
pub(super) fn shut_out_predecessors(claim: &Claim, path: &Path, xdmf: &Xdmf) -> Result<()> {
    let predecessors = claim.predecessors()?;
    for predecessor in &predecessors {
        for target in xdmf
            .possible_paths()
            .iter()
            .map(|path| &**path)
            .chain([path])
        {
            // Dropping a draft removes it.
            drop(Draft::named(target, predecessor.token));
        }
    }
    if predecessors
        .iter()
        .any(|predecessor| predecessor.may_be_alive)
        && let Some(original) = Original::hold(path)?
    {
        let fill = |file, draft: &Path, original: Option<&Original>| {
            let copy = || {
                files::close(file)?;
                snapshot::copy(
                    &original.expect("it is passed in").file,
                    &raw::open_to_edit(draft)?,
                )
            };
            copy().map_err(cannot("copy", path))
        };
        claim
            .replace(path, Some(original), true, fill)
            .map_err(|error| {
                error.at(
                    "a job that may still be alive broke off a change to this series, so it goes \
                     on in a copy",
                )
            })?;
    }
    for predecessor in predecessors {
        predecessor.forget();
    }
    Ok(())
}

/// Makes an empty HDF5 file at `path`, unless there is a file with contents.
pub(super) fn create(claim: &Claim, path: &Path, durable: bool) -> Result<()> {
    let original = Original::hold(path)?;
    if original.as_ref().is_some_and(|file| file.about.len() > 0) {
        return Ok(());
    }
    claim.replace(path, original, durable, |_: File, draft, _| {
        let file = raw::open_to_edit(draft).map_err(cannot("write", path))?;
        Transaction::on_draft(file, path)?.commit(durable)
    })
}

pub(super) fn open(path: &Path) -> Result<Original> {
    Original::hold(path)?.ok_or_else(|| cannot("open", path)(io::ErrorKind::NotFound.into()))
}
