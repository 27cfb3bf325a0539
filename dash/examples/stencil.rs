//! Stencil of the Parallel Research Kernels: a star of radius 2, checked at every point.
//!
//! `stencil [N] [ITERATIONS]`

mod common;

use std::time::Instant;

use common::{Args, verify};
use dash::{Border, Matrix, Result, Stencil};

const STAR: [[isize; 2]; 8] = [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
    [2, 0],
    [-2, 0],
    [0, 2],
    [0, -2],
];

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("stencil [N] [ITERATIONS]")?;
        let n: usize = args.next_or(2000, "a size of at least 5", |&n| n >= 5)?;
        let iterations: u32 = args.next_or(20, "a number of iterations", |_| true)?;
        let sweeps = f64::from(iterations) + 1.0;

        let mut input = Matrix::<f64>::new(ctx.team(), "in", [n, n])?;
        let mut output = Matrix::<f64>::new(ctx.team(), "out", [n, n])?;
        dash::generate(ctx, &mut input, |[i, j]| (i + j) as f64)?;
        let mut star = Stencil::new(ctx, &input, STAR, Border::None)?;

        let start = Instant::now();
        for _ in 0..=iterations {
            star.apply(
                ctx,
                &input,
                &mut output,
                |[s1, n1, e1, w1, s2, n2, e2, w2], out| {
                    *out += (s1 - n1 + e1 - w1) / 4.0 + (s2 - n2 + e2 - w2) / 8.0;
                },
            )?;
            dash::for_each(ctx, &mut input, |x| *x += 1.0)?;
        }
        let seconds = start.elapsed().as_secs_f64();

        // The published check is a mean, which a halo that is never refreshed would pass.
        let interior = output.slice([2..n - 2, 2..n - 2]);
        let errors = dash::count_if(ctx, &interior, |&x| x != 2.0 * sweeps)?;
        if ctx.team().unit() == 0 {
            println!(
                "errors {errors}\nmcells_per_s {:.1}",
                sweeps * interior.len() as f64 / seconds / 1e6
            );
        }
        verify(
            errors == 0,
            &format!("every interior point is {}", 2.0 * sweeps),
        )
    })
}
