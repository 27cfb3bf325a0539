//! Algorithms on awkward shapes and distributions, and other costs that are compared with DASH's
//! own usual case.

use dash::Distribution::{self, Blocked, Cyclic, Whole};
use dash::{Border, Context, Matrix, Result, Stencil};

use crate::job::Job;
use crate::timing::{Timer, repeat};

const SIDE: usize = 2046;

/// The length of a row, and the distribution of each axis.
pub type Layout = (usize, [Distribution; 2]);

pub const SQUARE: Layout = (SIDE, [Blocked; 2]);
pub const CYCLIC_COLUMNS: [(&str, Layout); 1] = [("cyclic_columns", (SIDE, [Whole, Cyclic]))];
pub const AWKWARD: [(&str, Layout); 6] = [
    ("rows_of_1", (1, [Blocked; 2])),
    ("rows_of_2", (2, [Blocked; 2])),
    ("rows_of_3", (3, [Blocked; 2])),
    ("cyclic_rows", (SIDE, [Cyclic; 2])),
    ("cyclic_rows_of_1", (1, [Cyclic; 2])),
    ("cyclic_rows_of_3", (3, [Cyclic; 2])),
];

#[derive(Clone, Copy)]
pub enum Operation {
    Generate,
    Transform,
    Sum,
    Copy,
    Scan,
    Stencil,
    ZipReduce,
    TransformReduce,

    Norm,
    ReproducibleNorm,
}

pub fn run(
    ctx: &Context,
    timer: Timer<'_>,
    operation: Operation,
    (row, distribution): Layout,
) -> Result<()> {
    let array = |id| {
        Matrix::<f64>::with_distribution(ctx.team(), id, [SIDE * SIDE / row, row], distribution)
    };
    let (mut a, mut b, len, mut total) = (array("a")?, array("b")?, (SIDE * SIDE) as f64, 0.0);
    dash::fill(ctx, &mut a, 1.0)?;
    let taps = if matches!(operation, Operation::Stencil) {
        [[-1, 0], [1, 0], [0, -1], [0, 1]]
    } else {
        [[0; 2]; 4]
    };
    let mut stencil = Stencil::new(ctx, &a, taps, Border::Periodic)?;
    timer(&mut |count| {
        repeat(count, || match operation {
            Operation::Generate => dash::generate(ctx, &mut b, |[i, j]| (i * row + j + 1) as f64),
            Operation::Transform => dash::transform(ctx, &a, &mut b, |x| 2.0 - x),
            Operation::Sum => dash::sum(ctx, &a).map(|sum| total = sum),
            Operation::Copy => dash::copy(ctx, &a, &mut b),
            Operation::Scan => dash::inclusive_scan(ctx, &a, &mut b, |x, y| x + y),
            Operation::Stencil => stencil.apply(ctx, &a, &mut b, |[n, s, w, e], out| {
                *out = 0.25 * (n + s + w + e)
            }),
            Operation::ZipReduce => {
                dash::zip_reduce(ctx, &a, 0.0, |x| x * x, |x, y| x + y).map(|sum| total = sum)
            }
            Operation::TransformReduce => {
                dash::transform_reduce(ctx, &a, 0.0, |x| x * x, |x, y| x + y).map(|sum| total = sum)
            }
            Operation::Norm => dash::norm(ctx, &a).map(|norm| total = norm * norm),
            Operation::ReproducibleNorm => {
                dash::reproducible_norm(ctx, &a).map(|norm| total = norm * norm)
            }
        })
    })?;
    let counts_up = matches!(operation, Operation::Generate | Operation::Scan);
    assert_eq!(
        total + dash::sum(ctx, &b)?,
        if counts_up {
            len * (len + 1.0) / 2.0
        } else {
            len
        }
    );
    Ok(())
}

const DEPTH: usize = 1_000_000;

pub fn long_matmul(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let (mut a, mut b) = (
        Matrix::<f64>::new(ctx.team(), "a", [4, DEPTH])?,
        Matrix::new(ctx.team(), "b", [DEPTH, 4])?,
    );
    let mut c = Matrix::new(ctx.team(), "c", [4, 4])?;
    dash::fill(ctx, &mut a, 1.0)?;
    dash::fill(ctx, &mut b, 1.0)?;
    timer(&mut |count| repeat(count, || dash::matmul(ctx, &a, &b, &mut c)))?;
    assert_eq!(c.to_vec(ctx)?, [DEPTH as f64; 16]);
    Ok(())
}

pub fn long_matmul_in_one_thread(job: &Job, timer: Timer<'_>) -> Result<()> {
    let [a, b] = [[4, DEPTH], [DEPTH, 4]].map(dash::ndarray::Array2::<f64>::ones);
    timer(&mut |count| {
        job.alone(|| {
            repeat(count, || {
                assert_eq!(a.dot(&b)[[3, 3]], DEPTH as f64);
                Ok(())
            })
        })
    })
}
