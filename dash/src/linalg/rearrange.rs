//! Moving an array's elements to another pattern, with its axes in another order, through bounded
//! buffers.
//!
//! What one unit sends another is a product of one set of indices an axis. Both sides list these
//! for themselves, so only elements travel. They do so in the order of the target's axes.

use std::array::from_fn;
use std::ops::Range;

use dart::internal::{ExchangeExt, Workers};
use dart::{Call, Context, Result};
use dash_algorithms::Element;
use rayon::prelude::*;

use crate::pattern::{Axis, Pattern, flatten, indices};

/// About what a unit sends in one round, which then stays in the cache between packing and
/// unpacking.
const ROUND_BYTES: usize = 1 << 20;
/// A round lists up to one offset for each element, so small elements need a limit of their own.
const ROUND_ELEMENTS: usize = 1 << 16;
/// The rows that are read side by side, so that each step writes a cache line or so.
const BAND: usize = 8;
/// The fewest places that a round takes along an axis, if it can, so that it reads whole cache
/// lines.
const STRIP: usize = 32;

/// Calls `update` with each element of `source` and its counterpart in `target`, whose axis `k` is
/// the source's `axes[k]`. Collective; the units have agreed on the patterns, which fit.
pub(crate) fn rearrange<T: Element, U: Element, const N: usize>(
    ctx: &Context,
    call: &Call<'_>,
    (from, source): (&Pattern<N>, &[T]),
    (to, target): (&Pattern<N>, &mut [U]),
    axes: [usize; N],
    update: impl Fn(&T, &mut U) + Sync,
) -> Result<()> {
    if from.is_empty() {
        return Ok(());
    }
    let (me, units) = (ctx.team().unit(), ctx.team().size());
    let (outgoing, incoming) = (
        Shares::new((from, axes), (to, from_fn(|k| k)), me),
        Shares::new((to, from_fn(|k| k)), (from, axes), me),
    );
    let largest = (0..units)
        .map(|unit| from.local_len(unit).max(to.local_len(unit)))
        .max()
        .unwrap_or(0);
    let rounds = (largest * size_of::<T>())
        .div_ceil(ROUND_BYTES)
        .max(largest.div_ceil(ROUND_ELEMENTS));
    // Along this axis of the target, the source's rows run.
    let fast = axes
        .iter()
        .position(|&axis| axis == N - 1)
        .expect("the axes are a permutation");
    let (mut packed, mut arrived) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        let (mut sends, mut receives) = (
            outgoing.blocks(round, rounds),
            incoming.blocks(round, rounds),
        );
        // Rows that stay on this unit need no buffer.
        if let [Some(from), Some(to)] =
            [&sends, &receives].map(|blocks| blocks.iter().position(|block| block.unit == me))
            && let (true, Some(read), Some(written)) = (
                fast == N - 1,
                sends[from].row_span(),
                receives[to].row_span(),
            )
        {
            let (mut starts, from, to) = (Vec::new(), sends.remove(from), receives.remove(to));
            from.for_each_row(|start| starts.push(start));
            let mut rows = starts
                .into_iter()
                .map(|start| &source[start..][read.clone()]);
            Workers::of(ctx, 0).run(|| {
                to.for_each_row(|start| {
                    let row = rows.next().expect("the blocks have one shape");
                    row.iter()
                        .zip(&mut target[start..][written.clone()])
                        .for_each(|(cell, slot)| update(cell, slot));
                });
            });
        }
        let mut sent = carve(&mut packed, &sends);
        let workers = Workers::of(ctx, sends.iter().map(Block::len).sum());
        let parallel = workers.is_parallel();
        workers.run(|| {
            sends
                .iter()
                .zip(&mut sent)
                .for_each(|(block, (_, out))| block.pack(source, out, fast, parallel))
        });

        let (mine, theirs): (Vec<_>, Vec<_>) = sent
            .iter()
            .map(|(unit, cells)| (*unit, &**cells))
            .partition(|s| s.0 == me);
        let (own, far): (Vec<_>, Vec<_>) = receives.into_iter().partition(|block| block.unit == me);
        let mut received = carve(&mut arrived, &far);
        call.exchange(ctx, &theirs, &mut received)?;

        let cells = mine
            .iter()
            .map(|(_, cells)| *cells)
            .chain(received.iter().map(|(_, cells)| &**cells));
        let blocks = own.iter().chain(&far).zip(cells);
        Workers::of(ctx, 0)
            .run(|| blocks.for_each(|(block, cells)| block.unpack(cells, target, &update)));
    }
    Ok(())
}

/// Rising places along an axis, as progressions of (how many came before, first, step).
#[derive(Clone, Default)]
struct Places {
    progressions: Vec<(usize, usize, usize)>,
    len: usize,
}

impl Places {
    fn push(&mut self, run: Range<usize>) {
        match self.progressions.last_mut() {
            Some((before, first, step)) if self.len - *before == 1 && run.len() == 1 => {
                *step = run.start - *first
            }
            Some((before, first, step))
                if *first + (self.len - *before) * *step == run.start
                    && (*step == 1 || run.len() == 1) => {}
            _ => self.progressions.push((self.len, run.start, 1)),
        }
        self.len += run.len();
    }

    /// The places numbered `numbers`, each multiplied by `stride`.
    fn offsets(&self, mut numbers: Range<usize>, stride: usize) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(numbers.len());
        let mut next = self
            .progressions
            .partition_point(|&(before, ..)| before <= numbers.start);
        while !numbers.is_empty() {
            let (before, first, step) = self.progressions[next - 1];
            let end = self
                .progressions
                .get(next)
                .map_or(numbers.end, |later| later.0.min(numbers.end));
            offsets.extend(
                (numbers.start..end).map(|number| (first + (number - before) * step) * stride),
            );
            (numbers.start, next) = (end, next + 1);
        }
        offsets
    }
}

/// This unit's places in one array, along each axis of the target, by the part that holds them in
/// the other array.
struct Shares<'a, const N: usize> {
    places: [Vec<(usize, Places)>; N],
    strides: [usize; N],
    /// The other array's pattern, and its axis for each of the target's.
    theirs: (&'a Pattern<N>, [usize; N]),
}

impl<'a, const N: usize> Shares<'a, N> {
    fn new(
        (ours, axes): (&Pattern<N>, [usize; N]),
        theirs: (&'a Pattern<N>, [usize; N]),
        unit: usize,
    ) -> Self {
        let (me, shape) = (ours.parts_of(unit), ours.local_shape(unit));
        let split = |ours: &Axis, part: usize, theirs: &Axis| {
            let (mut lists, mut place) = (vec![Places::default(); theirs.parts()], 0);
            for mut run in ours.runs(part) {
                while !run.is_empty() {
                    let spot = theirs.locate(run.start);
                    let len = spot.run.min(run.len());
                    lists[spot.part].push(place..place + len);
                    (run.start, place) = (run.start + len, place + len);
                }
            }
            lists
                .into_iter()
                .enumerate()
                .filter(|(_, places)| places.len > 0)
                .collect()
        };
        let places = from_fn(|k| {
            split(
                &ours.axes()[axes[k]],
                me[axes[k]],
                &theirs.0.axes()[theirs.1[k]],
            )
        });
        Self {
            places,
            strides: axes.map(|axis| shape[axis + 1..].iter().product()),
            theirs,
        }
    }

    /// One round's share of each peer's block. Both sides cut a block along the same axis.
    fn blocks(&self, round: usize, rounds: usize) -> Vec<Block<N>> {
        let block = |choice: [usize; N]| {
            let (places, mut parts): ([_; N], _) =
                (from_fn(|k| &self.places[k][choice[k]]), [0; N]);
            (0..N).for_each(|k| parts[self.theirs.1[k]] = places[k].0);
            let lens = places.map(|(_, places)| places.len);
            let longest = || {
                (0..N)
                    .rev()
                    .max_by_key(|&k| lens[k])
                    .expect("there is an axis")
            };
            let cut = (0..N).find(|&k| lens[k] >= rounds).unwrap_or_else(longest);
            let window =
                Some(window(lens[cut], round, rounds)).filter(|window| !window.is_empty())?;
            let offsets = from_fn(|k| {
                places[k].1.offsets(
                    if k == cut { window.clone() } else { 0..lens[k] },
                    self.strides[k],
                )
            });
            Some(Block {
                unit: self.theirs.0.unit_at(parts)?,
                offsets,
            })
        };
        indices(self.places.each_ref().map(Vec::len))
            .filter_map(block)
            .collect()
    }
}

/// The part of `0..len` that belongs to a round: whole strips, if there are enough of them.
fn window(len: usize, round: usize, rounds: usize) -> Range<usize> {
    let even = len.div_ceil(rounds);
    let step = if 4 * even >= STRIP {
        even.next_multiple_of(STRIP)
    } else {
        even
    };
    len.min(round * step)..len.min((round + 1) * step)
}

/// Some local elements, and the unit that has their counterparts. An element's offset is a sum of
/// one for each axis.
struct Block<const N: usize> {
    unit: usize,
    offsets: [Vec<usize>; N],
}

impl<const N: usize> Block<N> {
    fn shape(&self) -> [usize; N] {
        self.offsets.each_ref().map(Vec::len)
    }

    fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Visits each row in order, with the offset that the other axes give it.
    #[inline(always)]
    fn for_each_row(&self, mut visit: impl FnMut(usize)) {
        for places in indices::<N>(from_fn(
            |k| if k + 2 < N { self.offsets[k].len() } else { 1 },
        )) {
            let start: usize = (0..N.saturating_sub(2))
                .map(|k| self.offsets[k][places[k]])
                .sum();
            (if N > 1 {
                &self.offsets[N - 2][..]
            } else {
                &[0]
            })
            .iter()
            .for_each(|offset| visit(start + offset));
        }
    }

    /// The offsets within a row, if they have no gap.
    fn row_span(&self) -> Option<Range<usize>> {
        let columns = &self.offsets[N - 1];
        Some(columns[0]..columns[columns.len() - 1] + 1)
            .filter(|span| span.len() == columns.len() && span.len() >= BAND)
    }

    fn pack<T: Element>(&self, source: &[T], mut out: &mut [T], fast: usize, parallel: bool) {
        let (shape, span, rows) = (self.shape(), self.row_span(), &self.offsets[N - 1]);
        if fast == N - 1 {
            return self.for_each_row(|start| {
                let out = out
                    .split_off_mut(..rows.len())
                    .expect("as long as the block");
                match &span {
                    Some(span) => out.copy_from_slice(&source[start..][span.clone()]),
                    None => out
                        .iter_mut()
                        .zip(rows)
                        .for_each(|(slot, offset)| *slot = source[start + offset]),
                }
            });
        }
        let (columns, stride) = (
            &self.offsets[fast],
            shape[fast + 1..].iter().product::<usize>(),
        );
        for places in indices::<N>(from_fn(
            |k| if k == fast || k == N - 1 { 1 } else { shape[k] },
        )) {
            let start: usize = (0..N - 1)
                .filter(|&k| k != fast)
                .map(|k| self.offsets[k][places[k]])
                .sum();
            let out = &mut out[flatten(places, shape)..];
            let strip = |(out, columns): (&mut [T], &[usize])| {
                transpose(&source[start..], rows, columns, out, stride)
            };
            if parallel && columns.len() > STRIP {
                out.par_chunks_mut(STRIP * stride)
                    .zip(columns.par_chunks(STRIP))
                    .for_each(strip);
            } else {
                out.chunks_mut(STRIP * stride)
                    .zip(columns.chunks(STRIP))
                    .for_each(strip);
            }
        }
    }

    fn unpack<T, U>(&self, mut cells: &[T], target: &mut [U], update: &impl Fn(&T, &mut U)) {
        let (span, columns) = (self.row_span(), &self.offsets[N - 1]);
        self.for_each_row(|start| {
            let (cells, row) = (
                cells
                    .split_off(..columns.len())
                    .expect("as many as the block has"),
                &mut target[start..],
            );
            match &span {
                Some(span) => cells
                    .iter()
                    .zip(&mut row[span.clone()])
                    .for_each(|(cell, slot)| update(cell, slot)),
                None => cells
                    .iter()
                    .zip(columns)
                    .for_each(|(cell, &column)| update(cell, &mut row[column])),
            }
        });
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
            out[number * BAND..][..BAND]
                .iter_mut()
                .zip(band)
                .for_each(|(slot, row)| *slot = row[column]);
        }
    }
    for (out, &column) in out
        .chunks_mut(stride)
        .zip(columns)
        .filter(|_| !rest.is_empty())
    {
        out[bands.len() * BAND..]
            .iter_mut()
            .zip(rest)
            .for_each(|(slot, row)| *slot = source[row + column]);
    }
}

/// A slice of `buffer` for each block.
fn carve<'a, T: Element, const N: usize>(
    buffer: &'a mut Vec<T>,
    blocks: &[Block<N>],
) -> Vec<(usize, &'a mut [T])> {
    buffer.resize(
        blocks
            .iter()
            .map(Block::len)
            .sum::<usize>()
            .max(buffer.len()),
        T::zeroed(),
    );
    let mut room = &mut buffer[..];
    blocks
        .iter()
        .map(|block| {
            (
                block.unit,
                room.split_off_mut(..block.len()).expect("sized above"),
            )
        })
        .collect()
}
