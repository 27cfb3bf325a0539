//! Prefix reductions.

use std::convert::Infallible;

use dart::{Call, Context, Result};

use crate::buffer::zeroed;
use crate::fallible::checked;
use crate::layout::Layout;
use crate::local::split::serially;
use crate::operand::Operand;
use crate::payload::{Maybe, join};
use crate::range::{Element, GlobalRange, GlobalRangeMut};
use crate::redistribute::redistribute;
use crate::segments::{PerSegment, Segments, blocked_if_cyclic};

/// Sets each element of `output` to the reduction of `input` up to and including the matching element. Collective.
///
/// `op` must be associative but need not commute. The ranges need the same shape, and more than one axis is scanned in
/// row-major order. If their patterns differ or are cyclic, each unit buffers its share.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut sums = dash::Array::<i32>::new(ctx.team(), "sums", 5)?;
/// dash::inclusive_scan(ctx, &a, &mut sums, |x, y| x + y)?;
/// assert_eq!(sums.to_vec(ctx)?, [3, 4, 8, 9, 14]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn inclusive_scan<T: Element>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    output: &mut impl GlobalRangeMut<Item = T>,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    scan(ctx, input, output, None, op)
}

/// Sets each element of `output` to the reduction of `init` and of `input` before the matching element. Collective;
/// otherwise as [`inclusive_scan`].
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut starts = dash::Array::<i32>::new(ctx.team(), "starts", 5)?;
/// dash::exclusive_scan(ctx, &a, &mut starts, 100, |x, y| x + y)?;
/// assert_eq!(starts.to_vec(ctx)?, [100, 103, 104, 108, 109]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn exclusive_scan<T: Element>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    output: &mut impl GlobalRangeMut<Item = T>,
    init: T,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    scan(ctx, input, output, Some(init), op)
}

/// The scan is exclusive if there is an `init`.
#[track_caller]
fn scan<T: Element>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    output: &mut impl GlobalRangeMut<Item = T>,
    init: Option<T>,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let ((input, source), (output, target)) = (input.parts(), output.parts_mut());
    let args = [input.arg("input"), output.arg("output")];
    let call = Call::new(if init.is_some() { "exclusive_scan" } else { "inclusive_scan" }, &args);
    call.check(ctx, input.check_with(ctx, &output))?;
    let Some(blocked) = blocked_if_cyclic(ctx, output.layout) else {
        let input = Operand::aligned(ctx, &call, (&input, source), output.layout)?;
        return scan_segments(ctx, &call, &input, (output.layout, target), init, &op);
    };
    let mut scanned = checked(ctx, &call, zeroed(blocked.local_len(), output.id))?;
    let input = Operand::aligned(ctx, &call, (&input, source), &blocked)?;
    scan_segments(ctx, &call, &input, (&blocked, &mut scanned), init, &op)?;
    redistribute(ctx, &call, &blocked, &scanned, output.layout, target)
}

/// Totals each segment, turns the totals into what precedes each segment, then scans the segments independently.
fn scan_segments<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    input: &Operand<'_, T>,
    (layout, target): (&dyn Layout, &mut [T]),
    init: Option<T>,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let segments = Segments::new(layout, ctx.team().size());

    let Ok(mut carries) = segments.totals(ctx, &|ranks| {
        let totals = input.slices(ranks).filter_map(|(_, slice)| slice.iter().copied().reduce(&op));
        Ok::<_, Infallible>(totals.reduce(&op).expect("a segment is not empty"))
    });
    call.scope(ctx, || carry(ctx, &segments, layout.is_in_unit_order(), &mut carries, init, &op))?;

    let offset_of = |block: usize| layout.span(segments.blocks[block].start).start;
    let Ok(()) = segments.split(ctx).write(target, &offset_of, &|blocks, mut part| {
        for (ranks, &carry) in blocks.flat_map(|block| segments.of_block(block).zip(&carries[block])) {
            let run = layout.run(ranks.start);
            let mut carry = (init.is_some() || run.position > 0).then_some(carry);
            for (rank, slice) in input.slices(ranks.clone()) {
                let offset = run.offset + rank - ranks.start;
                carry = Some(scan_slice(slice, part.at(offset..offset + slice.len()), carry, init.is_some(), &op));
            }
        }
        Ok::<_, Infallible>(())
    });
    Ok(())
}

/// Scans a slice that is not empty, and returns the carry for the next.
#[inline]
fn scan_slice<T: Copy>(input: &[T], output: &mut [T], carry: Option<T>, exclusive: bool, op: impl Fn(T, T) -> T) -> T {
    let (mut total, done) = carry.map_or((input[0], 1), |carry| (carry, 0));
    output[0] = total;
    for (out, &element) in output.iter_mut().zip(input).skip(done) {
        let before = total;
        total = op(total, element);
        *out = if exclusive { before } else { total };
    }
    total
}

/// Replaces each segment's total by the reduction of `init` and all earlier segments. Collective.
fn carry<T: Element>(
    ctx: &Context,
    segments: &Segments<'_>,
    is_in_unit_order: bool,
    totals: &mut PerSegment<T>,
    init: Option<T>,
    op: &(dyn Fn(T, T) -> T + Sync),
) -> Result<()> {
    if is_in_unit_order {
        return carry_along(ctx, init, op, &mut |visit| totals.iter_mut().flatten().for_each(visit));
    }
    let (unit, mut stripe) = (ctx.team().unit(), segments.send_to_stripes(ctx, totals)?);
    carry_along(ctx, init, op, &mut |visit| segments.visit_stripe(unit, &mut stripe, visit))?;
    segments.fetch_from_stripes(ctx, &stripe, totals)
}

type Walk<'a, T> = &'a mut (dyn FnMut(&mut dyn FnMut(&mut T)) + Send);

/// An exclusive scan in place over the values that each unit's `walk` visits, in unit order. Without an `init` the very
/// first value is left alone.
fn carry_along<T: Element>(
    ctx: &Context,
    init: Option<T>,
    op: &(dyn Fn(T, T) -> T + Sync),
    walk: Walk<'_, T>,
) -> Result<()> {
    let mut ours = None;
    serially(ctx, || walk(&mut |total| ours = join(ours, Some(*total), op)));
    let lower = ctx.exclusive_scan(Maybe::new(ours), |a, b| a.join(b, op))?.and_then(Maybe::get);
    serially(ctx, || {
        let mut carry = join(init, lower, op);
        walk(&mut |total| {
            let next = join(carry, Some(*total), op);
            *total = carry.unwrap_or(*total);
            carry = next;
        });
    });
    Ok(())
}
