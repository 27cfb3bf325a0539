//! Each position's index.

use bytemuck::{bytes_of, cast_slice_mut};

use super::{Access, Patch, Staging, sealed, take};
use crate::layout::Layout;
use crate::local::simd::CACHE_LINE;
use crate::local_box::{LocalAxis, PerAxis};
use crate::range::GlobalIndex;

/// The most elements in a patch whose indices are listed, so that the list stays in the first cache.
const STAGED_LEN: usize = 256;

/// Gives each position's index.
pub struct IndexAccess<I> {
    /// Right on the axes that are not walked.
    origin: I,
    /// For each walked axis, its number in the index, and the indices along it.
    axes: PerAxis<(usize, LocalAxis)>,
}

impl<I: GlobalIndex> IndexAccess<I> {
    /// The indices of a box, all of whose axes are walked. Local.
    pub fn of_axes(axes: &[LocalAxis]) -> Self {
        Self {
            origin: I::zeroed(),
            axes: axes.iter().copied().enumerate().collect(),
        }
    }

    /// The indices in `layout` of the positions that this unit holds of `home`, or of `layout`
    /// itself.
    pub(in crate::zip) fn new(layout: &dyn Layout, home: Option<&dyn Layout>) -> Self {
        let home = home.unwrap_or(layout);
        let local = home.local_box();
        let indices_along = |(axis, home_axis): (usize, usize)| {
            let positions = home.positions_along(&local, home_axis);
            let step = layout.steps()[axis];
            let indices = LocalAxis {
                first: layout.origin()[axis] + positions.first * step,
                step: positions.step * step,
                gap: positions.gap * step,
                len: if home.local_len() == 0 {
                    0
                } else {
                    positions.len
                },
                ..positions
            };
            (axis, indices)
        };
        let mut origin = [I::zeroed()];
        cast_slice_mut(&mut origin).copy_from_slice(layout.origin());
        let axes = layout.long_axes().into_iter().zip(home.long_axes());
        Self {
            origin: origin[0],
            axes: axes.map(indices_along).collect(),
        }
    }

    #[inline(always)]
    fn index_at(&self, places: &[usize]) -> I {
        let mut index = self.origin;
        for (&(axis, along), &place) in self.axes.iter().zip(places) {
            index = index.with(axis, along.index(place));
        }
        index
    }

    fn last(&self) -> (usize, LocalAxis) {
        self.axes[self.axes.len() - 1]
    }
}

#[derive(Clone, Copy)]
pub struct IndexCursor<I> {
    /// That of the row's first element.
    index: I,
    /// The number of the index that changes along a row, its first value, and its rise.
    axis: usize,
    first: usize,
    step: usize,
    /// Its values, if it rises unevenly; or null.
    listed: *const usize,
    /// The number that changes from row to row, its values, and the row's place among them.
    row_axis: usize,
    rows: LocalAxis,
    row: usize,
}

impl<I> sealed::Sealed for IndexAccess<I> {}

impl<I: GlobalIndex> Access for IndexAccess<I> {
    type Item<'a> = I;
    type Cursor = IndexCursor<I>;
    type Copied = I;
    const SAVED_BYTES: usize = size_of::<I>();

    fn save(&mut self, patch: &Patch<'_>, out: &mut Vec<u8>) {
        out.extend_from_slice(bytes_of(&self.index_at(patch.places)));
    }

    fn load(bytes: &mut &[u8]) -> I {
        take(bytes)
    }

    fn lend(copy: &mut I) -> I {
        *copy
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.axes.iter().map(|(_, along)| &along.len).eq(shape)
    }

    fn runs_on(&self, _: usize) -> bool {
        false
    }

    fn is_dense(&self) -> bool {
        self.last().1.gap == 0
    }

    fn staged_lines(&self) -> usize {
        if self.is_dense() {
            0
        } else {
            STAGED_LEN * size_of::<usize>() / CACHE_LINE
        }
    }

    fn longest_patch(&self) -> usize {
        if self.is_dense() {
            usize::MAX
        } else {
            STAGED_LEN
        }
    }

    #[inline(always)]
    fn open(&self, patch: &Patch<'_>, staging: &mut Staging<'_>) -> Self::Cursor {
        let last = self.axes.len() - 1;
        let (axis, along) = self.axes[last];
        let mut listed = std::ptr::null();
        if along.gap != 0 {
            let numbers: &mut [usize] =
                cast_slice_mut(staging.take(patch.len * size_of::<usize>()));
            for (number, index) in numbers.iter_mut().zip(along.indices(patch.places[last])) {
                *number = index;
            }
            listed = numbers.as_ptr();
        }
        let (row_axis, rows) = self.axes[last.saturating_sub(1)];
        IndexCursor {
            index: self.index_at(patch.places),
            axis,
            first: along.index(patch.places[last]),
            step: along.step,
            listed,
            row_axis,
            rows,
            row: patch.places[last.saturating_sub(1)],
        }
    }

    #[inline(always)]
    fn next_row(cursor: &mut Self::Cursor) {
        cursor.row += 1;
        cursor.index = cursor
            .index
            .with(cursor.row_axis, cursor.rows.index(cursor.row));
    }

    #[inline(always)]
    fn skip(cursor: &mut Self::Cursor, places: usize) {
        cursor.first += places * cursor.step;
    }

    #[inline(always)]
    unsafe fn item<'a, const DENSE: bool>(cursor: &Self::Cursor, place: usize) -> Self::Item<'a> {
        let number = if DENSE || cursor.listed.is_null() {
            cursor.first + place * cursor.step
        } else {
            // SAFETY: `open` has listed a number for each place of a row.
            unsafe { cursor.listed.add(place).read() }
        };
        cursor.index.with(cursor.axis, number)
    }
}
