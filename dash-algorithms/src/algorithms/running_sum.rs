//! Scans that add, and know when integers overflow.
//!
//! The scan itself wraps, which leaves every sum that fits exact. A second pass looks for a step
//! from one sum to the next that has wrapped. The first sum that does not fit is the first such
//! step.

use dart::internal::EnterExt;
use dart::{Call, Context, Result};

use super::scan::scan;
use crate::integer::overflow;
use crate::local::kernels;
use crate::local::split::Split;
use crate::number::Number;
use crate::operand::{Input, Operand, batches};
use crate::range::{GlobalRange, GlobalRangeMut};

/// Sets each element of `output` to the sum of `input` up to and including the matching element.
/// Collective.
///
/// It is [`inclusive_scan`](super::inclusive_scan) with `+`, but integers are exact or an error in
/// every build profile. If a sum does not fit, the call fails on all units with
/// [`Overflow`](dart::ErrorKind::Overflow), and leaves sums that have wrapped around.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let a = dash::Array::from_local(ctx, "a", [30u8, 100])?;
///     let mut sums = dash::Array::<u8>::new(ctx.team(), "sums", 4)?;
///     dash::inclusive_sum(ctx, &a.slice(..3), &mut sums.slice_mut(..3))?;
///     assert_eq!(sums.to_vec(ctx)?, [30, 130, 160, 0]);
///     assert_eq!(
///         dash::inclusive_sum(ctx, &a, &mut sums).unwrap_err().kind(),
///         dash::ErrorKind::Overflow
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn inclusive_sum<T: Number>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    output: &mut impl GlobalRangeMut<Item = T>,
) -> Result<()> {
    let _entered = ctx.enter("inclusive_sum");
    scan("inclusive_sum", ctx, input, output, None, wrapping_add)?;
    check_steps("inclusive_sum", ctx, input, output, 0, |&sum, &term| {
        sum.sub_overflows(term)
    })
}

/// Sets each element of `output` to the sum of `input` before the matching element, which turns
/// counts into offsets. Collective; otherwise as [`inclusive_sum`].
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let counts = dash::Array::from_local(ctx, "counts", [30u8, 100])?;
///     let mut starts = dash::Array::<u8>::new(ctx.team(), "starts", 4)?;
///     dash::exclusive_sum(ctx, &counts, &mut starts)?;
///     assert_eq!(starts.to_vec(ctx)?, [0, 30, 130, 160]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn exclusive_sum<T: Number>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    output: &mut impl GlobalRangeMut<Item = T>,
) -> Result<()> {
    let _entered = ctx.enter("exclusive_sum");
    scan(
        "exclusive_sum",
        ctx,
        input,
        output,
        Some(&T::zeroed()),
        wrapping_add,
    )?;
    check_steps("exclusive_sum", ctx, input, output, 1, |&sum, &term| {
        sum.add_and_overflow(term).1
    })
}

#[inline]
fn wrapping_add<T: Number>(a: T, b: T) -> T {
    a.add_and_overflow(b).0
}

/// Fails on all units if a sum and its matching term show that the sum `ahead` places further on
/// has wrapped. Collective for integers.
#[track_caller]
fn check_steps<T: Number, O: GlobalRange<Item = T>>(
    name: &'static str,
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    output: &O,
    ahead: usize,
    has_wrapped: impl Fn(&T, &T) -> bool + Sync,
) -> Result<()> {
    if !T::IS_INTEGER {
        return Ok(());
    }
    const NOWHERE: usize = usize::MAX;
    let call = Call::new(name, &[]);
    let (input, terms) = input.parts();
    let (output, sums) = output.parts();
    let layout = output.layout;
    let sums = Operand::own(&output, sums);
    let mut terms = Input::new(ctx, (&input, terms), layout);

    let mut first = NOWHERE;
    for batch in batches(ctx, &call, layout, &[terms.travel()])? {
        let terms = terms.fetch(ctx, &call, &batch)?;
        let leaf = |slots| {
            let mut pairs = batch
                .ranks(slots)
                .flat_map(|ranks| sums.pairs(&terms, ranks));
            let rank = pairs.find_map(|(rank, sums, terms)| {
                Some(rank + kernels::position(sums, terms, &has_wrapped)?)
            });
            rank.map_or(NOWHERE, |rank| layout.run(rank).position + ahead)
        };
        first = first
            .min(Split::anywhere(ctx, batch.len(), layout.local_len()).fold(&leaf, &usize::min));
    }
    let first = call.reduce(ctx, Ok(first), usize::min)?;
    if first >= layout.len() {
        return Ok(());
    }
    let index: O::Index = output.index(first);
    Err(overflow::<T>(format_args!(
        "{output}: the sum at {index:?}"
    )))
}
