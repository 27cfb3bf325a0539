//! Gauss-Seidel sweeps for Poisson's equation, in place: the red points, and then the black.

use dash::{Border, Colour, Context, Padded, Pattern, Result};

use super::slab::exchange_layers;
use crate::job::Job;
use crate::pages::Pages;
use crate::raw::with_avx2_into;
use crate::timing::{Timer, fastest, repeat};

const SIDE: usize = 1024;
/// A row with its ghosts.
const ROW: usize = SIDE + 2;
/// The sweeps that are checked: enough to show a ghost that is not refreshed.
const CHECKED: u64 = 3;

fn relax([north, south, west, east]: [f64; 4], load: f64) -> f64 {
    0.25 * (north + south + west + east + load)
}

fn load([i, j]: [usize; 2]) -> f64 {
    (1 + (3 * i + j) % 7) as f64
}

/// The whole grid with its ghosts, after the checked sweeps from zero.
fn expected() -> Vec<f64> {
    let mut grid = vec![0.0; ROW * ROW];
    for colour in 0..2 * CHECKED as usize {
        for i in 0..SIDE {
            for j in ((i + colour) % 2..SIDE).step_by(2) {
                let at = (i + 1) * ROW + j + 1;
                let around = [at - ROW, at + ROW, at - 1, at + 1].map(|at| grid[at]);
                grid[at] = relax(around, load([i, j]));
            }
        }
    }
    grid
}

pub fn sweeps(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let pattern = Pattern::balanced([SIDE; 2], ctx.team().size())?;
    let field =
        |id| Padded::without_corners(ctx.team(), id, pattern.clone(), [1, 1], Border::Fixed(0.0));
    let mut grid = field("grid")?;
    let mut loads = field("loads")?;
    dash::generate(ctx, &mut loads, load)?;
    let sweeps = |count, grid: &mut Padded<f64, 2>| {
        dash::fill(ctx, grid, 0.0)?;
        repeat(count, || {
            for colour in [Colour::RED, Colour::BLACK] {
                let taps = [[-1, 0], [1, 0], [0, -1], [0, 1]];
                grid.sweep(ctx, colour, taps, &loads, |around, load, point| {
                    *point = relax(around, load)
                })?;
            }
            Ok(())
        })
    };
    timer(&mut |count| sweeps(count, &mut grid))?;
    sweeps(CHECKED, &mut grid)?;
    let expected = expected();
    for ([i, j], row) in grid.rows() {
        assert_eq!(row, &expected[(i + 1) * ROW + j + 1..][..row.len()]);
    }
    Ok(())
}

/// It tries a loop over every other point, and one that works out whole rows on vectors.
pub fn sweeps_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let rows = job.block(SIDE);
    let loads = Pages::new(rows.len() * SIDE, |at| {
        load([rows.start + at / SIDE, at % SIDE])
    });
    let mut grid = Pages::new((rows.len() + 2) * ROW, |_| 0.0);
    let sweeps = |on_vectors: bool, count, grid: &mut [f64]| {
        grid.fill(0.0);
        let mut relaxed = [0.0; SIDE];
        repeat(count, || {
            for colour in 0..2 {
                exchange_layers(job, grid, ROW, false);
                for (number, loads) in loads.as_chunks::<SIDE>().0.iter().enumerate() {
                    let three = grid[number * ROW..]
                        .first_chunk_mut()
                        .expect("it has ghosts");
                    let first = (rows.start + number + colour) % 2;
                    match on_vectors {
                        true => relax_whole_row(three, loads, first, &mut relaxed),
                        false => relax_row(three, loads, first),
                    }
                }
            }
            Ok(())
        })
    };
    let on_vectors = fastest(job, &[false, true], |way, count| {
        sweeps(way, count, &mut grid)
    })?;
    timer(&mut |count| sweeps(on_vectors, count, &mut grid))?;
    sweeps(on_vectors, CHECKED, &mut grid)?;
    let own = rows.len() * ROW;
    assert!(grid[ROW..][..own] == expected()[(rows.start + 1) * ROW..][..own]);
    Ok(())
}

#[inline(always)]
fn around(three: &[f64; 3 * ROW], j: usize) -> [f64; 4] {
    [
        three[j + 1],
        three[2 * ROW + j + 1],
        three[ROW + j],
        three[ROW + j + 2],
    ]
}

/// Relaxes every other point of the middle one of `three` rows.
#[inline(never)]
fn relax_row(three: &mut [f64; 3 * ROW], loads: &[f64; SIDE], first: usize) {
    for pair in 0..SIDE / 2 {
        let j = 2 * pair + first % 2;
        three[ROW + j + 1] = relax(around(three, j), loads[j]);
    }
}

fn relax_whole_row(
    three: &mut [f64; 3 * ROW],
    loads: &[f64; SIDE],
    first: usize,
    relaxed: &mut [f64; SIDE],
) {
    with_avx2_into(
        relaxed,
        #[inline(always)]
        |relaxed| {
            for (j, relaxed) in relaxed[..SIDE].iter_mut().enumerate() {
                *relaxed = relax(around(three, j), loads[j]);
            }
        },
    );
    with_avx2_into(
        &mut three[ROW + 1..][..SIDE],
        #[inline(always)]
        |row| {
            for (j, point) in row[..SIDE].iter_mut().enumerate() {
                *point = if j % 2 == first { relaxed[j] } else { *point };
            }
        },
    );
}
