//! Swapping elements with neighbours: the one loop that packs, sends, receives and unpacks, for
//! boxes of a grid and for lists of indices alike.

use std::ops::Range;

use bytemuck::Pod;

use super::call::Call;
use super::neighbours::Exchange;
use crate::base::error::Result;
use crate::collective::stream::context::Context;
use crate::transport::wire::codec::damaged;

/// Another unit of the team, and how many elements go to it and come from it. It gets a message
/// even if none go, so that neither gets more than one exchange ahead.
#[derive(Clone, Copy, Debug)]
pub struct SwapLane {
    /// The other unit.
    pub unit: usize,
    /// The number of elements that go there.
    pub sent: usize,
    /// The number that come from there.
    pub received: usize,
}

/// What a swap moves. Elements are counted within what passes along one lane, in one direction. A
/// lane's elements are packed, and unpacked, in rising order.
pub trait Flow {
    /// The element type.
    type Element: Pod;

    /// The lane with this number, or `None` after the last. They come in unit order.
    fn lane(&self, number: usize) -> Option<SwapLane>;

    /// Fills `room` with some of the elements that go along a lane. It need not be aligned.
    fn pack(&mut self, lane: usize, elements: Range<usize>, room: &mut [u8]);

    /// Takes in some of the elements that have come along a lane. `bytes` need not be aligned.
    fn unpack(&mut self, lane: usize, elements: Range<usize>, bytes: &[u8]);
}

/// A swap that is under way. Lanes are unpacked in order, so that the order of arrival decides
/// nothing.
#[derive(Debug)]
pub struct Swap<'a> {
    ctx: &'a Context,
    exchange: Exchange<'a>,
    /// How far the unpacking has come.
    lane: usize,
    element: usize,
}

impl<'a> Swap<'a> {
    /// Collective among neighbours. If `valid` is an error, they get it too.
    #[inline]
    pub fn begin(ctx: &'a Context, call: &Call<'_>, valid: Result<()>) -> Result<Self> {
        let exchange = Exchange::begin(call, ctx)?;
        exchange.expect(valid)?;
        Ok(Swap {
            ctx,
            exchange,
            lane: 0,
            element: 0,
        })
    }

    /// Sends all that `flow` has, and waits for nobody. With `may_unpack_early`, blocks that have
    /// come are taken in between sends, while they are in the cache.
    #[inline]
    pub fn send<F: Flow>(&mut self, flow: &mut F, may_unpack_early: bool) -> Result<()> {
        const {
            assert!(
                size_of::<F::Element>() > 0,
                "elements must not be zero-sized"
            )
        };
        let mut bytes = 0;
        for number in 0.. {
            let Some(SwapLane { unit, sent, .. }) = flow.lane(number) else {
                break;
            };
            let len = sent * size_of::<F::Element>();
            if !self
                .exchange
                .send_near(unit, len, |room| flow.pack(number, 0..sent, room))
            {
                self.send_blocks(flow, number, may_unpack_early)?;
            }
            bytes += len;
        }
        self.exchange.trace(|| bytes);
        Ok(())
    }

    /// Sees to it that what has been sent leaves, for a caller that computes before it finishes.
    #[inline]
    pub fn leave_to_service(&self) {
        self.exchange.leave_to_service();
    }

    fn send_blocks<F: Flow>(
        &mut self,
        flow: &mut F,
        lane: usize,
        may_unpack_early: bool,
    ) -> Result<()> {
        let SwapLane { unit, sent, .. } = flow.lane(lane).expect("it is being sent");
        let block = (self.exchange.block_bytes(unit) / size_of::<F::Element>()).max(1);
        for start in (0..sent.max(1)).step_by(block) {
            if start > 0 {
                self.ctx.stream.engine().progress();
                if may_unpack_early {
                    self.unpack_arrived(flow)?;
                }
            }
            let elements = start..sent.min(start + block);
            let len = elements.len() * size_of::<F::Element>();
            self.exchange.send_packed_block(unit, len, &mut |room| {
                flow.pack(lane, elements.clone(), room)
            });
        }
        Ok(())
    }

    /// Waits for all that the neighbours send.
    #[inline]
    pub fn finish(mut self, flow: &mut impl Flow) -> Result<()> {
        while let Some(lane) = flow.lane(self.lane) {
            let block = self.exchange.wait_for(lane.unit)?;
            self.unpack(flow, lane, &block)?;
        }
        self.ctx.stream.engine().linger();
        Ok(())
    }

    fn unpack_arrived(&mut self, flow: &mut impl Flow) -> Result<()> {
        while let Some(lane) = flow.lane(self.lane)
            && let Some(block) = self.exchange.take(lane.unit)
        {
            self.unpack(flow, lane, &block)?;
        }
        Ok(())
    }

    #[inline]
    fn unpack<F: Flow>(&mut self, flow: &mut F, lane: SwapLane, block: &[u8]) -> Result<()> {
        let end = self.element + block.len() / size_of::<F::Element>();
        if end > lane.received || !block.len().is_multiple_of(size_of::<F::Element>()) {
            return Err(self.exchange.abandon(damaged()));
        }
        flow.unpack(self.lane, self.element..end, block);
        self.element = end;
        if end == lane.received {
            self.lane += 1;
            self.element = 0;
        }
        Ok(())
    }
}
