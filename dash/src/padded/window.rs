//! The global indices that a unit's padded storage stands for.

use std::array::from_fn;
use std::ops::Range;

use crate::pattern::{flatten, is_within, unflatten};

/// A block and its ghosts. An empty block has none, though its storage may have room for them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window<const N: usize> {
    /// The global index of the storage's first cell.
    pub first: [isize; N],
    /// All zeros if the block is empty.
    pub shape: [usize; N],
    widths: [usize; N],
    /// The first index and the shape of the block with its ghosts. The storage has room for the
    /// wider side's on both.
    live: ([isize; N], [usize; N]),
    /// The block's first index and its shape.
    block: [[usize; N]; 2],
}

impl<const N: usize> Window<N> {
    pub fn new(block: [Range<usize>; N], sides: [[usize; 2]; N]) -> Self {
        let widths = sides.map(|[before, after]| before.max(after));
        let is_empty = block.iter().any(Range::is_empty);
        let extent = |axis: usize, ghosts: usize| {
            if is_empty {
                0
            } else {
                block[axis].len() + ghosts
            }
        };
        let shape = from_fn(|axis| extent(axis, 2 * widths[axis]));
        let live = (
            from_fn(|axis| block[axis].start as isize - sides[axis][0] as isize),
            from_fn(|axis| extent(axis, sides[axis][0] + sides[axis][1])),
        );
        Self {
            first: from_fn(|axis| block[axis].start as isize - widths[axis] as isize),
            shape,
            widths,
            live,
            block: [block.clone().map(|it| it.start), block.map(|it| it.len())],
        }
    }

    pub fn bounds(&self) -> [Range<isize>; N] {
        let (first, shape) = self.live;
        from_fn(|axis| first[axis]..first[axis] + shape[axis] as isize)
    }

    /// The places of the storage that the bounds cover along an axis.
    pub fn live_places(&self, axis: usize) -> Range<usize> {
        let (first, shape) = self.live;
        if shape[axis] == 0 {
            return 0..0;
        }
        let start = (first[axis] - self.first[axis]) as usize;
        start..start + shape[axis]
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline(always)]
    pub fn owns(&self, index: [usize; N]) -> bool {
        is_within(
            from_fn(|axis| index[axis].wrapping_sub(self.block[0][axis])),
            self.block[1],
        )
    }

    /// Whether `index` lies beside the block on more than one axis.
    pub fn is_corner(&self, index: [isize; N]) -> bool {
        let [first, shape] = self.block;
        let is_beside =
            |axis: &usize| (index[*axis] as usize).wrapping_sub(first[*axis]) >= shape[*axis];
        (0..N).filter(is_beside).count() > 1
    }

    /// The index after the block's last, along the last axis.
    pub fn end_of_block(&self) -> isize {
        let [first, shape] = self.block;
        (first[N - 1] + shape[N - 1]) as isize
    }

    /// Where the cell at a global index is stored, and how many follow from it in its row.
    #[inline(always)]
    pub fn find(&self, index: [isize; N]) -> Option<(usize, usize)> {
        let places_from =
            |first: [isize; N]| from_fn(|axis| index[axis].wrapping_sub(first[axis]) as usize);
        let (first, shape) = self.live;
        let places = places_from(first);
        is_within(places, shape).then(|| {
            (
                flatten(places_from(self.first), self.shape),
                shape[N - 1] - places[N - 1],
            )
        })
    }

    /// The global index of the cell that is stored at `offset`.
    pub fn index_of(&self, offset: usize) -> [isize; N] {
        let places = unflatten(offset, self.shape);
        from_fn(|axis| self.first[axis] + places[axis] as isize)
    }

    #[inline(always)]
    #[track_caller]
    pub fn expect(&self, index: [isize; N]) -> (usize, usize) {
        match self.find(index) {
            Some(found) => found,
            None => self.refuse(from_fn(|axis| index[axis])),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn refuse(&self, index: [isize; N]) -> ! {
        panic!(
            "index {index:?} lies outside this unit's block and ghosts, {:?}",
            self.bounds()
        )
    }

    /// Never 0, so that the storage can be cut by it.
    pub fn row_len(&self) -> usize {
        self.shape[N - 1].max(1)
    }

    /// If the storage's row with this number goes through the block: the index at which it enters,
    /// and its cells there.
    #[inline]
    pub fn own_row(&self, mut number: usize) -> Option<([usize; N], Range<usize>)> {
        let mut places = self.widths;
        for axis in (0..N - 1).rev() {
            (number, places[axis]) = (
                number.checked_div(self.shape[axis])?,
                number % self.shape[axis],
            );
        }
        let is_own = (0..N).all(|axis| {
            places[axis] >= self.widths[axis] && places[axis] + self.widths[axis] < self.shape[axis]
        });
        let index = from_fn(|axis| places[axis].wrapping_add_signed(self.first[axis]));
        is_own.then(|| {
            (
                index,
                self.widths[N - 1]..self.shape[N - 1] - self.widths[N - 1],
            )
        })
    }
}
