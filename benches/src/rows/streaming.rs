//! Algorithms that pass once over large arrays.

use std::hint::black_box;

use dash::{Context, Result};
use mpi::collective::SystemOperation;
use rayon::prelude::*;

use super::data::{LARGE, array, block, random};
use crate::job::Job;
use crate::timing::{Timer, repeat, time_fastest};
use crate::vector;

/// The length of the compute-bound transform.
const HYBRID: usize = 1 << 22;

/// Where the minimum stands.
const LOWEST: usize = LARGE - 12_345;

/// Whole numbers, whose sum is exact in any order.
fn sawtooth(i: usize) -> f64 {
    (i % 1024) as f64
}

fn sawtooth_sum(len: usize) -> f64 {
    (len / 1024 * (1023 * 512) + (0..len % 1024).sum::<usize>()) as f64
}

pub fn sum(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    let values = array(ctx, "values", len, sawtooth)?;
    timer(&mut |count| {
        repeat(count, || {
            dash::sum(ctx, &values).map(|sum| assert_eq!(sum, sawtooth_sum(len)))
        })
    })
}

pub fn sum_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let values = block(job, LARGE, sawtooth);
    time_fastest(
        job,
        timer,
        &[
            vector::sum::<1>,
            vector::sum::<2>,
            vector::sum::<4>,
            vector::sum::<8>,
        ],
        |sum| {
            assert_eq!(
                job.all_reduce(sum(black_box(&values)), SystemOperation::sum()),
                sawtooth_sum(LARGE)
            );
        },
    )
}

pub fn fastest_read(job: &Job, timer: Timer<'_>) -> Result<()> {
    use vector::wrapping_sum as read;
    let words = block(job, LARGE, |i| i as u64);
    let expected = job.block(LARGE).sum::<usize>() as u64;
    let ways = [read::<1>, read::<2>, read::<4>, read::<8>];
    time_fastest(job, timer, &ways, |read| {
        assert_eq!(read(black_box(&words)), expected)
    })
}

fn rough(i: usize) -> f64 {
    if i == LOWEST {
        -1.0
    } else {
        (random(i) >> 11) as f64
    }
}

pub fn min_element(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let values = array(ctx, "values", LARGE, rough)?;
    timer(&mut |count| {
        repeat(count, || {
            dash::min_element(ctx, &values).map(|least| assert_eq!(least, Some((LOWEST, -1.0))))
        })
    })
}

pub fn min_element_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (values, first) = (block(job, LARGE, rough), job.block(LARGE).start);
    time_fastest(
        job,
        timer,
        &[vector::least::<1>, vector::least::<2>, vector::least::<4>],
        |least| {
            let (mine, offset) = least(black_box(&values));
            let least = job.all_reduce(mine, SystemOperation::min());
            let index = if mine == least { first + offset } else { LARGE };
            assert_eq!(
                (job.all_reduce(index, SystemOperation::min()), least),
                (LOWEST, -1.0)
            );
        },
    )
}

pub fn transform(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    let (a, b) = (
        array(ctx, "a", len, sawtooth)?,
        array(ctx, "b", len, |i| 2.0 * sawtooth(i))?,
    );
    let mut c = array(ctx, "c", len, |_| -1.0)?;
    timer(&mut |count| {
        repeat(count, || {
            dash::transform2(ctx, &a, &b, &mut c, |a, b| a + b)
        })
    })?;
    assert!(c.local().iter().zip(a.local()).all(|(&c, &a)| c == 3.0 * a));
    Ok(())
}

pub fn transform_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (a, b) = (
        block(job, LARGE, sawtooth),
        block(job, LARGE, |i| 2.0 * sawtooth(i)),
    );
    let mut c = block(job, LARGE, |_| -1.0);
    time_fastest(job, timer, &[vector::add, vector::add_past_cache], |add| {
        add(&a, &b, black_box(&mut c))
    })?;
    assert!(c.iter().zip(&*a).all(|(&c, &a)| c == 3.0 * a));
    Ok(())
}

pub fn scan(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    let (values, mut sums) = (
        array(ctx, "values", len, sawtooth)?,
        array(ctx, "sums", len, |_| -1.0)?,
    );
    timer(&mut |count| {
        repeat(count, || {
            dash::inclusive_scan(ctx, &values, &mut sums, |a, b| a + b)
        })
    })?;
    assert_eq!(sums.read(ctx, |sums| sums.get(len - 1))?, sawtooth_sum(len));
    Ok(())
}

fn costly(x: f64) -> f64 {
    (x.sin() + 2.0).ln()
}

fn check_costly(input: &[f64], output: &[f64]) {
    assert!(input.iter().zip(output).all(|(&x, &y)| y == costly(x)));
}

pub fn hybrid(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let (input, mut output) = (
        array(ctx, "in", HYBRID, sawtooth)?,
        array(ctx, "out", HYBRID, |_| -1.0)?,
    );
    timer(&mut |count| {
        repeat(count, || {
            dash::transform(ctx, &input, &mut output, |&x| costly(x))
        })
    })?;
    check_costly(input.local(), output.local());
    Ok(())
}

pub fn hybrid_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (input, mut output, pool) = (
        block(job, HYBRID, sawtooth),
        block(job, HYBRID, |_| -1.0),
        job.pool(),
    );
    timer(&mut |count| {
        repeat(count, || {
            pool.install(|| {
                output
                    .par_iter_mut()
                    .zip(&*input)
                    .for_each(|(y, &x)| *y = costly(x))
            });
            Ok(())
        })
    })?;
    check_costly(&input, &output);
    Ok(())
}

/// A dot product of two large arrays, whose terms have full significands and both signs.
pub fn dot(ctx: &Context, timer: Timer<'_>, is_reproducible: bool) -> Result<()> {
    let a = array(ctx, "a", LARGE, |i| {
        super::data::random(i / 2).cast_signed() as f64 / 3.0
    })?;
    let b = array(ctx, "b", LARGE, |i| [0.7, -0.7][i % 2])?;
    let mut product = f64::NAN;
    timer(&mut |count| {
        repeat(count, || {
            product = match is_reproducible {
                true => dash::reproducible_dot(ctx, &a, &b)?,
                false => dash::dot(ctx, &a, &b)?,
            };
            Ok(())
        })
    })?;
    // The terms cancel in pairs.
    assert!(product.abs() <= if is_reproducible { 0.0 } else { 1e12 });
    Ok(())
}
