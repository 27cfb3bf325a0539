//! V-cycles of weighted Jacobi sweeps on a cube, down to one point, as in the example `poisson`.

use dash::{Border, Context, Output, Padded, Pattern, Result};
use mpi::collective::SystemOperation;

use super::slab::exchange_layers;
use crate::job::Job;
use crate::pages::Pages;
use crate::raw::with_avx2;
use crate::timing::{Timer, repeat};

const SIDE: usize = 255;
const STAR: [[isize; 3]; 7] = [
    [0, 0, 0],
    [-1, 0, 0],
    [1, 0, 0],
    [0, -1, 0],
    [0, 1, 0],
    [0, 0, -1],
    [0, 0, 1],
];
const WEIGHT: f64 = 6.0 / 7.0;

/// With a right-hand side of ones, each cycle cuts the largest residual by more than this.
fn check(largest_residual: f64, cycles: u64) {
    assert!(
        largest_residual < (10.0 * 0.4f64.powi(cycles as i32)).max(1e-9),
        "{largest_residual} after {cycles} cycles"
    );
}

#[inline(always)]
fn defect([centre, a, b, c, d, e, g]: [f64; 7], f: f64) -> f64 {
    f + (a + b + c + d + e + g) - 6.0 * centre
}

/// The solution, the right-hand side times h^2, and a spare grid.
type Level<G> = [G; 3];

fn sweep(
    ctx: &Context,
    [u, f, spare]: &mut Level<Padded<f64, 3>>,
    keep: f64,
    weight: f64,
) -> Result<()> {
    let operands = (u.exchange(ctx)?.taps(STAR), &*f, Output(spare));
    dash::zip(ctx, operands, |(u, f, out)| {
        *out = keep * u[0] + weight * defect(u, f)
    })
}

fn relax(ctx: &Context, level: &mut Level<Padded<f64, 3>>, weight: f64) -> Result<()> {
    sweep(ctx, level, 1.0, weight / 6.0).map(|()| level.swap(0, 2))
}

fn v_cycle(ctx: &Context, levels: &mut [Level<Padded<f64, 3>>]) -> Result<()> {
    let [fine, coarser @ ..] = levels else {
        return Ok(());
    };
    if coarser.is_empty() {
        return relax(ctx, fine, 1.0);
    }
    (0..2).try_for_each(|_| relax(ctx, fine, WEIGHT))?;
    sweep(ctx, fine, 0.0, 4.0)?;
    dash::restrict(ctx, &mut fine[2], &mut coarser[0][1], [0.25, 0.5, 0.25])?;
    dash::fill(ctx, &mut coarser[0][0], 0.0)?;
    v_cycle(ctx, coarser)?;
    dash::prolong(ctx, &mut coarser[0][0], &mut fine[0], [0.5, 1.0, 0.5])?;
    (0..2).try_for_each(|_| relax(ctx, fine, WEIGHT))
}

pub fn cycles(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let (mut levels, mut pattern, mut cycles) = (
        Vec::new(),
        Pattern::balanced([SIDE; 3], ctx.team().size())?,
        0,
    );
    while !pattern.is_empty() {
        let grid = |name| {
            Padded::new(
                ctx.team(),
                (name, levels.len()),
                pattern.clone(),
                [1; 3],
                Border::Fixed(0.0),
            )
        };
        levels.push([grid("u")?, grid("f")?, grid("spare")?]);
        pattern = pattern.coarsened()?;
    }
    dash::fill(ctx, &mut levels[0][1], 1.0)?;
    timer(&mut |count| {
        cycles += count;
        repeat(count, || v_cycle(ctx, &mut levels))
    })?;
    sweep(ctx, &mut levels[0], 0.0, 1.0)?;
    check(
        dash::zip_reduce(ctx, &levels[0][2], 0.0, f64::abs, f64::max)?,
        cycles,
    );
    Ok(())
}

/// One rank's planes of a level, with a layer of ghosts on every side.
struct Slabs {
    grids: Level<Pages<f64>>,
    side: usize,
    planes: std::ops::Range<usize>,
}

impl Slabs {
    fn row(&self) -> usize {
        self.side + 2
    }

    /// Where each own row starts, with the places of its plane and of itself.
    fn rows(&self) -> impl Iterator<Item = (usize, [usize; 2])> + use<> {
        let (row, side) = (self.row(), self.side);
        (1..=self.planes.len())
            .flat_map(move |k| (1..=side).map(move |j| ((k * row + j) * row + 1, [k, j])))
    }

    fn exchange(&mut self, job: &Job, grid: usize) {
        let plane = self.row().pow(2);
        exchange_layers(job, &mut self.grids[grid], plane, false);
    }

    fn sweep(&mut self, job: &Job, keep: f64, weight: f64) {
        self.exchange(job, 0);
        let (row, side, rows, [u, f, spare]) =
            (self.row(), self.side, self.rows(), &mut self.grids);
        let (u, f, spare) = (&**u, &**f, &mut **spare);
        for (start, _) in rows {
            let taps = [
                start,
                start - row * row,
                start + row * row,
                start - row,
                start + row,
                start - 1,
                start + 1,
            ];
            sweep_row(
                taps.map(|tap| &u[tap..]),
                &f[start..],
                &mut spare[start..][..side],
                keep,
                weight,
            );
        }
    }

    fn relax(&mut self, job: &Job, weight: f64) {
        self.sweep(job, 1.0, weight / 6.0);
        self.grids.swap(0, 2);
    }

    /// The first rank's planes, and the second's, start at even indices on all levels but the last.
    fn restrict(&mut self, job: &Job, coarse: &mut Slabs) {
        self.exchange(job, 2);
        let (row, fine, mut sums) = (self.row(), &*self.grids[2], vec![0.0; self.row()]);
        for (start, [k, j]) in coarse.rows() {
            let centre = ((2 * (coarse.planes.start + k) - self.planes.start) * row + 2 * j) * row;
            let out = &mut coarse.grids[1][start..][..coarse.side];
            with_avx2(
                #[inline(always)]
                || {
                    sums.fill(0.0);
                    for (plane, weight) in [
                        (centre - row * row, 1.0),
                        (centre, 2.0),
                        (centre + row * row, 1.0),
                    ] {
                        let [a, b, c] =
                            [plane - row, plane, plane + row].map(|start| &fine[start..][..row]);
                        sums.iter_mut()
                            .zip(a)
                            .zip(b)
                            .zip(c)
                            .for_each(|(((sum, a), b), c)| *sum += weight * (a + 2.0 * b + c));
                    }
                    let sums = &sums[..2 * out.len() + 2];
                    out.iter_mut().enumerate().for_each(|(i, out)| {
                        *out = (sums[2 * i + 1] + 2.0 * sums[2 * i + 2] + sums[2 * i + 3]) / 64.0
                    });
                },
            );
        }
    }

    fn prolong(&mut self, job: &Job, coarse: &mut Slabs) {
        coarse.exchange(job, 0);
        let (row, cells, mut sums) = (coarse.row(), &*coarse.grids[0], vec![0.0; coarse.row()]);
        for (start, [k, j]) in self.rows() {
            let k = self.planes.start + k - 2 * coarse.planes.start;
            let [a, b, c, d] = [
                [k / 2, j / 2],
                [k / 2, j.div_ceil(2)],
                [k.div_ceil(2), j / 2],
                [k.div_ceil(2), j.div_ceil(2)],
            ]
            .map(|[k, j]| &cells[(k * row + j) * row..][..row]);
            let out = &mut self.grids[0][start..][..self.side];
            with_avx2(
                #[inline(always)]
                || {
                    sums.iter_mut()
                        .zip(a)
                        .zip(b)
                        .zip(c)
                        .zip(d)
                        .for_each(|((((sum, a), b), c), d)| *sum = 0.25 * (a + b + c + d));
                    let (pairs, last) = out.as_chunks_mut::<2>();
                    for ((pair, left), right) in pairs.iter_mut().zip(&sums).zip(&sums[1..]) {
                        *pair = [pair[0] + 0.5 * (left + right), pair[1] + right];
                    }
                    last[0] += 0.5 * sums[row - 2];
                },
            );
        }
    }
}

#[inline(never)]
fn sweep_row(taps: [&[f64]; 7], f: &[f64], out: &mut [f64], keep: f64, weight: f64) {
    with_avx2(
        #[inline(always)]
        || {
            let len = out.len();
            let ([u, a, b, c, d, e, g], f) = (taps, &f[..len]);
            let [u, a, b, c, d, e, g] = [
                &u[..len],
                &a[..len],
                &b[..len],
                &c[..len],
                &d[..len],
                &e[..len],
                &g[..len],
            ];
            for i in 0..len {
                out[i] =
                    keep * u[i] + weight * defect([u[i], a[i], b[i], c[i], d[i], e[i], g[i]], f[i]);
            }
        },
    );
}

fn v_cycle_by_hand(job: &Job, levels: &mut [Slabs]) {
    let [fine, coarser @ ..] = levels else { return };
    if coarser.is_empty() {
        return fine.relax(job, 1.0);
    }
    (0..2).for_each(|_| fine.relax(job, WEIGHT));
    fine.sweep(job, 0.0, 4.0);
    fine.restrict(job, &mut coarser[0]);
    coarser[0].grids[0].fill(0.0);
    v_cycle_by_hand(job, coarser);
    fine.prolong(job, &mut coarser[0]);
    (0..2).for_each(|_| fine.relax(job, WEIGHT));
}

pub fn cycles_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let level = |side: usize| {
        let planes = job.block(side);
        Slabs {
            grids: [(); 3].map(|()| Pages::new((planes.len() + 2) * (side + 2).pow(2), |_| 0.0)),
            side,
            planes,
        }
    };
    let (mut levels, mut cycles) = (
        Vec::from_iter((0..=SIDE.ilog2()).map(|depth| level(SIDE >> depth))),
        0,
    );
    levels[0].grids[1].fill(1.0);
    timer(&mut |count| {
        cycles += count;
        repeat(count, || {
            v_cycle_by_hand(job, &mut levels);
            Ok(())
        })
    })?;
    levels[0].sweep(job, 0.0, 1.0);
    let residuals = levels[0]
        .rows()
        .flat_map(|(start, _)| &levels[0].grids[2][start..][..SIDE]);
    check(
        job.all_reduce(
            residuals.fold(0.0, |most: f64, it| most.max(it.abs())),
            SystemOperation::max(),
        ),
        cycles,
    );
    Ok(())
}
