//! Long messages after a header exchange. They travel in blocks, and the receiver credits each one, so that only a few
//! are ever under way.

use std::task::Poll;

use super::stream::{Stream, Turn};
use super::tag;
use crate::base::error::Result;
use crate::engine::watch::Watch;
use crate::wire::codec::damaged;
use crate::wire::message::Message;

/// Blocks that may await credit, from one sender to all its peers.
const WINDOW: usize = 6;
/// A block that fits one frame of a ring, and stays in cache between its copies.
const NEAR_BLOCK_BYTES: usize = 31 << 10;

struct Outflow<'a> {
    to: usize,
    /// `None` once the last block has gone.
    rest: Option<&'a [u8]>,
    uncredited: usize,
}

impl Stream {
    /// Sends each slice to its unit, and hands `sink` the blocks from each of `sources`, in order, with the source's place
    /// in that list. Blocks hold whole elements. An error ends the line.
    pub fn transfer(
        &self,
        turn: Turn,
        element_size: usize,
        sends: &[(usize, &[u8])],
        sources: &[usize],
        sink: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        #[cfg(feature = "tracing")]
        let _span = tracing::debug_span!(
            target: "dash", "transfer", unit = self.team.unit(), id = %self.key.id, op = turn.origin.op,
            bytes = sends.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
        )
        .entered();
        self.run_transfer(turn, element_size, sends, sources, sink).map_err(|error| self.abandon(turn, error))
    }

    fn run_transfer(
        &self,
        turn: Turn,
        element_size: usize,
        sends: &[(usize, &[u8])],
        sources: &[usize],
        sink: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (engine, members) = (self.engine(), self.team.members());
        let (block_key, credit_key) = (self.data_key(turn, tag::BLOCK), self.data_key(turn, tag::CREDIT));
        let mut outflows: Vec<_> = sends.iter().filter(|(unit, _)| *unit != members.me).collect();
        // Each unit starts with its next neighbour, so that they do not all crowd unit 0.
        outflows.sort_by_key(|(unit, _)| (unit + members.size() - members.me) % members.size());
        let outflow =
            |&(unit, bytes): &(usize, _)| Outflow { to: members.world_unit(unit), rest: Some(bytes), uncredited: 0 };
        let mut outflows: Vec<_> = outflows.into_iter().map(outflow).collect();
        let mut inflows: Vec<_> = sources.iter().map(|&unit| members.world_unit(unit)).enumerate().collect();
        let mut own = inflows.iter().position(|(_, from)| *from == engine.site.me).map(|place| inflows.remove(place).0);
        let (mut uncredited, mut arrived) = (0, Vec::new());
        loop {
            for flow in &mut outflows {
                let limit = if engine.site.near.contains_key(&flow.to) { NEAR_BLOCK_BYTES } else { usize::MAX };
                let block = (engine.site.settings.block_bytes().min(limit) / element_size).max(1) * element_size;
                while let Some(rest) = flow.rest.filter(|_| uncredited < WINDOW) {
                    let (now, later) = rest.split_at(block.min(rest.len()));
                    let more = !later.is_empty();
                    engine.send(flow.to, &Message::Data { key: block_key }, &[&[more.into()], now]);
                    flow.rest = more.then_some(later);
                    flow.uncredited += usize::from(more);
                    uncredited += usize::from(more);
                }
            }
            if let Some(place) = own.take() {
                sink(place, sends.iter().find(|(unit, _)| *unit == members.me).map_or(&[], |(_, bytes)| bytes))?;
            }
            outflows.retain(|flow| flow.rest.is_some() || flow.uncredited > 0);
            let Some(awaited) = inflows.first().map(|(_, from)| *from).or(outflows.first().map(|flow| flow.to)) else {
                return Ok(());
            };
            let mut watch = Watch::new(engine, self.wait(turn), Some(awaited));
            engine.wait_for(|| -> Poll<Result<()>> {
                watch.look(|mailbox| {
                    let before = uncredited;
                    for flow in &mut outflows {
                        while flow.uncredited > 0 && mailbox.take(credit_key, flow.to).is_some() {
                            (flow.uncredited, uncredited) = (flow.uncredited - 1, uncredited - 1);
                        }
                    }
                    arrived.extend(
                        inflows.iter().filter_map(|&(place, from)| Some((place, from, mailbox.take(block_key, from)?))),
                    );
                    if uncredited < before || !arrived.is_empty() {
                        Some(Ok(()))
                    } else {
                        self.data_obstacle(mailbox, turn).map(Err)
                    }
                })
            })?;
            for (place, from, packet) in arrived.drain(..) {
                let (&more, bytes) = packet.split_first().ok_or_else(damaged)?;
                if more == 1 {
                    engine.send(from, &Message::Data { key: credit_key }, &[]);
                } else {
                    inflows.retain(|(other, _)| *other != place);
                }
                sink(place, bytes)?;
            }
        }
    }
}
