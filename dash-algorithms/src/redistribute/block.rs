//! The elements that pass between two units in one round of a move by axes, and the loops that
//! pack and unpack them.

use std::ops::Range;

use rayon::prelude::*;

use super::places::Stride;
use crate::local::simd::prefetch_all;

/// The rows that are read side by side, so that each step writes a cache line or so.
const BAND: usize = 8;
/// The fewest places that a round takes along an axis, if it can, so that it reads whole cache
/// lines.
pub(super) const STRIP: usize = 32;
/// For shorter strides, a list of single offsets makes the faster loop.
const LONG_STRIDE: usize = 8;

/// The CPU's own prefetching does not get going within a run of up to so many bytes.
const SHORT_RUN_BYTES: usize = 1 << 10;
/// How many such runs ahead the loops load.
const RUNS_AHEAD: usize = 4;

/// The offsets along the last axis.
pub(super) enum BlockRow {
    Strides(Vec<Stride>),
    Offsets(Vec<usize>),
}

impl BlockRow {
    pub fn new(strides: Vec<Stride>, len: usize) -> Self {
        if len >= LONG_STRIDE * strides.len() {
            BlockRow::Strides(strides)
        } else {
            BlockRow::Offsets(offsets_of(&strides))
        }
    }
}

fn offsets_of(strides: &[Stride]) -> Vec<usize> {
    let mut offsets = Vec::with_capacity(strides.iter().map(|stride| stride.len).sum());
    for stride in strides {
        offsets.extend(stride.offsets());
    }
    offsets
}

/// Some local elements, and the unit that has their counterparts. An element's offset is `start`
/// plus one offset for each axis. They travel in the order of the target's axes.
pub(super) struct PeerBlock {
    pub unit: usize,
    pub start: usize,
    /// For each axis but the last.
    pub outer: Vec<Vec<usize>>,
    pub row: BlockRow,
    pub row_len: usize,
}

/// Calls `visit` with each sum of `start` and one offset from each list, in order.
#[inline(always)]
fn for_each_sum(start: usize, lists: &[Vec<usize>], mut visit: impl FnMut(usize)) {
    let Some((last, earlier)) = lists.split_last() else {
        return visit(start);
    };
    for mut plane in 0..earlier.iter().map(Vec::len).product() {
        let mut plane_start = start;
        for offsets in earlier.iter().rev() {
            plane_start += offsets[plane % offsets.len()];
            plane /= offsets.len();
        }
        for offset in last {
            visit(plane_start + offset);
        }
    }
}

impl PeerBlock {
    pub fn len(&self) -> usize {
        self.outer.iter().map(Vec::len).product::<usize>() * self.row_len
    }

    /// Whether each row goes on where the one before has ended, along the axis before the last.
    pub fn rows_follow(&self) -> bool {
        let follow = |offsets: &Vec<usize>| run_of(offsets, self.row_len).is_some();
        self.row_span().is_some() && self.outer.last().is_some_and(follow)
    }

    /// Makes one row of each set of [rows that follow](Self::rows_follow).
    pub fn join_rows(&mut self) {
        let row = self.row_span().expect("the rows follow");
        let offsets = self.outer.pop().expect("the rows follow");
        let start = offsets[0] + row.start;
        self.row_len *= offsets.len();
        self.row = BlockRow::Strides(vec![Stride::of(start..start + self.row_len)]);
    }

    fn row_span(&self) -> Option<Range<usize>> {
        match &self.row {
            BlockRow::Strides(strides) => match strides[..] {
                [only] if only.step == 1 => Some(only.start..only.start + only.len),
                _ => None,
            },
            BlockRow::Offsets(offsets) => run_of(offsets, 1),
        }
    }

    /// Its offsets, if they rise one by one. It then travels without a buffer.
    pub fn span(&self) -> Option<Range<usize>> {
        let row = self.row_span()?;
        let mut start = self.start + row.start;
        let mut len = row.len();
        for offsets in self.outer.iter().rev() {
            start += run_of(offsets, len)?.start;
            len *= offsets.len();
        }
        Some(start..start + len)
    }

    /// `inner_axis` is the one along which the source's rows run, or any beyond `outer` if that is
    /// the last.
    pub fn pack<T: Copy + Send + Sync>(
        &self,
        source: &[T],
        mut out: &mut [T],
        inner_axis: usize,
        is_parallel: bool,
    ) {
        if inner_axis < self.outer.len() {
            return self.pack_transposed(source, out, inner_axis, is_parallel);
        }
        let whole = [Stride::of(0..self.row_len)];
        for_each_sum(self.start, &self.outer, |start| {
            let out = out
                .split_off_mut(..self.row_len)
                .expect("it is as long as the block");
            match &self.row {
                BlockRow::Strides(strides) => {
                    for_each_pair(&source[start..], strides, out, &whole, &|from, to| {
                        *to = *from
                    });
                }
                BlockRow::Offsets(offsets) => {
                    for (slot, offset) in out.iter_mut().zip(offsets) {
                        *slot = source[start + offset];
                    }
                }
            }
        });
    }

    fn pack_transposed<T: Copy + Send + Sync>(
        &self,
        source: &[T],
        out: &mut [T],
        inner_axis: usize,
        is_parallel: bool,
    ) {
        let listed;
        let rows = match &self.row {
            BlockRow::Offsets(offsets) => offsets,
            BlockRow::Strides(strides) => {
                listed = offsets_of(strides);
                &listed
            }
        };
        let columns = &self.outer[inner_axis];
        let before = &self.outer[..inner_axis];
        let between = &self.outer[inner_axis + 1..];
        // How far apart two neighbours of a source's row are in `out`.
        let stride = between.iter().map(Vec::len).product::<usize>() * self.row_len;
        let mut slabs = out.chunks_mut(columns.len() * stride);
        for_each_sum(self.start, before, |start| {
            let slab = slabs.next().expect("it is as long as the block");
            let mut skipped = 0;
            for_each_sum(start, between, |start| {
                let out = &mut slab[skipped..];
                let strip = |(out, columns): (&mut [T], &[usize])| {
                    transpose(&source[start..], rows, columns, out, stride);
                };
                if is_parallel && columns.len() > STRIP {
                    out.par_chunks_mut(STRIP * stride)
                        .zip(columns.par_chunks(STRIP))
                        .for_each(strip);
                } else {
                    out.chunks_mut(STRIP * stride)
                        .zip(columns.chunks(STRIP))
                        .for_each(strip);
                }
                skipped += self.row_len;
            });
        });
    }

    pub fn unpack<T, U>(&self, mut packed: &[T], target: &mut [U], update: &impl Fn(&T, &mut U)) {
        let whole = [Stride::of(0..self.row_len)];
        for_each_sum(self.start, &self.outer, |start| {
            let packed = packed
                .split_off(..self.row_len)
                .expect("it is as long as the block");
            match &self.row {
                BlockRow::Strides(strides) => {
                    for_each_pair(packed, &whole, &mut target[start..], strides, update);
                }
                BlockRow::Offsets(offsets) => {
                    for (element, offset) in packed.iter().zip(offsets) {
                        update(element, &mut target[start + offset]);
                    }
                }
            }
        });
    }

    /// For the block that stays on its unit, and its counterpart `to`. Returns false, having done
    /// nothing, if their rows are too broken for that to pay.
    pub fn update_directly<T, U>(
        &self,
        source: &[T],
        to: &PeerBlock,
        target: &mut [U],
        update: &impl Fn(&T, &mut U),
    ) -> bool {
        let (BlockRow::Strides(read), BlockRow::Strides(written)) = (&self.row, &to.row) else {
            return false;
        };
        let mut starts = Vec::new();
        for_each_sum(self.start, &self.outer, |start| starts.push(start));
        let mut rows = starts.into_iter().map(|start| &source[start..]);
        for_each_sum(to.start, &to.outer, |start| {
            let row = rows.next().expect("the blocks have one shape");
            for_each_pair(row, read, &mut target[start..], written, update);
        });
        true
    }
}

/// From the first of the `offsets`, as many as there are, if each is `step` after the one before.
fn run_of(offsets: &[usize], step: usize) -> Option<Range<usize>> {
    let is_even = offsets.windows(2).all(|pair| pair[0] + step == pair[1]);
    is_even.then(|| offsets[0]..offsets[0] + offsets.len())
}

/// Calls `update` on the elements of two lists of strides that have the same total length.
#[inline]
pub(super) fn for_each_pair<T, U>(
    source: &[T],
    from: &[Stride],
    target: &mut [U],
    to: &[Stride],
    update: &impl Fn(&T, &mut U),
) {
    let mut strides = from.iter();
    let mut from = Stride::of(0..0);
    for mut to in to.iter().copied() {
        while to.len > 0 {
            if from.len == 0 {
                prefetch_short_run(source, strides.as_slice());
                from = *strides.next().expect("both lists cover the same positions");
            }
            let len = from.len.min(to.len);
            let read = &source[from.start..][..(len - 1) * from.step + 1];
            let written = &mut target[to.start..][..(len - 1) * to.step + 1];
            if from.step == 1 && to.step == 1 {
                update_all(read, written, update);
            } else {
                for n in 0..len {
                    update(&read[n * from.step], &mut written[n * to.step]);
                }
            }
            for stride in [&mut from, &mut to] {
                stride.start += len * stride.step;
                stride.len -= len;
            }
        }
    }
}

/// Starts to load a run that comes a little after the first of the `coming` ones.
#[inline(always)]
fn prefetch_short_run<T>(source: &[T], coming: &[Stride]) {
    if let Some(run) = coming.get(RUNS_AHEAD)
        && run.step == 1
        && run.len * size_of::<T>() <= SHORT_RUN_BYTES
    {
        prefetch_all(source.as_ptr().wrapping_add(run.start), run.len);
    }
}

/// As a function of its own it knows that the slices do not overlap, so a plain copy becomes a
/// `memcpy`.
#[inline(never)]
fn update_all<T, U>(source: &[T], target: &mut [U], update: &impl Fn(&T, &mut U)) {
    for (from, to) in source.iter().zip(target) {
        update(from, to);
    }
}

/// Writes each of some columns of `source` as a row of `out`. Those are `stride` apart.
fn transpose<T: Copy>(
    source: &[T],
    rows: &[usize],
    columns: &[usize],
    out: &mut [T],
    stride: usize,
) {
    let (bands, rest) = rows.as_chunks::<BAND>();
    let width = columns[columns.len() - 1] + 1;
    for (number, band) in bands.iter().enumerate() {
        let band = band.map(|row| &source[row..][..width]);
        for (out, &column) in out.chunks_mut(stride).zip(columns) {
            for (slot, row) in out[number * BAND..][..BAND].iter_mut().zip(band) {
                *slot = row[column];
            }
        }
    }
    if rest.is_empty() {
        return;
    }
    for (out, &column) in out.chunks_mut(stride).zip(columns) {
        for (slot, row) in out[bands.len() * BAND..].iter_mut().zip(rest) {
            *slot = source[row + column];
        }
    }
}
