//! Three small programs whose time is all communication, for the modelled network and for real runs
//! to check it. A unit's data stays the same as the job grows.

use std::time::Duration;

use dash::{Array, Border, Context, Output, Padded, Pattern, Result, SparseMatrix, thread};

/// Returns the slowest unit's time for one of so many operations.
pub type Program = fn(&Context, u32) -> Result<Duration>;

/// Each with its name.
pub const PROGRAMS: [(&str, Program); 3] = [
    ("a grid step", grid),
    ("a step of conjugate gradients", conjugate_gradients),
    ("a sort", sort),
];

/// How many keys each unit brings to the sort.
pub const KEYS_A_UNIT: usize = 16_384;
const TILE_SIDE: usize = 32;

fn time(ctx: &Context, count: u32, mut operation: impl FnMut() -> Result<()>) -> Result<Duration> {
    ctx.barrier()?;
    let start = thread::now();
    (0..count).try_for_each(|_| operation())?;
    let nanos = (thread::now() - start).as_nanos() as u64;
    Ok(Duration::from_nanos(ctx.all_reduce(nanos, u64::max)?) / count)
}

/// The number of units is a power of two.
pub fn grid_shape(units: usize) -> [usize; 2] {
    let doublings = units.ilog2();
    [
        TILE_SIDE << doublings.div_ceil(2),
        TILE_SIDE << (doublings / 2),
    ]
}

fn grid(ctx: &Context, count: u32) -> Result<Duration> {
    let units = ctx.team().size();
    let pattern = Pattern::balanced(grid_shape(units), units)?;
    let field =
        |id| Padded::<f64, 2>::new(ctx.team(), id, pattern.clone(), [1, 1], Border::Periodic);
    let mut grid = field("grid")?;
    let mut next = field("next")?;
    dash::fill(ctx, &mut grid, 1.0)?;
    let time = time(ctx, count, || {
        let around = grid.exchange(ctx)?.taps([[-1, 0], [1, 0], [0, -1], [0, 1]]);
        dash::zip(ctx, (around, Output(&mut next)), |(around, out)| {
            *out = around.iter().sum::<f64>() / 4.0
        })?;
        std::mem::swap(&mut grid, &mut next);
        Ok(())
    })?;
    assert_eq!(dash::sum(ctx, &grid)?, pattern.len() as f64);
    Ok(time)
}

/// A five-point matrix, whose rows are numbered along the rows of the grid.
fn conjugate_gradients(ctx: &Context, count: u32) -> Result<Duration> {
    let len = TILE_SIDE * TILE_SIDE * ctx.team().size();
    let vector = |id| Array::<f64>::new(ctx.team(), id, len);
    let [mut residual, mut direction, mut product] = [vector("r")?, vector("p")?, vector("q")?];
    let row = |i: usize| {
        let around =
            [1, len - 1, TILE_SIDE, len - TILE_SIDE].map(|step| (i, (i + step) % len, -1.0));
        around.into_iter().chain([(i, i, 4.01)])
    };
    let matrix =
        SparseMatrix::from_triplets(ctx, "a", [len; 2], residual.local_indices().flat_map(row))?;
    dash::generate(ctx, &mut residual, |i| {
        fastrand::Rng::with_seed(i as u64).f64()
    })?;
    dash::copy(ctx, &residual, &mut direction)?;
    let mut square = dash::dot(ctx, &residual, &residual)?;
    time(ctx, count, || {
        matrix.multiply(ctx, &direction, &mut product)?;
        let step = square / dash::dot(ctx, &direction, &product)?;
        dash::zip(ctx, (&mut residual, &product), |(r, q)| *r -= step * q)?;
        let old = std::mem::replace(&mut square, dash::dot(ctx, &residual, &residual)?);
        dash::zip(ctx, (&mut direction, &residual), |(p, r)| {
            *p = r + square / old * *p
        })
    })
}

fn sort(ctx: &Context, count: u32) -> Result<Duration> {
    let mut keys = Array::<u64>::new(ctx.team(), "keys", KEYS_A_UNIT * ctx.team().size())?;
    let time = time(ctx, count, || {
        dash::generate(ctx, &mut keys, |i| {
            fastrand::Rng::with_seed(i as u64).u64(..)
        })?;
        dash::sort(ctx, &mut keys)
    })?;
    let own = keys.local();
    let ends = ctx.all_gather([own[0], own[own.len() - 1]])?;
    assert!(own.is_sorted() && ends.as_flattened().is_sorted());
    Ok(time)
}
