//! Sorts that keep the order of equal elements.

use std::cmp::Ordering;

use crate::range::Element;
use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, EnterExt};
use dart::{Call, Context, Result};

use super::order::{ByComparison, ByKey};
use super::{Check, itself, sort_range};
use crate::argument::KeyType;
use crate::buffer::zeroed;
use crate::layout::Layout;
use crate::ordered::Ordered;
use crate::range::{Descriptor, GlobalRange, GlobalRangeMut};
use crate::redistribute::redistribute;
use crate::stretches::Stretches;

/// As [`sort_by_key`](super::sort_by_key), but elements with equal keys keep their order.
/// Collective.
///
/// So the result does not depend on the distribution, nor on the number of units.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<i32>::new(ctx.team(), "a", 5)?;
///     dash::generate(ctx, &mut a, |i| [2, -1, -2, 1, 0][i])?;
///     dash::stable_sort_by_key(ctx, &mut a, |x| x.abs())?;
///     assert_eq!(a.to_vec(ctx)?, [0, -1, 1, 2, -2]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn stable_sort_by_key<R: GlobalRangeMut, K: Ordered>(
    ctx: &Context,
    range: &mut R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<()> {
    let _entered = ctx.enter("stable_sort_by_key");
    let call = ("stable_sort_by_key", KeyType::of::<K>());
    sort_range(
        call,
        ctx,
        range.parts_mut(),
        &ByKey::<_, true>(key),
        Check::Result,
    )
}

/// As [`sort_by`](super::sort_by), but elements that compare equal keep their order. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<u32>::new(ctx.team(), "a", 4)?;
///     dash::generate(ctx, &mut a, |i| [11, 25, 12, 20][i])?;
///     dash::stable_sort_by(ctx, &mut a, |x, y| (y / 10).cmp(&(x / 10)))?;
///     assert_eq!(a.to_vec(ctx)?, [25, 20, 11, 12]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn stable_sort_by<R: GlobalRangeMut>(
    ctx: &Context,
    range: &mut R,
    compare: impl Fn(&R::Item, &R::Item) -> Ordering + Sync,
) -> Result<()> {
    let _entered = ctx.enter("stable_sort_by");
    let call = ("stable_sort_by", KeyType::of::<R::Item>());
    sort_range(
        call,
        ctx,
        range.parts_mut(),
        &ByComparison::<_, true>(compare),
        Check::Result,
    )
}

/// Fills `order` with the indices of `range`, from that of the least element on. Collective.
///
/// Equal elements come in the order of their indices. The two ranges have one shape, and any
/// distributions. A unit needs two buffers with an element and eight bytes for each of its own.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<f64>::new(ctx.team(), "a", 4)?;
///     let mut order = dash::Array::<usize>::new(ctx.team(), "order", 4)?;
///     dash::generate(ctx, &mut a, |i| [0.5, -1.0, 0.5, 0.0][i])?;
///     dash::argsort(ctx, &a, &mut order)?;
///     assert_eq!(order.to_vec(ctx)?, [1, 3, 0, 2]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn argsort<R: GlobalRange<Item: Ordered>>(
    ctx: &Context,
    range: &R,
    order: &mut impl GlobalRangeMut<Item = R::Index>,
) -> Result<()> {
    let _entered = ctx.enter("argsort");
    argsort_named("argsort", ctx, range, order, itself)
}

/// As [`argsort`], by `key`. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<i32>::new(ctx.team(), "a", 3)?;
///     let mut order = dash::Array::<usize>::new(ctx.team(), "order", 3)?;
///     dash::generate(ctx, &mut a, |i| [-3, 1, 2][i])?;
///     dash::argsort_by_key(ctx, &a, &mut order, |x| x.abs())?;
///     assert_eq!(order.to_vec(ctx)?, [1, 2, 0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn argsort_by_key<R: GlobalRange, K: Ordered>(
    ctx: &Context,
    range: &R,
    order: &mut impl GlobalRangeMut<Item = R::Index>,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<()> {
    let _entered = ctx.enter("argsort_by_key");
    argsort_named("argsort_by_key", ctx, range, order, key)
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Placed<T> {
    element: T,
    position: usize,
}

#[track_caller]
fn argsort_named<R: GlobalRange, K: Ordered>(
    name: &'static str,
    ctx: &Context,
    range: &R,
    order: &mut impl GlobalRangeMut<Item = R::Index>,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<()> {
    let ((range, source), (order, target)) = (range.parts(), order.parts_mut());
    let args = [range.arg("range"), order.arg("order")];
    let len = range.layout.local_len();
    let call = Call::new(name, &args);
    let buffers = range
        .check_with(ctx, &order)
        .and_then(|()| Ok((zeroed(len, range.id)?, zeroed(len, range.id)?)));
    let (mut elements, mut pairs): (_, Vec<Placed<R::Item>>) = call.agree(ctx, buffers)?;
    let (stretches, _) = Stretches::scan(ctx, &call, Ok(len), 0)?;
    redistribute(ctx, &call, range.layout, source, &stretches, &mut elements)?;
    for ((pair, element), position) in pairs
        .iter_mut()
        .zip(elements)
        .zip(stretches.run(0).position..)
    {
        *pair = Placed { element, position };
    }
    let placed = Descriptor {
        layout: &stretches,
        ..range
    };
    sort_stretches(name, ctx, (placed, &mut pairs), |pair| {
        key(&{ pair.element })
    })?;
    let mut indices = call.agree(ctx, zeroed(len, range.id))?;
    indices
        .iter_mut()
        .zip(pairs)
        .for_each(|(index, pair)| *index = range.index(pair.position));
    redistribute(ctx, &call, &stretches, &indices, order.layout, target)
}

/// A stable sort of entries that an algorithm has made for itself. Collective.
#[track_caller]
pub(crate) fn sort_stretches<T: Element, K: Ordered>(
    name: &'static str,
    ctx: &Context,
    parts: (Descriptor<'_>, &mut [T]),
    key: impl Fn(&T) -> K + Sync,
) -> Result<()> {
    sort_range(
        (name, KeyType::of::<K>()),
        ctx,
        parts,
        &ByKey::<_, true>(key),
        Check::Result,
    )
}
