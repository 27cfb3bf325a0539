//! Reductions that keep the order of the elements.

use std::fmt::Debug;
use std::ops::Range;

use dart::{Arg, Call, Context, Error};

use crate::fallible::{agree, announce};
use crate::layout::Layout;
use crate::local::simd::widest;
use crate::local::split::{LEAF, Split, serially};
use crate::operand::Operand;
use crate::payload::{Maybe, join};
use crate::range::{Element, GlobalRange};
use crate::segments::{Segments, blocked_if_cyclic};

/// Combines `init` and then all elements, in index order, with `op`. Collective.
///
/// `op` must be associative but need not commute, and `init` is used once. Every unit gets the same bits, whatever the
/// policy and the number of threads, provided that all pass the same `init`.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::reduce(ctx, &a, 2, |x, y| x * y)?, 120);
/// assert_eq!(dash::reduce(ctx, &a, 0, |_, last| last)?, 5);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn reduce<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    init: R::Item,
    op: impl Fn(R::Item, R::Item) -> R::Item + Sync,
) -> dart::Result<R::Item> {
    fold(ctx, ("reduce", Place::Anywhere), range, init, |&element| Ok(element), op)
}

/// [`reduce`] over `map` of each element. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::transform_reduce(ctx, &a, 0, |&x| i64::from(x * x), |x, y| x + y)?, 52);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn transform_reduce<R: GlobalRange, U: Element>(
    ctx: &Context,
    range: &R,
    init: U,
    map: impl Fn(&R::Item) -> U + Sync,
    op: impl Fn(U, U) -> U + Sync,
) -> dart::Result<U> {
    fold(ctx, ("transform_reduce", Place::Owner), range, init, |element| Ok(map(element)), op)
}

/// [`transform_reduce`] with a `map` that may fail. Collective; an error on one unit is an error on all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let unsigned = |&x: &i32| u32::try_from(x).map_err(dash::Error::other);
/// assert_eq!(dash::try_transform_reduce(ctx, &a, 0, unsigned, |x, y| x | y)?, 7);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_transform_reduce<R: GlobalRange, U: Element, E: From<Error> + Debug + Send>(
    ctx: &Context,
    range: &R,
    init: U,
    map: impl Fn(&R::Item) -> Result<U, E> + Sync,
    op: impl Fn(U, U) -> U + Sync,
) -> Result<U, E> {
    fold(ctx, ("try_transform_reduce", Place::Owner), range, init, map, op)
}

/// Where an element may be mapped. A user's `map` may capture what only the element's owner has.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Owner,
    Anywhere,
}

#[track_caller]
fn fold<R: GlobalRange, U: Element, E: From<Error> + Debug + Send>(
    ctx: &Context,
    (name, place): (&'static str, Place),
    range: &R,
    init: U,
    map: impl Fn(&R::Item) -> Result<U, E> + Sync,
    op: impl Fn(U, U) -> U + Sync,
) -> Result<U, E> {
    let (range, storage) = range.parts();
    let args = [range.arg("range"), Arg::of_type::<U>()];
    let call = Call::new(name, &args);
    if let Err(error) = range.check(ctx) {
        call.check(ctx, Err(error))?;
    }
    let blocked = if place == Place::Anywhere { blocked_if_cyclic(ctx, range.layout) } else { None };
    let layout = blocked.as_ref().map_or(range.layout, |blocked| blocked);
    let elements = Operand::aligned(ctx, &call, (&range, storage), layout)?;
    let leaf = |ranks| -> Result<_, E> {
        elements.slices(ranks).try_fold(None, |total, (_, slice)| {
            let first = join(total, Some(map(&slice[0])?), &op).expect("one side is present");
            widest(
                #[inline(always)]
                || slice[1..].iter().try_fold(first, |total, element| Ok(op(total, map(element)?))).map(Some),
            )
        })
    };
    let total = fold_leaves(ctx, &call, layout, &leaf, &op)?;
    Ok(total.map_or(init, |total| serially(ctx, || op(init, total))))
}

type Leaf<'a, U, E> = &'a (dyn Fn(Range<usize>) -> Result<Option<U>, E> + Sync);

fn fold_leaves<U: Element, E: From<Error> + Debug + Send>(
    ctx: &Context,
    call: &Call<'_>,
    layout: &dyn Layout,
    leaf: Leaf<'_, U, E>,
    op: &(dyn Fn(U, U) -> U + Sync),
) -> Result<Option<U>, E> {
    let across_units =
        |local: dart::Result<Option<U>>| call.reduce(ctx, local.map(Maybe::new), |a, b| a.join(b, op)).map(Maybe::get);
    if layout.is_in_unit_order() {
        let len = layout.local_len();
        // Short ranges get short leaves, so that a few costly elements can still be shared among threads.
        let local = Split::fixed(ctx, len, (len / 32).clamp(1, LEAF)).fold(leaf, &|a, b| Ok(join(a?, b?, op)));
        return announce(ctx, local, across_units);
    }
    call.scope(ctx, || {
        let (unit, segments) = (ctx.team().unit(), Segments::new(layout, ctx.team().size()));
        let totals = segments.totals(ctx, &|ranks| Ok::<_, E>(leaf(ranks)?.expect("a segment is not empty")));
        let mut stripe = segments.send_to_stripes(ctx, &agree(ctx, call, totals)?)?;
        let mut local = None;
        serially(ctx, || segments.visit_stripe(unit, &mut stripe, |total| local = join(local, Some(*total), op)));
        Ok(across_units(Ok(local))?)
    })
}
