//! Geometric multigrid for -laplace(u) = 3 pi^2 sin(pi x) sin(pi y) sin(pi z) on the unit cube,
//! with u = 0 on its faces.
//!
//! `poisson N`, with N = 2^k - 1 inner points along each axis.

mod common;

use std::f64::consts::PI;

use common::{Args, verify};
use dash::{Border, Context, Output, Padded, Pattern, Result};

const STAR: [[isize; 3]; 7] = [
    [0, 0, 0],
    [-1, 0, 0],
    [1, 0, 0],
    [0, -1, 0],
    [0, 1, 0],
    [0, 0, -1],
    [0, 0, 1],
];

/// One grid: its solution, its right-hand side times h^2, and a spare array.
struct Level {
    u: Padded<f64, 3>,
    f: Padded<f64, 3>,
    spare: Padded<f64, 3>,
}

fn main() -> Result<()> {
    dash::run(|ctx| {
        let halves_evenly = |&n: &usize| n > 0 && n & n.wrapping_add(1) == 0;
        let n = Args::new("poisson N")?.next_or(63, "a number 2^k - 1", halves_evenly)?;
        let mut levels = Vec::new();
        let mut pattern = Pattern::balanced([n; 3], ctx.team().size())?;
        while !pattern.is_empty() {
            let grid = |name| {
                let id = (name, levels.len());
                Padded::new(ctx.team(), id, pattern.clone(), [1; 3], Border::Fixed(0.0))
            };
            levels.push(Level {
                u: grid("u")?,
                f: grid("f")?,
                spare: grid("spare")?,
            });
            pattern = pattern.coarsened()?;
        }
        let h = 1.0 / (n + 1) as f64;
        let wave = |i: usize| (PI * h * (i + 1) as f64).sin();
        let exact = |[i, j, k]: [usize; 3]| wave(i) * wave(j) * wave(k);
        dash::generate(ctx, &mut levels[0].f, |index| {
            3.0 * (PI * h).powi(2) * exact(index)
        })?;

        let goal = 1e-10 * dash::reproducible_norm(ctx, &levels[0].f)?;
        let mut cycles = 0;
        while dash::reproducible_norm(ctx, levels[0].residual(ctx)?)? > goal {
            verify(cycles < 100, "the cycles converge")?;
            v_cycle(ctx, &mut levels)?;
            cycles += 1;
        }

        let u = &levels[0].u;
        let error = dash::zip_reduce(
            ctx,
            (dash::indices(u), u),
            0.0,
            |(index, u)| (u - exact(index)).abs(),
            f64::max,
        )?;
        if ctx.team().unit() == 0 {
            println!("cycles {cycles}\nerror {error:.15e}");
        }
        let expected = (PI * h / 2.0 / (PI * h / 2.0).sin()).powi(2) - 1.0;
        verify(
            (error / expected - 1.0).abs() <= 1e-4,
            &format!("the error is {expected:e}"),
        )
    })
}

fn v_cycle(ctx: &Context, levels: &mut [Level]) -> Result<()> {
    let [fine, coarser @ ..] = levels else {
        return Ok(());
    };
    if coarser.is_empty() {
        return fine.relax(ctx, 1.0);
    }
    fine.smooth(ctx)?;
    let coarse = &mut coarser[0];
    // The coarse h^2 is four times the fine one.
    dash::restrict_scaled(
        ctx,
        fine.residual(ctx)?,
        &mut coarse.f,
        [0.25, 0.5, 0.25],
        4.0,
    )?;
    dash::fill(ctx, &mut coarse.u, 0.0)?;
    v_cycle(ctx, coarser)?;
    dash::prolong(ctx, &mut coarser[0].u, &mut fine.u, [0.5, 1.0, 0.5])?;
    fine.smooth(ctx)
}

fn defect([centre, a, b, c, d, e, g]: [f64; 7], f: f64) -> f64 {
    f + (a + b + c + d + e + g) - 6.0 * centre
}

impl Level {
    fn smooth(&mut self, ctx: &Context) -> Result<()> {
        self.relax(ctx, 6.0 / 7.0)?;
        self.relax(ctx, 6.0 / 7.0)
    }

    /// A weighted Jacobi sweep.
    fn relax(&mut self, ctx: &Context, weight: f64) -> Result<()> {
        let around = self.u.exchange(ctx)?.taps(STAR);
        let operands = (around, &self.f, Output(&mut self.spare));
        dash::zip(ctx, operands, |(u, f, next)| {
            *next = u[0] + weight / 6.0 * defect(u, f)
        })?;
        std::mem::swap(&mut self.u, &mut self.spare);
        Ok(())
    }

    fn residual(&mut self, ctx: &Context) -> Result<&mut Padded<f64, 3>> {
        let around = self.u.exchange(ctx)?.taps(STAR);
        let operands = (around, &self.f, Output(&mut self.spare));
        dash::zip(ctx, operands, |(u, f, residual)| *residual = defect(u, f))?;
        Ok(&mut self.spare)
    }
}
