//! Prefix reductions: how the units share the work of `local::prefixes`.

use std::convert::Infallible;

use dart::internal::{CallExt, EnterExt};
use dart::{Call, Context, Result};

use crate::argument::Value;
use crate::layout::Layout;
use crate::local::prefixes::{Carries, Ladder, Scanner, prepend, scan_slice};
use crate::local::split::{Split, serially};
use crate::local::total::combine_last_two;
use crate::operand::{Operand, must_move};
use crate::payload::witnesses::{Chooser, number_of, probe_with_pairs, tolerance_for};
use crate::range::{Descriptor, Element, GlobalRange, GlobalRangeMut};
use crate::redistribute::by_position::Addressing;
use crate::redistribute::by_position::Mover;
use crate::redistribute::redistribute;
use crate::redistribute::rounds::{Round, Rounds, window_for};
use crate::segments::{Lists, Segments, typical_len};
use crate::stretches::Stretches;

/// Sets each element of `output` to the reduction of `input` up to and including the matching
/// element. Collective.
///
/// `op` must be associative but need not commute. The ranges need the same shape, and more than one
/// axis is scanned in row-major order. Buffers are bounded on any pattern.
///
/// Running sums of floats that are not negative never fall, and their error does not build up as a
/// plain loop's does. For that, `op` is called up to four times an element. To add integers, use
/// [`inclusive_sum`](super::inclusive_sum), which checks for overflow.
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
    let _entered = ctx.enter("inclusive_scan");
    scan("inclusive_scan", ctx, input, output, None, op)
}

/// Sets each element of `output` to the reduction of `init` and of `input` before the matching
/// element. Collective; otherwise as [`inclusive_scan`]. An `init` whose bits differ between units
/// is a [`Mismatch`](dart::ErrorKind::Mismatch).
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
    let _entered = ctx.enter("exclusive_scan");
    scan("exclusive_scan", ctx, input, output, Some(&init), op)
}

/// The scan is exclusive if there is an `init`.
#[track_caller]
pub(super) fn scan<T: Element>(
    name: &'static str,
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    output: &mut impl GlobalRangeMut<Item = T>,
    init: Option<&T>,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let ((input, source), (output, target)) = (input.parts(), output.parts_mut());
    let is_exclusive = init.is_some();
    let value = init.map_or(Value::of(&()), Value::of);
    let args = [
        input.arg("input"),
        output.arg("output"),
        value.arg("initial value"),
    ];
    let call = Call::new(name, &args);
    check_operation(
        ctx,
        &call,
        (&input, source),
        input.check_with(ctx, &output),
        &op,
    )?;
    let layout = output.layout;
    let units = ctx.team().size();
    let scanner = Scanner {
        op: &|left, right| *left = op(*left, *right),
        scan_slice: &|total, slice| scan_slice(total, slice, is_exclusive, &op),
        prepend: &|carry, slice| prepend(carry, slice, &op),
        is_exclusive,
        elements: layout.local_len(),
    };
    let scan = Scan {
        ctx,
        call: &call,
        scanner,
        init,
    };
    let has_few_segments =
        || layout.len() / units / typical_len(layout, units) <= 2 * window_for(size_of::<T>());
    if layout.is_in_unit_order() || layout.cycle().is_none() && has_few_segments() {
        scan.in_place((&input, source), (layout, target))
    } else {
        scan.in_stripes((input.layout, source), (layout, target))
    }
}

struct Scan<'a, T> {
    ctx: &'a Context,
    call: &'a Call<'a>,
    scanner: Scanner<'a, T>,
    init: Option<&'a T>,
}

impl<T: Element> Scan<'_, T> {
    /// The output's owners do the work, and only the totals of their segments travel.
    fn in_place(
        &self,
        (input, source): (&Descriptor<'_>, &[T]),
        (layout, target): (&dyn Layout, &mut [T]),
    ) -> Result<()> {
        let Self {
            ctx, call, scanner, ..
        } = self;
        let source = if must_move(ctx, input.layout, layout) {
            redistribute(ctx, call, input.layout, source, layout, target)?;
            None
        } else {
            Some(Operand::own(input, source))
        };
        let unit = ctx.team().unit();
        let mut ladder = Ladder::new();
        let segments = if layout.is_in_unit_order() {
            Segments::in_order(layout, unit)
        } else {
            Segments::interleaved(layout, Round::whole(layout.len(), ctx.team().size()))
        };
        let totals = scanner.scan_segments(ctx, &segments, source.as_ref(), target);
        let carries = if layout.is_in_unit_order() {
            serially(ctx, || ladder.climb_all(&totals, scanner.op))
        } else {
            let stripe = segments.send_to_stripes(ctx, totals)?;
            let mut answers = Carries::new(stripe.len());
            serially(ctx, || {
                segments.visit_stripe(unit, &stripe, |sender, total| {
                    ladder.climb(total, &mut answers, sender, scanner.op)
                });
            });
            let counts = segments.fetch_from_stripes(ctx, answers.counts, |block| {
                segments.of_block(block).count()
            })?;
            let in_block =
                |block: usize| counts[block].iter().map(|&count| usize::from(count)).sum();
            Carries {
                values: segments.fetch_from_stripes(ctx, answers.values, in_block)?,
                counts,
            }
        };
        scanner.add_carries(
            ctx,
            &segments,
            &carries,
            &self.before_stripes(ladder)?,
            target,
        );
        Ok(())
    }

    /// The elements travel to their stripe's unit and back, in rounds. Their owners add what
    /// precedes the stripe.
    fn in_stripes(
        &self,
        (from, source): (&dyn Layout, &[T]),
        (to, target): (&dyn Layout, &mut [T]),
    ) -> Result<()> {
        let Self {
            ctx, call, scanner, ..
        } = self;
        let unit = ctx.team().unit();
        let units = ctx.team().size();
        let stripes = Stretches::blocked(to.len(), units, unit);
        let mut ladder = Ladder::new();
        let mut window = Vec::new();
        let mut there = Mover::new(ctx, Addressing::Offsets(0), Addressing::Slots);
        let mut back = Mover::new(ctx, Addressing::Slots, Addressing::Offsets(0));
        for round in Rounds::balanced(ctx, call, &[from, to], window_for(size_of::<T>()))? {
            window.resize_with(round.window(unit).len(), T::zeroed);
            there.run(ctx, call, round, (from, source), (&stripes, &mut window))?;
            let layout = Stretches::new([window.len()], 0);
            let segments = Segments::in_order(&layout, 0);
            let totals = scanner.scan_segments(ctx, &segments, None, &mut window);
            let carries = serially(ctx, || ladder.climb_all(&totals, scanner.op));
            scanner.add_carries(ctx, &segments, &carries, &vec![Vec::new()], &mut window);
            back.run(ctx, call, round, (&stripes, &window), (to, target))?;
        }
        let whole = Round::whole(to.len(), units);
        for ((positions, ranks), before) in whole
            .windows()
            .zip(whole.ranks(to))
            .zip(self.before_stripes(ladder)?)
        {
            let first = (!ranks.is_empty() && to.run(ranks.start).position == positions.start)
                .then_some(ranks.start);
            let split = Split::anywhere(ctx, ranks.len(), to.local_len());
            let Ok(()) = split.write(
                target,
                &|n| to.span(ranks.start + n).start,
                &|items, mut part| {
                    let ranks = ranks.start + items.start..ranks.start + items.end;
                    scanner.carry_into(
                        &mut part,
                        to.spans(ranks.clone()),
                        before.iter(),
                        first == Some(ranks.start),
                    );
                    Ok::<_, Infallible>(())
                },
            );
        }
        Ok(())
    }

    /// For each stripe, the reduction of `init` and the stripes before it, if there is any.
    /// Collective.
    ///
    /// Each must be the very value with which the stripe before ends, so they are combined one by
    /// one, not in a tree.
    fn before_stripes(&self, ours: Ladder<T>) -> Result<Lists<T>> {
        let ctx = self.ctx;
        let op = self.scanner.op;
        let mut stripes = ctx.all_gather_varying(&serially(ctx, || ours.into_total(op)))?;
        let mut before = self.init.map_or(&[][..], std::slice::from_ref).to_vec();
        serially(ctx, || {
            for stripe in &mut stripes {
                combine_last_two(&mut before, op);
                let total = std::mem::replace(stripe, before.clone());
                before.extend(total);
            }
        });
        Ok(stripes)
    }
}

/// Checks `call` and `valid`, and by witnesses from the range that all units bring the same `op`.
/// Collective.
pub fn check_operation<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    (range, storage): (&Descriptor<'_>, &[T]),
    valid: Result<()>,
    op: &(impl Fn(T, T) -> T + Sync + ?Sized),
) -> Result<()> {
    let probe = probe_with_pairs(|_| None, |&a, &b| number_of(&op(a, b)));
    let mut chooser = Chooser::new(ctx, range, storage, &probe);
    chooser.witnesses.tolerate(tolerance_for::<T>());
    chooser.add_pairs();
    call.with_witnesses(&chooser.witnesses).check(ctx, valid)
}
