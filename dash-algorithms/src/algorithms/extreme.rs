//! The least and the greatest element.

use std::cmp::Ordering;

use dart::{Call, Context, Result};

use crate::local::kernels;
use crate::local::split::Split;
use crate::operand::Operand;
use crate::ordered::Ordered;
use crate::payload::{Located, join};
use crate::range::GlobalRange;

/// The index and the value of the least element, or `None` if the range is empty. Collective.
///
/// A tie goes to the lowest index. Floats are compared in their total order; see [`Ordered`].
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
    extreme::<false, _, _>(ctx, range, Ordered::key)
}

/// As [`min_element`], for the greatest. Collective. A tie still goes to the lowest index.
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
    extreme::<true, _, _>(ctx, range, Ordered::key)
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
    extreme::<false, _, _>(ctx, range, |element| key(element).key())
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
    extreme::<true, _, _>(ctx, range, |element| key(element).key())
}

#[track_caller]
fn extreme<const GREATEST: bool, R: GlobalRange, K: Ord + Copy + Send>(
    ctx: &Context,
    range: &R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<Option<(R::Index, R::Item)>> {
    let (range, storage) = range.parts();
    let precedes = |a: (K, usize), b: (K, usize)| {
        let by_key = if GREATEST { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) };
        by_key.then(a.1.cmp(&b.1)) == Ordering::Less
    };
    let better = |a, b| if precedes(b, a) { b } else { a };
    let local = range.check(ctx).map(|()| {
        let elements = Operand::own(&range, storage);
        let leaf = |ranks| {
            let candidates = elements.slices(ranks).filter_map(|(rank, slice)| {
                kernels::extreme::<GREATEST, _, _>(slice, &key).map(|(key, offset)| (key, rank + offset))
            });
            candidates.reduce(better)
        };
        let best = Split::anywhere(ctx, range.layout.local_len()).fold(&leaf, &|a, b| join(a, b, better));
        Located::new(best.map(|(_, rank)| range.layout.run(rank)).map(|run| (run.position, storage[run.offset])))
    });
    let args = [range.arg("range")];
    let best = Call::new(if GREATEST { "max_element" } else { "min_element" }, &args).reduce(ctx, local, |a, b| {
        Located::new(join(a.get(), b.get(), |a, b| if precedes((key(&b.1), b.0), (key(&a.1), a.0)) { b } else { a }))
    })?;
    Ok(best.get().map(|(position, element)| (range.index(position), element)))
}
