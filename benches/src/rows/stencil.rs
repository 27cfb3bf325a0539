//! Jacobi sweeps of a five-point stencil, with the edge of the grid left alone.

use std::ops::Range;
use std::time::Duration;

use dash::{Border, Context, Matrix, Output, Padded, Pattern, Result, Stencil};
use mpi::point_to_point::send_receive_into;
use mpi::traits::Communicator;

use crate::job::Job;
use crate::pages::Pages;
use crate::raw::{store_lines, with_avx2};
use crate::timing::{Timer, fastest, repeat};

const SIDE: usize = 4096;
const TAPS: [[isize; 2]; 5] = [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]];

/// The sweeps that are checked: enough to show a halo that is not refreshed.
const CHECKED: usize = 3;

fn relax([centre, north, south, west, east]: [f64; 5]) -> f64 {
    centre + 0.125 * (north + south + west + east - 4.0 * centre)
}

/// Each sweep raises this by exactly 0.5, wherever the edge is not felt yet.
fn initial([i, j]: [usize; 2]) -> f64 {
    (i * i + j * j) as f64
}

fn check(index: [usize; 2], value: f64) {
    if index.iter().all(|i| (CHECKED..SIDE - CHECKED).contains(i)) {
        assert_eq!(value, initial(index) + 0.5 * CHECKED as f64);
    }
}

pub fn stencil(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let pattern = Pattern::balanced([SIDE; 2], ctx.team().size())?;
    let field = |id| Padded::<f64, 2>::new(ctx.team(), id, pattern.clone(), [1, 1], Border::None);
    let (mut grid, mut next, inner) = (field("grid")?, field("next")?, || {
        [1..SIDE - 1, 1..SIDE - 1]
    });
    let mut sweeps = |count, grid: &mut Padded<f64, 2>| -> Result<Duration> {
        dash::generate(ctx, &mut *grid, initial)?;
        dash::generate(ctx, &mut next, initial)?;
        repeat(count, || {
            let points = grid.exchange(ctx)?.taps(TAPS).slice(inner());
            dash::zip(
                ctx,
                (points, Output(&mut next.slice_mut(inner()))),
                |(points, out)| *out = relax(points),
            )?;
            std::mem::swap(grid, &mut next);
            Ok(())
        })
    };
    timer(&mut |count| sweeps(count, &mut grid))?;
    sweeps(CHECKED as u64, &mut grid)?;
    dash::zip(ctx, (dash::indices(&grid), &grid), |(index, value)| {
        check(index, value)
    })
}

pub fn on_plain_arrays(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let mut grid = Matrix::<f64>::new(ctx.team(), "grid", [SIDE; 2])?;
    let mut next = Matrix::<f64>::new(ctx.team(), "next", [SIDE; 2])?;
    let mut step = Stencil::new(ctx, &grid, TAPS, Border::None)?;
    let mut sweeps = |count, grid: &mut Matrix<f64>| -> Result<Duration> {
        dash::generate(ctx, &mut *grid, initial)?;
        dash::generate(ctx, &mut next, initial)?;
        repeat(count, || {
            step.apply(ctx, grid, &mut next, |points, out| *out = relax(points))?;
            std::mem::swap(grid, &mut next);
            Ok(())
        })
    };
    timer(&mut |count| sweeps(count, &mut grid))?;
    sweeps(CHECKED as u64, &mut grid)?;
    grid.local_indices()
        .zip(grid.local())
        .for_each(|(index, &value)| check(index, value));
    Ok(())
}

pub fn stencil_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    // The rank's rows, and a ghost row on the side of its one neighbour.
    let (own, is_upper) = (job.block(SIDE), job.rank() == 0);
    let rows = if is_upper {
        0..own.end + 1
    } else {
        own.start - 1..SIDE
    };
    let other = job.world.process_at_rank(i32::from(is_upper));
    let index = |offset: usize| [rows.start + offset / SIDE, offset % SIDE];
    let (mut grid, mut next) = (
        Pages::new(rows.len() * SIDE, |_| 0.0),
        Pages::new(rows.len() * SIDE, |_| 0.0),
    );

    let mut sweeps = |bypass_cache, count, grid: &mut Pages<f64>| {
        grid.iter_mut()
            .enumerate()
            .for_each(|(offset, value)| *value = initial(index(offset)));
        next.copy_from_slice(grid);
        repeat(count, || {
            let pair = if is_upper {
                &mut grid[(rows.len() - 2) * SIDE..]
            } else {
                &mut grid[..2 * SIDE]
            };
            let (upper, lower) = pair.split_at_mut(SIDE);
            let (mine, ghost) = if is_upper {
                (upper, lower)
            } else {
                (lower, upper)
            };
            send_receive_into(mine, &other, ghost, &other);
            for (three, out) in grid
                .windows(3 * SIDE)
                .step_by(SIDE)
                .zip(next[SIDE..].chunks_mut(SIDE))
            {
                relax_row(three, out, bypass_cache);
            }
            std::mem::swap(grid, &mut next);
            Ok(())
        })
    };
    let bypass_cache = fastest(job, &[false, true], |bypass_cache, count| {
        sweeps(bypass_cache, count, &mut grid)
    })?;
    timer(&mut |count| sweeps(bypass_cache, count, &mut grid))?;
    sweeps(bypass_cache, CHECKED as u64, &mut grid)?;
    let indexed = grid
        .iter()
        .enumerate()
        .map(|(offset, &value)| (index(offset), value));
    indexed
        .filter(|([i, _], _)| own.contains(i))
        .for_each(|(index, value)| check(index, value));
    Ok(())
}

/// Relaxes the middle one of `three` rows. The cache lines at its ends hold the edge, and so are
/// never stored whole.
fn relax_row(three: &[f64], out: &mut [f64], bypass_cache: bool) {
    if !bypass_cache {
        return relax_columns(three, out, 1..SIDE - 1);
    }
    const LINES: usize = SIDE / 8 - 2;
    let [centre, north, south, west, east] = [SIDE + 8, 8, 2 * SIDE + 8, SIDE + 7, SIDE + 9]
        .map(|start| &three[start..].as_chunks::<8>().0[..LINES]);
    relax_columns(three, out, 1..8);
    store_lines(
        &mut out[8..SIDE - 8],
        #[inline(always)]
        move |n| {
            let (centre, north, south, west, east) =
                (&centre[n], &north[n], &south[n], &west[n], &east[n]);
            let mut line = [0.0; 8];
            for j in 0..8 {
                line[j] = relax([centre[j], north[j], south[j], west[j], east[j]]);
            }
            line
        },
    );
    relax_columns(three, out, SIDE - 8..SIDE - 1);
}

fn relax_columns(three: &[f64], out: &mut [f64], columns: Range<usize>) {
    with_avx2(
        #[inline(always)]
        || {
            let out = &mut out[columns.clone()];
            let tap = |shift: usize| &three[columns.start + shift..][..columns.len()];
            let (centre, north, south, west, east) = (
                tap(SIDE),
                tap(0),
                tap(2 * SIDE),
                tap(SIDE - 1),
                tap(SIDE + 1),
            );
            for j in 0..out.len() {
                out[j] = relax([centre[j], north[j], south[j], west[j], east[j]]);
            }
        },
    );
}
