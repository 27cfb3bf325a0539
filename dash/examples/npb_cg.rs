//! CG of the NAS Parallel Benchmarks: an eigenvalue of a sparse matrix, checked against the
//! published one.
//!
//! `npb_cg [S|W|A]`

mod common;

use std::time::Instant;

use common::nas::cg_triplets;
use common::{Args, verify};
use dash::{Array, Context, Result, SparseMatrix};

struct Class {
    n: usize,
    nonzer: usize,
    shift: f64,
    zeta: f64,
}

const CLASSES: [Class; 3] = [
    Class {
        n: 1400,
        nonzer: 7,
        shift: 10.0,
        zeta: 8.5971775078648,
    },
    Class {
        n: 7000,
        nonzer: 8,
        shift: 12.0,
        zeta: 10.362595087124,
    },
    Class {
        n: 14000,
        nonzer: 11,
        shift: 20.0,
        zeta: 17.130235054029,
    },
];

fn main() -> Result<()> {
    dash::run(|ctx| {
        let class = Args::new("npb_cg [S|W|A]")?.class(CLASSES)?;
        let mut x = Array::<f64>::new(ctx.team(), "x", class.n)?;
        let is_own = |row| x.local_offset(row).is_some();
        let triplets = cg_triplets(class.n, class.nonzer, class.shift, is_own);
        let a = SparseMatrix::from_triplets(ctx, "a", [class.n; 2], triplets)?;

        let start = Instant::now();
        dash::fill(ctx, &mut x, 1.0)?;
        let mut zeta = 0.0;
        for _ in 0..15 {
            let z = solve(ctx, &a, &x)?;
            zeta = class.shift + 1.0 / dash::dot(ctx, &x, &z)?;
            let norm = dash::norm(ctx, &z)?;
            dash::transform(ctx, &z, &mut x, |z| z / norm)?;
        }

        if ctx.team().unit() == 0 {
            println!(
                "zeta {zeta:.15e}\nseconds {:.4}",
                start.elapsed().as_secs_f64()
            );
        }
        verify(
            (zeta / class.zeta - 1.0).abs() <= 1e-10,
            &format!("zeta is {}", class.zeta),
        )
    })
}

/// 25 conjugate-gradient steps on `A z = x`.
fn solve(ctx: &Context, a: &SparseMatrix<f64>, x: &Array<f64>) -> Result<Array<f64>> {
    let vector = |name| Array::<f64>::new(ctx.team(), name, x.len());
    let mut z = vector("z")?;
    let mut r = vector("r")?;
    let mut p = vector("p")?;
    let mut q = vector("q")?;
    dash::copy(ctx, x, &mut r)?;
    dash::copy(ctx, x, &mut p)?;
    let mut rho = dash::dot(ctx, &r, &r)?;
    for _ in 0..25 {
        a.multiply(ctx, &p, &mut q)?;
        let alpha = rho / dash::dot(ctx, &p, &q)?;
        dash::zip_with(ctx, &mut z, &p, |z, p| *z += alpha * p)?;
        dash::zip_with(ctx, &mut r, &q, |r, q| *r -= alpha * q)?;
        let next_rho = dash::dot(ctx, &r, &r)?;
        let beta = next_rho / rho;
        dash::zip_with(ctx, &mut p, &r, |p, r| *p = r + beta * *p)?;
        rho = next_rho;
    }
    Ok(z)
}
