//! Reductions that keep the order of the elements.

use std::convert::Infallible;
use std::fmt::Debug;
use std::ops::Range;

use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Error};

use crate::argument::Value;
use crate::fallible::{agree, announce};
use crate::layout::Layout;
use crate::local::simd::widest;
use crate::local::split::{LEAF, Split, serially};
use crate::local::total::{Combine, Total};
use crate::operand::Operand;
use crate::payload::across_units;
use crate::payload::witnesses::{Chooser, number_of, probe_with_pairs, tolerance_for};
use crate::range::{Element, GlobalRange};
use crate::redistribute::by_position::Addressing;
use crate::redistribute::by_position::Mover;
use crate::redistribute::rounds::{RoundBatch, Rounds, window_for};
use crate::segments::{Lists, Segments, typical_len};
use crate::stretches::Stretches;

/// How many values are combined one by one before they join a pairwise total: one to start from,
/// and then a multiple of any vector width.
const IN_A_ROW: usize = 1 + 512;

/// Combines `init` and then all elements, in index order, with `op`. Collective.
///
/// `op` must be associative but need not commute, and `init` is used once. Every unit gets the same
/// bits, whatever the policy and the number of threads. An `init` whose bits differ between units
/// is a [`Mismatch`](dart::ErrorKind::Mismatch).
///
/// Elements are grouped pairwise, so sums of floats are accurate on any pattern. Any stretch of
/// them may be combined first, so add integers with [`sum`](crate::algorithms::sum), which is exact
/// or an error.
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
    mut init: R::Item,
    op: impl Fn(R::Item, R::Item) -> R::Item + Sync,
) -> dart::Result<R::Item> {
    let _entered = ctx.enter("reduce");
    fold::<_, _, Error>(ctx, "reduce", range, &mut init, |&element| Ok(element), op)?;
    Ok(init)
}

/// [`reduce`] over `map` of each element. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(
///     dash::transform_reduce(ctx, &a, 0, |&x| i64::from(x * x), |x, y| x + y)?,
///     52
/// );
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn transform_reduce<R: GlobalRange, U: Element>(
    ctx: &Context,
    range: &R,
    mut init: U,
    map: impl Fn(&R::Item) -> U + Sync,
    op: impl Fn(U, U) -> U + Sync,
) -> dart::Result<U> {
    let _entered = ctx.enter("transform_reduce");
    fold::<_, _, Error>(
        ctx,
        "transform_reduce",
        range,
        &mut init,
        move |element| Ok(map(element)),
        op,
    )?;
    Ok(init)
}

/// [`transform_reduce`] with a `map` that may fail. Collective; an error on one unit is an error on
/// all.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let unsigned = |&x: &i32| u32::try_from(x).map_err(dash::Error::other);
/// assert_eq!(
///     dash::try_transform_reduce(ctx, &a, 0, unsigned, |x, y| x | y)?,
///     7
/// );
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn try_transform_reduce<R: GlobalRange, U: Element, E: From<Error> + Debug + Send>(
    ctx: &Context,
    range: &R,
    mut init: U,
    map: impl Fn(&R::Item) -> Result<U, E> + Sync,
    op: impl Fn(U, U) -> U + Sync,
) -> Result<U, E> {
    let _entered = ctx.enter("try_transform_reduce");
    fold(ctx, "try_transform_reduce", range, &mut init, map, op)?;
    Ok(init)
}

/// Combines `total`, which starts as the initial value, with all elements.
#[track_caller]
fn fold<R: GlobalRange, U: Element, E: From<Error> + Debug + Send>(
    ctx: &Context,
    name: &'static str,
    range: &R,
    total: &mut U,
    map: impl Fn(&R::Item) -> Result<U, E> + Sync,
    op: impl Fn(U, U) -> U + Sync,
) -> Result<(), E> {
    let ((range, storage), init) = (range.parts(), Value::of(total));
    let args = [
        range.arg("range"),
        Arg::of_type::<U>(),
        init.arg("initial value"),
    ];
    let call = Call::new(name, &args);
    if let Err(error) = range.check(ctx) {
        call.check(ctx, Err(error))?;
    }
    let elements = Operand::own(&range, storage);
    let reduction = Reduction {
        ctx,
        call: &call,
        layout: range.layout,
        op: &|left, right| *left = op(*left, *right),
        push_elements: &|ranks, total, combine| {
            elements
                .slices(ranks)
                .try_for_each(|(_, slice)| push_slice(total, slice, &map, &op, combine))
        },
        push_values: &|values, total, combine| {
            let Ok(()) = push_slice(
                total,
                values,
                &|&value| Ok::<_, Infallible>(value),
                &op,
                combine,
            );
        },
        map: &|rank, values| {
            for (first, slice) in elements.slices(rank..rank + values.len()) {
                for (value, element) in values[first - rank..].iter_mut().zip(slice) {
                    *value = map(element)?;
                }
            }
            Ok(())
        },
    };
    let local = reduction.total_of_this_unit()?;

    let value_of = |element: &R::Item| number_of(&map(element).ok()?);
    let probe = probe_with_pairs(value_of, |a, b| number_of(&op(map(a).ok()?, map(b).ok()?)));
    let mut chooser = Chooser::new(ctx, &range, storage, &probe);
    chooser.witnesses.tolerate(tolerance_for::<U>());
    if let Ok(own) = &local {
        // Values that change the total are worth a search, unless `map` captures nothing that could
        // tell queries apart.
        let is_total = |value| {
            range.layout.is_in_unit_order() && own.first().and_then(number_of) == Some(value)
        };
        chooser.add_values(value_of, |common| {
            size_of_val(&map) > 0 && !is_total(common)
        });
        chooser.add_pairs();
    }
    let call = call.with_witnesses(&chooser.witnesses);
    if let [all] = &announce(ctx, local, |local| {
        across_units(ctx, &call, local, reduction.op)
    })?[..]
    {
        serially(ctx, || *total = op(*total, *all));
    }
    Ok(())
}

#[inline]
fn push_slice<T, U: Copy, E>(
    total: &mut Total<U>,
    slice: &[T],
    map: &impl Fn(&T) -> Result<U, E>,
    op: &impl Fn(U, U) -> U,
    combine: Combine<'_, U>,
) -> Result<(), E> {
    widest(
        #[inline(always)]
        || {
            for row in slice.chunks(IN_A_ROW) {
                let mut partial = map(&row[0])?;
                for element in &row[1..] {
                    partial = op(partial, map(element)?);
                }
                total.push(&partial, combine);
            }
            Ok(())
        },
    )
}

type PushElements<'a, U, E> =
    &'a (dyn Fn(Range<usize>, &mut Total<U>, Combine<'_, U>) -> Result<(), E> + Sync);
type PushValues<'a, U> = &'a (dyn Fn(&[U], &mut Total<U>, Combine<'_, U>) + Sync);
type Map<'a, U, E> = &'a (dyn Fn(usize, &mut [U]) -> Result<(), E> + Sync);

/// A reduction, with the loops that are compiled for its closures. An element is always mapped by
/// its owner, since `map` may capture what only that unit has.
struct Reduction<'a, U, E> {
    ctx: &'a Context,
    call: &'a Call<'a>,
    layout: &'a dyn Layout,
    op: Combine<'a, U>,
    /// Maps the elements with these ranks, and adds them to a total.
    push_elements: PushElements<'a, U, E>,
    /// Adds values that are mapped already.
    push_values: PushValues<'a, U>,
    /// Maps the elements from a rank on.
    map: Map<'a, U, E>,
}

impl<U: Element, E: From<Error> + Debug + Send> Reduction<'_, U, E> {
    /// The total of this unit's stripe, or nothing if that is empty. Collective. All units have the
    /// outer error, and only this one knows of the inner.
    fn total_of_this_unit(&self) -> Result<Result<Vec<U>, E>, E> {
        let &Self {
            ctx,
            layout,
            op,
            push_elements,
            ..
        } = self;
        let local = if layout.is_in_unit_order() {
            self.in_tree(layout.local_len(), &|ranks, total| {
                push_elements(ranks, total, op)
            })
        } else if layout.cycle().is_some() {
            Ok(self.stripe_from_values()?)
        } else {
            Ok(self.stripe_from_segments()?)
        };
        Ok(local.map(|total| serially(ctx, || total.into_vec(op))))
    }

    /// The total of what `push` makes of `0..len`, on the unit's threads.
    fn in_tree(
        &self,
        len: usize,
        push: &(impl Fn(Range<usize>, &mut Total<U>) -> Result<(), E> + Sync),
    ) -> Result<Total<U>, E> {
        let op = self.op;
        let leaf = |items| {
            let mut total = Total::new();
            push(items, &mut total).map(|()| total)
        };
        // Short ranges get short leaves, so that a few costly elements can still be shared among
        // threads.
        let split = Split::fixed(self.ctx, len, (len / 32).clamp(1, LEAF))
            .among(self.layout.local_len().max(len));
        split.fold(&leaf, &|a, b| Ok(a?.join(b?, op)))
    }

    /// The total of this unit's stripe, to which every mapped element travels. On a cyclic layout
    /// that is cheaper than a segment for each. Collective.
    fn stripe_from_values(&self) -> Result<Total<U>, E> {
        let &Self {
            ctx,
            call,
            layout,
            op,
            push_values,
            map,
            ..
        } = self;
        let stripes = Stretches::blocked(layout.len(), ctx.team().size(), ctx.team().unit());
        let mut mover = Mover::new(ctx, Addressing::Slots, Addressing::Slots);
        let mut mapped = Vec::new();
        let mut arrived = Vec::new();
        let mut total = Total::new();
        let mut rounds = Rounds::balanced(ctx, call, &[layout], window_for(size_of::<U>()))?;
        while let Some(round) = rounds.next() {
            let batch = RoundBatch::of(round, layout);
            mapped.resize_with(batch.len(), U::zeroed);
            let split = Split::anywhere(ctx, batch.len(), layout.local_len());
            let outcome = split.write(&mut mapped, &|slot| slot, &|slots, mut part| {
                batch.ranks(slots).try_for_each(|ranks| {
                    let slot = batch.slot(ranks.start);
                    map(ranks.start, part.at(slot..slot + ranks.len()))
                        .map_err(|error| (ranks.start, error))
                })
            });
            self.agree(outcome, &rounds)?;
            arrived.resize_with(round.window(ctx.team().unit()).len(), U::zeroed);
            mover.run(
                ctx,
                call,
                round,
                (layout, &mapped),
                (&stripes, &mut arrived),
            )?;
            let part = self.in_tree(arrived.len(), &|slots, total| {
                push_values(&arrived[slots], total, op);
                Ok(())
            })?;
            serially(ctx, || total.append(part, op));
        }
        Ok(total)
    }

    /// The total of this unit's stripe, to which the total of each segment travels. Collective.
    fn stripe_from_segments(&self) -> Result<Total<U>, E> {
        let &Self {
            ctx,
            call,
            layout,
            op,
            push_elements,
            ..
        } = self;
        let unit = ctx.team().unit();
        let mut total = Total::new();
        let window = window_for(size_of::<U>()) * typical_len(layout, ctx.team().size());
        let mut rounds = Rounds::balanced(ctx, call, &[layout], window)?;
        while let Some(round) = rounds.next() {
            let segments = Segments::interleaved(layout, round);
            let totals_of_block = |block| {
                let (mut totals, mut segment) = (Vec::new(), Total::new());
                for ranks in segments.of_block(block) {
                    segment.clear();
                    push_elements(ranks.clone(), &mut segment, op)
                        .map_err(|error| (ranks.start, error))?;
                    totals.extend_from_slice(segment.settle(op));
                }
                Ok(totals)
            };
            let split = segments.split(ctx, layout.local_len());
            let totals = split.fold(&|blocks| blocks.map(totals_of_block).collect(), &|a, b| {
                let (mut a, b): (Lists<U>, _) = (a?, b?);
                a.extend(b);
                Ok(a)
            });
            let stripe = segments.send_to_stripes(ctx, self.agree(totals, &rounds)?)?;
            serially(ctx, || {
                segments.visit_stripe(unit, &stripe, |_, segment| total.push(segment, op))
            });
        }
        Ok(total)
    }

    /// Fails on all units if a round's closure failed on any. An error comes with its element's
    /// rank. The `later` rounds also hold elements of lower rank, so a unit that failed searches
    /// those for its earliest error. Collective.
    fn agree<A>(&self, outcome: Result<A, (usize, E)>, later: &Rounds) -> Result<A, E> {
        let &Self {
            ctx,
            call,
            layout,
            op,
            push_elements,
            ..
        } = self;
        let earliest = |mut failure: (usize, E)| {
            for ranks in later.clone().flat_map(|round| round.ranks(layout)) {
                if ranks.start < failure.0
                    && let Err(error) = push_elements(ranks.clone(), &mut Total::new(), op)
                {
                    failure = (ranks.start, error);
                }
            }
            failure.1
        };
        agree(
            ctx,
            call,
            outcome.map_err(|failure| serially(ctx, || earliest(failure))),
        )
    }
}
