//! Moving elements between two layouts of one shape, whose axes may be in another order.
//!
//! What one unit sends another is a product of one set of places for each axis. Both sides list
//! these for themselves, so only elements travel. Each round takes the same share of every such
//! product.

use std::ops::Range;

use dart::internal::{ExchangeExt, Swap, TeamExt, Workers};
use dart::{Call, Context, Result};

use super::block::{BlockRow, PeerBlock, STRIP};
use super::flow::BlockFlow;
use super::places::{PlaceList, Stride, by_owner};
use super::rounds::window_for;
use crate::buffer::AlignedBuffer;
use crate::layout::Layout;
use crate::local::split::serially;
use crate::local_box::PerAxis;
use crate::range::Element;

/// Less than this rides on a header exchange, which is faster than that and a swap.
const SWAPPED_FROM_BYTES: usize = 48 << 10;

/// A round between nodes takes several hops, and so moves as much as this many on a node.
const FAR_WINDOWS: usize = 2;

/// The axes that match, in the target's order. All others have the extent 1.
pub(super) struct MatchedAxes {
    pub source: PerAxis<usize>,
    pub target: PerAxis<usize>,
}

type AsRoom<T, U> = fn(&mut [U]) -> &mut [T];

/// What becomes of an element when it arrives.
pub(super) struct Landing<T, U, F> {
    pub update: F,
    /// Set if `update` merely copies, so that elements can be received in place.
    pub as_room: Option<AsRoom<T, U>>,
}

/// Collective.
pub(super) fn run<T: Element, U: Element>(
    ctx: &Context,
    call: &Call<'_>,
    (from, source): (&dyn Layout, &[T]),
    (to, target): (&dyn Layout, &mut [U]),
    axes: &MatchedAxes,
    landing: Landing<T, U, impl Fn(&T, &mut U) + Sync>,
) -> Result<()> {
    if from.is_empty() {
        return Ok(());
    }
    from.learn_owners(ctx, call)?;
    to.learn_owners(ctx, call)?;
    let outgoing = Shares::new(from, &axes.source, to, &axes.target);
    let incoming = Shares::new(to, &axes.target, from, &axes.source);
    let largest = from.most_local_len().max(to.most_local_len());
    let last_of_source = (0..axes.source.len()).max_by_key(|&axis| axes.source[axis]);
    let is_on_node = ctx.team().is_on_one_node() && largest * size_of::<T>() >= SWAPPED_FROM_BYTES;
    if is_on_node {
        // An error that any unit brings must reach all, and no swap would tell them.
        call.check(ctx, Ok(()))?;
    }
    let window = window_for(size_of::<T>()) * if is_on_node { 1 } else { FAR_WINDOWS };
    let rounds = largest.div_ceil(window);
    let mut round = AxisRound {
        is_on_node,
        ctx,
        call,
        landing,
        inner_axis: last_of_source.expect("there is an axis"),
        packed: AlignedBuffer::default(),
        arrived: AlignedBuffer::default(),
    };
    for number in 0..rounds {
        let sends = outgoing.blocks(number, rounds);
        let receives = incoming.blocks(number, rounds);
        round.run(source, sends, target, receives)?;
    }
    Ok(())
}

/// What one round after another needs.
struct AxisRound<'a, T, U, F> {
    ctx: &'a Context,
    call: &'a Call<'a>,
    landing: Landing<T, U, F>,
    /// The rounds are swaps, which pack straight into shared memory.
    is_on_node: bool,
    /// The axis along which the source's rows run.
    inner_axis: usize,
    packed: AlignedBuffer<T>,
    arrived: AlignedBuffer<T>,
}

impl<T: Element, U: Element, F: Fn(&T, &mut U) + Sync> AxisRound<'_, T, U, F> {
    fn run(
        &mut self,
        source: &[T],
        mut sends: Vec<PeerBlock>,
        target: &mut [U],
        mut receives: Vec<PeerBlock>,
    ) -> Result<()> {
        let me = self.ctx.team().unit();
        let own_send = sends.extract_if(.., |block| block.unit == me).next();
        let own_receive = receives.extract_if(.., |block| block.unit == me).next();
        let own = own_send.zip(own_receive);
        // Long rows are copied faster. The order of the elements stays the same.
        for block in sends.iter_mut().chain(&mut receives) {
            while self.inner_axis >= block.outer.len() && block.rows_follow() {
                block.join_rows();
            }
        }

        if self.is_on_node {
            let mut flow = BlockFlow::new(self.ctx, (source, &sends), &receives, self.inner_axis);
            let mut swap = Swap::begin(self.ctx, self.call, Ok(()))?;
            swap.send(&mut flow.with(target, &self.landing.update), false)?;
            if let Some((from, to)) = own {
                self.keep(source, from, target, to);
            }
            return swap.finish(&mut flow.with(target, &self.landing.update));
        }

        let mut outgoing = Vec::new();
        sends.retain(|block| {
            let span = block.span();
            outgoing.extend(span.clone().map(|span| (block.unit, &source[span])));
            span.is_none()
        });
        let packed = pack(self.ctx, source, &sends, self.inner_axis, &mut self.packed);
        outgoing.extend(
            packed
                .into_iter()
                .map(|(unit, elements)| (unit, &*elements)),
        );

        let mut rooms = match self.landing.as_room {
            Some(as_room) => take_rooms_in_place(as_room(target), &mut receives),
            None => Vec::new(),
        };
        rooms.extend(carve(&mut self.arrived, &receives));
        self.call.exchange(self.ctx, &outgoing, &mut rooms)?;

        let update = &self.landing.update;
        let arrived = carve(&mut self.arrived, &receives);
        serially(self.ctx, || {
            for (block, (_, elements)) in receives.iter().zip(arrived) {
                block.unpack(elements, target, update);
            }
        });
        if let Some((from, to)) = own {
            self.keep(source, from, target, to);
        }
        Ok(())
    }

    /// Moves the elements that stay on this unit.
    fn keep(&mut self, source: &[T], mut from: PeerBlock, target: &mut [U], mut to: PeerBlock) {
        let update = &self.landing.update;
        let is_transposed = self.inner_axis < from.outer.len();
        while !is_transposed && from.rows_follow() && to.rows_follow() {
            from.join_rows();
            to.join_rows();
        }
        if !is_transposed
            && serially(self.ctx, || {
                from.update_directly(source, &to, target, update)
            })
        {
            return;
        }
        let packed = pack(self.ctx, source, &[from], self.inner_axis, &mut self.packed);
        serially(self.ctx, || to.unpack(packed[0].1, target, update));
    }
}

/// Each block's unit, and its elements in `buffer`.
fn pack<'a, T: Element>(
    ctx: &Context,
    source: &[T],
    blocks: &[PeerBlock],
    inner_axis: usize,
    buffer: &'a mut AlignedBuffer<T>,
) -> Vec<(usize, &'a mut [T])> {
    let mut packed = carve(buffer, blocks);
    let workers = Workers::of(ctx, blocks.iter().map(PeerBlock::len).sum());
    let is_parallel = workers.is_parallel();
    workers.run(|| {
        for (block, (_, out)) in blocks.iter().zip(&mut packed) {
            block.pack(source, out, inner_axis, is_parallel);
        }
    });
    packed
}

/// A slice of `buffer` for each block, with the block's unit.
fn carve<'a, T: Element>(
    buffer: &'a mut AlignedBuffer<T>,
    blocks: &[PeerBlock],
) -> Vec<(usize, &'a mut [T])> {
    buffer.make_room(blocks.iter().map(PeerBlock::len).sum());
    let mut rest = &mut buffer[..];
    let slice_for = |block: &PeerBlock| {
        let room = rest
            .split_off_mut(..block.len())
            .expect("it has been sized");
        (block.unit, room)
    };
    blocks.iter().map(slice_for).collect()
}

/// Removes the blocks that lie in one piece, and returns their units and their parts of `target`.
fn take_rooms_in_place<'a, T>(
    mut target: &'a mut [T],
    blocks: &mut Vec<PeerBlock>,
) -> Vec<(usize, &'a mut [T])> {
    let mut spans = Vec::new();
    blocks.retain(|block| {
        let span = block.span();
        spans.extend(span.clone().map(|span| (block.unit, span)));
        span.is_none()
    });
    spans.sort_unstable_by_key(|(_, span)| std::cmp::Reverse(span.start));
    let room_for = |(unit, span): (usize, Range<usize>)| {
        let tail = target
            .split_off_mut(span.start..)
            .expect("the blocks are disjoint");
        (unit, &mut tail[..span.len()])
    };
    spans.into_iter().map(room_for).collect()
}

/// This unit's places in one layout, axis by axis, sorted by who holds them in the other.
struct Shares {
    /// The offset of the first element.
    start: usize,
    /// Empty if the unit has no element.
    axes: Vec<AxisShares>,
    /// What the other layout's axes of extent 1 add to each owner's number.
    fixed_term: usize,
}

struct AxisShares {
    /// How far apart two places are in the storage.
    stride: usize,
    /// Each owner's term, and the places that it holds.
    lists: Vec<(usize, PlaceList)>,
}

impl Shares {
    fn new(
        ours: &dyn Layout,
        our_axes: &[usize],
        theirs: &dyn Layout,
        their_axes: &[usize],
    ) -> Self {
        let local = ours.local_box();
        let mut axes = Vec::new();
        if ours.local_len() > 0 {
            for (&axis, &their_axis) in our_axes.iter().zip(their_axes) {
                let own = ours.positions_along(&local, axis);
                axes.push(AxisShares {
                    stride: own.stride,
                    lists: by_owner(own, theirs, their_axis),
                });
            }
        }
        let fixed_axes = (0..theirs.shape().len()).filter(|axis| !their_axes.contains(axis));
        let fixed_term = fixed_axes
            .map(|axis| theirs.owner_along(axis, 0).term)
            .sum();
        Shares {
            start: local.offset,
            axes,
            fixed_term,
        }
    }

    /// One round's share of what passes between this unit and each other.
    fn blocks(&self, round: usize, rounds: usize) -> Vec<PeerBlock> {
        let peers = self
            .axes
            .iter()
            .map(|axis| axis.lists.len())
            .reduce(|a, b| a * b);
        let blocks = (0..peers.unwrap_or(0)).filter_map(|peer| self.block(peer, round, rounds));
        blocks.collect()
    }

    /// `peer` numbers the choices of one list for each axis.
    fn block(&self, mut peer: usize, round: usize, rounds: usize) -> Option<PeerBlock> {
        let mut unit = self.fixed_term;
        let mut lists = PerAxis::new();
        for axis in &self.axes {
            let (term, list) = &axis.lists[peer % axis.lists.len()];
            peer /= axis.lists.len();
            unit += term;
            lists.push(list);
        }

        // Both sides cut along the same axis: the first that is long enough, or else the longest.
        let axes = 0..lists.len();
        let longest = axes.clone().rev().max_by_key(|&axis| lists[axis].len());
        let cut = axes
            .clone()
            .find(|&axis| lists[axis].len() >= rounds)
            .or(longest)?;
        let mut numbers: PerAxis<_> = lists.iter().map(|list| 0..list.len()).collect();
        numbers[cut] = window(lists[cut].len(), round, rounds);
        if numbers[cut].is_empty() {
            return None;
        }

        let strides_along = |axis: usize| {
            let distance = self.axes[axis].stride;
            let mut strides = Vec::new();
            lists[axis].for_each_stride(numbers[axis].clone(), |Stride { start, len, step }| {
                strides.push(Stride {
                    start: start * distance,
                    len,
                    step: step * distance,
                });
            });
            strides
        };
        let last = lists.len() - 1;
        let offsets_along = |axis| {
            strides_along(axis)
                .into_iter()
                .flat_map(Stride::offsets)
                .collect()
        };
        Some(PeerBlock {
            unit,
            start: self.start,
            outer: (0..last).map(offsets_along).collect(),
            row: BlockRow::new(strides_along(last), numbers[last].len()),
            row_len: numbers[last].len(),
        })
    }
}

/// The part of `0..len` that belongs to a round: whole strips, if there are enough of them.
fn window(len: usize, round: usize, rounds: usize) -> Range<usize> {
    let even = len.div_ceil(rounds);
    let step = if 4 * even >= STRIP {
        even.next_multiple_of(STRIP)
    } else {
        even
    };
    len.min(round * step)..len.min((round + 1) * step)
}
