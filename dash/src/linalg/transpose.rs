//! Transposing, and permuting any number of axes, between any two distributions.

use dart::internal::EnterExt;
use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut};

use crate::{Matrix, NArray};
use dash_algorithms::internal::{DescriptorExt, permute};

/// Sets `b[j, i]` to `a[i, j]`. The two may have any distributions. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Matrix::<usize>::new(ctx.team(), "a", [2, 3])?;
///     let mut b = dash::Matrix::<usize>::new(ctx.team(), "b", [3, 2])?;
///     dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
///     dash::transpose(ctx, &a, &mut b)?;
///     assert_eq!(b.to_vec(ctx)?, [0, 10, 1, 11, 2, 12]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn transpose<T: Element>(ctx: &Context, a: &Matrix<T>, b: &mut Matrix<T>) -> Result<()> {
    let _entered = ctx.enter("transpose");
    run("transpose", ctx, a, b, [1, 0], |from, to| *to = *from)
}

/// Calls `update(&a[i, j], &mut b[j, i])` for all `i` and `j`. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Matrix::<usize>::new(ctx.team(), "a", [2, 2])?;
///     let mut b = dash::Matrix::<usize>::new(ctx.team(), "b", [2, 2])?;
///     dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
///     dash::fill(ctx, &mut b, 100)?;
///     dash::transpose_with(ctx, &a, &mut b, |a, b| *b += a)?;
///     assert_eq!(b.to_vec(ctx)?, [100, 110, 101, 111]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn transpose_with<T: Element, U: Element>(
    ctx: &Context,
    a: &Matrix<T>,
    b: &mut Matrix<U>,
    update: impl Fn(&T, &mut U) + Sync,
) -> Result<()> {
    let _entered = ctx.enter("transpose_with");
    run("transpose_with", ctx, a, b, [1, 0], update)
}

/// Copies `a` to `b`, whose axis `k` is axis `axes[k]` of `a`, as NumPy's `transpose` does. The two
/// may have any distributions. Collective; the buffers are bounded.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::NArray::<usize, 3>::new(ctx.team(), "a", [2, 1, 3])?;
///     let mut b = dash::NArray::<usize, 3>::new(ctx.team(), "b", [3, 2, 1])?;
///     dash::generate(ctx, &mut a, |[i, _, k]| 10 * i + k)?;
///     dash::permute_axes(ctx, &a, &mut b, [2, 0, 1])?;
///     assert_eq!(b.to_vec(ctx)?, [0, 10, 1, 11, 2, 12]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn permute_axes<T: Element, const N: usize>(
    ctx: &Context,
    a: &NArray<T, N>,
    b: &mut NArray<T, N>,
    axes: [usize; N],
) -> Result<()> {
    let _entered = ctx.enter("permute_axes");
    run("permute_axes", ctx, a, b, axes, |from, to| *to = *from)
}

#[track_caller]
fn run<T: Element, U: Element, const N: usize>(
    op: &'static str,
    ctx: &Context,
    a: &NArray<T, N>,
    b: &mut NArray<U, N>,
    axes: [usize; N],
    update: impl Fn(&T, &mut U) + Sync,
) -> Result<()> {
    let fits = check_shapes(a, b, axes);
    let (from, source) = a.parts();
    let (to, target) = b.parts_mut();
    let listed = format!("{axes:?}");
    let args = [
        from.arg("a"),
        to.arg("b"),
        Arg::shown("axes", fingerprint(&axes), &listed),
    ];
    let call = Call::new(op, &args);
    call.check(ctx, from.check(ctx).and(to.check(ctx)).and(fits))?;
    permute(
        ctx,
        &call,
        (from.layout(), source),
        (to.layout(), target),
        &axes,
        update,
    )
}

fn check_shapes<T: Element, U: Element, const N: usize>(
    a: &NArray<T, N>,
    b: &NArray<U, N>,
    axes: [usize; N],
) -> Result<()> {
    if !(0..N).all(|axis| axes.contains(&axis)) {
        let message = format!(
            "{axes:?} is no order of the axes. List each of 0 to {} once.",
            N - 1
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let needed = axes.map(|axis| a.shape()[axis]);
    if needed != b.shape() {
        let message = format!(
            "array {} has shape {:?}, but array {} has shape {:?}. Give it {needed:?}.",
            a.id(),
            a.shape(),
            b.id(),
            b.shape()
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}
