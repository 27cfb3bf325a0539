//! Conjugate gradients on a symmetric positive definite matrix from a Matrix Market file: solves A
//! x = A 1 from x = 0.
//!
//! `sparse_cg FILE.mtx`

mod common;

use common::{Args, verify};
use dash::io::MatrixMarket;
use dash::{Array, Result};

const TOLERANCE: f64 = 1e-10;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let a =
            MatrixMarket::new(Args::new("sparse_cg FILE.mtx")?.required("a Matrix Market file")?)
                .read::<f64>(ctx, "a")?;
        let [rows, columns] = a.shape();
        verify(rows == columns, "the matrix is square")?;
        let vector = |name| Array::<f64>::new(ctx.team(), name, rows);
        let (mut x, mut r, mut p, mut q) = (vector("x")?, vector("r")?, vector("p")?, vector("q")?);
        dash::fill(ctx, &mut p, 1.0)?;
        a.multiply(ctx, &p, &mut r)?;
        dash::copy(ctx, &r, &mut p)?;

        let mut rho = dash::dot(ctx, &r, &r)?;
        let (goal, mut iterations) = (TOLERANCE * TOLERANCE * rho, 0);
        while rho > goal && iterations < 100 * rows {
            a.multiply(ctx, &p, &mut q)?;
            let curvature = dash::dot(ctx, &p, &q)?;
            verify(curvature > 0.0, "the matrix is positive definite")?;
            let alpha = rho / curvature;
            x.local_mut()
                .iter_mut()
                .zip(p.local())
                .for_each(|(x, p)| *x += alpha * p);
            r.local_mut()
                .iter_mut()
                .zip(q.local())
                .for_each(|(r, q)| *r -= alpha * q);
            let previous = std::mem::replace(&mut rho, dash::dot(ctx, &r, &r)?);
            let beta = rho / previous;
            p.local_mut()
                .iter_mut()
                .zip(r.local())
                .for_each(|(p, r)| *p = r + beta * *p);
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
