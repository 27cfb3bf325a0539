//! One request to another unit, and its answer.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use crate::base::counters::add_bytes_of_this_thread;
use crate::base::error::{Error, ErrorExt, Result};
use crate::base::wait::Wait;
use crate::engine::Engine;
use crate::engine::failure::state::WaitStatus;
use crate::engine::matching::requests::CoalescedPut;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::transport::wire::codec::{WireField, damaged};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::request::{Extent, Request, Target, Verb};

/// A request that has been made. It must be answered or given up.
#[must_use]
pub(super) struct Asked {
    id: u64,
    owner: usize,
}

impl Asked {
    pub fn by_request(
        engine: &Engine,
        owner: usize,
        target: Target,
        (width, packed): (usize, u16),
        verb: Verb,
        body: (&[Extent], &[u8]),
        coalesced: Option<CoalescedPut>,
    ) -> Self {
        let request = Request {
            id: engine.fresh_token(),
            target,
            width: width as u8,
            verb,
            pieces: 0,
            packed,
        };
        #[cfg(feature = "tracing")]
        tracing::trace!(
            target: "dash", unit = engine.site().me, to = owner, op = ?verb,
            bytes = body.1.len() + request.answer_bytes(body.0.iter().copied(), body.1.len()), "request"
        );
        if engine.profile().is_some() {
            add_bytes_of_this_thread(
                request.answer_bytes(body.0.iter().copied(), body.1.len()) as u64
            );
        }
        engine.submit_request(owner, request, body, coalesced);
        Asked {
            id: request.id,
            owner,
        }
    }

    /// Starts a one-sided MPI get. Returns `None` if the transport cannot start one just now.
    pub fn by_rma(engine: &Engine, owner: usize, address: u64, len: usize) -> Option<Self> {
        let id = engine.start_get(owner, address, len)?;
        Some(Asked { id, owner })
    }

    /// A wait that depends on the whole team and not just on the owner, as that for a mutex does.
    pub fn watch_for_anyone<'a>(&self, engine: &'a Engine, wait: Wait<'a>) -> Watch<'a> {
        Watch::new(engine, wait, WakeKey::answer(self.id), None)
    }

    /// Polls for the answer: the data, or the error with which the owner refused the request.
    pub fn poll(
        &self,
        engine: &Engine,
        watch: &mut Watch<'_>,
        waker: &Waker,
        status: WaitStatus,
    ) -> Poll<Result<Packet>> {
        let answer = std::task::ready!(watch.poll(
            waker,
            || engine.take_answer(self.id).map(Ok),
            |_| status
        ));
        let mut packet = answer.inspect_err(|_| self.give_up(engine))?;
        let mut data = &packet[..];
        if let Some(refusal) = Option::<Error>::read(&mut data).ok_or_else(damaged)? {
            // A unit that fails frees its memory, so the refusal may be a mere symptom.
            engine.admit(Some(watch.team()))?;
            return Poll::Ready(Err(refusal));
        }
        packet.keep_last(data.len());
        Poll::Ready(Ok(packet))
    }

    pub async fn answer(self, engine: &Engine, wait: Wait<'_>) -> Result<Packet> {
        let mut watch = Watch::new(engine, wait, WakeKey::answer(self.id), Some(self.owner));
        poll_fn(|cx| self.poll(engine, &mut watch, cx.waker(), WaitStatus::Clear)).await
    }

    pub fn give_up(&self, engine: &Engine) {
        engine.give_up_request(self.id);
    }
}

/// Makes a request with at most one extent, and waits for the answer.
pub(super) fn ask(
    engine: &Engine,
    wait: Wait<'_>,
    owner: usize,
    target: Target,
    verb: Verb,
    (extent, width): (Option<Extent>, usize),
) -> Result<Packet> {
    let _timed = engine.stopwatch(wait.origin);
    let outcome = engine.admit(None).and_then(|()| {
        let asked = Asked::by_request(
            engine,
            owner,
            target,
            (width, 0),
            verb,
            (extent.as_slice(), &[]),
            None,
        );
        engine.block_on(asked.answer(engine, wait))
    });
    outcome.map_err(|error| error.at(wait))
}

/// Fills `room` from `offset` of a far part in a read phase, by a direct transfer. Returns false if
/// ordinary requests must do that.
pub(super) fn read_directly(
    engine: &Engine,
    wait: Wait<'_>,
    owner: usize,
    target: Target,
    offset: usize,
    room: &mut [u8],
) -> Result<bool> {
    let _timed = engine.stopwatch(wait.origin);
    engine.admit(None).map_err(|error| error.at(wait))?;
    let len = room.len();
    let Some((transfer, tag)) = engine.receive_directly(owner, room) else {
        return Ok(false);
    };
    let request = Request {
        id: 0,
        target,
        width: 1,
        verb: Verb::ReadDirectly { offset, len, tag },
        pieces: 0,
        packed: 0,
    };
    engine.tally(0).far_requests.add(1);
    engine.send(owner, &Message::Request { request }, &[]);
    let arrived = engine.block_on(transfer.finish(wait, |_| WaitStatus::Clear));
    let arrived = arrived.map_err(|error| error.at(wait))?;
    add_bytes_of_this_thread(arrived as u64);
    Ok(arrived == len)
}
