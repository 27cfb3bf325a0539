//! Transposes and products, against serial ones.

use dash::ndarray::Array2;
use dash::{Context, ErrorKind, Matrix, Policy, Result};
use fastrand::Rng;

use crate::harness::Case;
use crate::support::fails_everywhere;
use crate::support::seeded::{array_of, for_seeds, pattern};

pub const CASES: &[Case] = &[
    case!(random_transposes, units = [1, 2, 3, 4]),
    case!(large_transposes_take_rounds, units = [1], on = [InProcess]),
    case!(large_transposes_take_rounds, units = [3]),
    case!(random_products, units = [1, 2, 3, 4]),
    case!(random_matrices_on_many_units, units = [6], on = [InProcess]),
    case!(wrong_shapes_are_refused, units = [1, 4]),
];

/// Small whole numbers, so that sums are exact in any order.
fn matrix(
    ctx: &Context,
    random: &mut Rng,
    id: &str,
    shape: [usize; 2],
) -> Result<(Matrix<f64>, Array2<f64>)> {
    let serial = Array2::from_shape_simple_fn(shape, || f64::from(random.i16(..)));
    Ok((
        array_of(
            ctx,
            id,
            pattern(ctx, random, shape),
            serial.as_slice().unwrap(),
        )?,
        serial,
    ))
}

fn check_transpose(ctx: &Context, random: &mut Rng, [m, n]: [usize; 2]) -> Result<()> {
    let ((a, serial_a), (mut b, serial_b)) = (
        matrix(ctx, random, "a", [m, n])?,
        matrix(ctx, random, "b", [n, m])?,
    );
    dash::transpose_with(ctx, &a, &mut b, |a, b| *b += a)?;
    assert!(
        b.to_vec(ctx)?.iter().eq(&(serial_b + serial_a.t())),
        "{a:?} into {b:?}"
    );
    dash::transpose(ctx, &a, &mut b)?;
    assert!(b.to_vec(ctx)?.iter().eq(serial_a.t()), "{a:?} into {b:?}");
    Ok(())
}

fn random_transposes(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 24, |random| {
        let shape = [(); 2].map(|()| random.usize(..80) >> random.u32(..5));
        check_transpose(ctx, random, shape)
    })
}

fn large_transposes_take_rounds(ctx: &Context) -> Result<()> {
    let random = &mut Rng::with_seed(3);
    check_transpose(ctx, random, [140_001, 3])?;
    ctx.set_policy(Policy::Parallel);
    check_transpose(ctx, random, [601, 703])
}

fn random_products(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 24, |random| {
        let (m, n, k) = (
            random.usize(..14),
            random.usize(..14),
            [0, 1, 9, 256, 530][random.usize(..5)],
        );
        let ((a, serial_a), (b, serial_b)) = (
            matrix(ctx, random, "a", [m, k])?,
            matrix(ctx, random, "b", [k, n])?,
        );
        let (mut c, _) = matrix(ctx, random, "c", [m, n])?;
        dash::fill(ctx, &mut c, f64::NAN)?;
        dash::matmul(ctx, &a, &b, &mut c)?;
        let serial = Array2::from_shape_fn([m, n], |(i, j)| {
            (0..k).map(|l| serial_a[[i, l]] * serial_b[[l, j]]).sum()
        });
        assert!(
            c.to_vec(ctx)?.iter().eq::<&Array2<f64>>(&serial),
            "{a:?} times {b:?} into {c:?}"
        );
        Ok(())
    })
}

fn random_matrices_on_many_units(ctx: &Context) -> Result<()> {
    random_transposes(ctx)?;
    random_products(ctx)
}

fn wrong_shapes_are_refused(ctx: &Context) -> Result<()> {
    let wide = Matrix::<f32>::new(ctx.team(), "wide", [2, 3])?;
    let tall = Matrix::<f32>::new(ctx.team(), "tall", [3, 2])?;
    let mut out = Matrix::<f32>::new(ctx.team(), "out", [2, 3])?;
    dash::fill(ctx, &mut out, 1.0)?;
    let kind = ErrorKind::InvalidArgument;
    fails_everywhere(
        ctx,
        dash::transpose(ctx, &wide, &mut out),
        kind,
        &["wide", "out", "[3, 2]"],
    )?;
    fails_everywhere(
        ctx,
        dash::matmul(ctx, &wide, &wide, &mut out),
        kind,
        &["wide", "[2, 3]"],
    )?;
    fails_everywhere(
        ctx,
        dash::matmul(ctx, &wide, &tall, &mut out),
        kind,
        &["tall", "out"],
    )?;
    assert_eq!(out.to_vec(ctx)?, [1.0; 6]);
    Ok(())
}
