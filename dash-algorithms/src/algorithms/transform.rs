//! Element-wise operations on two or three ranges.
//!
//! The output's owners do the work. An input that is laid out differently is brought to them in
//! batches.

use std::fmt::Debug;

use dart::internal::EnterExt;
use dart::{Context, Error};

use crate::range::{GlobalRange, GlobalRangeMut};
use crate::zip::Output;
use crate::zip::operands::ByReference;
use crate::zip::run::{self, CallNames};

const UNARY: &[&str] = &["input", "output"];
const BINARY: &[&str] = &["first input", "second input", "output"];

/// Sets each element of `output` to `f` of the matching element of `input`. Collective.
///
/// The ranges need the same shape. If their patterns differ, the input travels, through bounded
/// buffers.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut halves = dash::Array::<f64>::new(ctx.team(), "halves", 5)?;
/// dash::transform(ctx, &a, &mut halves, |&x| f64::from(x) / 2.0)?;
/// assert_eq!(halves.to_vec(ctx)?, [1.5, 0.5, 2.0, 0.5, 2.5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn transform<A: GlobalRange, O: GlobalRangeMut>(
    ctx: &Context,
    input: &A,
    output: &mut O,
    f: impl Fn(&A::Item) -> O::Item + Sync,
) -> dart::Result<()> {
    let _entered = ctx.enter("transform");
    let operands = (ByReference(input), Output(output));
    run::for_each(ctx, CallNames("transform", UNARY), operands, |(a, out)| {
        *out = f(a)
    })
}

/// [`transform`] with a closure that may fail. Collective; an error on one unit is an error on all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut bytes = dash::Array::<u8>::new(ctx.team(), "bytes", 5)?;
/// dash::try_transform(ctx, &a, &mut bytes, |&x| {
///     u8::try_from(x).map_err(dash::Error::other)
/// })?;
/// assert_eq!(bytes.to_vec(ctx)?, [3, 1, 4, 1, 5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_transform<A: GlobalRange, O: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    input: &A,
    output: &mut O,
    f: impl Fn(&A::Item) -> Result<O::Item, E> + Sync,
) -> Result<(), E> {
    let _entered = ctx.enter("try_transform");
    let operands = (ByReference(input), output);
    run::try_for_each(
        ctx,
        CallNames("try_transform", UNARY),
        operands,
        |(a, out)| {
            *out = f(a)?;
            Ok(())
        },
    )
}

/// Updates each element of `target` in place from the matching element of `other`. Collective;
/// shapes and patterns are as for [`transform`].
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut y = dash::Array::<i32>::new(ctx.team(), "y", 5)?;
/// dash::zip_with(ctx, &mut y, &a, |y, x| *y += 2 * x)?;
/// assert_eq!(y.to_vec(ctx)?, [6, 2, 8, 2, 10]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn zip_with<O: GlobalRangeMut, A: GlobalRange>(
    ctx: &Context,
    target: &mut O,
    other: &A,
    f: impl Fn(&mut O::Item, &A::Item) + Sync,
) -> dart::Result<()> {
    let _entered = ctx.enter("zip_with");
    let operands = (ByReference(other), target);
    run::for_each(ctx, CallNames("zip_with", UNARY), operands, |(a, out)| {
        f(out, a)
    })
}

/// [`zip_with`] with a closure that may fail. Collective; an error on one unit is an error on all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let zeros = dash::Array::<i32>::new(ctx.team(), "zeros", 5)?;
/// let divide = |x: &mut i32, y: &i32| {
///     x.checked_div(*y)
///         .map(|q| *x = q)
///         .ok_or_else(|| dash::Error::other("by 0"))
/// };
/// assert!(dash::try_zip_with(ctx, &mut a, &zeros, divide).is_err());
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_zip_with<O: GlobalRangeMut, A: GlobalRange, E: From<Error> + Debug + Send>(
    ctx: &Context,
    target: &mut O,
    other: &A,
    f: impl Fn(&mut O::Item, &A::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let _entered = ctx.enter("try_zip_with");
    let operands = (ByReference(other), target);
    run::try_for_each(
        ctx,
        CallNames("try_zip_with", UNARY),
        operands,
        |(a, out)| f(out, a),
    )
}

/// Sets each element of `output` to `f` of the matching elements of `a` and `b`. Collective; shapes
/// and patterns are as for [`transform`].
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut steps = dash::Array::<i32>::new(ctx.team(), "steps", 4)?;
/// dash::transform2(ctx, &a.slice(1..), &a.slice(..4), &mut steps, |next, x| {
///     next - x
/// })?;
/// assert_eq!(steps.to_vec(ctx)?, [-2, 3, -3, 4]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn transform2<A: GlobalRange, B: GlobalRange, O: GlobalRangeMut>(
    ctx: &Context,
    a: &A,
    b: &B,
    output: &mut O,
    f: impl Fn(&A::Item, &B::Item) -> O::Item + Sync,
) -> dart::Result<()> {
    let _entered = ctx.enter("transform2");
    let operands = (ByReference(a), ByReference(b), Output(output));
    run::for_each(
        ctx,
        CallNames("transform2", BINARY),
        operands,
        |(a, b, out)| *out = f(a, b),
    )
}

/// [`transform2`] with a closure that may fail. Collective; an error on one unit is an error on
/// all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut squares = dash::Array::<i32>::new(ctx.team(), "squares", 5)?;
/// dash::try_transform2(ctx, &a, &a, &mut squares, |x, &y| {
///     x.checked_mul(y).ok_or_else(|| dash::Error::other("big"))
/// })?;
/// assert_eq!(squares.to_vec(ctx)?, [9, 1, 16, 1, 25]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_transform2<
    A: GlobalRange,
    B: GlobalRange,
    O: GlobalRangeMut,
    E: From<Error> + Debug + Send,
>(
    ctx: &Context,
    a: &A,
    b: &B,
    output: &mut O,
    f: impl Fn(&A::Item, &B::Item) -> Result<O::Item, E> + Sync,
) -> Result<(), E> {
    let _entered = ctx.enter("try_transform2");
    let operands = (ByReference(a), ByReference(b), output);
    run::try_for_each(
        ctx,
        CallNames("try_transform2", BINARY),
        operands,
        |(a, b, out)| {
            *out = f(a, b)?;
            Ok(())
        },
    )
}
