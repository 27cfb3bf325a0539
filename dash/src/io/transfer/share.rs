//! One unit's elements of a range: which of them lie in a portion of the file, and where they are stored.

use std::ops::Range;

use dart::{Context, Piece, Result};
use dash_algorithms::{Layout, LocalAxis, LocalBox};

use crate::io::strided::{Strided, dense_strides};
use crate::io::tiles::Tile;

/// Stretches of this average length are worth a system call each.
const LONG_STRETCH_BYTES: usize = 16 << 10;
/// Portions do not shrink below this, however unevenly the range is distributed.
const SMALLEST_PORTION_BYTES: usize = 64 << 10;

/// The part of a range that one unit moves to or from the file in one round.
#[derive(Clone, Debug)]
pub(in crate::io) enum Portion {
    Stretch(Range<usize>),
    Tile(Tile),
}

impl Portion {
    pub fn len(&self) -> usize {
        match self {
            Self::Stretch(positions) => positions.len(),
            Self::Tile(tile) => tile.len(),
        }
    }
}

/// What all units know of how a range is distributed.
pub(in crate::io) struct Survey {
    pub has_long_stretches: bool,
    /// The most elements in a portion.
    pub portion_len: usize,
}

pub(in crate::io) struct Share<'a> {
    pub layout: &'a dyn Layout,
    pub element_bytes: usize,
    offset: usize,
    axes: Vec<LocalAxis>,
    strides: Vec<usize>,
}

impl<'a> Share<'a> {
    /// If `is_dense`, the elements are stored one after the other, and not where the layout says.
    pub fn new(layout: &'a dyn Layout, element_bytes: usize, is_dense: bool) -> Self {
        let LocalBox { offset, axes } = layout.local_box();
        let (lens, strides): (Vec<_>, _) = axes.iter().map(|axis| (axis.len, axis.stride)).unzip();
        let (offset, strides) = if is_dense { (0, dense_strides(&lens)) } else { (offset, strides) };
        Self { layout, element_bytes, offset, axes, strides }
    }

    pub fn all(&self) -> Strided {
        Strided::of_tile_with(&Tile::of(self.axes.iter().map(|axis| 0..axis.len)), &self.strides, self.offset)
    }

    /// This unit's elements in `portion`: a box of the storage, and which of its elements they are.
    pub(super) fn within(&self, portion: &Portion) -> (Strided, Range<usize>) {
        let tile = match portion {
            Portion::Stretch(it) => return (self.all(), self.layout.rank_of(it.start)..self.layout.rank_of(it.end)),
            Portion::Tile(tile) => tile,
        };
        let places = Tile::of(tile.ranges().zip(&self.axes).enumerate().map(|(n, (positions, axis))| {
            let count = |position| places_below(axis, self.layout.origin()[n] + position * self.layout.steps()[n]);
            count(positions.start)..count(positions.end)
        }));
        (Strided::of_tile_with(&places, &self.strides, self.offset), 0..places.len())
    }

    /// Shows `visit` the owner of each stretch of `portion` and the stretch's bytes, in order.
    pub(super) fn for_each_owner(&self, portion: &Portion, mut visit: impl FnMut(usize, usize)) {
        let mut cut = |mut positions: Range<usize>| {
            while !positions.is_empty() {
                let Piece { unit, len, .. } = self.layout.locate(positions.start);
                let len = len.min(positions.len());
                visit(unit, len * self.element_bytes);
                positions.start += len;
            }
        };
        match portion {
            Portion::Stretch(positions) => cut(positions.clone()),
            Portion::Tile(tile) => Strided::of_tile(tile, self.layout.shape()).runs(0..tile.len()).for_each(cut),
        }
    }

    /// Collective.
    #[track_caller]
    pub fn survey(&self, ctx: &Context, buffer_len: usize) -> Result<Survey> {
        let allowed = 1 + self.layout.local_len() * self.element_bytes / LONG_STRETCH_BYTES;
        let mine = [usize::from(self.stretches(usize::MAX).nth(allowed).is_some()), self.layout.local_len()];
        let [is_scattered, most] = ctx.all_reduce(mine, |a, b| [a[0] | b[0], a[1].max(b[1])])?;
        // A unit that owns k times the average exchanges about k portions' worth in a round, so shrink portions by k.
        let crowding = (most.saturating_mul(ctx.team().size()) / self.layout.len().max(1)).max(1);
        let smallest = (SMALLEST_PORTION_BYTES / self.element_bytes).clamp(1, buffer_len);
        Ok(Survey { has_long_stretches: is_scattered == 0, portion_len: smallest.max(buffer_len / crowding) })
    }

    /// This unit's elements in stretches of up to `limit` consecutive positions. Yields each one's first position, and
    /// its *ranks*: the numbers of its elements among this unit's own.
    pub(super) fn stretches(&self, limit: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (layout, mut rank) = (self.layout, 0);
        std::iter::from_fn(move || {
            let left = layout.local_len() - rank;
            let first = (left > 0).then(|| layout.run(rank))?;
            // Positions rise with ranks, so a stretch has no gap if its last element is where that would put it.
            let is_gapless = |len: usize| layout.run(rank + len - 1).position == first.position + len - 1;
            let (mut len, mut most) = (first.len.min(limit), left.min(limit));
            if len < most && is_gapless(len + 1) {
                while len < most {
                    let middle = (len + most).div_ceil(2);
                    if is_gapless(middle) { len = middle } else { most = middle - 1 }
                }
            }
            rank += len;
            Some((first.position, rank - len..rank))
        })
    }
}

fn places_below(axis: &LocalAxis, index: usize) -> usize {
    let (mut low, mut high) = (0, axis.len);
    while low < high {
        let middle = low.midpoint(high);
        if axis.index(middle) < index { low = middle + 1 } else { high = middle }
    }
    low
}
