//! Searches. They allocate no segment, and stop early across threads and across units.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use dart::internal::{CallExt, EnterExt, Probe};
use dart::{Call, Context, Error, Pending, Result};

use crate::argument::Value;
use crate::fallible::agree;
use crate::local::kernels;
use crate::local::race::{Goal, NOT_FOUND, Scan, race};
use crate::local::split::{Split, serially};
use crate::operand::{Input, Operand, batches};
use crate::payload::witnesses::{Chooser, probe_of};
use crate::range::{Descriptor, Element, GlobalRange, index_at};

/// The lowest index whose element satisfies `predicate`. Collective.
///
/// The predicate should be pure: it may see an element twice, and elements after the match. On a
/// thread of the program's own it also sees a few of other units' elements, unless the context is
/// [tagged](Context::tagged). If it disagrees with their predicates on those, the call fails with a
/// [`Mismatch`](dart::ErrorKind::Mismatch).
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::find_if(ctx, &a, |&x| x > 3)?, Some(2));
/// assert_eq!(dash::find_if(ctx, &a, |&x| x > 5)?, None);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn find_if<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Sync,
) -> Result<Option<R::Index>> {
    let _entered = ctx.enter("find_if");
    search(ctx, "find_if", Goal::First, range, predicate)
}

/// The lowest index whose element `== value`. Collective.
///
/// If the units' values are not `==` to each other, that is a
/// [`Mismatch`](dart::ErrorKind::Mismatch) on all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::find(ctx, &a.slice(2..), 1)?, Some(3));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn find<R: GlobalRange<Item: PartialEq>>(
    ctx: &Context,
    range: &R,
    value: R::Item,
) -> Result<Option<R::Index>> {
    let _entered = ctx.enter("find");
    let (range, storage) = range.parts();
    let args = [range.arg("range")];
    let call = Call::new("find", &args);
    let elements = Operand::own(&range, storage);
    let scan = |ranks| first_match(&elements, ranks, &|element: &R::Item| *element == value);
    // Equal values may have different bits, as 0.0 and -0.0 do, so the value cannot be a header
    // argument. Its hash is reduced with the position instead. If the hashes differ that gives 0,
    // and the values are compared with `==`.
    let hash = Value::of(&value).fingerprint() as usize | 1;
    let local = range.check(ctx).map(|()| {
        [
            race::<2>(ctx, &call, range.layout, Goal::First, &scan),
            hash,
        ]
    });
    let [position, hash] = call.reduce(ctx, local, |a, b| {
        [a[0].min(b[0]), if a[1] == b[1] { a[1] } else { 0 }]
    })?;
    if hash == 0 {
        expect_equal_values(ctx, &value)?;
    }
    Ok((position != NOT_FOUND).then(|| range.index(position)))
}

/// Fails on all units unless every `value` finds what unit 0's does. Collective.
#[cold]
fn expect_equal_values<T: Element + PartialEq>(ctx: &Context, value: &T) -> Result<()> {
    let mut first = std::slice::from_ref(value).to_vec();
    ctx.broadcast_slice(0, &mut first)?;
    let finds_nothing = |value: &T| value.ne(value);
    let is_alike = serially(ctx, || {
        first[0] == *value || finds_nothing(&first[0]) && finds_nothing(value)
    });
    let value = Value::of(if is_alike { &first[0] } else { value });
    Call::new("find", &[value.arg("value")]).check(ctx, Ok(()))
}

/// Does this unit's part of [`find_if`], and returns without waiting for the others. Collective.
///
/// The call keeps `predicate`, to test it on the elements that other units send, which any thread
/// may do.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let pending = [4, 5].map(|wanted| dash::find_if_async(ctx, &a, move |&x| x == wanted));
/// let [four, five] = pending;
/// assert_eq!((five.wait()?, four.wait()?), (Some(4), Some(2)));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn find_if_async<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Send + Sync + 'static,
) -> Pending<Option<R::Index>> {
    let _entered = ctx.enter("find_if_async");
    let (range, storage) = range.parts();
    let args = [range.arg("range")];
    let call = Call::new("find_if_async", &args);
    let elements = Operand::own(&range, storage);
    let scan = |ranks| first_match(&elements, ranks, &predicate);
    let local = range
        .check(ctx)
        .map(|()| race::<1>(ctx, &call, range.layout, Goal::First, &scan));
    let layout = range.layout.boxed();
    let probe = probe_of(move |element| Some(predicate(element).into()));
    let mut chooser = Chooser::new(ctx, &range, storage, &probe);
    if let Ok(position) = local {
        chooser.add_end_of_search(position);
    }
    let witnesses = chooser.witnesses.into_list();
    call.reduce_async_with_witnesses(ctx, local, usize::min, witnesses, probe)
        .map(move |position| (position != NOT_FOUND).then(|| index_at(&*layout, position)))
}

/// [`find_if`] with a predicate that may fail. Collective.
///
/// As in a serial loop, an error counts only if it comes before the first match. Then it is an
/// error on every unit.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let is_four = |&x: &i32| {
///     if x == 5 {
///         Err(dash::Error::other("five"))
///     } else {
///         Ok(x == 4)
///     }
/// };
/// assert_eq!(dash::try_find_if(ctx, &a, is_four)?, Some(2));
/// assert!(dash::try_find_if(ctx, &a.slice(3..), is_four).is_err());
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_find_if<R: GlobalRange, E: From<Error> + Debug + Send>(
    ctx: &Context,
    range: &R,
    predicate: impl Fn(&R::Item) -> std::result::Result<bool, E> + Sync,
) -> std::result::Result<Option<R::Index>, E> {
    let _entered = ctx.enter("try_find_if");
    let (range, storage) = range.parts();
    let args = [range.arg("range")];
    let call = Call::new("try_find_if", &args);
    let elements = Operand::own(&range, storage);
    let failures = Mutex::new(Vec::new());
    let scan = |ranks| {
        let mut ranked = elements
            .slices(ranks)
            .flat_map(|(rank, slice)| (rank..).zip(slice));
        let stop = ranked.find(|&(rank, element)| {
            predicate(element).unwrap_or_else(|error| {
                failures
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push((range.layout.run(rank).position, error));
                true
            })
        });
        stop.map(|(rank, _)| rank)
    };
    let probe = probe_of(|element| predicate(element).ok().map(u64::from));
    let first = first_position(ctx, &call, (&range, storage), Goal::First, &scan, &probe)?;
    let failures = failures
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner);
    let failure = failures
        .into_iter()
        .find(|(position, _)| Some(*position) == first);
    agree(
        ctx,
        &call,
        failure.map_or(
            Ok(first.map(|position| range.index(position))),
            |(_, error)| Err(error),
        ),
    )
}

/// Whether some element satisfies `predicate`. Collective; it stops early as [`find_if`] does.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert!(dash::any_of(ctx, &a, |&x| x == 4)?);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn any_of<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Sync,
) -> Result<bool> {
    let _entered = ctx.enter("any_of");
    Ok(search(ctx, "any_of", Goal::Any, range, predicate)?.is_some())
}

/// Whether every element satisfies `predicate`; true of an empty range. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert!(dash::all_of(ctx, &a, |&x| x > 0)?);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn all_of<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Sync,
) -> Result<bool> {
    let _entered = ctx.enter("all_of");
    Ok(search(ctx, "all_of", Goal::Any, range, move |element| {
        !predicate(element)
    })?
    .is_none())
}

/// Whether no element satisfies `predicate`. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert!(dash::none_of(ctx, &a, |&x| x == 2)?);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn none_of<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Sync,
) -> Result<bool> {
    let _entered = ctx.enter("none_of");
    Ok(search(ctx, "none_of", Goal::Any, range, predicate)?.is_none())
}

/// The lowest index of `a` whose element is `!=` the matching one of `b`. Collective.
///
/// The ranges need the same shape. If their patterns differ, all of `b` travels, through bounded
/// buffers.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::mismatch(ctx, &a.slice(1..3), &a.slice(3..))?, Some(2));
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn mismatch<A, B>(ctx: &Context, a: &A, b: &B) -> Result<Option<A::Index>>
where
    A: GlobalRange<Item: PartialEq<B::Item>>,
    B: GlobalRange,
{
    let _entered = ctx.enter("mismatch");
    compare(ctx, "mismatch", Goal::First, a, b)
}

/// Whether all matching elements are `==`. Collective; shapes and patterns are as for [`mismatch`].
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert!(dash::equal(ctx, &a.slice(1..2), &a.slice(3..4))?);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn equal<A, B>(ctx: &Context, a: &A, b: &B) -> Result<bool>
where
    A: GlobalRange<Item: PartialEq<B::Item>>,
    B: GlobalRange,
{
    let _entered = ctx.enter("equal");
    Ok(compare(ctx, "equal", Goal::Any, a, b)?.is_none())
}

#[track_caller]
fn search<R: GlobalRange>(
    ctx: &Context,
    name: &'static str,
    goal: Goal,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Sync,
) -> Result<Option<R::Index>> {
    let (range, storage) = range.parts();
    let args = [range.arg("range")];
    let elements = Operand::own(&range, storage);
    let scan = |ranks| first_match(&elements, ranks, &predicate);
    let probe = probe_of(|element| Some(predicate(element).into()));
    let first = first_position(
        ctx,
        &Call::new(name, &args),
        (&range, storage),
        goal,
        &scan,
        &probe,
    )?;
    Ok(first.map(|position| range.index(position)))
}

#[track_caller]
fn compare<A, B>(
    ctx: &Context,
    name: &'static str,
    goal: Goal,
    a: &A,
    b: &B,
) -> Result<Option<A::Index>>
where
    A: GlobalRange<Item: PartialEq<B::Item>>,
    B: GlobalRange,
{
    let ((a, a_storage), (b, b_storage)) = (a.parts(), b.parts());
    let args = [a.arg("first range"), b.arg("second range")];
    let call = Call::new(name, &args);
    let left = Operand::own(&a, a_storage);
    let mut right = Input::paired(ctx, &call, &a, (&b, b_storage))?;
    let mut first = NOT_FOUND;
    for batch in batches(ctx, &call, a.layout, &[right.travel()])? {
        let right = right.fetch(ctx, &call, &batch)?;
        let scan = |ranks| {
            left.pairs(&right, ranks)
                .find_map(|(rank, a, b)| Some(rank + kernels::position(a, b, |a, b| a != b)?))
        };
        let found = if batch.round.is_none() {
            race::<1>(ctx, &call, a.layout, goal, &scan)
        } else {
            let split = Split::anywhere(ctx, batch.len(), a.layout.local_len());
            let rank = split.fold(&|slots| batch.ranks(slots).find_map(scan), &Option::or);
            rank.map_or(NOT_FOUND, |rank| a.layout.run(rank).position)
        };
        first = first.min(found);
    }
    let position = call.reduce(ctx, Ok(first), usize::min)?;
    Ok((position != NOT_FOUND).then(|| a.index(position)))
}

fn first_match<T: Element>(
    elements: &Operand<'_, T>,
    ranks: Range<usize>,
    predicate: &impl Fn(&T) -> bool,
) -> Option<usize> {
    elements.slices(ranks).find_map(|(rank, slice)| {
        Some(rank + kernels::position(slice, slice, |x, _| predicate(x))?)
    })
}

fn first_position<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    (range, storage): (&Descriptor<'_>, &[T]),
    goal: Goal,
    scan: Scan<'_>,
    probe: Probe<'_>,
) -> Result<Option<usize>> {
    let local = range
        .check(ctx)
        .map(|()| race::<1>(ctx, call, range.layout, goal, scan));
    let mut chooser = Chooser::new(ctx, range, storage, probe);
    if let Ok(position) = local {
        chooser.add_end_of_search(position);
    }
    let position = call
        .with_witnesses(&chooser.witnesses)
        .reduce(ctx, local, usize::min)?;
    Ok((position != NOT_FOUND).then_some(position))
}
