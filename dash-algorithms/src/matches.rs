//! Picking elements out of a range in two passes, so that no unit has to hold its matches.
//!
//! The first pass notes a bit for each element, which tells how long the result is. The second
//! sends the matches to their places, a window at a time.

use std::fmt;
use std::ops::Range;

use dart::internal::CallExt;
use dart::{Call, Context, Result};

use crate::buffer::zeroed;
use crate::layout::Layout;
use crate::local::split::Split;
use crate::operand::{Input, batches};
use crate::payload::witnesses::{Chooser, probe_of};
use crate::range::{Descriptor, Element};
use crate::redistribute::by_position::{Addressing, Mover};
use crate::redistribute::rounds::window_for;
use crate::stretches::Stretches;

/// Which elements of a range are wanted.
pub struct Matches {
    /// The range's layout if that is in unit order, and else a blocked one.
    in_order: Box<dyn Layout + Send>,
    /// A bit for each of this unit's elements of `in_order`.
    flags: Vec<u64>,
    /// The matches alone, on the units that have found them.
    packed: Stretches,
}

impl Matches {
    /// The elements that satisfy `predicate`. Collective.
    pub fn of<T: Element>(
        ctx: &Context,
        call: &Call<'_>,
        (range, storage): (&Descriptor<'_>, &[T]),
        predicate: impl Fn(&T) -> bool + Sync,
    ) -> Result<Self> {
        let in_order = in_unit_order(ctx, range.layout);
        let flags = flags_of(ctx, call, (range, storage), &*in_order, &predicate)?;
        let count = count_of(&flags);

        let value_of = |element: &T| Some(predicate(element).into());
        let probe = probe_of(value_of);
        let mut chooser = Chooser::new(ctx, range, storage, &probe);
        let are_own = range.layout.is_in_unit_order();
        chooser.add_values(value_of, |_| {
            !are_own || (1..range.layout.local_len()).contains(&count)
        });
        call.with_witnesses(&chooser.witnesses).check(ctx, Ok(()))?;
        Self::counted(ctx, call, in_order, flags)
    }

    /// The elements of `range` at which `mask` holds. Collective.
    pub fn of_mask<M: Element + Into<bool>>(
        ctx: &Context,
        call: &Call<'_>,
        range: &Descriptor<'_>,
        mask: (&Descriptor<'_>, &[M]),
    ) -> Result<Self> {
        call.check(ctx, range.check_with(ctx, mask.0))?;
        let in_order = in_unit_order(ctx, range.layout);
        let flags = flags_of(ctx, call, mask, &*in_order, &|&flag| flag.into())?;
        Self::counted(ctx, call, in_order, flags)
    }

    fn counted(
        ctx: &Context,
        call: &Call<'_>,
        in_order: Box<dyn Layout + Send>,
        flags: Vec<u64>,
    ) -> Result<Self> {
        let (packed, _) = Stretches::scan(ctx, call, Ok(count_of(&flags)), 0)?;
        Ok(Matches {
            in_order,
            flags,
            packed,
        })
    }

    /// How many there are on all units. Local.
    pub fn count(&self) -> usize {
        self.packed.len()
    }

    /// Copies them from the range in which they were found to the start of `target`, which has room
    /// for them. Collective.
    pub fn copy<T: Element>(
        &self,
        ctx: &Context,
        call: &Call<'_>,
        source: (&Descriptor<'_>, &[T]),
        (to, target): (&dyn Layout, &mut [T]),
    ) -> Result<()> {
        let window = 2 * window_for(size_of::<T>());
        let mut input = Input::new(ctx, source, &*self.in_order);
        let mut mover = Mover::new(ctx, Addressing::Slots, Addressing::Offsets(0));
        let mut kept = Vec::new();
        let mut next = match self.packed.local_len() {
            0 => 0,
            _ => self.packed.run(0).position,
        };
        for batch in batches(ctx, call, &*self.in_order, &[input.travel()])? {
            let elements = input.fetch(ctx, call, &batch)?;
            // All units must take as many steps. A batch that has travelled fits one.
            let longest = match batch.round {
                Some(_) => window,
                None => self.in_order.most_local_len(),
            };
            for start in (0..longest).step_by(window) {
                let slots = start.min(batch.len())..batch.len().min(start + window);
                kept.clear();
                for (rank, slice) in batch.ranks(slots).flat_map(|ranks| elements.slices(ranks)) {
                    self.keep_flagged(rank, slice, &mut kept);
                }
                let windows = ctx.all_gather([next, next + kept.len()])?;
                let windows = windows.iter().map(|&[start, end]| start..end);
                mover.run_on(ctx, call, windows, (&self.packed, &kept), (to, target))?;
                next += kept.len();
            }
        }
        Ok(())
    }

    /// It writes every element and keeps only some, as the CPU could not foresee a branch.
    fn keep_flagged<T: Element>(&self, first_rank: usize, elements: &[T], kept: &mut Vec<T>) {
        let mut len = kept.len();
        kept.resize(len + elements.len(), T::zeroed());
        for (rank, element) in (first_rank..).zip(elements) {
            kept[len] = *element;
            len += (self.flags[rank / 64] >> (rank % 64) & 1) as usize;
        }
        kept.truncate(len);
    }
}

impl fmt::Debug for Matches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} matches", self.count())
    }
}

fn in_unit_order(ctx: &Context, layout: &dyn Layout) -> Box<dyn Layout + Send> {
    if layout.is_in_unit_order() {
        return layout.boxed();
    }
    let team = ctx.team();
    Box::new(Stretches::blocked(layout.len(), team.size(), team.unit()))
}

fn count_of(flags: &[u64]) -> usize {
    flags.iter().map(|word| word.count_ones() as usize).sum()
}

/// Tests the elements of `range` where `in_order` has them. Collective.
fn flags_of<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    (range, storage): (&Descriptor<'_>, &[T]),
    in_order: &dyn Layout,
    predicate: &(impl Fn(&T) -> bool + Sync),
) -> Result<Vec<u64>> {
    let len = in_order.local_len();
    let mut flags: Vec<u64> = call.agree(ctx, zeroed(len.div_ceil(64), range.id))?;
    let mut input = Input::new(ctx, (range, storage), in_order);
    // Threads keep a byte for each answer until a window is done.
    let window = 4 * window_for(size_of::<T>());
    for batch in batches(ctx, call, in_order, &[input.travel()])? {
        let elements = input.fetch(ctx, call, &batch)?;
        for start in (0..batch.len()).step_by(window) {
            let leaf = |slots: Range<usize>| {
                let mut answers = Vec::with_capacity(slots.len());
                for ranks in batch.ranks(start + slots.start..start + slots.end) {
                    for (_, slice) in elements.slices(ranks) {
                        answers.extend(slice.iter().map(predicate));
                    }
                }
                answers
            };
            let slots = start..batch.len().min(start + window);
            let split = Split::anywhere(ctx, slots.len(), len);
            let answers = split.fold(&leaf, &|lower, upper| [lower, upper].concat());
            for (rank, answer) in batch.ranks(slots).flatten().zip(answers) {
                flags[rank / 64] |= u64::from(answer) << (rank % 64);
            }
        }
    }
    Ok(flags)
}
