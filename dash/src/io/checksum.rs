//! The CRC-32 of a file, computed from pieces in any order on any unit.
//!
//! A CRC is linear: that of a file is the XOR of its pieces' CRCs, each advanced past the bytes
//! that follow it. So the result is zlib's CRC-32 of the whole file, however the file was divided.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crc32fast::Hasher;
use dart::{Context, Result};

use super::failure::cannot;
use super::progress::Meter;
use super::tiles::{Tile, Tiling};

/// The length and the CRC-32 of a complete file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FileSeal {
    pub len: u64,
    pub crc: u32,
}

/// What `piece`, at `offset` in a file of `file_len` bytes, adds by XOR to the file's CRC-32.
pub(super) fn contribution(piece: &[u8], offset: u64, file_len: u64) -> u32 {
    let mut crc = Hasher::new();
    crc.update(piece);
    crc.combine(&Hasher::new_with_initial_len(
        0,
        file_len - offset - piece.len() as u64,
    ));
    crc.finalize()
}

/// What the share of `unit` of `units` adds to the CRC-32 of some `bytes` of a file. Collective.
#[track_caller]
pub(super) fn of_share(
    ctx: &Context,
    (file, path): (&File, &Path),
    bytes: Range<u64>,
    (unit, units): (usize, usize),
    meter: &mut Meter,
) -> Result<u32> {
    let len = bytes.end - bytes.start;
    let mut buffer = Vec::new();
    let mut crc = 0;
    let windows = Tiling::of_rows(&Tile::whole(&[len as usize]), meter.buffer_len(1));
    let step = |window: Tile| {
        let offset = window.start[0] as u64;
        buffer.resize(window.len(), 0);
        file.read_exact_at(&mut buffer, bytes.start + offset)
            .map_err(cannot("read", path))?;
        crc ^= contribution(&buffer, offset, len);
        Ok(buffer.len())
    };
    meter.drive(ctx, &mut windows.share(unit, units).map(step))?;
    Ok(crc)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn pieces_add_up_to_the_whole(file in prop::collection::vec(any::<u8>(), 0..500), step in 1..100usize) {
            let pieces = file.chunks(step).enumerate();
            let parts = pieces.map(|(i, piece)| super::contribution(piece, (i * step) as u64, file.len() as u64));
            prop_assert_eq!(parts.fold(0, |a, b| a ^ b), crc32fast::hash(&file));
        }
    }
}
