//! Keeps element order in reductions and scans.
//!
//! A *segment* is some elements of one unit that are consecutive in position. Each unit folds each
//! of its segments to one total. Where the units interleave, the totals travel to their stripe's
//! unit, which can tell from the layout in which order they belong. So a block-cyclic array moves
//! one value a block.

use std::ops::Range;

use bytemuck::Pod;
use dart::{Context, Result};

use crate::layout::Layout;
use crate::local::split::{LEAF, Split};
use crate::redistribute::rounds::Round;

/// One list for each block of this unit, or for each unit.
pub(crate) type Lists<T> = Vec<Vec<T>>;

/// The most elements in a segment, on a unit with `share` elements. A scan adds up a segment
/// serially, so short ones round better. They grow only to keep the list of segments small.
fn longest(share: usize) -> usize {
    (share >> 16).max(512)
}

/// How many positions a task for a thread covers. Few elements make short tasks, in case that they
/// are costly.
fn task_len(share: usize) -> usize {
    (share / 32).clamp(1, LEAF.max(longest(share)))
}

/// About how many elements a segment has, judged by the first few. The same on every unit.
pub(crate) fn typical_len(layout: &dyn Layout, units: usize) -> usize {
    let longest = longest(layout.len().div_ceil(units));
    let mut position = 0;
    let mut segments = 0;
    while position < layout.len() && segments < 64 {
        (position, segments) = (
            position + layout.locate(position).len.min(longest),
            segments + 1,
        );
    }
    (position / segments.max(1)).max(1)
}

/// Some of this unit's segments: one task for a thread.
pub(crate) struct Block {
    pub(crate) ranks: Range<usize>,
    /// The unit that puts the segments' totals in order.
    pub(crate) stripe: usize,
}

pub(crate) struct Segments<'a> {
    pub(crate) layout: &'a dyn Layout,
    pub(crate) blocks: Vec<Block>,
    /// `None` if all of this unit's elements are consecutive in position.
    round: Option<Round>,
    share: usize,
}

impl<'a> Segments<'a> {
    /// For a layout in unit order, where the elements of `unit` are a stripe of their own.
    pub(crate) fn in_order(layout: &'a dyn Layout, unit: usize) -> Self {
        let share = layout.local_len();
        let blocks = cut(0..share, task_len(share))
            .map(|ranks| Block {
                ranks,
                stripe: unit,
            })
            .collect();
        Self {
            layout,
            blocks,
            round: None,
            share,
        }
    }

    /// The segments in the windows of `round`, for any layout.
    pub(crate) fn interleaved(layout: &'a dyn Layout, round: Round) -> Self {
        let share = round.window(0).len();
        let mut blocks = Vec::new();
        for (stripe, (window, mut ranks)) in round.windows().zip(round.ranks(layout)).enumerate() {
            while !ranks.is_empty() {
                let next_cut = (layout.run(ranks.start).position - window.start + 1)
                    .next_multiple_of(task_len(share));
                let end = layout.rank_of(window.end.min(window.start + next_cut));
                blocks.push(Block {
                    ranks: ranks.start..end,
                    stripe,
                });
                ranks.start = end;
            }
        }
        Self {
            layout,
            blocks,
            round: Some(round),
            share,
        }
    }

    /// The ranks of each segment of a block.
    pub(crate) fn of_block(&self, block: usize) -> impl Iterator<Item = Range<usize>> {
        let mut ranks = self.blocks[block].ranks.clone();
        std::iter::from_fn(move || {
            let start = (!ranks.is_empty()).then_some(ranks.start)?;
            let consecutive = if self.round.is_some() {
                self.layout.run(start).len
            } else {
                usize::MAX
            };
            ranks.start += consecutive.min(ranks.len()).min(longest(self.share));
            Some(start..ranks.start)
        })
    }

    /// The work of all blocks, one leaf each.
    pub(crate) fn split<'c>(&self, ctx: &'c Context, elements: usize) -> Split<'c> {
        Split::fixed(ctx, self.blocks.len(), 1).among(elements)
    }

    /// Sends each block's values to its stripe's unit, and returns those of this unit's stripe, by
    /// sender. Collective.
    pub(crate) fn send_to_stripes<T: Pod>(
        &self,
        ctx: &Context,
        values: Lists<T>,
    ) -> Result<Lists<T>> {
        let mut sends = vec![Vec::new(); ctx.team().size()];
        for (block, values) in self.blocks.iter().zip(values) {
            sends[block.stripe].extend(values);
        }
        ctx.all_to_all_varying(&sends)
    }

    /// Sends each unit its list of `answers`, and deals those that arrive to the blocks, `count` to
    /// each. Collective.
    pub(crate) fn fetch_from_stripes<T: Pod>(
        &self,
        ctx: &Context,
        answers: Lists<T>,
        count: impl Fn(usize) -> usize,
    ) -> Result<Lists<T>> {
        let arrived = ctx.all_to_all_varying(&answers)?;
        drop(answers);
        let mut unread: Vec<&[T]> = arrived.iter().map(Vec::as_slice).collect();
        let take = |(number, block): (usize, &Block)| {
            unread[block.stripe]
                .split_off(..count(number))
                .expect("a stripe answers for every segment")
                .to_vec()
        };
        Ok(self.blocks.iter().enumerate().map(take).collect())
    }

    /// Visits what [`Self::send_to_stripes`] gave to `unit`, in order of position and with each
    /// value's sender.
    pub(crate) fn visit_stripe<T>(
        &self,
        unit: usize,
        stripe: &Lists<T>,
        mut visit: impl FnMut(usize, &T),
    ) {
        let mut senders: Vec<_> = stripe.iter().map(|values| values.iter()).collect();
        for mut task in cut(
            self.round.map_or(0..0, |round| round.window(unit)),
            task_len(self.share),
        ) {
            while !task.is_empty() {
                let piece = self.layout.locate(task.start);
                visit(
                    piece.unit,
                    senders[piece.unit]
                        .next()
                        .expect("the owner sent a value for each segment"),
                );
                task.start += piece.len.min(longest(self.share));
            }
        }
    }
}

fn cut(whole: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    whole
        .clone()
        .step_by(len)
        .map(move |start| start..whole.end.min(start + len))
}
