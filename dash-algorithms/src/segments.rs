//! Keeps element order in reductions and scans, on layouts whose units interleave.
//!
//! Each unit folds each of its runs to one total. The positions are cut into one stripe a unit, and the totals travel
//! to their stripe's unit, which can tell from the layout in which order they belong. So a block-cyclic array moves one
//! value a block.

use std::ops::Range;

use dart::{Context, Result};

use crate::layout::{Layout, Stretches};
use crate::local::split::{LEAF, Split};
use crate::range::Element;

/// A cyclic layout has a run for every element, so it is cheaper to copy it to blocks and work there.
pub(crate) fn blocked_if_cyclic(ctx: &Context, layout: &dyn Layout) -> Option<Stretches> {
    layout.cycle().map(|_| Stretches::blocked(layout.len(), ctx.team().size(), ctx.team().unit()))
}

/// A layout's runs, cut at every multiple of `cut` positions.
pub(crate) struct Segments<'a> {
    layout: &'a dyn Layout,
    cut: usize,
    /// A multiple of `cut`, so that no segment lies in two stripes.
    stripe: usize,
    /// This unit's ranks between two neighbouring cuts, wherever it has any. A block is one task for a thread.
    pub(crate) blocks: Vec<Range<usize>>,
}

/// One value for each of this unit's segments, by block.
pub(crate) type PerSegment<T> = Vec<Vec<T>>;

impl<'a> Segments<'a> {
    pub(crate) fn new(layout: &'a dyn Layout, units: usize) -> Self {
        let share = layout.len().div_ceil(units).max(1);
        let cut = (share / 32).clamp(1, LEAF);
        let (mut blocks, mut rank) = (Vec::new(), 0);
        while rank < layout.local_len() {
            let end = layout.rank_of(layout.len().min((layout.run(rank).position + 1).next_multiple_of(cut)));
            blocks.push(rank..end);
            rank = end;
        }
        Self { layout, cut, stripe: share.next_multiple_of(cut), blocks }
    }

    /// The ranks of each segment of a block.
    pub(crate) fn of_block(&self, block: usize) -> impl Iterator<Item = Range<usize>> {
        let mut rank = self.blocks[block].start;
        self.layout.runs(self.blocks[block].clone()).map(move |run| {
            rank += run.len;
            rank - run.len..rank
        })
    }

    /// The work of all blocks, one leaf each.
    pub(crate) fn split<'c>(&self, ctx: &'c Context) -> Split<'c> {
        Split::each(ctx, self.blocks.len(), self.layout.local_len())
    }

    /// Calls `total` with the ranks of each segment. Local.
    pub(crate) fn totals<T: Send, E: Send>(
        &self,
        ctx: &Context,
        total: &(dyn Fn(Range<usize>) -> std::result::Result<T, E> + Sync),
    ) -> std::result::Result<PerSegment<T>, E> {
        self.split(ctx).fold(
            &|blocks| blocks.map(|block| self.of_block(block).map(total).collect()).collect(),
            &|a, b| {
                let (mut a, b): (PerSegment<T>, _) = (a?, b?);
                a.extend(b);
                Ok(a)
            },
        )
    }

    /// Sends each value to its stripe's unit, and returns those of this unit's stripe, by sender. Collective.
    pub(crate) fn send_to_stripes<T: Element>(&self, ctx: &Context, values: &PerSegment<T>) -> Result<Vec<Vec<T>>> {
        let mut sends = vec![Vec::new(); ctx.team().size()];
        for (block, values) in values.iter().enumerate() {
            sends[self.stripe_of(block)].extend_from_slice(values);
        }
        ctx.all_to_all_varying(&sends)
    }

    /// The reverse of [`Self::send_to_stripes`]: overwrites `values` with what the stripes made of them. Collective.
    pub(crate) fn fetch_from_stripes<T: Element>(
        &self,
        ctx: &Context,
        stripe: &[Vec<T>],
        values: &mut PerSegment<T>,
    ) -> Result<()> {
        let returned = ctx.all_to_all_varying(stripe)?;
        let mut returned: Vec<&[T]> = returned.iter().map(Vec::as_slice).collect();
        for (block, values) in values.iter_mut().enumerate() {
            let theirs = returned[self.stripe_of(block)].split_off(..values.len());
            values.copy_from_slice(theirs.expect("a stripe returns as many values as it got"));
        }
        Ok(())
    }

    /// Visits the values of `unit`'s stripe, given by sender, in order of position.
    pub(crate) fn visit_stripe<T>(&self, unit: usize, stripe: &mut [Vec<T>], mut visit: impl FnMut(&mut T)) {
        let mut senders: Vec<_> = stripe.iter_mut().map(|values| values.iter_mut()).collect();
        let end = self.layout.len().min((unit + 1) * self.stripe);
        for mut position in (unit * self.stripe..end).step_by(self.cut) {
            let end = end.min(position + self.cut);
            while position < end {
                let piece = self.layout.locate(position);
                visit(senders[piece.unit].next().expect("the owner sent a value for each of its segments"));
                position += piece.len;
            }
        }
    }

    fn stripe_of(&self, block: usize) -> usize {
        self.layout.run(self.blocks[block].start).position / self.stripe
    }
}
