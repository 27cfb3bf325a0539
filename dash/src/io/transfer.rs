//! Moving elements between an array and a file, in one of two ways.
//!
//! If every unit's elements form long stretches of the file, each reads or writes its own in place. Otherwise that
//! would take a system call for every few elements, so the file is cut into tiles instead: each unit moves its share
//! of them through a buffer, and reaches their owners by one-sided calls. A team on several hosts always writes
//! in the second way, with shares of whole [`pages`].

use std::ops::Range;

use dart::{Context, Piece, Result};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut, Layout, Run};

use super::pages;
use super::progress::Meter;
use super::raw::{RawReader, RawWriter};
use super::tiles::{Tile, Tiling};
use crate::{Coordinates, NArray};

/// Stretches of this average length are worth a system call each.
const LONG_STRETCH_BYTES: usize = 16 << 10;

/// Fills a buffer with a tile of a file, in row-major order.
pub(super) type ReadTile<'a, T, const N: usize> = &'a mut dyn FnMut(Tile<N>, &mut [T]) -> Result<()>;

pub(super) fn bytes_of<T: Element, const N: usize, I: Coordinates<N>>(array: &NArray<T, N, I>) -> u64 {
    (array.len() * size_of::<T>()) as u64
}

/// Fills `array` from a row-major file. Collective.
#[track_caller]
pub(super) fn read<T: Element, const N: usize, I: Coordinates<N>>(
    ctx: &Context,
    array: &mut NArray<T, N, I>,
    file: &RawReader,
    meter: &mut Meter,
) -> Result<()> {
    let (shape, buffer_len) = (array.shape(), meter.buffer_len::<T>());
    let (about, local) = array.parts_mut();
    if !has_long_stretches(ctx, about.layout, size_of::<T>())? {
        let tiling = Tiling::of_grains(shape, [1; N], buffer_len);
        return read_tiles(ctx, array, tiling, meter, &mut |tile, out| file.read_tile(shape, tile, out));
    }
    let step =
        |run: Run| file.read(run.position, &mut local[run.offset..][..run.len]).map(|()| run.len * size_of::<T>());
    meter.drive(ctx, &mut stretches(about.layout, buffer_len).map(step))
}

/// Fills `array` from any file that can be read by tiles. Collective.
#[track_caller]
pub(super) fn read_tiles<T: Element, const N: usize, I: Coordinates<N>>(
    ctx: &Context,
    array: &mut NArray<T, N, I>,
    tiling: Tiling<N>,
    meter: &mut Meter,
    read: ReadTile<'_, T, N>,
) -> Result<()> {
    let (shape, team, mut buffer) = (array.shape(), ctx.team(), Vec::new());
    let layout = &array.selection.clone();
    // All units already have the inner error, so the phase need not pass it round again.
    array.segment.share(ctx, |access| {
        let step = |tile: Tile<N>| {
            buffer.resize(tile.len(), T::zeroed());
            read(tile, &mut buffer)?;
            access.put_pieces(pieces(layout, tile.runs(shape)), &buffer)?;
            Ok(size_of_val(buffer.as_slice()))
        };
        Result::Ok(meter.drive(ctx, &mut tiling.share(team.unit(), team.size()).map(step)))
    })?
}

/// Writes `array` to a row-major file. Collective.
#[track_caller]
pub(super) fn write<T: Element, const N: usize, I: Coordinates<N>>(
    ctx: &Context,
    array: &NArray<T, N, I>,
    file: &mut RawWriter,
    meter: &mut Meter,
) -> Result<()> {
    let ((about, local), buffer_len) = (array.parts(), meter.buffer_len::<T>());
    let team = ctx.team();
    if team.node_units().len() == team.size() && has_long_stretches(ctx, about.layout, size_of::<T>())? {
        let step =
            |run: Run| file.write(run.position, &local[run.offset..][..run.len]).map(|()| run.len * size_of::<T>());
        return meter.drive(ctx, &mut stretches(about.layout, buffer_len).map(step));
    }
    let (origin, element, mut buffer) = (file.offset, size_of::<T>(), Vec::new());
    let windows =
        pages::windows(origin..origin + bytes_of(array), team.unit(), team.size(), (buffer_len * element) as u64);
    array.segment.read(ctx, |access| {
        let step = |window: Range<u64>| {
            // A window may begin and end inside an element.
            let (start, end) = ((window.start - origin) as usize, (window.end - origin) as usize);
            let positions = start / element..end.div_ceil(element);
            let elements = match own_offsets(about.layout, &positions) {
                Some(offsets) => &local[offsets],
                None => {
                    buffer.resize(positions.len(), T::zeroed());
                    access.get_pieces(
                        pieces(about.layout, [(positions.start, positions.len())].into_iter()),
                        &mut buffer,
                    )?;
                    &buffer
                }
            };
            let bytes = &bytemuck::cast_slice(elements)[start % element..][..end - start];
            file.write_at(window.start, bytes).map(|()| bytes.len())
        };
        Result::Ok(meter.drive(ctx, &mut windows.map(step)))
    })?
}

/// Where this unit stores the elements at `positions`, if it has them all without a gap.
fn own_offsets(layout: &dyn Layout, positions: &Range<usize>) -> Option<Range<usize>> {
    let ranks = layout.rank_of(positions.start)..layout.rank_of(positions.end);
    let span = (ranks.len() == positions.len()).then(|| layout.span(ranks.start))?;
    (span.len() >= ranks.len()).then(|| span.start..span.start + ranks.len())
}

#[track_caller]
fn has_long_stretches(ctx: &Context, layout: &dyn Layout, element_bytes: usize) -> Result<bool> {
    let allowed = 1 + layout.local_len() * element_bytes / LONG_STRETCH_BYTES;
    let long = stretches(layout, usize::MAX).nth(allowed).is_none();
    Ok(ctx.all_reduce(u8::from(long), u8::min)? == 1)
}

/// This unit's part of a whole array, as runs of up to `limit` elements that go on across rows where they can.
fn stretches(layout: &dyn Layout, limit: usize) -> impl Iterator<Item = Run> {
    let mut rank = 0;
    std::iter::from_fn(move || {
        let left = layout.local_len() - rank;
        let first = (left > 0).then(|| layout.run(rank))?;
        // Positions rise with ranks, so a stretch has no gap if its last element is where that would put it.
        let is_gapless = |len: usize| layout.run(rank + len - 1).position == first.position + len - 1;
        let (mut len, mut most) = (first.len.min(limit), layout.span(rank).len().min(limit));
        if len < most && is_gapless(len + 1) {
            while len < most {
                let middle = (len + most).div_ceil(2);
                if is_gapless(middle) { len = middle } else { most = middle - 1 }
            }
        }
        rank += len;
        Some(Run { len, ..first })
    })
}

/// Where the elements of some `(position, length)` runs are stored.
fn pieces(layout: &dyn Layout, runs: impl Iterator<Item = (usize, usize)>) -> impl Iterator<Item = Piece> {
    runs.flat_map(move |(mut position, len)| {
        let end = position + len;
        std::iter::from_fn(move || {
            let mut piece = (position < end).then(|| layout.locate(position))?;
            piece.len = piece.len.min(end - position);
            position += piece.len;
            Some(piece)
        })
    })
}
