//! CG of the NAS Parallel Benchmarks: an eigenvalue of a sparse matrix, checked against the published one.
//!
//! `npb_cg [S|W|A]`

mod common;

use std::collections::BTreeMap;
use std::time::Instant;

use common::nas::Random;
use common::{Args, verify};
use dash::{Array, Context, Result};

struct Class {
    n: usize,
    nonzer: usize,
    shift: f64,
    zeta: f64,
}

const CLASSES: [Class; 3] = [
    Class { n: 1400, nonzer: 7, shift: 10.0, zeta: 8.5971775078648 },
    Class { n: 7000, nonzer: 8, shift: 12.0, zeta: 10.362595087124 },
    Class { n: 14000, nonzer: 11, shift: 20.0, zeta: 17.130235054029 },
];

/// The columns and values of a sparse row.
type Row = Vec<(usize, f64)>;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let class = Args::new("npb_cg [S|W|A]")?.class(CLASSES)?;
        let mut x = Array::<f64>::new(ctx.team(), "x", class.n)?;
        let rows = local_rows(&class, &x);

        let start = Instant::now();
        dash::fill(ctx, &mut x, 1.0)?;
        let mut zeta = 0.0;
        for _ in 0..15 {
            let z = solve(ctx, &rows, &x)?;
            zeta = class.shift + 1.0 / dash::dot(ctx, &x, &z)?;
            let norm = dash::norm(ctx, &z)?;
            dash::transform(ctx, &z, &mut x, |z| z / norm)?;
        }

        if ctx.team().unit() == 0 {
            println!("zeta {zeta:.15e}\nseconds {:.15e}", start.elapsed().as_secs_f64());
        }
        verify((zeta / class.zeta - 1.0).abs() <= 1e-10, &format!("zeta is {}", class.zeta))
    })
}

/// 25 conjugate-gradient steps on `A z = x`.
fn solve(ctx: &Context, rows: &[Row], x: &Array<f64>) -> Result<Array<f64>> {
    let vector = |name| Array::<f64>::new(ctx.team(), name, x.len());
    let (mut z, mut r, mut p, mut q) = (vector("z")?, vector("r")?, vector("p")?, vector("q")?);
    dash::copy(ctx, x, &mut r)?;
    dash::copy(ctx, x, &mut p)?;
    let mut rho = dash::dot(ctx, &r, &r)?;
    for _ in 0..25 {
        // The columns are random, so a unit's rows need nearly all of p.
        let all_of_p = p.to_vec(ctx)?;
        for (q, row) in q.local_mut().iter_mut().zip(rows) {
            *q = row.iter().map(|&(column, value)| value * all_of_p[column]).sum();
        }
        let alpha = rho / dash::dot(ctx, &p, &q)?;
        dash::zip_with(ctx, &mut z, &p, |z, p| *z += alpha * p)?;
        dash::zip_with(ctx, &mut r, &q, |r, q| *r -= alpha * q)?;
        let previous = std::mem::replace(&mut rho, dash::dot(ctx, &r, &r)?);
        dash::zip_with(ctx, &mut p, &r, |p, r| *p = r + rho / previous * *p)?;
    }
    Ok(z)
}

/// The rows of A at the indices that this unit holds of `x`.
fn local_rows(&Class { n, nonzer, shift, .. }: &Class, x: &Array<f64>) -> Vec<Row> {
    let mut rows: Vec<_> = x.local_indices().map(|i| BTreeMap::from([(i, 0.1 - shift)])).collect();
    let mut random = Random::new(314_159_265, 1);
    for i in 0..n {
        let mut v = BTreeMap::new();
        while v.len() < nonzer {
            let (value, position) = (random.draw(), (n.next_power_of_two() as f64 * random.draw()) as usize);
            if position < n {
                v.entry(position).or_insert(value);
            }
        }
        v.insert(i, 0.5);

        let weight = 0.1f64.powf(i as f64 / n as f64);
        for (&row, left) in &v {
            let Some(row) = x.local_offset(row) else { continue };
            for (&column, right) in &v {
                *rows[row].entry(column).or_default() += weight * left * right;
            }
        }
    }
    rows.into_iter().map(Row::from_iter).collect()
}
