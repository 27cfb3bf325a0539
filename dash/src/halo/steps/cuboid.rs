//! Boxes of global indices, which may reach beyond the array, and where their cells are stored.

use std::array::from_fn;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cuboid<const N: usize> {
    pub start: [isize; N],
    pub end: [isize; N],
}

impl<const N: usize> Cuboid<N> {
    pub fn of(ranges: [Range<usize>; N]) -> Self {
        Cuboid {
            start: ranges.each_ref().map(|range| range.start as isize),
            end: ranges.each_ref().map(|range| range.end as isize),
        }
    }

    #[inline]
    pub fn range(&self, axis: usize) -> Range<isize> {
        self.start[axis]..self.end[axis]
    }

    #[inline]
    pub fn extent(&self, axis: usize) -> usize {
        self.range(axis).len()
    }

    pub fn len(&self) -> usize {
        (0..N).map(|axis| self.extent(axis)).product()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        (0..N).any(|axis| self.end[axis] <= self.start[axis])
    }

    /// With `times * widths` more cells on each side.
    pub fn grown(self, widths: [usize; N], times: usize) -> Self {
        let margin = |axis: usize| (times * widths[axis]) as isize;
        Cuboid {
            start: from_fn(|axis| self.start[axis] - margin(axis)),
            end: from_fn(|axis| self.end[axis] + margin(axis)),
        }
    }

    /// Those of its cells that lie in `range` along `axis`.
    #[inline]
    pub fn clipped(mut self, axis: usize, range: Range<isize>) -> Self {
        self.start[axis] = self.start[axis].max(range.start);
        self.end[axis] = self.end[axis].min(range.end);
        self
    }

    pub fn within(self, other: Self) -> Self {
        (0..N).fold(self, |cells, axis| cells.clipped(axis, other.range(axis)))
    }
}

/// Calls `visit` with the index of the first cell of each row.
#[inline(always)]
pub(super) fn for_each_row<const N: usize>(cells: Cuboid<N>, mut visit: impl FnMut([isize; N])) {
    if cells.is_empty() {
        return;
    }
    let mut first = cells.start;
    'rows: loop {
        visit(first);
        for axis in (0..N - 1).rev() {
            first[axis] += 1;
            if first[axis] < cells.end[axis] {
                continue 'rows;
            }
            first[axis] = cells.start[axis];
        }
        return;
    }
}

/// Where the cells of a box lie in some storage.
#[derive(Clone, Copy)]
pub(super) struct Placement<const N: usize> {
    /// The offset that the index 0 would have.
    origin: isize,
    pub strides: [isize; N],
}

impl<const N: usize> Placement<N> {
    /// For a storage that holds just these cells, row by row.
    pub fn dense(cells: Cuboid<N>) -> Self {
        let mut strides = [1; N];
        for axis in (1..N).rev() {
            strides[axis - 1] = strides[axis] * cells.extent(axis) as isize;
        }
        let distances = (0..N).map(|axis| cells.start[axis] * strides[axis]);
        Placement {
            origin: -distances.sum::<isize>(),
            strides,
        }
    }

    /// With every cell stored `layers` further along the first axis.
    #[inline]
    pub fn moved(mut self, layers: isize) -> Self {
        self.origin += layers * self.strides[0];
        self
    }

    #[inline(always)]
    pub fn offset_of(&self, index: [isize; N]) -> usize {
        let mut offset = self.origin;
        for (index, stride) in index.into_iter().zip(self.strides) {
            offset += index * stride;
        }
        offset as usize
    }
}
