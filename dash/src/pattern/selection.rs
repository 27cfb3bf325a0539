//! A box of a pattern as one unit sees it: the layout that the algorithms work on.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::ops::Range;

use dart::Piece;
use dash_algorithms::{Layout, Run};

use super::map::{Pattern, flatten, unflatten};
use super::region::Bounds;

#[derive(Clone, Debug)]
pub(crate) struct Selection<const N: usize> {
    pub(crate) pattern: Pattern<N>,
    pub(crate) bounds: Bounds<N>,
    /// This unit's share is a box of its storage, since each axis keeps its order.
    pub(crate) local: Bounds<N>,
    /// The shape of this unit's whole storage.
    pub(crate) stored: [usize; N],
    parts: [usize; N],
    /// How many elements of `local` follow each other in storage without a gap.
    span_len: usize,
    owners: u64,
}

impl<const N: usize> Selection<N> {
    pub(crate) fn new(pattern: Pattern<N>, bounds: Bounds<N>, unit: usize) -> Self {
        let parts = pattern.coordinates_of(unit);
        let below = |axis: usize, index| parts.map_or(0, |parts| pattern.axes()[axis].count_below(parts[axis], index));
        let origin = from_fn(|axis| below(axis, bounds.origin[axis]));
        let shape: [usize; N] = from_fn(|axis| below(axis, bounds.range(axis).end) - origin[axis]);
        let stored = from_fn(|axis| below(axis, pattern.axes()[axis].len()));
        let last_cut = (0..N).rfind(|&axis| shape[axis] != stored[axis]).unwrap_or(0);
        Self {
            owners: dart::fingerprint(&(pattern.fingerprint(), bounds)),
            span_len: shape[last_cut..].iter().product(),
            local: Bounds { origin, shape },
            parts: parts.unwrap_or([0; N]),
            pattern,
            bounds,
            stored,
        }
    }

    #[inline]
    fn stored_index(&self, rank: usize) -> [usize; N] {
        let within = unflatten(rank, self.local.shape);
        from_fn(|axis| self.local.origin[axis] + within[axis])
    }
}

impl<const N: usize> Layout for Selection<N> {
    fn shape(&self) -> &[usize] {
        &self.bounds.shape
    }

    fn origin(&self) -> &[usize] {
        &self.bounds.origin
    }

    fn local_len(&self) -> usize {
        self.local.len()
    }

    fn locate(&self, position: usize) -> Piece {
        self.bounds.piece(&self.pattern, position)
    }

    fn run(&self, rank: usize) -> Run {
        let stored = self.stored_index(rank);
        let runs: [_; N] = from_fn(|axis| self.pattern.axes()[axis].run_at(self.parts[axis], stored[axis]));
        Run {
            position: flatten(from_fn(|axis| runs[axis].start - self.bounds.origin[axis]), self.bounds.shape),
            offset: flatten(stored, self.stored),
            len: runs[N - 1].end.min(self.bounds.range(N - 1).end) - runs[N - 1].start,
        }
    }

    fn span(&self, rank: usize) -> Range<usize> {
        let offset = flatten(self.stored_index(rank), self.stored);
        let within = if rank < self.span_len { rank } else { rank % self.span_len };
        offset..offset + self.span_len - within
    }

    fn rank_of(&self, position: usize) -> usize {
        if position == self.bounds.len() || self.local.len() == 0 {
            return self.local.len();
        }
        let within = unflatten(position, self.bounds.shape);
        // Once an axis has left this unit, the later ones add nothing: whole slabs come before or after.
        let (mut rank, mut is_ours) = (0, true);
        for (n, axis) in self.pattern.axes().iter().enumerate() {
            rank *= self.local.shape[n];
            if is_ours {
                let index = self.bounds.origin[n] + within[n];
                rank += axis.count_below(self.parts[n], index) - self.local.origin[n];
                is_ours = axis.locate(index).part == self.parts[n];
            }
        }
        rank
    }

    fn is_in_unit_order(&self) -> bool {
        let Bounds { origin, shape } = self.bounds;
        let axes = self.pattern.axes();
        let outer = shape.iter().position(|&len| len > 1).unwrap_or(0);
        self.bounds.len() == 0
            || axes[outer].is_in_order(self.bounds.range(outer))
                && (outer + 1..N).all(|axis| axes[axis].locate(origin[axis]).run >= shape[axis])
    }

    fn cycle(&self) -> Option<usize> {
        self.pattern.axes()[0].cycle().filter(|_| N == 1)
    }

    fn owners(&self) -> u64 {
        self.owners
    }
}

impl<const N: usize> Display for Selection<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bounds.fmt(f)
    }
}
