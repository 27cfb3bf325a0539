//! Conjugate gradients on a symmetric positive definite matrix from a Matrix Market file: solves
//! A x = A 1 from x = 0.
//!
//! `sparse_cg FILE.mtx`

mod common;

use common::{Args, verify};
use dash::io::MatrixMarket;
use dash::{Array, Result};

const TOLERANCE: f64 = 1e-10;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let path = Args::new("sparse_cg FILE.mtx")?.required("a Matrix Market file")?;
        let a = MatrixMarket::new(path).read::<f64>(ctx, "a")?;
        let [rows, columns] = a.shape();
        verify(rows == columns, "the matrix is square")?;
        let vector = |name| Array::<f64>::new(ctx.team(), name, rows);
        let mut x = vector("x")?;
        let mut r = vector("r")?;
        let mut p = vector("p")?;
        let mut q = vector("q")?;
        dash::fill(ctx, &mut p, 1.0)?;
        a.multiply(ctx, &p, &mut r)?;
        dash::copy(ctx, &r, &mut p)?;

        let mut rho = dash::dot(ctx, &r, &r)?;
        let goal = TOLERANCE * TOLERANCE * rho;
        let mut iterations = 0;
        while rho > goal && iterations < 100 * rows {
            a.multiply(ctx, &p, &mut q)?;
            let curvature = dash::dot(ctx, &p, &q)?;
            verify(curvature > 0.0, "the matrix is positive definite")?;
            let alpha = rho / curvature;
            dash::zip_with(ctx, &mut x, &p, |x, p| *x += alpha * p)?;
            dash::zip_with(ctx, &mut r, &q, |r, q| *r -= alpha * q)?;
            let next_rho = dash::dot(ctx, &r, &r)?;
            let beta = next_rho / rho;
            dash::zip_with(ctx, &mut p, &r, |p, r| *p = r + beta * *p)?;
            rho = next_rho;
            iterations += 1;
        }

        let max_error = dash::transform_reduce(ctx, &x, 0.0, |x| (x - 1.0).abs(), f64::max)?;
        if ctx.team().unit() == 0 {
            println!(
                "rows {rows}\nnonzeros {}\niterations {iterations}\nmax_error {max_error:.3e}",
                a.nonzeros()
            );
        }
        verify(
            iterations > 0 || rows == 0,
            "A 1 is finite and not zero, as it is for a positive definite matrix",
        )?;
        verify(
            rho <= goal,
            "the residual falls to 1e-10 of the first, as it does for a symmetric positive \
             definite matrix",
        )
    })
}
