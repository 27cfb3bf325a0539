//! One unit's elements of a range: which of them lie in a portion of the file, and where they are
//! stored.

use std::ops::Range;

use dart::{Context, Result};
use dash_algorithms::internal::{Layout, LocalAxis, LocalBox, PerAxis};

use super::scalars::ScalarLayout;
use crate::io::strided::{Strided, dense_strides};
use crate::io::tiles::Tile;
use crate::io::types::ElementType;

/// Stretches of this average length are worth a system call each.
const LONG_STRETCH_BYTES: usize = 16 << 10;
/// Portions do not shrink below this, however unevenly the range is distributed.
const SMALLEST_PORTION_BYTES: usize = 64 << 10;

/// The part of a range that one unit moves to or from the file in one round.
#[derive(Clone, Debug)]
pub(in crate::io) enum Portion {
    /// Rising ranges of positions.
    Stretches(Vec<Range<usize>>),
    Tile(Tile),
}

impl Portion {
    pub fn len(&self) -> usize {
        match self {
            Self::Stretches(stretches) => stretches.iter().map(Range::len).sum(),
            Self::Tile(tile) => tile.len(),
        }
    }
}

/// A unit's own elements in a portion.
pub(super) struct Owned {
    /// A box of the storage, and which of its elements they are.
    strided: Strided,
    ranges: Vec<Range<usize>>,
    element_bytes: usize,
}

impl Owned {
    pub fn len(&self) -> usize {
        self.ranges.iter().map(Range::len).sum()
    }

    /// Their bytes in the storage, if those have no gap.
    pub fn span(&self) -> Option<Range<usize>> {
        let [only] = &self.ranges[..] else {
            return None;
        };
        self.strided.span(only.clone(), self.element_bytes)
    }

    /// Appends them to `dense`.
    pub fn pack(&self, storage: &[u8], dense: &mut Vec<u8>) {
        for range in &self.ranges {
            self.strided
                .pack(range.clone(), self.element_bytes, storage, dense);
        }
    }

    /// Sets them from `dense`.
    pub fn unpack(&self, mut dense: &[u8], storage: &mut [u8]) {
        for range in &self.ranges {
            self.strided
                .unpack(range.clone(), self.element_bytes, dense, storage);
            dense = &dense[range.len() * self.element_bytes..];
        }
    }
}

/// What all units know of how a range is distributed.
pub(in crate::io) struct ShareSurvey {
    pub has_long_stretches: bool,
    /// The most elements in a portion.
    pub portion_len: usize,
}

pub(in crate::io) struct Share<'a> {
    pub layout: ScalarLayout<'a>,
    pub element_bytes: usize,
    offset: usize,
    axes: PerAxis<LocalAxis>,
    strides: Vec<usize>,
}

impl<'a> Share<'a> {
    /// If `is_dense`, the elements are stored one after the other, and not where the layout says.
    pub fn new(layout: &'a dyn Layout, element: &ElementType, is_dense: bool) -> Self {
        let layout = ScalarLayout::new(layout, element);
        let LocalBox { offset, axes } = layout.local_box();
        let (lens, strides): (Vec<_>, _) = axes.iter().map(|axis| (axis.len, axis.stride)).unzip();
        let (offset, strides) = if is_dense {
            (0, dense_strides(&lens))
        } else {
            (offset, strides)
        };
        Self {
            layout,
            element_bytes: element.bytes,
            offset,
            axes,
            strides,
        }
    }

    pub fn all(&self) -> Strided {
        Strided::of_tile_with(
            &Tile::of(self.axes.iter().map(|axis| 0..axis.len)),
            &self.strides,
            self.offset,
        )
    }

    pub(super) fn within(&self, portion: &Portion) -> Owned {
        let element_bytes = self.element_bytes;
        match portion {
            Portion::Stretches(stretches) => {
                let ranks = |stretch: &Range<usize>| {
                    self.layout.rank_of(stretch.start)..self.layout.rank_of(stretch.end)
                };
                Owned {
                    strided: self.all(),
                    ranges: stretches.iter().map(ranks).collect(),
                    element_bytes,
                }
            }
            Portion::Tile(tile) => {
                let places = Tile::of(tile.ranges().zip(&self.axes).enumerate().map(
                    |(n, (positions, axis))| {
                        let count = |position| axis.places_below(self.layout.index(n, position));
                        count(positions.start)..count(positions.end)
                    },
                ));
                let strided = Strided::of_tile_with(&places, &self.strides, self.offset);
                Owned {
                    strided,
                    ranges: std::iter::once(0..places.len()).collect(),
                    element_bytes,
                }
            }
        }
    }

    /// Shows `visit` the owner of each stretch of `portion` and the stretch's bytes, in order.
    pub(super) fn for_each_owner(&self, portion: &Portion, mut visit: impl FnMut(usize, usize)) {
        let cut = |mut positions: Range<usize>| {
            while !positions.is_empty() {
                let (unit, len) = self.layout.locate(positions.start);
                let len = len.min(positions.len());
                visit(unit, len * self.element_bytes);
                positions.start += len;
            }
        };
        match portion {
            Portion::Stretches(stretches) => stretches.iter().cloned().for_each(cut),
            Portion::Tile(tile) => Strided::of_tile(tile, self.layout.shape())
                .runs(0..tile.len())
                .for_each(cut),
        }
    }

    /// Collective.
    #[track_caller]
    pub fn survey(&self, ctx: &Context, buffer_len: usize) -> Result<ShareSurvey> {
        self.layout.learn_owners(ctx)?;
        let allowed = 1 + self.layout.local_len() * self.element_bytes / LONG_STRETCH_BYTES;
        let mine = [
            usize::from(self.stretches(usize::MAX).nth(allowed).is_some()),
            self.layout.local_len(),
        ];
        let [is_scattered, most] = ctx.all_reduce(mine, |a, b| [a[0] | b[0], a[1].max(b[1])])?;
        // A unit that owns k times the average exchanges about k portions' worth in a round, so
        // shrink portions by k.
        let crowding = (most.saturating_mul(ctx.team().size()) / self.layout.len().max(1)).max(1);
        let smallest = (SMALLEST_PORTION_BYTES / self.element_bytes).clamp(1, buffer_len);
        Ok(ShareSurvey {
            has_long_stretches: is_scattered == 0,
            portion_len: smallest.max(buffer_len / crowding),
        })
    }

    /// This unit's elements in stretches of up to `limit` consecutive positions. Yields each one's
    /// first position, and its *ranks*: the numbers of its elements among this unit's own.
    pub(super) fn stretches(&self, limit: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        let layout = &self.layout;
        let mut rank = 0;
        std::iter::from_fn(move || {
            let left = layout.local_len() - rank;
            let (position, run_len) = (left > 0).then(|| layout.run(rank))?;
            // Positions rise with ranks, so a stretch has no gap if its last element is where that
            // would put it.
            let is_gapless = |len: usize| layout.run(rank + len - 1).0 == position + len - 1;
            let mut len = run_len.min(limit);
            let mut most = left.min(limit);
            if len < most && is_gapless(len + 1) {
                while len < most {
                    let middle = (len + most).div_ceil(2);
                    if is_gapless(middle) {
                        len = middle
                    } else {
                        most = middle - 1
                    }
                }
            }
            rank += len;
            Some((position, rank - len..rank))
        })
    }
}
