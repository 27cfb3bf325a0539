//! One-sided calls on units whose memory is not mapped: batches of requests, a few under way at a time.

use std::collections::{BTreeMap, VecDeque};

use bytemuck::cast_slice;

use super::reach::{Piece, Reach};
use crate::base::error::{Error, Result};
use crate::base::id::DataKey;
use crate::engine::Engine;
use crate::engine::wait::{Origin, Reliance, Wait};
use crate::wire::codec::{Field, damaged};
use crate::wire::message::Message;
use crate::wire::packet::Packet;
use crate::wire::request::{Extent, Request, Target, Verb};

const BATCHES_UNDER_WAY: usize = 4;
/// A shorter get is no slower as a message.
const RMA_FROM: usize = 1024;

/// Sends one request, and returns its ID.
fn request(
    engine: &Engine,
    to: usize,
    target: Target,
    width: usize,
    verb: Verb,
    extents: &[Extent],
    data: &[u8],
) -> u64 {
    let request = Request { id: engine.fresh_token(), target, width: width as u8, verb, pieces: extents.len() as u32 };
    engine.tallies.shard(request.id).far_requests.add(1);
    #[cfg(feature = "tracing")]
    tracing::trace!(target: "dash", unit = engine.site.me, to, op = ?verb, bytes = extents.iter().map(|e| e.len()).sum::<usize>(), "request");
    engine.send(to, &Message::Request { request }, &[cast_slice(extents), data]);
    request.id
}

async fn answer(engine: &Engine, wait: Wait<'_>, from: usize, request: u64) -> Result<Packet> {
    let mut packet = engine.receive(wait, DataKey::reply(request), from).await?;
    let mut data = &packet[..];
    if let Some(refusal) = Option::<Error>::read(&mut data).ok_or_else(damaged)? {
        // A unit that fails frees its memory, so the refusal may be a mere symptom.
        engine.admit(Some(wait.team))?;
        return Err(refusal);
    }
    packet.keep_last(data.len());
    Ok(packet)
}

/// One request and its answer.
pub(super) fn ask(
    engine: &Engine,
    wait: Wait<'_>,
    to: usize,
    target: Target,
    verb: Verb,
    extent: Option<Extent>,
) -> Result<Packet> {
    let outcome = engine.admit(None).and_then(|()| {
        let id = request(engine, to, target, extent.map_or(1, Extent::len), verb, extent.as_slice(), &[]);
        engine.block_on(answer(engine, wait, to, id))
    });
    outcome.map_err(|error| error.at(wait))
}

/// Extents of one part that travel together.
#[derive(Default)]
struct Batch {
    part: usize,
    extents: Vec<Extent>,
    /// For a get, where each extent goes in the output.
    places: Vec<usize>,
    /// Otherwise, what is to be written.
    data: Vec<u8>,
    bytes: usize,
}

impl Batch {
    /// A frame has room for a block and a few dozen extents.
    #[inline]
    fn is_full(&self, block: usize) -> bool {
        self.bytes + self.extents.len().saturating_sub(64) * 8 >= block
    }
}

/// The far side of one call.
pub(super) struct Traffic<W: AsRef<Reach>> {
    pub reach: W,
    origin: Origin,
    verb: Verb,
    width: usize,
    filling: BTreeMap<usize, Batch>,
    full: VecDeque<Batch>,
    under_way: VecDeque<(u64, Batch)>,
}

impl AsRef<Reach> for Reach {
    fn as_ref(&self) -> &Reach {
        self
    }
}

impl<W: AsRef<Reach>> Traffic<W> {
    #[inline]
    pub fn new(reach: W, origin: Origin, verb: Verb, width: usize) -> Self {
        Traffic {
            reach,
            origin,
            verb,
            width,
            filling: BTreeMap::new(),
            full: VecDeque::new(),
            under_way: VecDeque::new(),
        }
    }

    /// Adds the front of a resolved piece, of which `done` bytes have been added. For a get the piece belongs at `place`
    /// in the output; otherwise it comes from there in `data`. Returns the new `done`.
    #[inline]
    fn add_some(&mut self, piece: Piece, done: usize, place: usize, data: &[u8]) -> usize {
        let reach = self.reach.as_ref();
        let block = self.block_bytes();
        let start = reach.parts[piece.unit].skip + piece.offset * reach.element_size + done;
        let batch = self.filling.entry(piece.unit).or_insert_with(|| Batch { part: piece.unit, ..Batch::default() });
        let len = (piece.len * reach.element_size - done).min(Extent::MAX_BYTES).min(block - batch.bytes);
        batch.extents.push(Extent::new(start, len));
        batch.bytes += len;
        match self.verb {
            Verb::Read | Verb::Get => batch.places.push(place + done),
            _ => batch.data.extend_from_slice(&data[place + done..][..len]),
        }
        if batch.is_full(block) {
            self.close_batch(piece.unit);
        }
        done + len
    }

    /// Adds one resolved element that is to be written, without sending anything. Streams of updates live on this.
    #[inline(always)]
    pub fn plan_word(&mut self, unit: usize, offset: usize, word: &[u8]) {
        let (block, skip) = (self.block_bytes(), self.reach.as_ref().parts[unit].skip);
        let Some(batch) = self.filling.get_mut(&unit) else {
            return self.plan(Piece { unit, offset, len: 1 }, 0, word);
        };
        batch.extents.push(Extent::new(skip + offset * word.len(), word.len()));
        batch.data.extend_from_slice(word);
        batch.bytes += word.len();
        if batch.is_full(block) {
            self.close_batch(unit);
        }
    }

    #[inline]
    fn block_bytes(&self) -> usize {
        self.reach.as_ref().team.engine().site.settings.block_bytes().next_multiple_of(8)
    }

    #[cold]
    fn close_batch(&mut self, unit: usize) {
        self.full.extend(self.filling.remove(&unit));
    }

    /// Adds a resolved piece without sending anything.
    #[inline(never)]
    pub fn plan(&mut self, piece: Piece, place: usize, data: &[u8]) {
        let mut done = 0;
        while done < piece.len * self.reach.as_ref().element_size {
            done = self.add_some(piece, done, place, data);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.filling.is_empty() && self.full.is_empty() && self.under_way.is_empty()
    }

    fn launch(&mut self, batch: Batch) {
        let reach = self.reach.as_ref();
        let (engine, part) = (reach.team.engine(), &reach.parts[batch.part]);
        let is_bulk = batch.bytes >= RMA_FROM || engine.site.settings.rma == Some(true);
        let is_contiguous =
            || batch.extents.windows(2).all(|pair| pair[0].offset() + pair[0].len() == pair[1].offset());
        let by_rma =
            (self.verb == Verb::Read && part.address != 0 && is_bulk && is_contiguous()).then(|| engine.fresh_token());
        let address = part.address + batch.extents[0].offset() as u64;
        let id = match by_rma.filter(|&id| engine.transport.start_get(part.owner, address, batch.bytes, id)) {
            Some(id) => {
                engine.tallies.shard(id).rma_gets.add(1);
                id
            }
            None => request(engine, part.owner, reach.target, self.width, self.verb, &batch.extents, &batch.data),
        };
        self.under_way.push_back((id, batch));
    }

    async fn land(&mut self, out: &mut [u8]) -> Result<()> {
        let (reach, Some((id, batch))) = (self.reach.as_ref(), self.under_way.pop_front()) else { return Ok(()) };
        let wait = reach.wait(self.origin, Reliance::Service);
        let packet = answer(reach.team.engine(), wait, reach.parts[batch.part].owner, id).await?;
        let mut data = &packet[..];
        for (extent, &place) in batch.extents.iter().zip(&batch.places) {
            out[place..][..extent.len()].copy_from_slice(data.split_off(..extent.len()).ok_or_else(damaged)?);
        }
        Ok(())
    }

    async fn launch_full(&mut self, out: &mut [u8]) -> Result<()> {
        self.reach.as_ref().team.engine().admit(None)?;
        while let Some(batch) = self.full.pop_front() {
            if self.under_way.len() >= BATCHES_UNDER_WAY.max(self.filling.len()) {
                self.land(out).await?;
            }
            self.launch(batch);
        }
        Ok(())
    }

    /// Sends the rest, and waits for every answer even after an error: no request may outlive its phase.
    pub async fn finish(&mut self, out: &mut [u8]) -> Result<()> {
        let mut outcome = self.launch_full(out).await;
        if outcome.is_ok() {
            std::mem::take(&mut self.filling).into_values().for_each(|batch| self.launch(batch));
        }
        while !self.under_way.is_empty() {
            outcome = outcome.and(self.land(out).await);
        }
        outcome.map_err(|error| error.at(self.reach.as_ref().wait(self.origin, Reliance::Service)))
    }
}

/// A blocking call's traffic. If the call ends early, the drop waits for what is under way.
pub(super) struct Blocking<'a>(Traffic<&'a Reach>);

impl<'a> Blocking<'a> {
    #[inline]
    pub fn new(reach: &'a Reach, origin: Origin, verb: Verb, width: usize) -> Self {
        Blocking(Traffic::new(reach, origin, verb, width))
    }

    /// As [`Traffic::plan`], but sends batches as they fill.
    pub fn add(&mut self, piece: Piece, place: usize, data: &[u8], out: &mut [u8]) -> Result<()> {
        let mut done = 0;
        while done < piece.len * self.0.reach.element_size {
            done = self.0.add_some(piece, done, place, data);
            if !self.0.full.is_empty() {
                self.send_full(out)?;
            }
        }
        Ok(())
    }

    /// As [`Traffic::plan_word`], but sends batches as they fill.
    #[inline(always)]
    pub fn add_word(&mut self, unit: usize, offset: usize, word: &[u8]) -> Result<()> {
        self.0.plan_word(unit, offset, word);
        if self.0.full.is_empty() { Ok(()) } else { self.send_full(&mut []) }
    }

    fn send_full(&mut self, out: &mut [u8]) -> Result<()> {
        let (reach, origin) = (self.0.reach, self.0.origin);
        let outcome = reach.team.engine().block_on(self.0.launch_full(out));
        outcome.map_err(|error| error.at(reach.wait(origin, Reliance::Service)))
    }

    #[inline]
    pub fn finish(&mut self, out: &mut [u8]) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { self.finish_far(out) }
    }

    fn finish_far(&mut self, out: &mut [u8]) -> Result<()> {
        let engine = self.0.reach.team.engine();
        engine.block_on(self.0.finish(out))
    }

    #[cold]
    fn discard(&mut self) {
        self.0.under_way.iter_mut().for_each(|(_, batch)| batch.places.clear());
        (self.0.filling, self.0.full) = Default::default();
        while !self.0.under_way.is_empty() {
            let engine = self.0.reach.team.engine();
            let _ = engine.block_on(self.0.land(&mut []));
        }
    }
}

impl Drop for Blocking<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.0.under_way.is_empty() {
            self.discard();
        }
    }
}
