//! Transpose of the Parallel Research Kernels: `B += A^T`, checked at every element.
//!
//! `transpose [N] [ITERATIONS]`

mod common;

use std::time::Instant;

use common::{Args, verify};
use dash::{Matrix, Result};

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("transpose [N] [ITERATIONS]")?;
        let n: usize = args.next_or(2000, "a size of at least 1", |&n| n >= 1)?;
        let iterations: u32 = args.next_or(20, "a number of iterations", |_| true)?;
        let t = f64::from(iterations);

        let mut a = Matrix::<f64>::new(ctx.team(), "a", [n, n])?;
        let mut b = Matrix::<f64>::new(ctx.team(), "b", [n, n])?;
        dash::generate(ctx, &mut a, |[i, j]| (n * j + i) as f64)?;

        let start = Instant::now();
        for _ in 0..=iterations {
            dash::transpose_with(ctx, &a, &mut b, |a, b| *b += a)?;
            dash::for_each(ctx, &mut a, |a| *a += 1.0)?;
        }
        let seconds = start.elapsed().as_secs_f64();

        let expected = |[i, j]: [usize; 2]| (n * i + j) as f64 * (t + 1.0) + t * (t + 1.0) / 2.0;
        let errors = b
            .local_indices()
            .zip(b.local())
            .filter(|&(index, &b)| b != expected(index))
            .count();
        let errors = ctx.all_reduce(errors, |a, b| a + b)?;
        if ctx.team().unit() == 0 {
            // As published, a sweep counts as one read and one write of the matrix.
            let bytes = 2.0 * (a.len() * size_of::<f64>()) as f64 * (t + 1.0);
            println!("errors {errors}\nmb_per_s {:.1}", bytes / seconds / 1e6);
        }
        verify(errors == 0, "every element of B has its closed form")
    })
}
