//! Transposing between any two distributions.
//!
//! What one unit sends another is a product: the rows of `a` that are the receiver's columns of `b`, by the columns
//! that are its rows. Both sides list these indices for themselves, so only elements travel.

use std::ops::Range;

use dart::{Call, Context, Error, ErrorKind, Result, Workers};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut};
use rayon::prelude::*;

use crate::{Axis, Matrix, Pattern};

/// About what a unit sends in one round, which then stays in the cache between packing and unpacking.
const ROUND_BYTES: usize = 1 << 20;
/// The rows that are read side by side, so that each step writes a cache line or so.
const BAND: usize = 8;
/// The fewest columns that a round takes, so that it reads whole cache lines.
const STRIP: usize = 32;

/// Sets `b[j, i]` to `a[i, j]`. The two may have any distributions. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Matrix::<usize>::new(ctx.team(), "a", [2, 3])?;
///     let mut b = dash::Matrix::<usize>::new(ctx.team(), "b", [3, 2])?;
///     dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
///     dash::transpose(ctx, &a, &mut b)?;
///     assert_eq!(b.to_vec(ctx)?, [0, 10, 1, 11, 2, 12]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn transpose<T: Element>(ctx: &Context, a: &Matrix<T>, b: &mut Matrix<T>) -> Result<()> {
    run("transpose", ctx, a, b, |from, to| *to = *from)
}

/// Calls `update(&a[i, j], &mut b[j, i])` for all `i` and `j`. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Matrix::<usize>::new(ctx.team(), "a", [2, 2])?;
///     let mut b = dash::Matrix::<usize>::new(ctx.team(), "b", [2, 2])?;
///     dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
///     dash::fill(ctx, &mut b, 100)?;
///     dash::transpose_with(ctx, &a, &mut b, |a, b| *b += a)?;
///     assert_eq!(b.to_vec(ctx)?, [100, 110, 101, 111]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn transpose_with<T: Element, U: Element>(
    ctx: &Context,
    a: &Matrix<T>,
    b: &mut Matrix<U>,
    update: impl Fn(&T, &mut U) + Sync,
) -> Result<()> {
    run("transpose_with", ctx, a, b, update)
}

#[track_caller]
fn run<T: Element, U: Element>(
    op: &'static str,
    ctx: &Context,
    a: &Matrix<T>,
    b: &mut Matrix<U>,
    update: impl Fn(&T, &mut U) + Sync,
) -> Result<()> {
    let (of_a, of_b) = (a.pattern(), b.pattern().clone());
    let ((from, source), (to, target)) = (a.parts(), b.parts_mut());
    let args = [from.arg("a"), to.arg("b")];
    let call = Call::new(op, &args);
    let ([rows, columns], shape) = (of_a.shape(), of_b.shape());
    let fits = from.check(ctx).and_then(|()| to.check(ctx)).and_then(|()| {
        if shape == [columns, rows] {
            return Ok(());
        }
        let message = format!(
            "array {} has shape [{rows}, {columns}], but array {} has shape {shape:?}. Give it [{columns}, {rows}].",
            from.id, to.id
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    });
    call.check(ctx, fits)?;
    if of_a.is_empty() {
        return Ok(());
    }

    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let (outgoing, incoming) = (Shares::new(of_a, &of_b, me), Shares::new(&of_b, of_a, me));
    let largest = (0..units).map(|unit| of_a.local_len(unit).max(of_b.local_len(unit))).max().unwrap_or(0);
    let rounds = (largest * size_of::<T>()).div_ceil(ROUND_BYTES);
    let (mut packed, mut arrived) = (Vec::new(), Vec::new());
    call.scope(ctx, || {
        for round in 0..rounds {
            let sends: Vec<_> = outgoing.blocks(1, round, rounds).collect();
            let receives: Vec<_> = incoming.blocks(0, round, rounds).collect();
            let mut sent = carve(&mut packed, &sends);
            let workers = Workers::of(ctx, sends.iter().map(Block::len).sum());
            let parallel = workers.is_parallel();
            workers.run(|| sends.iter().zip(&mut sent).for_each(|(block, (_, out))| block.pack(source, out, parallel)));

            let (mine, theirs): (Vec<_>, Vec<_>) =
                sent.iter().map(|(unit, cells)| (*unit, &**cells)).partition(|s| s.0 == me);
            let (own, far): (Vec<_>, Vec<_>) = receives.into_iter().partition(|block| block.unit == me);
            let mut received = carve(&mut arrived, &far);
            call.exchange(ctx, &theirs, &mut received)?;

            let cells = mine.iter().map(|(_, cells)| *cells).chain(received.iter().map(|(_, cells)| &**cells));
            let blocks = own.iter().chain(&far).zip(cells);
            Workers::of(ctx, 0).run(|| blocks.for_each(|(block, cells)| block.unpack(cells, target, &update)));
        }
        Ok(())
    })
}

/// This unit's local rows and columns of one matrix, by who holds them as columns and rows of the other.
struct Shares {
    lists: [Vec<Vec<usize>>; 2],
    row_len: usize,
}

impl Shares {
    fn new(ours: &Pattern<2>, theirs: &Pattern<2>, unit: usize) -> Self {
        let me = ours.parts_of(unit);
        let split = |ours: &Axis, part: usize, theirs: &Axis| {
            let mut lists = vec![Vec::new(); theirs.parts()];
            for (local, index) in ours.runs(part).flatten().enumerate() {
                lists[theirs.locate(index).part].push(local);
            }
            lists
        };
        let lists = [0, 1].map(|axis| split(&ours.axes()[axis], me[axis], &theirs.axes()[1 - axis]));
        Self { lists, row_len: ours.local_shape(unit)[1] }
    }

    /// One round's share of each peer's block, which is cut along `axis`.
    fn blocks(&self, axis: usize, round: usize, rounds: usize) -> impl Iterator<Item = Block<'_>> {
        let [by_column, by_row] = &self.lists;
        (0..by_row.len() * by_column.len()).filter_map(move |unit| {
            let mut lists = [&by_column[unit % by_column.len()][..], &by_row[unit / by_column.len()][..]];
            lists[axis] = &lists[axis][window(lists[axis].len(), round, rounds)];
            let block = Block { unit, rows: lists[0], columns: lists[1], row_len: self.row_len };
            (block.len() > 0).then_some(block)
        })
    }
}

/// The part of `0..len` that belongs to a round: whole strips, if there are enough of them.
fn window(len: usize, round: usize, rounds: usize) -> Range<usize> {
    let even = len.div_ceil(rounds);
    let step = if 4 * even >= STRIP { even.next_multiple_of(STRIP) } else { even };
    len.min(round * step)..len.min((round + 1) * step)
}

/// Some local rows by some local columns, and the unit that has their transpose.
struct Block<'a> {
    unit: usize,
    rows: &'a [usize],
    columns: &'a [usize],
    row_len: usize,
}

impl Block<'_> {
    fn len(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// Writes the block's transpose to `out`, row-major.
    fn pack<T: Element>(&self, source: &[T], out: &mut [T], parallel: bool) {
        let height = self.rows.len();
        let strip = |(out, columns): (&mut [T], &[usize])| {
            let (bands, rest) = self.rows.as_chunks::<BAND>();
            for (number, band) in bands.iter().enumerate() {
                let rows = band.map(|row| &source[row * self.row_len..][..self.row_len]);
                for (out, &column) in out.chunks_exact_mut(height).zip(columns) {
                    for (slot, row) in out[number * BAND..][..BAND].iter_mut().zip(rows) {
                        *slot = row[column];
                    }
                }
            }
            for (out, &column) in out.chunks_exact_mut(height).zip(columns) {
                for (slot, row) in out[height - rest.len()..].iter_mut().zip(rest) {
                    *slot = source[row * self.row_len + column];
                }
            }
        };
        if parallel {
            out.par_chunks_mut(STRIP * height).zip(self.columns.par_chunks(STRIP)).for_each(strip);
        } else {
            out.chunks_mut(STRIP * height).zip(self.columns.chunks(STRIP)).for_each(strip);
        }
    }

    fn unpack<T, U>(&self, cells: &[T], target: &mut [U], update: &impl Fn(&T, &mut U)) {
        let (first, width) = (self.columns[0], self.columns.len());
        let has_gaps = self.columns[width - 1] - first >= width;
        for (cells, row) in cells.chunks_exact(width).zip(self.rows) {
            let row = &mut target[row * self.row_len..][..self.row_len];
            if has_gaps {
                cells.iter().zip(self.columns).for_each(|(cell, &column)| update(cell, &mut row[column]));
            } else {
                cells.iter().zip(&mut row[first..]).for_each(|(cell, slot)| update(cell, slot));
            }
        }
    }
}

/// A slice of `buffer` for each block.
fn carve<'a, T: Element>(buffer: &'a mut Vec<T>, blocks: &[Block<'_>]) -> Vec<(usize, &'a mut [T])> {
    buffer.resize(blocks.iter().map(Block::len).sum::<usize>().max(buffer.len()), T::zeroed());
    let mut room = &mut buffer[..];
    blocks.iter().map(|block| (block.unit, room.split_off_mut(..block.len()).expect("sized above"))).collect()
}
