//! Sums along an axis, and the median.

use dash::{Array, Context, Matrix, Result};

use super::data::{array, random};
use super::sort::{KEYS, time_sorts};
use crate::job::Job;
use crate::pages::Pages;
use crate::raw::{Direct, with_avx2_into};
use crate::timing::{Timer, repeat};

/// Small whole numbers, so that every order of adding gives the same sum.
fn value([i, j]: [usize; 2]) -> f64 {
    ((3 * i + j) % 17) as f64
}

fn check(shape: [usize; 2], axis: usize, first: usize, sums: &[f64]) {
    for (lane, &sum) in (first..).zip(sums).step_by(97) {
        let element = |n| value(if axis == 0 { [n, lane] } else { [lane, n] });
        assert_eq!(sum, (0..shape[axis]).map(element).sum());
    }
}

pub fn axis_sum(ctx: &Context, timer: Timer<'_>, shape: [usize; 2], axis: usize) -> Result<()> {
    let mut matrix = Matrix::<f64>::new(ctx.team(), "matrix", shape)?;
    let mut sums = Array::<f64>::new(ctx.team(), "sums", shape[1 - axis])?;
    dash::generate(ctx, &mut matrix, value)?;
    timer(&mut |count| repeat(count, || dash::sum_axis(ctx, &matrix, axis, &mut sums)))?;
    check(shape, axis, sums.global_index(0).unwrap_or(0), sums.local());
    Ok(())
}

/// The compiler knows the length of a row, as it would in a program written for one shape.
pub fn axis_sum_by_hand<const ROWS: usize, const COLUMNS: usize>(
    job: &Job,
    timer: Timer<'_>,
    axis: usize,
) -> Result<()> {
    let own = job.block(ROWS);
    let matrix = Pages::new(own.len() * COLUMNS, |at| {
        value([own.start + at / COLUMNS, at % COLUMNS])
    });
    let (rows, _) = matrix.as_chunks::<COLUMNS>();
    let mut sums = Pages::new([COLUMNS, own.len()][axis], |_| 0.0);
    let world = Direct::new(&job.world);
    timer(&mut |count| {
        repeat(count, || {
            if axis == 0 {
                with_avx2_into(
                    &mut sums,
                    #[inline(always)]
                    |sums| add_rows(rows, sums),
                );
                world.sum_in_place(&mut sums);
            } else {
                with_avx2_into(
                    &mut sums,
                    #[inline(always)]
                    |sums| sum_each_row(rows, sums),
                );
            }
            Ok(())
        })
    })?;
    check([ROWS, COLUMNS], axis, [0, own.start][axis], &sums);
    Ok(())
}

/// Four rows at a time, which shortens the chains of additions and saves stores.
#[inline(always)]
fn add_rows<const COLUMNS: usize>(rows: &[[f64; COLUMNS]], sums: &mut [f64]) {
    let sums = &mut sums[..COLUMNS];
    sums.fill(0.0);
    for [a, b, c, d] in rows.as_chunks().0 {
        for j in 0..COLUMNS {
            sums[j] += (a[j] + b[j]) + (c[j] + d[j]);
        }
    }
}

#[inline(always)]
fn sum_each_row<const COLUMNS: usize>(rows: &[[f64; COLUMNS]], sums: &mut [f64]) {
    for (sum, row) in sums.iter_mut().zip(rows) {
        let (chunks, rest) = row.as_chunks::<16>();
        let mut lanes = [-0.0; 16];
        for chunk in chunks {
            for (lane, value) in lanes.iter_mut().zip(chunk) {
                *lane += value;
            }
        }
        *sum = lanes.iter().chain(rest).sum();
    }
}

fn key(i: usize) -> f64 {
    (random(i) >> 11) as f64
}

pub fn median(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let keys = array(ctx, "keys", KEYS, key)?;
    let mut median = 0.0;
    timer(&mut |count| {
        repeat(count, || {
            dash::median(ctx, &keys).map(|found| median = found)
        })
    })?;
    assert_eq!(dash::count_if(ctx, &keys, |&key| key < median)?, KEYS / 2);
    Ok(())
}

pub fn sort(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let mut keys = array(ctx, "keys", KEYS, key)?;
    time_sorts(ctx, timer, &mut keys, key)?;
    assert!(keys.local().is_sorted());
    Ok(())
}
