//! Writing each element of one range.

use std::fmt::Debug;

use dart::internal::EnterExt;
use dart::{Context, Error};

use crate::range::GlobalRangeMut;
use crate::zip::indices;
use crate::zip::run::{self, CallNames};

const RANGE: &[&str] = &["range"];

/// Sets every element to `value`. Collective. Units may pass different values: each writes its own
/// to its elements.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// dash::fill(ctx, &mut a.slice_mut(1..3), 0)?;
/// assert_eq!(a.to_vec(ctx)?, [3, 0, 0, 1, 5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn fill<R: GlobalRangeMut>(ctx: &Context, range: &mut R, value: R::Item) -> dart::Result<()> {
    let _entered = ctx.enter("fill");
    run::for_each(ctx, CallNames("fill", RANGE), range, |element| {
        *element = value
    })
}

/// Sets every element to `f` of its index in the array. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// dash::generate(ctx, &mut a.slice_mut(2..), |i| 10 * i as i32)?;
/// assert_eq!(a.to_vec(ctx)?, [3, 1, 20, 30, 40]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn generate<R: GlobalRangeMut>(
    ctx: &Context,
    range: &mut R,
    f: impl Fn(R::Index) -> R::Item + Sync,
) -> dart::Result<()> {
    let _entered = ctx.enter("generate");
    let operands = (indices(range), range);
    run::for_each(
        ctx,
        CallNames("generate", RANGE),
        operands,
        |(index, element)| *element = f(index),
    )
}

/// [`generate`] with a closure that may fail. Collective; an error on one unit is an error on all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let other = dash::Array::from_local(ctx, "other", [7; 4])?;
/// other.read(ctx, |h| dash::try_generate(ctx, &mut a, |i| h.get(7 - i)))?;
/// assert_eq!(a.to_vec(ctx)?, [7; 5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_generate<R: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    range: &mut R,
    f: impl Fn(R::Index) -> Result<R::Item, E> + Sync,
) -> Result<(), E> {
    let _entered = ctx.enter("try_generate");
    let operands = (indices(range), range);
    run::try_for_each(
        ctx,
        CallNames("try_generate", RANGE),
        operands,
        |(index, element)| {
            *element = f(index)?;
            Ok(())
        },
    )
}

/// Calls `f` on every element. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// dash::for_each(ctx, &mut a, |x| *x *= 2)?;
/// assert_eq!(a.to_vec(ctx)?, [6, 2, 8, 2, 10]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn for_each<R: GlobalRangeMut>(
    ctx: &Context,
    range: &mut R,
    f: impl Fn(&mut R::Item) + Sync,
) -> dart::Result<()> {
    let _entered = ctx.enter("for_each");
    run::for_each(ctx, CallNames("for_each", RANGE), range, f)
}

/// [`for_each`] with a closure that may fail. Collective; an error on one unit is an error on all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let check = |x: &mut i32| {
///     if *x == 5 {
///         Err(dash::Error::other("too large"))
///     } else {
///         Ok(())
///     }
/// };
/// assert!(
///     dash::try_for_each(ctx, &mut a, check)
///         .unwrap_err()
///         .to_string()
///         .contains("too large")
/// );
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_for_each<R: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    range: &mut R,
    f: impl Fn(&mut R::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let _entered = ctx.enter("try_for_each");
    run::try_for_each(ctx, CallNames("try_for_each", RANGE), range, f)
}

/// Calls `f` on every element, with its index in the array. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// dash::for_each_indexed(ctx, &mut a, |i, x| *x += i as i32)?;
/// assert_eq!(a.to_vec(ctx)?, [3, 2, 6, 4, 9]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn for_each_indexed<R: GlobalRangeMut>(
    ctx: &Context,
    range: &mut R,
    f: impl Fn(R::Index, &mut R::Item) + Sync,
) -> dart::Result<()> {
    let _entered = ctx.enter("for_each_indexed");
    let names = CallNames("for_each_indexed", RANGE);
    run::for_each(ctx, names, (indices(range), range), |(index, element)| {
        f(index, element)
    })
}

/// [`for_each_indexed`] with a closure that may fail. Collective; an error on one unit is an error
/// on all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let mut a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let other = dash::Array::from_local(ctx, "other", [1; 4])?;
/// other.read(ctx, |h| {
///     dash::try_for_each_indexed(ctx, &mut a, |i, x| h.get(i).map(|y| *x += y))
/// })?;
/// assert_eq!(a.to_vec(ctx)?, [4, 2, 5, 2, 6]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_for_each_indexed<R: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    range: &mut R,
    f: impl Fn(R::Index, &mut R::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let _entered = ctx.enter("try_for_each_indexed");
    let names = CallNames("try_for_each_indexed", RANGE);
    run::try_for_each(ctx, names, (indices(range), range), |(index, element)| {
        f(index, element)
    })
}
