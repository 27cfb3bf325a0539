//! A collective among neighbours only, such as a halo exchange. Each message carries the header itself.

use std::borrow::Cow;
use std::fmt;
use std::future::poll_fn;
use std::task::Poll;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};

use super::call::Call;
use crate::base::error::{Error, Result, error};
use crate::engine::Manner;
use crate::failure::news::Outlook;
use crate::stream::cargo::RIDE_BYTES;
use crate::stream::context::Context;
use crate::stream::state::Turn;
use crate::stream::tag;
use crate::sync::{Acquire, Relaxed};
use crate::waiting::wait::will_sleep;
use crate::wire::codec::{Field, damaged};
use crate::wire::packet::Packet;

/// Messages that have been sent, and the means to receive the neighbours'.
pub struct Posted<'a> {
    ctx: &'a Context,
    turn: Turn,
    signature: u64,
    /// A description of this unit's call. Each message carries it, so that the receiver alone can word a mismatch.
    words: Cow<'static, str>,
}

impl Call<'_> {
    /// Collective, but waits for nobody: sends each slice to its unit. Every unit calls it, even with nothing to send.
    #[doc(hidden)]
    pub fn post<'c, T: Pod>(&self, ctx: &'c Context, sends: &[(usize, &[T])]) -> Result<Posted<'c>> {
        let posted = Posted::begin(self, ctx, self.in_words(ctx).into())?;
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = ctx.team().unit(), id = %ctx.id(), op = posted.turn.origin.op,
            bytes = sends.iter().map(|(_, values)| size_of_val(*values)).sum::<usize>(), "started"
        );
        for &(unit, values) in sends {
            ctx.team().check_unit("a neighbour", unit).map_err(|error| posted.abandon(error))?;
            posted.send(unit, cast_slice(values));
        }
        posted.leave_to_service();
        Ok(posted)
    }
}

impl<'a> Posted<'a> {
    #[inline]
    pub(super) fn begin(call: &Call<'_>, ctx: &'a Context, words: Cow<'static, str>) -> Result<Self> {
        let stream = &ctx.stream;
        // The messages are keyed by the token, on which a context's first exchange agrees.
        if stream.calls.load(Relaxed) == 0 {
            call.check(ctx, Ok(()))?;
        }
        let has_token = || stream.token.load(Relaxed) != 0 || stream.pending.load(Acquire) == 0;
        stream.engine().wait_for(Manner::Polling, |_| if has_token() { Poll::Ready(()) } else { Poll::Pending });
        Ok(Posted { ctx, turn: call.begin(ctx, true)?, signature: call.signature(ctx), words })
    }

    pub(super) fn send(&self, unit: usize, bytes: &[u8]) {
        let (head, to) = ([self.signature, self.words.len() as u64], self.ctx.team().members().world_unit(unit));
        self.ctx.stream.send_data(self.turn, tag::POST, to, &[cast_slice(&head), self.words.as_bytes(), bytes]);
    }

    /// The most bytes that reach `unit` in one piece.
    pub(super) fn block_bytes(&self, unit: usize) -> usize {
        let site = &self.ctx.stream.engine().site;
        let is_near = site.near.contains_key(&self.ctx.team().members().world_unit(unit));
        site.far_block_bytes().min(if is_near { RIDE_BYTES } else { usize::MAX })
    }

    /// Sends `bytes` to a unit of the team, which takes them with [`Self::receive_blocks`].
    pub fn send_in_blocks(&self, unit: usize, bytes: &[u8]) {
        bytes
            .chunks(self.block_bytes(unit))
            .chain(bytes.is_empty().then_some(bytes))
            .for_each(|block| self.send(unit, block));
    }

    /// Waits until `unit` has filled `room`. After the last such call, [`linger`](Self::linger).
    pub fn receive_blocks(&self, unit: usize, mut room: &mut [u8]) -> Result<()> {
        loop {
            let block = self.wait_for(unit)?;
            room.split_off_mut(..block.len()).ok_or_else(|| self.abandon(damaged()))?.copy_from_slice(&block);
            if room.is_empty() {
                return Ok(());
            }
        }
    }

    /// Stays until what was sent has left, or is in the service thread's hands.
    pub fn linger(&self) {
        self.ctx.stream.engine().linger();
    }

    /// Leaves unfinished sends to the service thread. For a caller that may compute before it receives.
    pub fn leave_to_service(&self) {
        if self.ctx.stream.engine().transport().is_busy() {
            self.ctx.stream.engine().leave_to_service();
        }
    }

    /// Ends the context with `error`. A neighbour exchange has no all-reduce by which all units could agree on it.
    #[cold]
    pub fn abandon(&self, error: Error) -> Error {
        self.ctx.stream.abandon(self.turn, error)
    }

    /// Waits for what `unit` posted to this one.
    pub fn receive<T: Pod>(&self, unit: usize) -> Result<Vec<T>> {
        self.ctx.team().check_unit("a neighbour", unit).map_err(|error| self.abandon(error))?;
        let message = self.wait_for(unit);
        self.linger();
        message.map(|bytes| pod_collect_to_vec(&bytes))
    }

    /// The next message from `unit`, if it has come.
    pub(super) fn take(&self, unit: usize) -> Result<Option<Packet>> {
        let (stream, from) = (&self.ctx.stream, self.ctx.team().members().world_unit(unit));
        let packet = stream.engine().parcels.lock().take(stream.data_key(self.turn, tag::POST), from);
        packet.map(|packet| self.unpack(unit, packet)).transpose().map_err(|error| self.abandon(error))
    }

    pub(super) fn wait_for(&self, unit: usize) -> Result<Packet> {
        let (stream, turn) = (&self.ctx.stream, self.turn);
        stream.engine().step(turn.origin, Some(self.ctx.id())).map_err(|error| self.abandon(error))?;
        let (key, from) = (stream.data_key(turn, tag::POST), self.ctx.team().members().world_unit(unit));
        let mut watch = stream.watch(turn, from);
        let take = || stream.engine().parcels.lock().take(key, from).map(Ok);
        let packet = stream.engine().block_on(poll_fn(|cx| {
            // A header step from a unit in another collective may arrive in shared-memory flags, which wakes nobody.
            // `Unsure` makes this wait look for one at each tick.
            let stray_step = || match will_sleep(cx.waker()) && stream.any_step(turn.seq, &mut |_, _| true) {
                true => Outlook::Lost(self.stray_step()),
                false => Outlook::Unsure,
            };
            watch.poll(cx.waker(), take, |now| stream.data_obstacle(turn, now).or(stray_step))
        }));
        packet.and_then(|packet| self.unpack(unit, packet)).map_err(|error| self.abandon(error))
    }

    fn unpack(&self, unit: usize, mut packet: Packet) -> Result<Packet> {
        let mut body = &packet[..];
        let (signature, len) = u64::read(&mut body).zip(u64::read(&mut body)).ok_or_else(damaged)?;
        let words = body.split_off(..len as usize).ok_or_else(damaged)?;
        if signature != self.signature {
            let mut sides = [(self.ctx.team().unit(), self.words.clone()), (unit, String::from_utf8_lossy(words))];
            sides.sort();
            let [(a, first), (b, second)] = sides;
            let second = if first == second { "it with another plan, element type or tag" } else { &second };
            return Err(error!(
                Mismatch,
                "unit {a} called {first}, but unit {b} called {second}. Every unit must make the same calls under one ID."
            ));
        }
        packet.keep_last(body.len());
        Ok(packet)
    }

    fn stray_step(&self) -> Error {
        error!(
            Mismatch,
            "unit {} called {} (at {}), but another unit made another call. Every unit must make the same calls under \
             one ID.",
            self.ctx.team().unit(),
            self.words,
            self.turn.origin.at
        )
    }
}

impl fmt::Debug for Posted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Posted").field("context", self.ctx).finish()
    }
}
