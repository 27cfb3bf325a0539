//! Checking a whole checkpoint before any of it is used, so that a damaged one touches no array.

use std::io::Read;
use std::path::Path;

use dart::{Call, Context, Error, ErrorKind, Result};

use super::directory::{MANIFEST, array_file};
use super::manifest::{self, Manifest, Unreadable};
use crate::io::agree;
use crate::io::checksum::{self, Seal};
use crate::io::failure::{cannot, malformed};
use crate::io::progress::{Meter, Pacing};
use crate::io::raw::{self, RawReader};
use crate::io::tiles::{Tile, Tiling};

pub(super) enum Verdict {
    Intact(Manifest),
    Damaged(Error),
}

/// Judges the checkpoint at `path`. An error means that no older one should be tried either. Collective.
#[track_caller]
pub(super) fn verify(ctx: &Context, path: &Path, pacing: &Pacing) -> Result<Verdict> {
    let checked = read_manifest(ctx, &path.join(MANIFEST)).and_then(|manifest| {
        let Ok(Manifest { arrays, .. }) = &manifest else { return Ok(manifest) };
        let mut meter = pacing.meter(arrays.values().fold(0, |total, seal| seal.len.saturating_add(total)));
        arrays.iter().try_for_each(|(name, &seal)| check_file(ctx, &array_file(path, name), seal, &mut meter))?;
        Ok(manifest)
    });
    match checked {
        Ok(Ok(manifest)) => Ok(Verdict::Intact(manifest)),
        // Falling back would silently discard a later release's work.
        Ok(Err(format)) => {
            Err(malformed(path, format!("is in checkpoint format {format}. Use a later release of DASH")))
        }
        Err(damage) if matches!(damage.kind(), ErrorKind::Io | ErrorKind::Format) => Ok(Verdict::Damaged(damage)),
        Err(failure) => Err(failure),
    }
}

/// The manifest, or the number of its unknown format.
fn read_manifest(ctx: &Context, path: &Path) -> Result<std::result::Result<Manifest, u32>> {
    let read = || {
        let mut bytes = Vec::new();
        raw::open(path)?.0.take(manifest::MAX_BYTES as u64).read_to_end(&mut bytes).map_err(cannot("read", path))?;
        match Manifest::decode(&bytes) {
            Ok(manifest) => Ok(Ok(manifest)),
            Err(Unreadable::Format(format)) => Ok(Err(format)),
            Err(Unreadable::Damaged(flaw)) => Err(malformed(path, flaw)),
        }
    };
    let manifest = agree::all(ctx, read())?;
    agree::same_file(ctx, path, &manifest)?;
    Ok(manifest)
}

fn check_file(ctx: &Context, path: &Path, seal: Seal, meter: &mut Meter) -> Result<()> {
    let opened = raw::open(path).and_then(|(file, len)| match len == seal.len {
        true => Ok(RawReader { file, path, offset: 0, swapped: false }),
        false => Err(malformed(path, format!("has {len} bytes, but was saved with {}", seal.len))),
    });
    let (file, team) = (agree::all(ctx, opened)?, ctx.team());
    let (mut buffer, mut crc) = (Vec::<u8>::new(), 0);
    let windows = Tiling::of_grains([seal.len as usize], [1], meter.buffer_len::<u8>()).share(team.unit(), team.size());
    let step = |Tile { start: [offset], extent: [len] }| {
        buffer.resize(len, 0);
        file.read(offset, &mut buffer)?;
        crc ^= checksum::contribution(&buffer, offset as u64, seal.len);
        Ok(len)
    };
    meter.drive(ctx, &mut windows.map(step))?;
    match Call::new("file checksum", &[]).reduce(ctx, Ok(crc), |a, b| a ^ b)? {
        crc if crc == seal.crc => Ok(()),
        crc => Err(malformed(path, format!("has checksum {crc:08x}, but was saved with {:08x}", seal.crc))),
    }
}
