//! One round of a move by axes, as a swap with the units that it concerns.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut, try_cast_slice, try_cast_slice_mut};
use dart::Context;
use dart::internal::{Flow, SwapLane, Workers};

use super::block::PeerBlock;
use crate::buffer::AlignedBuffer;
use crate::local::split::serially;
use crate::range::Element;

/// What passes between this unit and one other.
struct BlockLane<'a> {
    unit: usize,
    sent: Option<&'a PeerBlock>,
    received: Option<&'a PeerBlock>,
}

pub(super) struct BlockFlow<'a, T> {
    ctx: &'a Context,
    source: &'a [T],
    inner_axis: usize,
    /// In unit order.
    lanes: Vec<BlockLane<'a>>,
    /// For a block that travels in several messages, or is not aligned there.
    buffer: AlignedBuffer<T>,
}

/// A flow with the target that it fills.
pub(super) struct LandingFlow<'f, 'a, T, U, F> {
    flow: &'f mut BlockFlow<'a, T>,
    target: &'f mut [U],
    update: &'f F,
}

impl<'a, T: Element> BlockFlow<'a, T> {
    pub fn new(
        ctx: &'a Context,
        (source, sends): (&'a [T], &'a [PeerBlock]),
        receives: &'a [PeerBlock],
        inner_axis: usize,
    ) -> Self {
        let leaving = sends.iter().map(|block| BlockLane {
            unit: block.unit,
            sent: Some(block),
            received: None,
        });
        let arriving = receives.iter().map(|block| BlockLane {
            unit: block.unit,
            sent: None,
            received: Some(block),
        });
        let mut lanes = Vec::from_iter(leaving.chain(arriving));
        lanes.sort_by_key(|lane| lane.unit);
        lanes.dedup_by(|later, earlier| {
            let is_same_unit = later.unit == earlier.unit;
            if is_same_unit {
                earlier.received = later.received;
            }
            is_same_unit
        });
        BlockFlow {
            ctx,
            source,
            inner_axis,
            lanes,
            buffer: AlignedBuffer::default(),
        }
    }

    pub fn with<'f, U, F>(
        &'f mut self,
        target: &'f mut [U],
        update: &'f F,
    ) -> LandingFlow<'f, 'a, T, U, F> {
        LandingFlow {
            flow: self,
            target,
            update,
        }
    }
}

impl<T: Element, U: Element, F: Fn(&T, &mut U) + Sync> Flow for LandingFlow<'_, '_, T, U, F> {
    type Element = T;

    fn lane(&self, number: usize) -> Option<SwapLane> {
        let lane = self.flow.lanes.get(number)?;
        Some(SwapLane {
            unit: lane.unit,
            sent: lane.sent.map_or(0, PeerBlock::len),
            received: lane.received.map_or(0, PeerBlock::len),
        })
    }

    fn pack(&mut self, lane: usize, elements: Range<usize>, room: &mut [u8]) {
        let BlockFlow {
            ctx,
            source,
            inner_axis,
            ref lanes,
            ref mut buffer,
        } = *self.flow;
        let Some(block) = lanes[lane].sent else {
            return;
        };
        let workers = Workers::of(ctx, block.len());
        let is_parallel = workers.is_parallel();
        let pack = |out: &mut [T]| workers.run(|| block.pack(source, out, inner_axis, is_parallel));
        if let Ok(out) = try_cast_slice_mut(room)
            && out.len() == block.len()
        {
            return pack(out);
        }
        if elements.start == 0 {
            buffer.make_room(block.len());
            pack(&mut buffer[..block.len()]);
        }
        room.copy_from_slice(cast_slice(&buffer[elements]));
    }

    fn unpack(&mut self, lane: usize, elements: Range<usize>, bytes: &[u8]) {
        let BlockFlow {
            ctx,
            ref lanes,
            ref mut buffer,
            ..
        } = *self.flow;
        let Some(block) = lanes[lane].received else {
            return;
        };
        let target = &mut *self.target;
        let update = self.update;
        let mut unpack = |packed: &[T]| serially(ctx, || block.unpack(packed, target, update));
        if let Ok(packed) = try_cast_slice(bytes)
            && packed.len() == block.len()
        {
            return unpack(packed);
        }
        buffer.make_room(block.len());
        cast_slice_mut(&mut buffer[elements.clone()]).copy_from_slice(bytes);
        if elements.end == block.len() {
            unpack(&buffer[..block.len()]);
        }
    }
}
