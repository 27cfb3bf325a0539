//! Element-wise operations on two or three ranges.
//!
//! The output's owners do the work. An input that is laid out differently is brought to them in
//! batches.

use std::fmt::Debug;

use dart::internal::StopwatchExt;
use dart::{Call, Context, Error};

use crate::fallible::Closure;
use crate::local::overwrite::{is_uncached, overwrite};
use crate::local::writer::Writer;
use crate::operand::{Input, batches};
use crate::range::{GlobalRange, GlobalRangeMut};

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
    let _timed = ctx.stopwatch("transform");
    unary::<true, _, _, _>(
        ctx,
        ("transform", Closure::Infallible),
        input,
        output,
        |out, a| {
            *out = f(a);
            Ok(())
        },
    )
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
    let _timed = ctx.stopwatch("try_transform");
    unary::<false, _, _, _>(
        ctx,
        ("try_transform", Closure::Fallible),
        input,
        output,
        |out, a| f(a).map(|new| *out = new),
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
    let _timed = ctx.stopwatch("zip_with");
    unary::<false, _, _, _>(
        ctx,
        ("zip_with", Closure::Infallible),
        other,
        target,
        |out, a| {
            f(out, a);
            Ok(())
        },
    )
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
    let _timed = ctx.stopwatch("try_zip_with");
    unary::<false, _, _, _>(ctx, ("try_zip_with", Closure::Fallible), other, target, f)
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
    let _timed = ctx.stopwatch("transform2");
    binary(
        ctx,
        ("transform2", Closure::Infallible),
        a,
        b,
        output,
        |a, b| Ok(f(a, b)),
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
    let _timed = ctx.stopwatch("try_transform2");
    binary(ctx, ("try_transform2", Closure::Fallible), a, b, output, f)
}

/// `REPLACES` says that `f` never reads the old element and never fails.
#[track_caller]
fn unary<const REPLACES: bool, A: GlobalRange, O: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    (name, closure): (&'static str, Closure),
    input: &A,
    output: &mut O,
    f: impl Fn(&mut O::Item, &A::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let ((input, source), (output, target)) = (input.parts(), output.parts_mut());
    let args = [input.arg("input"), output.arg("output")];
    let call = Call::new(name, &args);
    call.check(ctx, input.check_with(ctx, &output))?;
    let is_uncached = is_uncached::<O::Item>(output.layout.local_len());
    let (mut input, mut writer) = (
        Input::new(ctx, (&input, source), output.layout),
        Writer::new(output.layout, target),
    );
    for batch in batches(ctx, &call, output.layout, &[input.travel()])? {
        let input = input.fetch(ctx, &call, &batch)?;
        writer.write(ctx, &batch, &|ranks, out| {
            input.slices(ranks.clone()).try_for_each(|(rank, a)| {
                overwrite(
                    &mut out[rank - ranks.start..][..a.len()],
                    REPLACES && is_uncached,
                    #[inline(always)]
                    |offset, out| {
                        let a = &a[offset..][..out.len()];
                        out.iter_mut().zip(a).try_for_each(|(out, a)| f(out, a))
                    },
                )
            })
        });
    }
    closure.finish(ctx, &call, writer.outcome())
}

#[track_caller]
fn binary<A: GlobalRange, B: GlobalRange, O: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    (name, closure): (&'static str, Closure),
    a: &A,
    b: &B,
    output: &mut O,
    f: impl Fn(&A::Item, &B::Item) -> Result<O::Item, E> + Sync,
) -> Result<(), E> {
    let ((a, a_storage), (b, b_storage), (output, target)) =
        (a.parts(), b.parts(), output.parts_mut());
    let args = [
        a.arg("first input"),
        b.arg("second input"),
        output.arg("output"),
    ];
    let call = Call::new(name, &args);
    call.check(
        ctx,
        a.check_with(ctx, &output)
            .and_then(|()| b.check_with(ctx, &output)),
    )?;
    let (mut a, mut b) = (
        Input::new(ctx, (&a, a_storage), output.layout),
        Input::new(ctx, (&b, b_storage), output.layout),
    );
    let bypass_cache =
        matches!(closure, Closure::Infallible) && is_uncached::<O::Item>(output.layout.local_len());
    let mut writer = Writer::new(output.layout, target);
    for batch in batches(ctx, &call, output.layout, &[a.travel(), b.travel()])? {
        let (a, b) = (a.fetch(ctx, &call, &batch)?, b.fetch(ctx, &call, &batch)?);
        writer.write(ctx, &batch, &|ranks, out| {
            a.pairs(&b, ranks.clone()).try_for_each(|(rank, a, b)| {
                overwrite(
                    &mut out[rank - ranks.start..][..a.len()],
                    bypass_cache,
                    #[inline(always)]
                    |offset, out| {
                        let (a, b) = (&a[offset..][..out.len()], &b[offset..][..out.len()]);
                        for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
                            *out = f(a, b)?;
                        }
                        Ok(())
                    },
                )
            })
        });
    }
    closure.finish(ctx, &call, writer.outcome())
}
