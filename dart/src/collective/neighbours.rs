//! A collective among neighbours only, such as a halo exchange. Each message carries the header
//! itself.
//!
//! A unit must send to each unit that it waits for, unless the call has had a header exchange. A
//! neighbour that has failed, or makes another call, then finds a stray and refuses it
//! (`matching/posts.rs`). A failure leaves the context working (`stream/setback.rs`).

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::task::Poll;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};

use super::call::Call;
use crate::base::error::{Error, ErrorExt, Result, error};
use crate::base::wait::Origin;
use crate::collective::stream::cargo::RIDE_BYTES;
use crate::collective::stream::context::Context;
use crate::collective::stream::state::Turn;
use crate::engine::Manner;
use crate::engine::matching::posts::Arrival;
use crate::sync::{Acquire, Relaxed};
use crate::transport::wire::codec::{Field, damaged};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::post::{Post, Setback};

/// Messages that have been sent, and the means to receive the neighbours'.
pub struct Posted<'a> {
    ctx: &'a Context,
    turn: Turn,
    signature: u64,
    /// The signature includes it.
    setback: Option<Setback>,
    /// A description of this unit's call. Each message carries it, so that the receiver alone can
    /// word a mismatch.
    words: Cow<'static, str>,
}

/// Starts an exchange among neighbours.
pub trait PostExt {
    /// Collective, but waits for nobody: sends each slice to its unit. Every unit calls it, even
    /// with nothing to send.
    fn post<'c, T: Pod>(&self, ctx: &'c Context, sends: &[(usize, &[T])]) -> Result<Posted<'c>>;
}

impl PostExt for Call<'_> {
    fn post<'c, T: Pod>(&self, ctx: &'c Context, sends: &[(usize, &[T])]) -> Result<Posted<'c>> {
        let posted = Posted::begin(self, ctx, self.in_words(ctx).into())?;
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = ctx.team().unit(), id = %ctx.id(), op = posted.turn.origin.op,
            bytes = sends.iter().map(|(_, values)| size_of_val(*values)).sum::<usize>(), "started"
        );
        for &(unit, values) in sends {
            ctx.team()
                .check_unit("a neighbour", unit)
                .map_err(|error| posted.fail(error))?;
            posted.send(unit, cast_slice(values));
        }
        posted.leave_to_service();
        Ok(posted)
    }
}

impl<'a> Posted<'a> {
    #[inline]
    pub(super) fn begin(
        call: &Call<'_>,
        ctx: &'a Context,
        words: Cow<'static, str>,
    ) -> Result<Self> {
        let stream = &ctx.stream;
        if stream.is_header_due() {
            call.check(ctx, Ok(()))?;
        }
        let has_token = || stream.token.load(Relaxed) != 0 || stream.pending.load(Acquire) == 0;
        stream.engine().wait_for(Manner::Polling, |_| {
            if has_token() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        let turn = stream.begin_among_neighbours(call.origin_in(ctx))?;
        if let Some(inbox) = stream.engine().posts.lock().inbox(stream.digest) {
            inbox.begin(stream.token.load(Relaxed), turn.seq);
        }
        let (signature, setback) = stream.sign_post(call.signature(ctx));
        Ok(Posted {
            ctx,
            turn,
            signature,
            setback,
            words,
        })
    }

    fn world_unit(&self, unit: usize) -> usize {
        self.ctx.team().members().world_unit(unit)
    }

    pub(super) fn send(&self, unit: usize, bytes: &[u8]) {
        let stream = &self.ctx.stream;
        let post = Post {
            digest: stream.digest,
            token: stream.token.load(Relaxed),
            seq: self.turn.seq,
            signature: self.signature,
            setback: self.setback.clone(),
        };
        let body = [
            &self.words.len().to_ne_bytes(),
            self.words.as_bytes(),
            bytes,
        ];
        stream
            .engine()
            .outbox
            .send(self.world_unit(unit), &Message::Post { post }, &body);
    }

    /// The most bytes that reach `unit` in one piece.
    pub(super) fn block_bytes(&self, unit: usize) -> usize {
        let site = &self.ctx.stream.engine().site;
        let is_near = site.near.contains_key(&self.world_unit(unit));
        site.far_block_bytes()
            .min(if is_near { RIDE_BYTES } else { usize::MAX })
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
            room.split_off_mut(..block.len())
                .ok_or_else(|| self.abandon(damaged()))?
                .copy_from_slice(&block);
            if room.is_empty() {
                return Ok(());
            }
        }
    }

    /// Stays until what was sent has left, or is in the service thread's hands.
    pub fn linger(&self) {
        self.ctx.stream.engine().linger();
    }

    /// Leaves unfinished sends to the service thread. For a caller that may compute before it
    /// receives.
    pub fn leave_to_service(&self) {
        if self.ctx.stream.engine().transport().is_busy() {
            self.ctx.stream.engine().leave_to_service();
        }
    }

    /// Gives the exchange up because of this unit's own `error`, of which its neighbours hear.
    /// Returns the error for the caller.
    #[cold]
    pub fn fail(&self, error: Error) -> Error {
        let me = self.ctx.stream.engine().site.me;
        let Origin { op, at } = self.turn.origin;
        let error = error.on_unit(me);
        let cause = error.at(format_args!(
            "{} in {op} (at {at})",
            self.ctx.team().members().call(me)
        ));
        self.ctx.stream.note_setback(self.turn, &cause);
        error.at(self.ctx.stream.wait(self.turn))
    }

    /// Ends the context with `error`.
    #[cold]
    pub(super) fn abandon(&self, error: Error) -> Error {
        self.ctx.stream.abandon(self.turn, error)
    }

    /// Waits for what `unit` posted to this one.
    pub fn receive<T: Pod>(&self, unit: usize) -> Result<Vec<T>> {
        self.ctx
            .team()
            .check_unit("a neighbour", unit)
            .map_err(|error| self.fail(error))?;
        let message = self.wait_for(unit);
        self.linger();
        message.map(|bytes| pod_collect_to_vec(&bytes))
    }

    /// The next message from `unit`, if it has come and is the right one.
    pub(super) fn take(&self, unit: usize) -> Result<Option<Packet>> {
        let stream = &self.ctx.stream;
        let mut posts = stream.engine().posts.lock();
        let inbox = posts.inbox(stream.digest);
        let packet = inbox
            .and_then(|inbox| inbox.take(self.turn.seq, self.world_unit(unit), self.signature));
        drop(posts);
        packet.map(|packet| self.without_words(packet)).transpose()
    }

    pub(super) fn wait_for(&self, unit: usize) -> Result<Packet> {
        let stream = &self.ctx.stream;
        stream
            .engine()
            .step(self.turn.origin, Some(self.ctx.id()))
            .map_err(|error| self.abandon(error))?;
        let mut watch = stream.watch(self.turn, self.world_unit(unit));
        let has_ended = Cell::new(false);
        let mut ended_at = None;
        let mut obstacle = |now| {
            let outlook = stream.data_obstacle(self.turn, now);
            if !has_ended.get() {
                return outlook;
            }
            let since = *ended_at.get_or_insert(now);
            let members = self.ctx.team().members();
            outlook.or(|| {
                stream
                    .engine()
                    .failures
                    .news()
                    .explain(self.world_unit(unit), since, members, now)
            })
        };
        let look = || self.look_for(unit, &has_ended).map(Ok);
        let received = stream
            .engine()
            .block_on(poll_fn(|cx| watch.poll(cx.waker(), look, &mut obstacle)));
        match received.map_err(|error| self.abandon(error))? {
            Received::Message(packet) => self.without_words(packet),
            Received::Trouble(cause) => {
                stream.note_setback(self.turn, &cause);
                Err(cause.at(stream.wait(self.turn)))
            }
            Received::Lost(error) => Err(error),
        }
    }

    /// Sets `has_ended` if `unit` has dropped the context without a word. Its reason may yet
    /// follow.
    fn look_for(&self, unit: usize, has_ended: &Cell<bool>) -> Option<Received> {
        let stream = &self.ctx.stream;
        let mut posts = stream.engine().posts.lock();
        let inbox = posts.inbox(stream.digest)?;
        if let Some(error) = inbox.lost(self.turn.seq) {
            return Some(Received::Lost(error.clone()));
        }
        let from = self.world_unit(unit);
        if let Some(packet) = inbox.take(self.turn.seq, from, self.signature) {
            return Some(Received::Message(packet));
        }
        let wrong = inbox.wrong_message(self.turn.seq, from)?;
        let failure = Setback::between(self.setback.as_ref(), wrong.post.setback.as_ref());
        if let Some(failure) = failure {
            return Some(Received::Trouble(failure.cause.clone()));
        }
        has_ended.set(wrong.post.signature == Post::ENDED);
        (!has_ended.get()).then(|| Received::Trouble(self.mismatch(unit, wrong)))
    }

    fn without_words(&self, mut packet: Packet) -> Result<Packet> {
        let (_, bytes) = split_words(&packet).ok_or_else(|| self.abandon(damaged()))?;
        packet.keep_last(bytes.len());
        Ok(packet)
    }

    /// The error if no failure explains why `unit` has sent the `wrong` message.
    #[cold]
    fn mismatch(&self, unit: usize, wrong: &Arrival) -> Error {
        let me = self.ctx.team().unit();
        let Some((words, _)) = split_words(&wrong.body) else {
            return error!(
                Mismatch,
                "unit {me} called {} (at {}), but unit {unit} sent it nothing. All units must \
                 make the same calls under one ID, with the same plan.",
                self.words,
                self.turn.origin.at
            );
        };
        let mut sides = [
            (me, self.words.clone()),
            (unit, String::from_utf8_lossy(words)),
        ];
        sides.sort();
        let [(a, first), (b, second)] = sides;
        let second = if first == second {
            "it with another plan, element type or tag"
        } else {
            &second
        };
        error!(
            Mismatch,
            "unit {a} called {first}, but unit {b} called {second}. Every unit must make the same \
             calls under one ID."
        )
    }
}

enum Received {
    Message(Packet),
    /// The neighbour has failed, or makes another call.
    Trouble(Error),
    /// A collective has failed while the exchange was under way, and all units know.
    Lost(Error),
}

/// A message's description of its call, and the bytes after that.
fn split_words(mut body: &[u8]) -> Option<(&[u8], &[u8])> {
    let len = usize::read(&mut body)?;
    body.split_at_checked(len)
}

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let stream = &self.ctx.stream;
        let refusals = stream
            .engine()
            .posts
            .lock()
            .inbox(stream.digest)
            .map(|inbox| inbox.end(self.turn.seq));
        stream.send_refusals(refusals.unwrap_or_default());
    }
}

impl fmt::Debug for Posted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Posted").field("context", self.ctx).finish()
    }
}
