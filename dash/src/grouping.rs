//! Algorithms that size their own results: filters, distinct elements, and reductions by key.

use dart::internal::EnterExt;
use dart::{AllocId, Arg, Call, Context, Result, fingerprint};
use dash_algorithms::internal::{
    DescriptorExt, Layout, Matches, Stretches, check_operation, counted, redistribute,
    reduced_by_key,
};
use dash_algorithms::{Descriptor, Element, GlobalRange, GlobalRangeMut, Ordered};

use crate::array::Array;

/// A new array `id` of the elements that satisfy `predicate`, in row-major order. Collective.
///
/// The result is blocked, wherever the matches lie. A unit needs a bit for each of its elements.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::filter(ctx, "large", &a, |&x| x > 1)?.to_vec(ctx)?, [3, 4, 5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn filter<R: GlobalRange>(
    ctx: &Context,
    id: impl Into<AllocId>,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Sync,
) -> Result<Array<R::Item>> {
    let _entered = ctx.enter("filter");
    let id = id.into();
    let (range, storage) = range.parts();
    let args = [id_arg(&id), range.arg("range")];
    let call = Call::new("filter", &args);
    call.check(ctx, range.check(ctx))?;
    let matches = Matches::of(ctx, &call, (&range, storage), predicate)?;
    array_of_matches(ctx, &call, &id, &matches, (&range, storage))
}

/// As [`filter`], for the elements at which `mask` is true. Collective.
///
/// The mask holds [`Bool`](crate::Bool)s, in the shape of `range` and in any distribution.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut is_even = dash::Array::<dash::Bool>::new(ctx.team(), "is even", 5)?;
/// dash::generate(ctx, &mut is_even, |i| (i % 2 == 0).into())?;
/// assert_eq!(dash::filter_by_mask(ctx, "even", &a, &is_even)?.to_vec(ctx)?, [3, 4, 5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn filter_by_mask<R: GlobalRange>(
    ctx: &Context,
    id: impl Into<AllocId>,
    range: &R,
    mask: &impl GlobalRange<Item: Into<bool>>,
) -> Result<Array<R::Item>> {
    let _entered = ctx.enter("filter_by_mask");
    let id = id.into();
    let (range, storage) = range.parts();
    let (mask, flags) = mask.parts();
    let args = [id_arg(&id), range.arg("range"), mask.arg("mask")];
    let call = Call::new("filter_by_mask", &args);
    let matches = Matches::of_mask(ctx, &call, &range, (&mask, flags))?;
    array_of_matches(ctx, &call, &id, &matches, (&range, storage))
}

/// The distinct elements in rising order, and how often each occurs. Collective.
///
/// The two new arrays are blocked, and have the IDs `(id, "keys")` and `(id, "values")`. All NaNs count
/// as one element, and so do zeros of either sign. It sorts a copy, so every unit does an equal share
/// of the work whatever the elements are.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let (distinct, counts) = dash::unique(ctx, "unique", &a)?;
/// assert_eq!(distinct.to_vec(ctx)?, [1, 3, 4, 5]);
/// assert_eq!(counts.to_vec(ctx)?, [2, 1, 1, 1]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn unique<T: Element + Ordered>(
    ctx: &Context,
    id: impl Into<AllocId>,
    range: &impl GlobalRange<Item = T>,
) -> Result<(Array<T>, Array<usize>)> {
    let _entered = ctx.enter("unique");
    let id = id.into();
    let range = range.parts();
    let args = [id_arg(&id), range.0.arg("range")];
    let call = Call::new("unique", &args);
    let own = counted(ctx, &call, range)?;
    arrays_of(ctx, &call, &id, own)
}

/// As [`unique`] of `keys`, but with `op` over each key's `values` in place of its count. Collective.
///
/// The two ranges have one shape. `op` must be associative, and gets the values in row-major order.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut weights = dash::Array::<f64>::new(ctx.team(), "weights", 5)?;
/// dash::generate(ctx, &mut weights, |i| i as f64)?;
/// let (_, sums) = dash::reduce_by_key(ctx, "sums", &a, &weights, |x, y| x + y)?;
/// assert_eq!(sums.to_vec(ctx)?, [4.0, 0.0, 2.0, 4.0]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn reduce_by_key<K: Element + Ordered, V: Element>(
    ctx: &Context,
    id: impl Into<AllocId>,
    keys: &impl GlobalRange<Item = K>,
    values: &impl GlobalRange<Item = V>,
    op: impl Fn(V, V) -> V + Sync,
) -> Result<(Array<K>, Array<V>)> {
    let _entered = ctx.enter("reduce_by_key");
    let id = id.into();
    let (keys, values) = (keys.parts(), values.parts());
    let args = [id_arg(&id), keys.0.arg("keys"), values.0.arg("values")];
    let call = Call::new("reduce_by_key", &args);
    check_operation(ctx, &call, (&values.0, values.1), values.0.check(ctx), &op)?;
    let own = reduced_by_key(ctx, &call, keys, values, &op)?;
    arrays_of(ctx, &call, &id, own)
}

fn id_arg(id: &AllocId) -> Arg<'_> {
    Arg::shown("ID", fingerprint(id), id)
}

#[track_caller]
fn array_of_matches<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    id: &AllocId,
    matches: &Matches,
    source: (&Descriptor<'_>, &[T]),
) -> Result<Array<T>> {
    let mut array = Array::new(ctx.team(), id, matches.count())?;
    let (to, target) = array.parts_mut();
    matches.copy(ctx, call, source, (to.layout(), target))?;
    Ok(array)
}

#[track_caller]
fn arrays_of<K: Element, V: Element>(
    ctx: &Context,
    call: &Call<'_>,
    id: &AllocId,
    (keys, values): (Vec<K>, Vec<V>),
) -> Result<(Array<K>, Array<V>)> {
    let keys = array_of(ctx, call, &(id, "keys").into(), keys)?;
    Ok((keys, array_of(ctx, call, &(id, "values").into(), values)?))
}

/// A blocked array of each unit's `own` elements, in unit order.
#[track_caller]
fn array_of<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    id: &AllocId,
    own: Vec<T>,
) -> Result<Array<T>> {
    let (found, _) = Stretches::scan(ctx, call, Ok(own.len()), 0)?;
    let mut array = Array::new(ctx.team(), id, found.len())?;
    let (to, target) = array.parts_mut();
    redistribute(ctx, call, &found, &own, to.layout(), target)?;
    Ok(array)
}
