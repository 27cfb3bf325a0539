//! The least and the greatest element.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};
use dart::{Call, Context, Result};

use crate::argument::KeyType;
use crate::local::kernels;
use crate::local::split::Split;
use crate::number::Number;
use crate::operand::Operand;
use crate::ordered::{End, Ordered};
use crate::payload::across_units;
use crate::range::{Descriptor, Element, GlobalRange};

/// The least number, or `None` if the range is empty. If there is a NaN, of either sign, the result is NaN, as in
/// NumPy. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[f64]; 2] = [&[3.0, 1.0], &[f64::NAN]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3.0, 1.0, NaN].
/// assert_eq!(dash::min(ctx, &a.slice(..2))?, Some(1.0));
/// assert!(dash::min(ctx, &a)?.unwrap().is_nan());
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn min<R: GlobalRange<Item: Number>>(ctx: &Context, range: &R) -> Result<Option<R::Item>> {
    let _timed = ctx.stopwatch("min");
    let least = extreme::<false, _, _>(ctx, ("min", KeyType::of::<R::Item>()), range, key_for_min)?;
    Ok(least.map(|(_, number)| number))
}

/// As [`min`], for the greatest. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[f64]; 2] = [&[3.0, 1.0], &[-f64::NAN]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3.0, 1.0, -NaN].
/// assert_eq!(dash::max(ctx, &a.slice(..2))?, Some(3.0));
/// assert!(dash::max(ctx, &a)?.unwrap().is_nan());
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn max<R: GlobalRange<Item: Number>>(ctx: &Context, range: &R) -> Result<Option<R::Item>> {
    let _timed = ctx.stopwatch("max");
    let greatest = extreme::<true, _, _>(ctx, ("max", KeyType::of::<R::Item>()), range, key_for_max)?;
    Ok(greatest.map(|(_, number)| number))
}

/// The index and the value of the least element, or `None` if the range is empty. Collective.
///
/// A tie goes to the lowest index. If there are NaNs, of either sign, the result is the first of them, as in NumPy's
/// `argmin`. To pass over them, give [`min_element_by_key`] the key `(x.is_nan(), x)`.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::min_element(ctx, &a)?, Some((1, 1)));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn min_element<R: GlobalRange<Item: Ordered>>(ctx: &Context, range: &R) -> Result<Option<(R::Index, R::Item)>> {
    let _timed = ctx.stopwatch("min_element");
    extreme::<false, _, _>(ctx, ("min_element", KeyType::of::<R::Item>()), range, key_for_min)
}

/// As [`min_element`], for the greatest. Collective. A tie still goes to the lowest index, and the first NaN wins.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::max_element(ctx, &a)?, Some((4, 5)));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn max_element<R: GlobalRange<Item: Ordered>>(ctx: &Context, range: &R) -> Result<Option<(R::Index, R::Item)>> {
    let _timed = ctx.stopwatch("max_element");
    extreme::<true, _, _>(ctx, ("max_element", KeyType::of::<R::Item>()), range, key_for_max)
}

/// As [`min_element`], comparing `key` of each element. Collective. `key` may be called more than once on an element.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::min_element_by_key(ctx, &a, |&x| (f64::from(x) - 3.9).abs())?, Some((2, 4)));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn min_element_by_key<R: GlobalRange, K: Ordered>(
    ctx: &Context,
    range: &R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<Option<(R::Index, R::Item)>> {
    let _timed = ctx.stopwatch("min_element_by_key");
    extreme::<false, _, _>(ctx, ("min_element_by_key", KeyType::of::<K>()), range, |element| key_for_min(&key(element)))
}

/// As [`max_element`], comparing `key` of each element. Collective. `key` may be called more than once on an element.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::max_element_by_key(ctx, &a, |&x| x % 4)?, Some((0, 3)));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn max_element_by_key<R: GlobalRange, K: Ordered>(
    ctx: &Context,
    range: &R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<Option<(R::Index, R::Item)>> {
    let _timed = ctx.stopwatch("max_element_by_key");
    extreme::<true, _, _>(ctx, ("max_element_by_key", KeyType::of::<K>()), range, |element| key_for_max(&key(element)))
}

/// The key by which a NaN is the least value.
#[inline]
fn key_for_min<T: Ordered>(value: &T) -> T::Key {
    value.key_with_nans(End::First)
}

/// The key by which a NaN is the greatest value.
#[inline]
fn key_for_max<T: Ordered>(value: &T) -> T::Key {
    value.key_with_nans(End::Last)
}

/// An element with its position.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Located<T> {
    position: usize,
    element: T,
}

#[track_caller]
fn extreme<const GREATEST: bool, R: GlobalRange, K: Ord + Copy>(
    ctx: &Context,
    (name, key_type): (&'static str, KeyType),
    range: &R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<Option<(R::Index, R::Item)>> {
    let (range, storage) = range.parts();
    let order = |a: &R::Item, b: &R::Item| if GREATEST { key(b).cmp(&key(a)) } else { key(a).cmp(&key(b)) };
    let first_best = |slice: &[R::Item]| kernels::extreme::<GREATEST, _, _>(slice, &key);
    let local = range.check(ctx).map(|()| local_best(ctx, &range, storage, &first_best, &order));
    let args = [range.arg("range"), key_type.arg()];
    let best = across_units(ctx, &Call::new(name, &args), local, &|a, b| {
        if order(&{ b.element }, &{ a.element }).then({ b.position }.cmp(&{ a.position })).is_lt() {
            *a = *b;
        }
    })?;
    Ok(best.first().map(|best| (range.index(best.position), best.element)))
}

/// This unit's first element in `order`, if it has any.
fn local_best<T: Element>(
    ctx: &Context,
    range: &Descriptor<'_>,
    storage: &[T],
    first_best: &(impl Fn(&[T]) -> Option<usize> + Sync),
    order: &(impl Fn(&T, &T) -> Ordering + Sync),
) -> Vec<Located<T>> {
    fn better<'a, T>(order: impl Fn(&T, &T) -> Ordering, a: (usize, &'a T), later: (usize, &'a T)) -> (usize, &'a T) {
        if order(later.1, a.1).is_lt() { later } else { a }
    }
    let (elements, len) = (Operand::own(range, storage), range.layout.local_len());
    let leaf = |ranks| {
        let bests = elements.slices(ranks).filter_map(|(rank, slice)| first_best(slice).map(|n| (rank + n, &slice[n])));
        bests.reduce(|a, b| better(order, a, b))
    };
    let join = |a: Option<_>, b| a.into_iter().chain(b).reduce(|a, b| better(order, a, b));
    let Some((rank, &element)) = Split::anywhere(ctx, len, len).fold(&leaf, &join) else { return Vec::new() };
    vec![Located { position: range.layout.run(rank).position, element }]
}
