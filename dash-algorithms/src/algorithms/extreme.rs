//! The least and the greatest element.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, EnterExt};
use dart::{Call, Context, Result};

use crate::argument::KeyType;
use crate::local::kernels;
use crate::local::split::{Split, serially};
use crate::number::Number;
use crate::operand::Operand;
use crate::ordered::{End, Ordered};
use crate::payload::across_units;
use crate::payload::witnesses::{Chooser, probe_with_pairs, tolerance_for};
use crate::range::{Descriptor, Element, GlobalRange};

/// The least number, or `None` if the range is empty. If there is a NaN, of either sign, the result
/// is NaN, as in NumPy. Collective.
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
    let _entered = ctx.enter("min");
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
    let _entered = ctx.enter("max");
    let greatest =
        extreme::<true, _, _>(ctx, ("max", KeyType::of::<R::Item>()), range, key_for_max)?;
    Ok(greatest.map(|(_, number)| number))
}

/// The index and the value of the least element, or `None` if the range is empty. Collective.
///
/// A tie goes to the lowest index. If there are NaNs, of either sign, the result is the first of
/// them, as in NumPy's `argmin`. To pass over them, give [`min_element_by_key`] the key
/// `(x.is_nan(), x)`.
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
pub fn min_element<R: GlobalRange<Item: Ordered>>(
    ctx: &Context,
    range: &R,
) -> Result<Option<(R::Index, R::Item)>> {
    let _entered = ctx.enter("min_element");
    extreme::<false, _, _>(
        ctx,
        ("min_element", KeyType::of::<R::Item>()),
        range,
        key_for_min,
    )
}

/// As [`min_element`], for the greatest. Collective. A tie still goes to the lowest index, and the
/// first NaN wins.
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
pub fn max_element<R: GlobalRange<Item: Ordered>>(
    ctx: &Context,
    range: &R,
) -> Result<Option<(R::Index, R::Item)>> {
    let _entered = ctx.enter("max_element");
    extreme::<true, _, _>(
        ctx,
        ("max_element", KeyType::of::<R::Item>()),
        range,
        key_for_max,
    )
}

/// As [`min_element`], comparing `key` of each element. Collective. `key` may be called more than
/// once on an element.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(
///     dash::min_element_by_key(ctx, &a, |&x| (f64::from(x) - 3.9).abs())?,
///     Some((2, 4))
/// );
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn min_element_by_key<R: GlobalRange, K: Ordered>(
    ctx: &Context,
    range: &R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<Option<(R::Index, R::Item)>> {
    let _entered = ctx.enter("min_element_by_key");
    extreme_by_key::<false, _, _>(ctx, "min_element_by_key", range, key)
}

/// As [`max_element`], comparing `key` of each element. Collective. `key` may be called more than
/// once on an element.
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
    let _entered = ctx.enter("max_element_by_key");
    extreme_by_key::<true, _, _>(ctx, "max_element_by_key", range, key)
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

/// For a key that is not the program's, and so needs no witnesses.
#[track_caller]
fn extreme<const GREATEST: bool, R: GlobalRange, K: Ord + Copy>(
    ctx: &Context,
    (name, key_type): (&'static str, KeyType),
    range: &R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<Option<(R::Index, R::Item)>> {
    let (range, storage) = range.parts();
    let local = range
        .check(ctx)
        .map(|()| best_of_this_unit::<GREATEST, _, _>(ctx, &range, storage, &key));
    let args = [range.arg("range"), key_type.arg()];
    let best = best_of_all::<GREATEST, _, _>(ctx, &Call::new(name, &args), local, &key)?;
    Ok(best
        .first()
        .map(|best| (range.index(best.position), best.element)))
}

#[track_caller]
fn extreme_by_key<const GREATEST: bool, R: GlobalRange, K: Ordered>(
    ctx: &Context,
    name: &'static str,
    range: &R,
    key_of: impl Fn(&R::Item) -> K + Sync,
) -> Result<Option<(R::Index, R::Item)>> {
    let (range, storage) = range.parts();
    let key = |element: &R::Item| {
        if GREATEST {
            key_for_max(&key_of(element))
        } else {
            key_for_min(&key_of(element))
        }
    };
    let local = range
        .check(ctx)
        .map(|()| best_of_this_unit::<GREATEST, _, _>(ctx, &range, storage, &key));

    // A key that is a number can travel itself. Of any other only the order can, in steps that no
    // tolerance spans.
    let probe = probe_with_pairs(
        |element| key_of(element).radix(),
        |a, b| Some((key(a).cmp(&key(b)) as u64) << 32),
    );
    let mut chooser = Chooser::new(ctx, &range, storage, &probe);
    chooser.witnesses.tolerate(tolerance_for::<K>());
    if let Ok([best]) = local.as_deref()
        && chooser.witnesses.are_wanted()
    {
        let rank = range.layout.rank_of(best.position);
        if serially(ctx, || key_of(&{ best.element }).radix().is_some()) {
            chooser.add_samples();
            chooser.add_with_neighbour(rank);
        } else {
            chooser.add_rivals(rank);
        }
    }
    let key_type = KeyType::of::<K>();
    let args = [range.arg("range"), key_type.arg()];
    let call = Call::new(name, &args).with_witnesses(&chooser.witnesses);
    let best = best_of_all::<GREATEST, _, _>(ctx, &call, local, &key)?;
    Ok(best
        .first()
        .map(|best| (range.index(best.position), best.element)))
}

/// `Less` if `a` is the better element.
#[inline]
fn order<const GREATEST: bool, T, K: Ord>(key: impl Fn(&T) -> K, a: &T, b: &T) -> Ordering {
    if GREATEST {
        key(b).cmp(&key(a))
    } else {
        key(a).cmp(&key(b))
    }
}

/// This unit's first best element, if it has any.
fn best_of_this_unit<const GREATEST: bool, T: Element, K: Ord + Copy>(
    ctx: &Context,
    range: &Descriptor<'_>,
    storage: &[T],
    key: &(impl Fn(&T) -> K + Sync),
) -> Vec<Located<T>> {
    fn better<'a, T>(
        order: impl Fn(&T, &T) -> Ordering,
        a: (usize, &'a T),
        later: (usize, &'a T),
    ) -> (usize, &'a T) {
        if order(later.1, a.1).is_lt() {
            later
        } else {
            a
        }
    }
    let order = |a: &T, b: &T| order::<GREATEST, _, _>(key, a, b);
    let first_best = |slice: &[T]| kernels::extreme::<GREATEST, _, _>(slice, key);
    let elements = Operand::own(range, storage);
    let len = range.layout.local_len();
    let leaf = |ranks| {
        let bests = elements
            .slices(ranks)
            .filter_map(|(rank, slice)| first_best(slice).map(|n| (rank + n, &slice[n])));
        bests.reduce(|a, b| better(order, a, b))
    };
    let join = |a: Option<_>, b| a.into_iter().chain(b).reduce(|a, b| better(order, a, b));
    let Some((rank, &element)) = Split::anywhere(ctx, len, len).fold(&leaf, &join) else {
        return Vec::new();
    };
    vec![Located {
        position: range.layout.run(rank).position,
        element,
    }]
}

/// Collective.
fn best_of_all<const GREATEST: bool, T: Element, K: Ord>(
    ctx: &Context,
    call: &Call<'_>,
    local: Result<Vec<Located<T>>>,
    key: &(impl Fn(&T) -> K + Sync),
) -> Result<Vec<Located<T>>> {
    across_units(ctx, call, local, &|a, b| {
        let by_key = order::<GREATEST, _, _>(key, &{ b.element }, &{ a.element });
        if by_key.then({ b.position }.cmp(&{ a.position })).is_lt() {
            *a = *b;
        }
    })
}
