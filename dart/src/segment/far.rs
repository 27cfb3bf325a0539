//! One-sided calls on units whose memory is not mapped: batches of requests, a few under way at a
//! time.

use std::collections::{BTreeMap, VecDeque};

use super::map::{Piece, SegmentMap};
use super::parts::Part;
use super::requests::{Asked, read_directly};
use crate::base::error::{ErrorExt, Result};
use crate::base::wait::{Origin, Reliance};
use crate::engine::matching::requests::{CoalescedPut, SMALL_PUT_BYTES};
use crate::engine::verbs::direct::DIRECT_FROM;

use crate::engine::waiting::promise::Promise;

use crate::transport::wire::codec::damaged;
use crate::transport::wire::request::{Extent, Verb};

const BATCHES_UNDER_WAY: usize = 6;

/// The largest element, in bytes, for a packed request: one that names each element by a 4-byte
/// index, not an extent.
const PACKED_UP_TO: usize = 256;

/// Extents, or single elements, of one part that travel together.
#[derive(Default)]
struct RequestBatch {
    part: usize,
    extents: Vec<Extent>,
    /// For a get, where each extent or element goes in the output.
    places: Vec<usize>,
    /// What is to be written; or, without extents, a packed body.
    data: Vec<u8>,
    bytes: usize,
}

impl RequestBatch {
    /// A frame has room for a block and 64 extents. Further extents count against the block.
    #[inline]
    fn is_full(&self, block: usize) -> bool {
        self.bytes + self.extents.len().saturating_sub(64) * 8 >= block
    }
}

/// The requests of one call to units whose memory is not mapped. Each batch moves from `filling`,
/// which has one for each part, through `full` to `under_way`.
pub(super) struct Traffic<W: AsRef<SegmentMap>> {
    pub segment_map: W,
    origin: Origin,
    verb: Verb,
    width: usize,
    filling: BTreeMap<usize, RequestBatch>,
    full: VecDeque<RequestBatch>,
    under_way: VecDeque<(Asked, RequestBatch)>,
    /// Lets later small puts join this one.
    pub coalesced: Option<CoalescedPut>,
}

impl AsRef<SegmentMap> for SegmentMap {
    fn as_ref(&self) -> &SegmentMap {
        self
    }
}

impl<W: AsRef<SegmentMap>> Traffic<W> {
    #[inline]
    pub fn new(segment_map: W, origin: Origin, verb: Verb, width: usize) -> Self {
        Traffic {
            segment_map,
            origin,
            verb,
            width,
            filling: BTreeMap::new(),
            full: VecDeque::new(),
            under_way: VecDeque::new(),

            coalesced: None,
        }
    }

    /// Adds the front of a resolved piece, of which `done` bytes have been added. For a get the
    /// piece belongs at `place` in the output; otherwise it comes from there in `data`. Returns the
    /// new `done`.
    #[inline]
    fn add_some(&mut self, piece: Piece, done: usize, place: usize, data: &[u8]) -> usize {
        let segment_map = self.segment_map.as_ref();
        let indivisible = self.indivisible_bytes();
        let block = (self.block_bytes() / indivisible).max(1) * indivisible;
        let start =
            segment_map.part(piece.unit).skip + piece.offset * segment_map.element_size + done;
        let batch = self
            .filling
            .entry(piece.unit)
            .or_insert_with(|| RequestBatch {
                part: piece.unit,
                ..RequestBatch::default()
            });
        let len = (piece.len * segment_map.element_size - done)
            .min(Extent::MAX_BYTES)
            .min(block - batch.bytes);
        batch.extents.push(Extent::new(start, len));
        batch.bytes += len;
        match self.verb {
            Verb::Read | Verb::Get => batch.places.push(place + done),
            _ => batch.data.extend_from_slice(&data[place + done..][..len]),
        }
        if batch.is_full(block) && (done + len).is_multiple_of(indivisible) {
            self.close_batch(piece.unit);
        }
        done + len
    }

    /// Whether the single elements of a part can be packed.
    #[inline(always)]
    fn packs(&self, part: &Part) -> bool {
        let segment_map = self.segment_map.as_ref();
        part.skip == 0 && part.len <= u32::MAX as usize && segment_map.element_size <= PACKED_UP_TO
    }

    /// Adds one resolved element to a packed batch. A call that does so adds no pieces of that
    /// part.
    #[inline(always)]
    fn pack(
        &mut self,
        unit: usize,
        offset: usize,
        bytes: usize,
        add_rest: impl FnOnce(&mut RequestBatch),
    ) {
        let block = self.block_bytes();
        let batch = self.filling.entry(unit).or_insert_with(|| RequestBatch {
            part: unit,
            ..RequestBatch::default()
        });
        batch.data.extend_from_slice(&(offset as u32).to_ne_bytes());
        add_rest(batch);
        batch.bytes += bytes;
        if batch.bytes >= block {
            self.close_batch(unit);
        }
    }

    /// Adds one bounds-checked element to be updated, without sending anything. This is the hot
    /// path of bulk updates.
    #[inline(always)]
    pub fn plan_word(&mut self, unit: usize, offset: usize, word: &[u8]) {
        match self.packs(&self.segment_map.as_ref().part(unit)) {
            true => self.pack(unit, offset, size_of::<u32>() + word.len(), |batch| {
                batch.data.extend_from_slice(word)
            }),
            false => self.plan(
                Piece {
                    unit,
                    offset,
                    len: 1,
                },
                0,
                word,
            ),
        }
    }

    #[inline]
    fn block_bytes(&self) -> usize {
        self.segment_map
            .as_ref()
            .team
            .engine()
            .site()
            .far_block_bytes()
            .next_multiple_of(8)
    }

    /// The owner gets and puts an element whole only if one request names all of it.
    #[inline]
    fn indivisible_bytes(&self) -> usize {
        if self.verb == Verb::Read {
            1
        } else {
            self.segment_map.as_ref().element_size
        }
    }

    #[cold]
    fn close_batch(&mut self, unit: usize) {
        self.full.extend(self.filling.remove(&unit));
    }

    /// Adds a resolved piece without sending anything.
    #[inline(never)]
    pub fn plan(&mut self, piece: Piece, place: usize, data: &[u8]) {
        let mut done = 0;
        while done < piece.len * self.segment_map.as_ref().element_size {
            done = self.add_some(piece, done, place, data);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.filling.is_empty() && self.full.is_empty() && self.under_way.is_empty()
    }

    /// The one batch of a small put.
    fn small_put(&self) -> Option<&RequestBatch> {
        let is_alone = self.verb == Verb::Put && self.filling.len() == 1 && self.full.is_empty();
        self.filling
            .values()
            .next()
            .filter(|batch| is_alone && batch.bytes <= SMALL_PUT_BYTES)
    }

    pub fn is_small_put(&self) -> bool {
        self.small_put().is_some()
    }

    /// Adds a small put to an earlier one that waits for credit, if there is one. Returns the
    /// outcome of both.
    pub fn coalesce(&self, tracker: usize) -> Option<Promise<()>> {
        let batch = self.small_put()?;
        let segment_map = self.segment_map.as_ref();
        segment_map.team.engine().coalesce_put(
            segment_map.part(batch.part).owner,
            tracker,
            &batch.extents,
            &batch.data,
        )
    }

    /// Whether the batch can go as one of MPI's one-sided gets. A part has an address only if the
    /// program has asked for them.
    fn suits_rma(&self, batch: &RequestBatch) -> bool {
        let follows = |pair: &[Extent]| pair[0].offset() + pair[0].len() == pair[1].offset();
        self.verb == Verb::Read
            && self.segment_map.as_ref().part(batch.part).address != 0
            && !batch.extents.is_empty()
            && batch.extents.windows(2).all(follows)
    }

    fn launch(&mut self, mut batch: RequestBatch) {
        let segment_map = self.segment_map.as_ref();
        let engine = segment_map.team.engine();
        let part = segment_map.part(batch.part);
        let address = || part.address + batch.extents[0].offset() as u64;
        let fetched = self
            .suits_rma(&batch)
            .then(|| Asked::by_rma(engine, part.owner, address(), batch.bytes))
            .flatten();
        let asked = fetched.unwrap_or_else(|| {
            let body = (&batch.extents[..], &std::mem::take(&mut batch.data)[..]);
            let sizes = (
                self.width,
                if batch.extents.is_empty() {
                    segment_map.element_size as u16
                } else {
                    0
                },
            );
            Asked::by_request(
                engine,
                part.owner,
                segment_map.target,
                sizes,
                self.verb,
                body,
                self.coalesced.take(),
            )
        });
        self.under_way.push_back((asked, batch));
    }

    async fn land(&mut self, out: &mut [u8]) -> Result<()> {
        let (segment_map, Some((asked, batch))) =
            (self.segment_map.as_ref(), self.under_way.pop_front())
        else {
            return Ok(());
        };
        let packet = asked
            .answer(
                segment_map.team.engine(),
                segment_map.wait(self.origin, Reliance::Service),
            )
            .await?;
        let mut data = &packet[..];
        if batch.extents.is_empty() {
            // Constant sizes make the copies single moves.
            return match segment_map.element_size {
                4 => unpack(data, 4, &batch.places, out),
                8 => unpack(data, 8, &batch.places, out),
                size => unpack(data, size, &batch.places, out),
            };
        }
        for (extent, &place) in batch.extents.iter().zip(&batch.places) {
            out[place..][..extent.len()]
                .copy_from_slice(data.split_off(..extent.len()).ok_or_else(damaged)?);
        }
        Ok(())
    }

    async fn launch_full(&mut self, out: &mut [u8]) -> Result<()> {
        self.segment_map.as_ref().team.engine().admit(None)?;
        while let Some(batch) = self.full.pop_front() {
            if self.under_way.len() >= BATCHES_UNDER_WAY.max(self.filling.len()) {
                self.land(out).await?;
            }
            self.launch(batch);
        }
        Ok(())
    }

    /// Sends the rest, and waits for every answer even after an error: no request may outlive its
    /// phase.
    pub async fn finish(&mut self, out: &mut [u8]) -> Result<()> {
        let mut outcome = self.launch_full(out).await;
        if outcome.is_ok() {
            std::mem::take(&mut self.filling)
                .into_values()
                .for_each(|batch| self.launch(batch));
        }
        while !self.under_way.is_empty() {
            outcome = outcome.and(self.land(out).await);
        }
        outcome.map_err(|error| {
            error.at(self
                .segment_map
                .as_ref()
                .wait(self.origin, Reliance::Service))
        })
    }
}

#[inline(always)]
fn unpack(elements: &[u8], size: usize, places: &[usize], out: &mut [u8]) -> Result<()> {
    let elements = elements.get(..places.len() * size).ok_or_else(damaged)?;
    elements
        .chunks_exact(size)
        .zip(places)
        .for_each(|(element, &place)| out[place..][..size].copy_from_slice(element));
    Ok(())
}

/// A blocking call's traffic. If the call ends early, the drop waits for what is under way.
pub(super) struct Blocking<'a>(Traffic<&'a SegmentMap>);

impl<'a> Blocking<'a> {
    #[inline]
    pub fn new(segment_map: &'a SegmentMap, origin: Origin, verb: Verb, width: usize) -> Self {
        Blocking(Traffic::new(segment_map, origin, verb, width))
    }

    /// As [`Traffic::plan`], but sends batches as they fill.
    pub fn add(&mut self, piece: Piece, place: usize, data: &[u8], out: &mut [u8]) -> Result<()> {
        let len = piece.len * self.0.segment_map.element_size;
        if len >= DIRECT_FROM
            && self.0.verb == Verb::Read
            && self.read_whole(piece, &mut out[place..][..len])?
        {
            return Ok(());
        }
        let mut done = 0;
        while done < len {
            done = self.0.add_some(piece, done, place, data);
            if !self.0.full.is_empty() {
                self.send_full(out)?;
            }
        }
        Ok(())
    }

    /// Returns false if the piece must come in batches.
    fn read_whole(&self, piece: Piece, room: &mut [u8]) -> Result<bool> {
        let segment_map = self.0.segment_map;
        let part = segment_map.part(piece.unit);
        // A part has an address if the program has asked for MPI's one-sided gets.
        if part.address != 0 {
            return Ok(false);
        }
        read_directly(
            segment_map.team.engine(),
            segment_map.wait(self.0.origin, Reliance::Service),
            part.owner,
            segment_map.target,
            part.skip + piece.offset * segment_map.element_size,
            room,
        )
    }

    /// As [`Traffic::plan_word`], but sends batches as they fill.
    #[inline(always)]
    pub fn add_word(&mut self, unit: usize, offset: usize, word: &[u8]) -> Result<()> {
        self.0.plan_word(unit, offset, word);
        if self.0.full.is_empty() {
            Ok(())
        } else {
            self.send_full(&mut [])
        }
    }

    /// Adds a get of one resolved element of `part`, which belongs at `place`.
    #[inline(always)]
    pub fn add_element(
        &mut self,
        element: Piece,
        part: &Part,
        place: usize,
        out: &mut [u8],
    ) -> Result<()> {
        if !self.0.full.is_empty() {
            self.send_full(out)?;
        }
        if self.0.packs(part) {
            let bytes = self.0.segment_map.element_size.max(4);
            let note_place = |batch: &mut RequestBatch| batch.places.push(place);
            self.0.pack(element.unit, element.offset, bytes, note_place);
        } else {
            self.0.plan(element, place, &[]);
        }
        Ok(())
    }

    fn send_full(&mut self, out: &mut [u8]) -> Result<()> {
        let segment_map = self.0.segment_map;
        let origin = self.0.origin;
        let _timed = segment_map.team.engine().stopwatch(origin);
        let outcome = segment_map.team.engine().block_on(self.0.launch_full(out));
        outcome.map_err(|error| error.at(segment_map.wait(origin, Reliance::Service)))
    }

    #[inline]
    pub fn finish(&mut self, out: &mut [u8]) -> Result<()> {
        if self.0.is_empty() {
            Ok(())
        } else {
            self.finish_far(out)
        }
    }

    fn finish_far(&mut self, out: &mut [u8]) -> Result<()> {
        let engine = self.0.segment_map.team.engine();
        let _timed = engine.stopwatch(self.0.origin);
        engine.block_on(self.0.finish(out))
    }

    #[cold]
    fn discard(&mut self) {
        self.0
            .under_way
            .iter_mut()
            .for_each(|(_, batch)| batch.places.clear());
        (self.0.filling, self.0.full) = Default::default();
        while !self.0.under_way.is_empty() {
            let engine = self.0.segment_map.team.engine();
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
