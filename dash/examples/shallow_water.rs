//! Shallow water over an uneven floor, in a periodic square, by the scheme of Lax and Friedrichs.
//!
//! `shallow_water N STEPS`. The checksum has the same bits on any number of units and threads.

mod common;

use std::f64::consts::TAU;

use common::{Args, verify};
use dash::{Border, Output, Padded, Pattern, Result};

/// North, south, west and east.
const CROSS: [[isize; 2]; 4] = [[-1, 0], [1, 0], [0, -1], [0, 1]];
/// The time step over twice the cell's width, where gravity is 1.
const RATIO: f64 = 0.15;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("shallow_water N STEPS")?;
        let n = args.next_or(512, "a size of at least 1", |&n: &usize| n > 0)?;
        let steps: usize = args.next_or(100, "a number of steps", |_| true)?;
        let pattern = Pattern::balanced([n, n], ctx.team().size())?;
        let field =
            |id| Padded::<f64, 2>::new(ctx.team(), id, pattern.clone(), [1, 1], Border::Periodic);
        // The height above the level at rest, and the momenta to the east and to the south.
        let mut now = [field("h")?, field("p")?, field("q")?];
        let mut next = [field("h'")?, field("p'")?, field("q'")?];
        let mut depth = field("depth")?;
        let place = |index: [usize; 2]| index.map(|i| i as f64 / n as f64);
        dash::generate(ctx, &mut depth, |index| {
            let [y, x] = place(index);
            1.0 + 0.5 * ((TAU * y).sin() * (TAU * x).sin())
        })?;
        dash::generate(ctx, &mut now[0], |index| {
            let [y, x] = place(index);
            0.1 * (-100.0 * ((y - 0.4).powi(2) + (x - 0.4).powi(2))).exp()
        })?;
        let depth = depth.exchange(ctx)?;
        let water = dash::reproducible_sum(ctx, &now[0])?;

        for _ in 0..steps {
            let inputs = dash::exchange(ctx, now.each_mut())?.map(|field| field.taps(CROSS));
            let outputs = next.each_mut().map(Output);
            let operands = (inputs, depth.taps(CROSS), outputs);
            dash::zip(ctx, operands, |([h, p, q], depth, [h2, p2, q2])| {
                let mean = |[n, s, w, e]: [f64; 4]| 0.25 * (n + s + w + e);
                // The speed at which each neighbour's water crosses towards the south or the
                // east.
                let [n, s, w, e] = [
                    q[0] / (h[0] + depth[0]),
                    q[1] / (h[1] + depth[1]),
                    p[2] / (h[2] + depth[2]),
                    p[3] / (h[3] + depth[3]),
                ];
                let column = mean(h) + mean(depth);
                *h2 = mean(h) - RATIO * (p[3] - p[2] + q[1] - q[0]);
                *p2 = mean(p)
                    - RATIO * (p[3] * e - p[2] * w + p[1] * s - p[0] * n + column * (h[3] - h[2]));
                *q2 = mean(q)
                    - RATIO * (q[3] * e - q[2] * w + q[1] * s - q[0] * n + column * (h[1] - h[0]));
            })?;
            std::mem::swap(&mut now, &mut next);
        }

        let mut checksum = 0.0;
        for field in &now {
            checksum += dash::reproducible_dot(ctx, field, field)?;
        }
        if ctx.team().unit() == 0 {
            println!("checksum {checksum:.16e}");
        }
        let drift = dash::reproducible_sum(ctx, &now[0])? / water - 1.0;
        verify(drift.abs() < 1e-11, "the amount of water stays the same")
    })
}
