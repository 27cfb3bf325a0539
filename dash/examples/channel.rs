//! Steady incompressible flow through a channel, by Chorin's projection on a staggered grid.
//!
//! `channel N [--series FILE.h5]`, for N cells across and 4 N along. The result has the same bits on
//! any number of ranks.
//!
//! Lengths are in cells, and speeds in that of the inflow. Axis 0 runs across, and axis 1 along.
//! `u[i, j]` lies on the face after cell `[i, j]`, so the inlet is a ghost. `v[i, j]` lies on the
//! face below it, so `v` has one more row, and its first and last lie in the walls.

mod common;

use std::f64::consts::PI;

use common::{Args, verify};
use dash::{Border, Colour, Context, IndexBox, Matrix, Output, Padded, Pattern, Result};

const REYNOLDS: f64 = 1.0;
/// The viscosity times the time step. The explicit scheme is stable up to 0.25.
const DIFFUSION: f64 = 0.2;
/// The flow is steady once a step changes it by this over N^2.
const STEADY: f64 = 1e-5;
const CROSS: [[isize; 2]; 5] = [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]];

struct Flow {
    n: usize,
    u: Padded<f64, 2>,
    v: Padded<f64, 2>,
    next_u: Padded<f64, 2>,
    next_v: Padded<f64, 2>,
    /// The pressure times the time step.
    p: Padded<f64, 2>,
    divergence: Matrix<f64>,
}

impl Flow {
    fn new(ctx: &Context, n: usize) -> Result<Self> {
        let team = ctx.team();
        let cells = Pattern::balanced([n, 4 * n], team.size())?;
        let faces = cells.staggered(0)?;
        let no_slip = || Border::reflected(|_, inside: f64| -inside);
        let of_u = [no_slip(), Border::sides(Border::Fixed(1.0), Border::Mirror)];
        let of_v = [Border::None, Border::sides(no_slip(), Border::Mirror)];
        let of_p = [
            Border::Mirror,
            Border::sides(Border::Mirror, Border::Fixed(0.0)),
        ];
        let mut u = Padded::new(team, "u", cells.clone(), [1, 1], of_u.clone())?;
        dash::fill(ctx, &mut u, 1.0)?;
        Ok(Flow {
            n,
            u,
            v: Padded::new(team, "v", faces.clone(), [1, 1], of_v.clone())?,
            next_u: Padded::new(team, "next u", cells.clone(), [1, 1], of_u)?,
            next_v: Padded::new(team, "next v", faces, [1, 1], of_v)?,
            p: Padded::without_corners(team, "p", cells.clone(), [1, 1], of_p)?,
            divergence: Matrix::with_pattern(team, "divergence", cells)?,
        })
    }

    /// A step without the pressure, into `next_u` and `next_v`.
    fn predict(&mut self, ctx: &Context) -> Result<()> {
        let n = self.n;
        let time_step = DIFFUSION * REYNOLDS / n as f64;
        let step = |[here, below, above, back, ahead]: [f64; 5], u: f64, v: f64| {
            let advection = u * (ahead - back) / 2.0 + v * (above - below) / 2.0;
            here + DIFFUSION * (below + above + back + ahead - 4.0 * here) - time_step * advection
        };
        let mean = |values: [f64; 4]| values.iter().sum::<f64>() / 4.0;
        let [u, v] = dash::exchange(ctx, [&mut self.u, &mut self.v])?;

        let v_around = v.taps([[0, 0], [0, 1], [1, 0], [1, 1]]).slice((..n, ..));
        let operands = (u.taps(CROSS), v_around, Output(&mut self.next_u));
        dash::zip(ctx, operands, |(u, v, next)| *next = step(u, u[0], mean(v)))?;

        let u_around = u
            .taps([[0, 0], [0, -1], [-1, 0], [-1, -1]])
            .slice((1.., ..));
        let inner = IndexBox::new((1..n, ..));
        let mut next_v = self.next_v.slice_mut(inner);
        let operands = (v.taps(CROSS).slice(inner), u_around, Output(&mut next_v));
        dash::zip(ctx, operands, |(v, u, next)| *next = step(v, mean(u), v[0]))
    }

    /// Finds the pressure that takes the divergence out of the prediction, starting from the last.
    fn find_pressure(&mut self, ctx: &Context, tolerance: f64) -> Result<()> {
        let n = self.n;
        let [u, v] = dash::exchange(ctx, [&mut self.next_u, &mut self.next_v])?;
        let along = u.taps([[0, -1], [0, 0]]);
        let across = v.taps([[0, 0], [1, 0]]).slice((..n, ..));
        let operands = (along, across, Output(&mut self.divergence));
        dash::zip(
            ctx,
            operands,
            |([back, ahead], [below, above], divergence)| {
                *divergence = ahead - back + above - below;
            },
        )?;

        let defect = |[here, below, above, back, ahead]: [f64; 5], divergence: f64| {
            below + above + back + ahead - 4.0 * here - divergence
        };
        // The slowest mode is a quarter of a wave along the channel.
        let relaxation = 2.0 / (1.0 + PI / (8 * n) as f64);
        for _ in 0..100 {
            let operands = (self.p.exchange(ctx)?.taps(CROSS), &self.divergence);
            let size = |(p, divergence)| defect(p, divergence).abs();
            if dash::zip_reduce(ctx, operands, 0.0, size, f64::max)? <= tolerance {
                return Ok(());
            }
            for colour in [Colour::RED, Colour::BLACK].repeat(2 * n) {
                self.p.sweep(
                    ctx,
                    colour,
                    CROSS,
                    &self.divergence,
                    |around, divergence, p| {
                        *p += relaxation * defect(around, divergence) / 4.0;
                    },
                )?;
            }
        }
        verify(false, "the pressure converges")
    }

    /// Ends the step, and returns the most that `u` has changed.
    fn project(&mut self, ctx: &Context) -> Result<f64> {
        let p = self.p.exchange(ctx)?;
        let inner = IndexBox::new((1..self.n, ..));
        let across = p.taps([[-1, 0], [0, 0]]).slice(inner);
        let operands = (
            across,
            &self.next_v.slice(inner),
            &mut self.v.slice_mut(inner),
        );
        dash::zip(ctx, operands, |([below, above], next, v)| {
            *v = next - (above - below)
        })?;

        let operands = (p.taps([[0, 0], [0, 1]]), &self.next_u, &mut self.u);
        let update = |([back, ahead], next, u): ([f64; 2], f64, &mut f64)| {
            let old = std::mem::replace(u, next - (ahead - back));
            (*u - old).abs()
        };
        dash::zip_reduce(ctx, operands, 0.0, update, f64::max)
    }

    #[cfg(feature = "hdf5")]
    fn save(&self, ctx: &Context, path: &str) -> Result<()> {
        use dash::io::{Frame, Series};
        let frame = Frame::new(0, 0.0)
            .field("p", &self.p)
            .field("u", &self.u)
            .field_geometry("u", [0.5, 1.0], [1.0; 2])
            .field("v", &self.v)
            .field_geometry("v", [0.0, 0.5], [1.0; 2]);
        Series::new(path)
            .geometry([0.5; 2], [1.0; 2])
            .append(ctx, frame)
    }
}

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("channel N [--series FILE.h5]")?;
        #[cfg_attr(not(feature = "hdf5"), expect(unused_variables))]
        let series = args.series()?;
        let is_valid = |&n: &usize| (2..=4096).contains(&n) && n.is_multiple_of(2);
        let n = args.next_or(16, "an even number of cells, up to 4096", is_valid)?;
        args.finish()?;

        let squared = (n * n) as f64;
        let mut flow = Flow::new(ctx, n)?;
        let mut change: f64 = 1.0;
        let mut steps = 0;
        while change > STEADY / squared {
            flow.predict(ctx)?;
            // A defect adds up along the channel, and must stay below the change that is left.
            flow.find_pressure(ctx, 0.1 * change / n as f64)?;
            change = flow.project(ctx)?;
            steps += 1;
            verify(steps < 100 * n * n, "the flow becomes steady")?;
        }
        #[cfg(feature = "hdf5")]
        if let Some(path) = series {
            flow.save(ctx, &path)?;
        }

        let profile = dash::collect(ctx, &flow.u.column(4 * n - 2))?;
        let mean = profile.iter().sum::<f64>() / n as f64;
        let ratio = profile.into_iter().fold(0.0, f64::max) / mean;
        if ctx.team().unit() == 0 {
            println!("peak_over_mean {ratio:.16e}");
        }
        verify((mean - 1.0).abs() < 1e-4, "all that flows in flows out")?;
        let parabola = 1.5 * squared / (squared + 2.0);
        verify(
            (ratio - parabola).abs() < 1e-4,
            "the profile is the discrete parabola",
        )
    })
}
