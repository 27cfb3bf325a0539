//! Jacobi sweeps of a five-point stencil, with the edge of the grid left alone.

use std::time::Duration;

use dash::{Border, Context, Matrix, Result, Stencil};
use mpi::point_to_point::send_receive_into;
use mpi::traits::Communicator;

use crate::job::Job;
use crate::pages::Pages;
use crate::raw::with_avx2;
use crate::timing::{Timer, repeat};

const SIDE: usize = 4096;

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
    let mut grid = Matrix::<f64>::new(ctx.team(), "grid", [SIDE; 2])?;
    let mut next = Matrix::<f64>::new(ctx.team(), "next", [SIDE; 2])?;
    let mut step = Stencil::new(ctx, &grid, [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], Border::None)?;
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
    grid.local_indices().zip(grid.local()).for_each(|(index, &value)| check(index, value));
    Ok(())
}

pub fn stencil_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    // The rank's rows, and a ghost row on the side of its one neighbour.
    let (own, is_upper) = (job.block(SIDE), job.rank() == 0);
    let rows = if is_upper { 0..own.end + 1 } else { own.start - 1..SIDE };
    let other = job.world.process_at_rank(i32::from(is_upper));
    let index = |offset: usize| [rows.start + offset / SIDE, offset % SIDE];
    let (mut grid, mut next) = (Pages::new(rows.len() * SIDE, |_| 0.0), Pages::new(rows.len() * SIDE, |_| 0.0));

    let mut sweeps = |count, grid: &mut Pages<f64>| {
        grid.iter_mut().enumerate().for_each(|(offset, value)| *value = initial(index(offset)));
        next.copy_from_slice(grid);
        repeat(count, || {
            let pair = if is_upper { &mut grid[(rows.len() - 2) * SIDE..] } else { &mut grid[..2 * SIDE] };
            let (upper, lower) = pair.split_at_mut(SIDE);
            let (mine, ghost) = if is_upper { (upper, lower) } else { (lower, upper) };
            send_receive_into(mine, &other, ghost, &other);
            for (three, out) in grid.windows(3 * SIDE).step_by(SIDE).zip(next[SIDE..].chunks_mut(SIDE)) {
                relax_row(&three[..SIDE], &three[SIDE..2 * SIDE], &three[2 * SIDE..], out);
            }
            std::mem::swap(grid, &mut next);
            Ok(())
        })
    };
    timer(&mut |count| sweeps(count, &mut grid))?;
    sweeps(CHECKED as u64, &mut grid)?;
    let indexed = grid.iter().enumerate().map(|(offset, &value)| (index(offset), value));
    indexed.filter(|([i, _], _)| own.contains(i)).for_each(|(index, value)| check(index, value));
    Ok(())
}

fn relax_row(above: &[f64], row: &[f64], below: &[f64], out: &mut [f64]) {
    with_avx2(
        #[inline(always)]
        || {
            let (above, row, below, out) = (&above[..SIDE], &row[..SIDE], &below[..SIDE], &mut out[..SIDE]);
            for j in 1..SIDE - 1 {
                out[j] = relax([row[j], above[j], below[j], row[j - 1], row[j + 1]]);
            }
        },
    );
}
