//! Diffusion in a box with fixed walls, in two or three dimensions. The box is cut across its first
//! axis.

use std::array::from_fn;

use dash::{Border, Context, Distribution, NArray, Output, Padded, Pattern, Result, Stencil};

use super::data::random;
use super::slab::exchange_layers;
use crate::job::Job;
use crate::pages::Pages;
use crate::raw::{store_lines, with_avx2_into};
use crate::timing::{Timer, fastest, repeat};

const WALL: f64 = 1.0;
/// The steps that are checked: enough to show ghosts that are not refreshed, or not deep enough.
const CHECKED: usize = 17;

/// A stencil of `K` points in `N` dimensions: the centre, and its neighbours along each axis.
fn taps<const N: usize, const K: usize>() -> [[isize; N]; K] {
    from_fn(|tap| {
        from_fn(|axis| isize::from(tap == 2 * axis + 2) - isize::from(tap == 2 * axis + 1))
    })
}

#[inline(always)]
fn mean<const K: usize>(values: [f64; K]) -> f64 {
    let mut sum = values[0];
    for value in &values[1..] {
        sum += value;
    }
    sum * (1.0 / K as f64)
}

fn initial<const N: usize>(index: [usize; N]) -> f64 {
    (random(index.iter().fold(0, |seed, i| 8191 * seed + i)) >> 40) as f64
}

/// The first cell of the second rank's block, and so beside both a wall and the other rank.
fn probe<const N: usize>(shape: [usize; N]) -> [usize; N] {
    from_fn(|axis| if axis == 0 { shape[0] / 2 } else { 0 })
}

/// The probe's value after `CHECKED` steps, from a serial run on the cells that it can feel.
fn expected<const N: usize, const K: usize>(shape: [usize; N]) -> f64 {
    fn value<const N: usize, const K: usize>(
        index: [isize; N],
        step: usize,
        shape: [usize; N],
        known: &mut foldhash::HashMap<([isize; N], usize), f64>,
    ) -> f64 {
        if (0..N).any(|axis| index[axis] as usize >= shape[axis]) {
            return WALL;
        } else if step == 0 {
            return initial(index.map(|i| i as usize));
        } else if let Some(&value) = known.get(&(index, step)) {
            return value;
        }
        let at = |tap: [isize; N]| from_fn(|axis| index[axis] + tap[axis]);
        let result = mean(taps::<N, K>().map(|tap| value::<N, K>(at(tap), step - 1, shape, known)));
        known.insert((index, step), result);
        result
    }
    value::<N, K>(
        probe(shape).map(|i| i as isize),
        CHECKED,
        shape,
        &mut Default::default(),
    )
}

fn slabs<const N: usize>(ctx: &Context, shape: [usize; N]) -> Result<Pattern<N>> {
    let grid = from_fn(|axis| if axis == 0 { ctx.team().size() } else { 1 });
    Pattern::with_grid(shape, Distribution::Blocked, grid)
}

/// An exchange and a zip for each step.
pub fn single_steps<const N: usize, const K: usize>(
    ctx: &Context,
    timer: Timer<'_>,
    shape: [usize; N],
) -> Result<()> {
    let field = |id| {
        Padded::<f64, N>::without_corners(
            ctx.team(),
            id,
            slabs(ctx, shape)?,
            [1; N],
            Border::Fixed(WALL),
        )
    };
    let mut grid = field("grid")?;
    let mut next = field("next")?;
    let taps = taps::<N, K>();
    let mut steps = |count, grid: &mut Padded<f64, N>| {
        dash::generate(ctx, &mut *grid, initial)?;
        repeat(count, || {
            let points = grid.exchange(ctx)?.taps(taps);
            dash::zip(ctx, (points, Output(&mut next)), |(points, out)| {
                *out = mean(points)
            })?;
            std::mem::swap(grid, &mut next);
            Ok(())
        })
    };
    timer(&mut |count| steps(count, &mut grid))?;
    steps(CHECKED as u64, &mut grid)?;
    assert_eq!(
        grid.read(ctx, |grid| grid.get(probe(shape)))?,
        expected::<N, K>(shape)
    );
    Ok(())
}

/// One call of `advance` for so many `steps`.
pub fn many_steps<const N: usize, const K: usize>(
    ctx: &Context,
    timer: Timer<'_>,
    shape: [usize; N],
    steps: usize,
) -> Result<()> {
    let field = |id| NArray::<f64, N>::with_pattern(ctx.team(), id, slabs(ctx, shape)?);
    let mut grid = field("grid")?;
    let mut spare = field("spare")?;
    let mut stencil = Stencil::new(ctx, &grid, taps::<N, K>(), Border::Fixed(WALL))?;
    dash::generate(ctx, &mut grid, initial)?;
    timer(&mut |count| {
        repeat(count, || {
            stencil.advance(ctx, &mut grid, &mut spare, steps, mean)
        })
    })?;
    dash::generate(ctx, &mut grid, initial)?;
    stencil.advance(ctx, &mut grid, &mut spare, CHECKED, mean)?;
    assert_eq!(
        grid.read(ctx, |grid| grid.get(probe(shape)))?,
        expected::<N, K>(shape)
    );
    Ok(())
}

/// A rank's block with its ghosts. Each row starts on a cache line, whose end holds its ghost.
struct Slab<const K: usize> {
    row_len: usize,
    layer_len: usize,
    /// The offset of each row, in the order of the indices.
    rows: Vec<usize>,
    shifts: [isize; K],
}

impl<const K: usize> Slab<K> {
    fn new<const N: usize>(block: [usize; N]) -> Self {
        let row_len = block[N - 1];
        let pitch = row_len + 8;
        let (rows_in_layer, first_row) = if N == 3 { (block[1], 1) } else { (1, 0) };
        let layer_len = pitch * (rows_in_layer + 2 * first_row);
        let rows_of = |layer: usize| {
            (0..rows_in_layer).map(move |row| layer * layer_len + (first_row + row) * pitch + 8)
        };
        let stride =
            |axis: usize| [layer_len, pitch, 1][if axis == N - 1 { 2 } else { axis }] as isize;
        Slab {
            row_len,
            layer_len,
            rows: (1..=block[0]).flat_map(rows_of).collect(),
            shifts: taps::<N, K>().map(|tap| (0..N).map(|axis| tap[axis] * stride(axis)).sum()),
        }
    }

    fn sweep(&self, rows: &[usize], from: &[f64], to: &mut [f64]) {
        with_avx2_into(
            to,
            #[inline(always)]
            |to| {
                for &start in rows {
                    let mut taps = [&from[..0]; K];
                    for (tap, shift) in taps.iter_mut().zip(self.shifts) {
                        *tap = &from[start.wrapping_add_signed(shift)..][..self.row_len];
                    }
                    let row = &mut to[start..][..self.row_len];
                    for place in 0..self.row_len {
                        let mut values = [0.0; K];
                        for (value, tap) in values.iter_mut().zip(&taps) {
                            *value = tap[place];
                        }
                        row[place] = mean(values);
                    }
                }
            },
        );
    }

    fn sweep_past_cache(&self, rows: &[usize], from: &[f64], to: &mut [f64]) {
        for &start in rows {
            let lines_at = |shift| {
                &from[start.wrapping_add_signed(shift)..].as_chunks::<8>().0[..self.row_len / 8]
            };
            let taps = self.shifts.map(lines_at);
            store_lines(
                &mut to[start..][..self.row_len],
                #[inline(always)]
                move |number| {
                    let mut line = taps[0][number];
                    for tap in &taps[1..] {
                        for (sum, value) in line.iter_mut().zip(&tap[number]) {
                            *sum += value;
                        }
                    }
                    for sum in &mut line {
                        *sum *= 1.0 / K as f64;
                    }
                    line
                },
            );
        }
    }
}

/// `steps` exchanges and sweeps make one operation. It tries non-temporal stores, and in three
/// dimensions sweeping a few rows of every layer at a time.
pub fn by_hand<const N: usize, const K: usize>(
    job: &Job,
    timer: Timer<'_>,
    shape: [usize; N],
    steps: u64,
) -> Result<()> {
    let own = job.block(shape[0]);
    let slab = Slab::<K>::new::<N>(from_fn(
        |axis| if axis == 0 { own.len() } else { shape[axis] },
    ));
    let len = (own.len() + 2) * slab.layer_len;
    // The second grid starts elsewhere in its pages, so that the two share no sets of the cache.
    let mut storage = [0, 584].map(|skipped| (Pages::new(skipped + len + 16, |_| WALL), skipped));
    let [mut grid, mut next] = storage
        .each_mut()
        .map(|(pages, skipped)| &mut pages[*skipped..]);
    let mut in_strips = slab.rows.clone();
    in_strips.sort_by_key(|start| start % slab.layer_len / (16 * (slab.row_len + 8)));

    let mut run = |(in_order, bypasses_cache): (bool, bool), count: u64| {
        let rows_in_layer = slab.rows.len() / own.len();
        for (number, &start) in slab.rows.iter().enumerate() {
            let mut index = [number % rows_in_layer; N];
            index[0] = own.start + number / rows_in_layer;
            for (place, cell) in grid[start..][..slab.row_len].iter_mut().enumerate() {
                index[N - 1] = place;
                *cell = initial(index);
            }
        }
        let rows = if in_order { &slab.rows } else { &in_strips };
        let time = repeat(count, || {
            exchange_layers(job, &mut grid[..len], slab.layer_len, false);
            match bypasses_cache {
                true => slab.sweep_past_cache(rows, grid, next),
                false => slab.sweep(rows, grid, next),
            }
            std::mem::swap(&mut grid, &mut next);
            Ok(())
        });
        time.map(|time| (time, grid[slab.rows[0]]))
    };
    let ways = [(true, false), (true, true), (false, false), (false, true)];
    let way = fastest(job, &ways[..2 * (N - 1)], |way, count| {
        Ok(run(way, count)?.0)
    })?;
    timer(&mut |count| Ok(run(way, steps * count)?.0))?;
    let (_, first_cell) = run(way, CHECKED as u64)?;
    assert!(job.rank() == 0 || first_cell == expected::<N, K>(shape));
    Ok(())
}
