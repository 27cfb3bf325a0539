//! Checking a whole checkpoint before any of it is used, so that a damaged one touches no array.
//!
//! Falling back to an older checkpoint discards work, so only a flaw that every unit sees is
//! damage. A unit that cannot read, or that sees something else than the others, makes the call
//! fail.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use dart::{Call, Context, Error, ErrorKind, Result};

use super::directory::{MANIFEST, array_file};
use super::manifest::{self, Manifest, Unreadable};
use crate::io::agree;
use crate::io::checksum::{self, FileSeal};
use crate::io::failure::{cannot, malformed, refused};
use crate::io::lookup::directory_of;
use crate::io::progress::{Meter, Pacing};
use crate::io::{raw, same_file};

/// The same on all units.
pub(super) enum Verification<T> {
    Intact(T),
    Damaged(Error),
}

/// Judges the checkpoint at `path`. An error means that no older one should be tried either.
/// Collective.
#[track_caller]
pub(super) fn verify(
    ctx: &Context,
    path: &Path,
    pacing: &Pacing,
) -> Result<Verification<Manifest>> {
    let file = path.join(MANIFEST);
    let manifest = match judge(ctx, &file, read_manifest(&file))? {
        Verification::Intact(manifest) => manifest,
        Verification::Damaged(damage) => return Ok(Verification::Damaged(damage)),
    };
    same_file::compare(ctx, &file, &manifest)?;
    // Falling back would silently discard a later release's work.
    let manifest = manifest.map_err(|format| {
        malformed(
            path,
            format!("is in checkpoint format {format}. Use a later release of DASH"),
        )
    })?;
    let mut meter = pacing.meter(
        manifest
            .arrays
            .values()
            .fold(0, |total, seal| seal.len.saturating_add(total)),
    );
    for (name, &seal) in &manifest.arrays {
        if let Verification::Damaged(damage) =
            check_file(ctx, &array_file(path, name), seal, &mut meter)?
        {
            return Ok(Verification::Damaged(damage));
        }
    }
    Ok(Verification::Intact(manifest))
}

/// The verdict on the file at `path`, from what each unit found there.
#[track_caller]
fn judge<T>(ctx: &Context, path: &Path, found: Result<T>) -> Result<Verification<T>> {
    let flawed = match &found {
        Ok(_) => Ok(0),
        Err(error) if is_flaw(error, path) => Ok(1),
        Err(error) => Err(error.clone()),
    };
    match Call::new("checkpoint verdict", &[]).reduce(ctx, flawed, |a: usize, b| a + b)? {
        0 => found.map(Verification::Intact),
        all if all == ctx.team().size() => match agree::all(ctx, found) {
            Err(damage) if matches!(damage.kind(), ErrorKind::Io | ErrorKind::Format) => {
                Ok(Verification::Damaged(damage))
            }
            outcome => outcome.map(Verification::Intact),
        },
        _ => agree::all(ctx, found.map_err(|flaw| seen_by_some(&flaw))).map(Verification::Intact),
    }
}

/// Whether `error` shows that the file at `path` is damaged or gone, and not just that this unit
/// cannot access it.
fn is_flaw(error: &Error, path: &Path) -> bool {
    let is_unlisted = || {
        fs::read_dir(directory_of(path)).is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|entry| entry.path() != path))
        })
    };
    match error.io_kind() {
        Some(io::ErrorKind::NotFound) => is_unlisted(),
        Some(io::ErrorKind::NotADirectory) => true,
        _ => error.kind() == ErrorKind::Format,
    }
}

fn seen_by_some(flaw: &Error) -> Error {
    let message = format!(
        "{flaw} Other units see it differently, so check this unit's access to the file system."
    );
    refused(
        flaw.io_kind().unwrap_or(io::ErrorKind::InvalidData),
        message,
    )
}

/// The manifest, or the number of its unknown format.
fn read_manifest(path: &Path) -> Result<std::result::Result<Manifest, u32>> {
    let mut bytes = Vec::new();
    raw::open(path)?
        .0
        .take(manifest::MAX_BYTES as u64)
        .read_to_end(&mut bytes)
        .map_err(cannot("read", path))?;
    match Manifest::decode(&bytes) {
        Ok(manifest) => Ok(Ok(manifest)),
        Err(Unreadable::Format(format)) => Ok(Err(format)),
        Err(Unreadable::Damaged(flaw)) => Err(malformed(path, flaw)),
    }
}

#[track_caller]
fn check_file(
    ctx: &Context,
    path: &Path,
    seal: FileSeal,
    meter: &mut Meter,
) -> Result<Verification<()>> {
    let opened = raw::open(path).and_then(|(file, len)| match len == seal.len {
        true => Ok(file),
        false => Err(malformed(
            path,
            format!("has {len} bytes, but was saved with {}", seal.len),
        )),
    });
    let file = match judge(ctx, path, opened)? {
        Verification::Intact(file) => file,
        Verification::Damaged(damage) => return Ok(Verification::Damaged(damage)),
    };
    let unit = ctx.team().unit();
    let units = ctx.team().size();
    let own = checksum::of_share(ctx, (&file, path), 0..seal.len, (unit, units), meter)?;
    let crc = Call::new("file checksum", &[]).reduce(ctx, Ok(own), |a, b| a ^ b)?;
    if crc == seal.crc {
        return Ok(Verification::Intact(()));
    }
    // Only one unit read each byte, so its host may be at fault. Each unit rereads the share of the
    // unit half the team away, which is likely on another host.
    let other = (unit + units / 2) % units;
    let again = checksum::of_share(
        ctx,
        (&file, path),
        0..seal.len,
        (other, units),
        &mut meter.pacing.without_reports().meter(seal.len),
    )?;
    let agreed = if ctx.all_gather(own)?[other] == again {
        Ok(())
    } else {
        let cure = "Check both units' access to the file system.";
        let message =
            format!("{path:?} reads differently on unit {unit} and on unit {other}. {cure}");
        Err(refused(io::ErrorKind::InvalidData, message))
    };
    agree::all(ctx, agreed)?;
    Ok(Verification::Damaged(malformed(
        path,
        format!(
            "has checksum {crc:08x}, but was saved with {:08x}",
            seal.crc
        ),
    )))
}
