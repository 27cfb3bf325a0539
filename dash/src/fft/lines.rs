//! Transforming a unit's block along some of its axes.

use std::ops::Range;
use std::sync::Arc;

use dart::Context;
use dart::internal::Workers;
use dart::internal::prefetch;
use num_complex::Complex;
use rayon::prelude::*;

use super::FftFloat;

/// Strided lines are copied to a buffer to be transformed, this many at a time.
const SIDE_BY_SIDE: usize = 16;
/// So many rows give each line a whole cache line.
const ROWS_AT_ONCE: usize = 4;
const SHORT_LINE: usize = 32;
const LINE_GAP: usize = 4;
const ROWS_AHEAD: usize = 8;
/// Short slabs are worked on several at a time, up to about this many elements.
const TASK: usize = 1 << 13;

pub(super) type Kernel<T> = Arc<dyn rustfft::Fft<T>>;

/// One thread's working memory.
pub(super) struct Scratch<T> {
    lines: Vec<Complex<T>>,
    kernel: Vec<Complex<T>>,
}

impl<T: FftFloat> Scratch<T> {
    pub fn new() -> Self {
        Self {
            lines: Vec::new(),
            kernel: Vec::new(),
        }
    }

    pub fn for_kernel(&mut self, len: usize) -> &mut [Complex<T>] {
        grown(&mut self.kernel, len)
    }

    /// Transforms each slab of `data` along its first axis, whose places are `width` elements
    /// apart.
    pub fn transform(&mut self, kernel: &Kernel<T>, data: &mut [Complex<T>], width: usize) {
        if width == 1 {
            return kernel
                .process_with_scratch(data, self.for_kernel(kernel.get_inplace_scratch_len()));
        }
        for slab in data.chunks_mut(kernel.len() * width) {
            self.transform_columns(kernel, &mut Vec::from_iter(slab.chunks_mut(width)));
        }
    }

    fn transform_columns(&mut self, kernel: &Kernel<T>, rows: &mut [&mut [Complex<T>]]) {
        let len = rows.len();
        let width = rows[0].len();
        // Long lines a power of two apart would compete for one set of the cache.
        let pitch = if len > SHORT_LINE {
            len + LINE_GAP
        } else {
            len
        };
        for first in (0..width).step_by(SIDE_BY_SIDE) {
            let columns = first..width.min(first + SIDE_BY_SIDE);
            let lines = grown(&mut self.lines, columns.len() * pitch);
            let scratch = grown(&mut self.kernel, kernel.get_inplace_scratch_len());
            let whole = len / ROWS_AT_ONCE * ROWS_AT_ONCE;
            for place in (0..whole).step_by(ROWS_AT_ONCE) {
                if len > SHORT_LINE {
                    prefetch_rows(&rows[place..], columns.clone());
                }
                rows_to_lines::<ROWS_AT_ONCE, _>(rows, place, columns.clone(), lines, pitch);
            }
            for place in whole..len {
                rows_to_lines::<1, _>(rows, place, columns.clone(), lines, pitch);
            }

            if pitch == len {
                kernel.process_with_scratch(lines, scratch);
            } else {
                for line in lines.chunks_exact_mut(pitch) {
                    kernel.process_with_scratch(&mut line[..len], scratch);
                }
            }

            for place in (0..whole).step_by(ROWS_AT_ONCE) {
                lines_to_rows::<ROWS_AT_ONCE, _>(lines, pitch, rows, place, columns.clone());
            }
            for place in whole..len {
                lines_to_rows::<1, _>(lines, pitch, rows, place, columns.clone());
            }
        }
    }
}

/// Starts to load some `columns` of the rows that come a little after the first.
#[inline(always)]
fn prefetch_rows<E>(rows: &[&mut [E]], columns: Range<usize>) {
    for row in rows.iter().skip(ROWS_AHEAD).take(ROWS_AT_ONCE) {
        for offset in (0..columns.len() * size_of::<E>()).step_by(64) {
            prefetch(&row[columns.start], offset);
        }
    }
}

/// Copies some `columns` of `R` rows, from `place` on, to a line each.
#[inline(always)]
fn rows_to_lines<const R: usize, E: Copy>(
    rows: &[&mut [E]],
    place: usize,
    columns: Range<usize>,
    lines: &mut [E],
    pitch: usize,
) {
    let rows: [_; R] = std::array::from_fn(|n| &rows[place + n][columns.clone()]);
    for (column, line) in (0..columns.len()).zip(lines.chunks_exact_mut(pitch)) {
        for (slot, row) in line[place..place + R].iter_mut().zip(rows) {
            *slot = row[column];
        }
    }
}

/// The reverse.
#[inline(always)]
fn lines_to_rows<const R: usize, E: Copy>(
    lines: &[E],
    pitch: usize,
    rows: &mut [&mut [E]],
    place: usize,
    columns: Range<usize>,
) {
    let rows: &mut [_; R] = rows[place..]
        .first_chunk_mut()
        .expect("there are that many");
    let mut rows = rows.each_mut().map(|row| &mut row[columns.clone()]);
    for (column, line) in (0..columns.len()).zip(lines.chunks_exact(pitch)) {
        for (value, row) in line[place..place + R].iter().zip(&mut rows) {
            row[column] = *value;
        }
    }
}

fn grown<T: FftFloat>(buffer: &mut Vec<Complex<T>>, len: usize) -> &mut [Complex<T>] {
    buffer.resize(len.max(buffer.len()), Complex::new(T::zero(), T::zero()));
    &mut buffer[..len]
}

/// Calls `work` on stretches of whole slabs of `data`, each with the number of its first, on the
/// unit's threads.
pub(super) fn for_slabs<T: FftFloat, E: Send>(
    ctx: &Context,
    data: &mut [E],
    slab_len: usize,
    work: impl Fn(&mut Scratch<T>, usize, &mut [E]) + Sync,
) {
    let workers = Workers::of(ctx, data.len());
    let slabs = (TASK / slab_len.max(1)).max(1);
    let is_parallel = workers.is_parallel();
    let len = (slabs * slab_len).max(1);
    let work = |scratch: &mut Scratch<T>, (task, data): (usize, &mut [E])| {
        work(scratch, task * slabs, data)
    };
    workers.run(|| match is_parallel {
        true => data
            .par_chunks_mut(len)
            .enumerate()
            .for_each_init(Scratch::new, work),
        false => {
            let mut scratch = Scratch::new();
            data.chunks_mut(len)
                .enumerate()
                .for_each(|task| work(&mut scratch, task));
        }
    });
}

/// Transforms `data` along its very first axis. Threads share out the columns.
pub(super) fn transform_first_axis<T: FftFloat>(
    ctx: &Context,
    kernel: &Kernel<T>,
    data: &mut [Complex<T>],
) {
    let workers = Workers::of(ctx, data.len());
    let width = data.len() / kernel.len();
    let is_parallel = workers.is_parallel();
    workers.run(|| {
        if width == 0 {
            return;
        } else if !is_parallel || width <= SIDE_BY_SIDE {
            return Scratch::new().transform(kernel, data, width);
        }
        let share = width
            .div_ceil(rayon::current_num_threads())
            .next_multiple_of(SIDE_BY_SIDE);
        let mut shares = Vec::from_iter((0..width.div_ceil(share)).map(|_| Vec::new()));
        for row in data.chunks_mut(width) {
            shares
                .iter_mut()
                .zip(row.chunks_mut(share))
                .for_each(|(rows, part)| rows.push(part));
        }
        shares
            .into_par_iter()
            .for_each(|mut rows| Scratch::new().transform_columns(kernel, &mut rows));
    });
}
