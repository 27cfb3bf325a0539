//! A dense matrix product.

use dash::ndarray::linalg::general_mat_mul;
use dash::ndarray::{ArrayView2, ArrayViewMut2, Axis};
use dash::{Context, Matrix, Result};

use crate::job::Job;
use crate::pages::Pages;
use crate::timing::{Timer, repeat};

const SIDE: usize = 2048;

fn left([i, k]: [usize; 2]) -> f64 {
    (i + k) as f64
}

fn right([k, j]: [usize; 2]) -> f64 {
    k as f64 - j as f64
}

/// The sum over `k` of `(i + k)(k - j)`, which is exact in an `f64`.
fn product([i, j]: [usize; 2]) -> f64 {
    let (n, i, j) = (SIDE as f64, i as f64, j as f64);
    (n - 1.0) * n * (2.0 * n - 1.0) / 6.0 + (i - j) * n * (n - 1.0) / 2.0 - n * i * j
}

pub fn matmul(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let matrix = |id| Matrix::<f64>::new(ctx.team(), id, [SIDE; 2]);
    let (mut a, mut b, mut c) = (matrix("a")?, matrix("b")?, matrix("c")?);
    dash::generate(ctx, &mut a, left)?;
    dash::generate(ctx, &mut b, right)?;
    timer(&mut |count| repeat(count, || dash::matmul(ctx, &a, &b, &mut c)))?;
    assert!(c.local_indices().map(product).eq(c.local().iter().copied()));
    Ok(())
}

pub fn matmul_in_one_process(job: &Job, timer: Timer<'_>) -> Result<()> {
    let matrix =
        |value: fn([usize; 2]) -> f64| Pages::new(SIDE * SIDE, |n| value([n / SIDE, n % SIDE]));
    let (a, b, mut result, pool) = (matrix(left), matrix(right), matrix(|_| 0.0), job.pool());
    let [a, b] =
        [&a, &b].map(|values| ArrayView2::from_shape([SIDE; 2], values).expect("a square"));
    let mut c = ArrayViewMut2::from_shape([SIDE; 2], &mut result).expect("a square");
    let (a_top, a_bottom) = a.split_at(Axis(0), SIDE / 2);
    let mut multiply = || {
        let (mut top, mut bottom) = c.view_mut().split_at(Axis(0), SIDE / 2);
        pool.join(
            || general_mat_mul(1.0, &a_top, &b, 0.0, &mut top),
            || general_mat_mul(1.0, &a_bottom, &b, 0.0, &mut bottom),
        );
        Ok(())
    };
    timer(&mut |count| job.alone(|| repeat(count, &mut multiply)))?;
    assert!(job.rank() > 0 || *result == *matrix(product));
    Ok(())
}
