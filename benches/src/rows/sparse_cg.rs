//! Conjugate-gradient steps on the matrix of a square mesh of triangles.

use dash::{Array, Context, Result, SparseMatrix};
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, Destination, Source};

use crate::job::Job;
use crate::timing::{Timer, repeat};

pub const ROWS: [usize; 2] = [10_000, 100_000];
/// 2,000 for each rank.
pub const FEW_ROWS: usize = 4000;
/// In one operation.
const STEPS: usize = 25;

/// The entries of a row. The matrix is diagonally dominant, so the steps converge.
fn row(rows: usize, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
    let side = rows.isqrt() as isize;
    let columns =
        [-side - 1, -side, -1, 0, 1, side, side + 1].map(|step| i.wrapping_add_signed(step));
    columns
        .into_iter()
        .filter(move |&j| j < rows)
        .map(move |j| (j, if j == i { 7.0 } else { -1.0 }))
}

/// The right-hand side for which the solution is all ones.
fn row_sum(rows: usize, i: usize) -> f64 {
    row(rows, i).map(|(_, value)| value).sum()
}

fn check(x: &[f64]) {
    assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-5));
}

/// Eight partial sums, so that the additions do not wait for each other.
#[inline(always)]
fn local_dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    a.iter()
        .zip(b)
        .for_each(|(a, b)| (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]));
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

pub fn solve(ctx: &Context, timer: Timer<'_>, rows: usize) -> Result<()> {
    let vector = |name| Array::<f64>::new(ctx.team(), name, rows);
    let (mut x, mut r, mut p, mut q) = (vector("x")?, vector("r")?, vector("p")?, vector("q")?);
    let triplets = x
        .local_indices()
        .flat_map(|i| row(rows, i).map(move |(j, value)| (i, j, value)));
    let a = SparseMatrix::from_triplets(ctx, "a", [rows; 2], triplets)?;
    let mut b = vector("b")?;
    dash::generate(ctx, &mut b, |i| row_sum(rows, i))?;
    timer(&mut |count| {
        repeat(count, || {
            dash::fill(ctx, &mut x, 0.0)?;
            dash::copy(ctx, &b, &mut r)?;
            dash::copy(ctx, &b, &mut p)?;
            let mut rho = dash::dot(ctx, &r, &r)?;
            for _ in 0..STEPS {
                a.multiply(ctx, &p, &mut q)?;
                let alpha = rho / dash::dot(ctx, &p, &q)?;
                let step = |(x, r, p, q): (&mut f64, &mut f64, f64, f64)| {
                    *x += alpha * p;
                    *r -= alpha * q;
                    *r * *r
                };
                let next_rho =
                    dash::zip_reduce(ctx, (&mut x, &mut r, &p, &q), 0.0, step, |a, b| a + b)?;
                let beta = next_rho / rho;
                dash::zip(ctx, (&mut p, &r), |(p, r)| *p = r + beta * *p)?;
                rho = next_rho;
            }
            Ok(())
        })
    })?;
    check(x.local());
    Ok(())
}

/// A rank's rows, with its ghosts numbered after its own columns.
struct ByHand {
    starts: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
    /// The rows that need no ghost, and the others.
    inner: std::ops::Range<usize>,
    outer: std::ops::Range<usize>,
    /// The offsets that the other rank needs.
    lent: Vec<u32>,
    packed: Vec<f64>,
    ghosts: Vec<f64>,
}

impl ByHand {
    fn new(job: &Job, rows: usize) -> Self {
        let (mine, other) = (
            job.block(rows),
            job.world.process_at_rank(1 - job.rank() as i32),
        );
        let needed = mine
            .clone()
            .flat_map(|i| row(rows, i))
            .map(|(j, _)| j)
            .filter(|j| !mine.contains(j));
        let needed = Vec::from_iter(std::collections::BTreeSet::from_iter(needed));
        let (wanted, _) = mpi::request::scope(|scope| {
            let sent = other.immediate_send(scope, &needed[..]);
            (other.receive_vec::<usize>().0, sent.wait())
        });
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for i in mine.clone() {
            for (j, value) in row(rows, i) {
                columns.push(
                    needed
                        .binary_search(&j)
                        .map_or_else(|_| j - mine.start, |ghost| mine.len() + ghost)
                        as u32,
                );
                values.push(value);
            }
            starts.push(columns.len() as u32);
        }
        let (len, edge) = (mine.len(), wanted.len());
        let (inner, outer) = if job.rank() == 0 {
            (0..len - edge, len - edge..len)
        } else {
            (edge..len, 0..edge)
        };
        let lent = wanted.iter().map(|&j| (j - mine.start) as u32).collect();
        ByHand {
            starts,
            columns,
            values,
            inner,
            outer,
            lent,
            packed: vec![0.0; edge],
            ghosts: vec![0.0; needed.len()],
        }
    }

    /// `p` has room for the ghosts. The inner rows overlap the exchange.
    fn multiply(&mut self, job: &Job, p: &mut [f64], q: &mut [f64]) {
        let ByHand {
            starts,
            columns,
            values,
            inner,
            outer,
            lent,
            packed,
            ghosts,
        } = self;
        let multiply_rows = |rows: &std::ops::Range<usize>, p: &[f64], q: &mut [f64]| {
            for (q, ends) in q[rows.clone()]
                .iter_mut()
                .zip(starts[rows.start..].windows(2))
            {
                let entries = ends[0] as usize..ends[1] as usize;
                *q = columns[entries.clone()]
                    .iter()
                    .zip(&values[entries])
                    .map(|(&j, value)| value * p[j as usize])
                    .sum();
            }
        };
        let other = job.world.process_at_rank(1 - job.rank() as i32);
        packed
            .iter_mut()
            .zip(&*lent)
            .for_each(|(slot, &offset)| *slot = p[offset as usize]);
        mpi::request::scope(|scope| {
            let (received, sent) = (
                other.immediate_receive_into(scope, &mut ghosts[..]),
                other.immediate_send(scope, &packed[..]),
            );
            multiply_rows(inner, p, q);
            (received.wait(), sent.wait())
        });
        p[q.len()..].copy_from_slice(ghosts);
        multiply_rows(outer, p, q);
    }
}

pub fn solve_by_hand(job: &Job, timer: Timer<'_>, rows: usize) -> Result<()> {
    let (mut a, b) = (
        ByHand::new(job, rows),
        Vec::from_iter(job.block(rows).map(|i| row_sum(rows, i))),
    );
    let (len, [mut x, mut r, mut q]) = (b.len(), [(); 3].map(|()| vec![0.0; b.len()]));
    let mut p = vec![0.0; len + a.ghosts.len()];
    let dot = |a: &[f64], b: &[f64]| {
        job.all_reduce(
            crate::raw::with_avx2(
                #[inline(always)]
                || local_dot(a, b),
            ),
            SystemOperation::sum(),
        )
    };
    timer(&mut |count| {
        repeat(count, || {
            x.fill(0.0);
            r.copy_from_slice(&b);
            p[..len].copy_from_slice(&b);
            let mut rho = dot(&r, &r);
            for _ in 0..STEPS {
                a.multiply(job, &mut p, &mut q);
                let alpha = rho / dot(&p[..len], &q);
                for ((x, r), (p, q)) in x.iter_mut().zip(&mut r).zip(p.iter().zip(&q)) {
                    *x += alpha * p;
                    *r -= alpha * q;
                }
                let previous = std::mem::replace(&mut rho, dot(&r, &r));
                let beta = rho / previous;
                p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + beta * *p);
            }
            Ok(())
        })
    })?;
    check(&x);
    Ok(())
}
