//! Sparse products and assembly. `peers/petsc.c` has the baselines on the 27-point matrix.

#[path = "../../../dash/examples/common/nas.rs"]
mod nas;

use std::collections::BTreeMap;
use std::ops::Range;

use dash::{Array, Context, Result, SparseMatrix};

use super::data::array;
use crate::figure::Figure;
use crate::job::Job;
use crate::memory::{MIB, peak};
use crate::raw::{CheckedRows, Direct};
use crate::timing::{Timer, repeat, time_fastest};

/// The rows of NAS CG's matrix of class A.
const SCATTERED_ROWS: usize = 14_000;

/// Each point of a cube is coupled to the up to 26 around it.
fn cube(ctx: &Context, side: usize) -> Result<SparseMatrix<f64>> {
    let len = side.pow(3);
    let each = len / ctx.team().size();
    let around = move |i: usize| i.saturating_sub(1)..side.min(i + 2);
    let entries_of = move |row: usize| {
        let [i, j, k] = [row / side / side, row / side % side, row % side];
        let lines = around(i).flat_map(move |a| around(j).map(move |b| (a * side + b) * side));
        let columns = lines.flat_map(move |line| around(k).map(move |c| line + c));
        columns.map(move |column| (row, column, if column == row { 26.0 } else { -1.0 }))
    };
    let rows = ctx.team().unit() * each..(ctx.team().unit() + 1) * each;
    SparseMatrix::from_triplets(ctx, "cube", [len; 2], rows.flat_map(entries_of))
}

/// `y` must be the cube's matrix times a vector of ones.
fn check_cube(ctx: &Context, side: usize, y: &Array<f64>) -> Result<()> {
    assert_eq!(
        dash::sum(ctx, y)?,
        (27 * side.pow(3) - (3 * side - 2).pow(3)) as f64
    );
    Ok(())
}

pub fn multiply_cube(ctx: &Context, timer: Timer<'_>, side: usize) -> Result<()> {
    let matrix = cube(ctx, side)?;
    let x = array(ctx, "x", side.pow(3), |_| 1.0)?;
    let mut y = array(ctx, "y", side.pow(3), |_| 0.0)?;
    timer(&mut |count| repeat(count, || matrix.multiply(ctx, &x, &mut y)))?;
    check_cube(ctx, side, &y)
}

/// Up to the first product, which lays the entries out for all later ones.
pub fn assemble_cube(ctx: &Context, timer: Timer<'_>, side: usize) -> Result<()> {
    let x = array(ctx, "x", side.pow(3), |_| 1.0)?;
    let mut y = array(ctx, "y", side.pow(3), |_| 0.0)?;
    timer(&mut |count| repeat(count, || cube(ctx, side)?.multiply(ctx, &x, &mut y)))?;
    check_cube(ctx, side, &y)
}

/// The peak up to the first product, over the size of the compressed rows.
pub fn assembly_memory(job: &Job, side: usize) -> Result<Figure> {
    job.dash(|ctx| {
        let x = array(ctx, "x", side.pow(3), |_| 1.0)?;
        let mut y = array(ctx, "y", side.pow(3), |_| 0.0)?;
        let (matrix, bytes) = peak(job, || {
            let matrix = cube(ctx, side)?;
            matrix.multiply(ctx, &x, &mut y).map(|()| matrix)
        });
        let compressed = 12 * matrix?.nonzeros() + 8 * x.len();
        Ok(Figure::new(bytes / MIB, compressed as f64 / MIB, "MiB"))
    })
}

fn scattered_triplets(rows: Range<usize>) -> Vec<(usize, usize, f64)> {
    nas::cg_triplets(SCATTERED_ROWS, 11, 20.0, |row| rows.contains(&row))
}

fn factor(column: usize) -> f64 {
    1.0 + (column % 7) as f64
}

fn check_scattered(rows: Range<usize>, y: &[f64]) {
    let mut expected = vec![0.0; rows.len()];
    for (row, column, value) in scattered_triplets(rows.clone()) {
        expected[row - rows.start] += value * factor(column);
    }
    assert!(
        y.iter()
            .zip(expected)
            .all(|(y, expected)| (y - expected).abs() < 1e-9)
    );
}

pub fn multiply_scattered(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let each = SCATTERED_ROWS / ctx.team().size();
    let rows = ctx.team().unit() * each..(ctx.team().unit() + 1) * each;
    let matrix = SparseMatrix::from_triplets(
        ctx,
        "a",
        [SCATTERED_ROWS; 2],
        scattered_triplets(rows.clone()),
    )?;
    let x = array(ctx, "x", SCATTERED_ROWS, factor)?;
    let mut y = array(ctx, "y", SCATTERED_ROWS, |_| 0.0)?;
    timer(&mut |count| repeat(count, || matrix.multiply(ctx, &x, &mut y)))?;
    check_scattered(rows, y.local());
    Ok(())
}

/// It tries one sum for each row, and four, which gives other bits.
pub fn multiply_scattered_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let rows = job.block(SCATTERED_ROWS);
    let mut entries = vec![BTreeMap::new(); rows.len()];
    for (row, column, value) in scattered_triplets(rows.clone()) {
        *entries[row - rows.start].entry(column).or_default() += value;
    }
    let matrix = CheckedRows::new(entries, SCATTERED_ROWS);
    let x = Vec::from_iter(rows.clone().map(factor));
    let mut whole_x = vec![0.0; SCATTERED_ROWS];
    let mut y = vec![0.0; rows.len()];
    let mpi = Direct::new(&job.world);
    time_fastest(job, timer, &[false, true], |has_four_sums| {
        mpi.all_gather(&x, &mut whole_x);
        match has_four_sums {
            true => matrix.multiply::<4>(&whole_x, &mut y),
            false => matrix.multiply::<1>(&whole_x, &mut y),
        }
    })?;
    check_scattered(rows, &y);
    Ok(())
}
