//! Writing each element of one range.

use std::fmt::Debug;

use bytemuck::Zeroable;
use dart::internal::StopwatchExt;
use dart::{Call, Context, Error};

use crate::fallible::Closure;
use crate::local::simd::widest;
use crate::local::writer::write_spans;
use crate::range::{GlobalIndex, GlobalRangeMut};

/// Along shorter runs, indices are worked out in advance, so many at a time.
const LONG_RUN: usize = 16;
const INDICES_AT_ONCE: usize = 256;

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
    let _timed = ctx.stopwatch("fill");
    visit(ctx, ("fill", Closure::Infallible), range, |element| {
        *element = value;
        Ok(())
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
    let _timed = ctx.stopwatch("generate");
    visit_indexed(
        ctx,
        ("generate", Closure::Infallible),
        range,
        |index, element| {
            *element = f(index);
            Ok(())
        },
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
    let _timed = ctx.stopwatch("try_generate");
    visit_indexed(
        ctx,
        ("try_generate", Closure::Fallible),
        range,
        |index, element| f(index).map(|new| *element = new),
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
    let _timed = ctx.stopwatch("for_each");
    visit(ctx, ("for_each", Closure::Infallible), range, |element| {
        f(element);
        Ok(())
    })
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
    let _timed = ctx.stopwatch("try_for_each");
    visit(ctx, ("try_for_each", Closure::Fallible), range, f)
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
    let _timed = ctx.stopwatch("for_each_indexed");
    visit_indexed(
        ctx,
        ("for_each_indexed", Closure::Infallible),
        range,
        |index, element| {
            f(index, element);
            Ok(())
        },
    )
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
    let _timed = ctx.stopwatch("try_for_each_indexed");
    visit_indexed(ctx, ("try_for_each_indexed", Closure::Fallible), range, f)
}

#[track_caller]
fn visit<R: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    (name, closure): (&'static str, Closure),
    range: &mut R,
    f: impl Fn(&mut R::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (range, storage) = range.parts_mut();
    let args = [range.arg("range")];
    let call = Call::new(name, &args);
    call.check(ctx, range.check(ctx))?;
    let outcome = write_spans(ctx, range.layout, storage, &|_, elements| {
        widest(
            #[inline(always)]
            || elements.iter_mut().try_for_each(&f),
        )
    });
    closure.finish(ctx, &call, outcome)
}

#[track_caller]
fn visit_indexed<R: GlobalRangeMut, E: From<Error> + Debug + Send>(
    ctx: &Context,
    (name, closure): (&'static str, Closure),
    range: &mut R,
    f: impl Fn(R::Index, &mut R::Item) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (range, storage) = range.parts_mut();
    let args = [range.arg("range")];
    let call = Call::new(name, &args);
    call.check(ctx, range.check(ctx))?;
    let local = range.layout.local_box();
    let last = local.axes[local.axes.len() - 1];
    let has_long_runs = last.len >= LONG_RUN && (last.gap == 0 || last.block.0 >= LONG_RUN);
    let outcome = write_spans(ctx, range.layout, storage, &|mut ranks, mut elements| {
        let (mut first, mut indices) = ([R::Index::zeroed()], Vec::new());
        while !ranks.is_empty() {
            let len = ranks.len().min(if has_long_runs {
                last.run(ranks.start % last.len)
            } else {
                INDICES_AT_ONCE
            });
            let elements = elements
                .split_off_mut(..len)
                .expect("an element for each rank");
            if has_long_runs {
                R::Index::fill_from(&local, ranks.start, &mut first);
                let [first] = first;
                elements
                    .iter_mut()
                    .enumerate()
                    .try_for_each(|(n, element)| f(first.forward(n * last.step), element))?;
            } else {
                indices.resize(len, R::Index::zeroed());
                R::Index::fill_from(&local, ranks.start, &mut indices);
                elements
                    .iter_mut()
                    .zip(&indices)
                    .try_for_each(|(element, &index)| f(index, element))?;
            }
            ranks.start += len;
        }
        Ok(())
    });
    closure.finish(ctx, &call, outcome)
}
