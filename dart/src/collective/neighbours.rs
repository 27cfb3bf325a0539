//! A collective among neighbours only, such as a halo exchange. Each message, a *post*, carries the
//! call's signature itself.
//!
//! A unit must send to each unit that it waits for. A neighbour that has failed, or makes another
//! call, then finds a stray and refuses it (`engine/matching/posts.rs`). Where data flows one way,
//! or has gone into a fastbox, a unit that has waited a while *knocks* with an empty post, to the
//! same effect. A failure leaves the context working (`stream/digest.rs`).

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::task::Poll;
use std::time::Duration;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};

use super::call::Call;
use crate::base::error::{Error, ErrorExt, Result, error};
use crate::base::wait::{Origin, Reliance, Wait, will_sleep};
use crate::collective::stream::context::Context;
use crate::collective::stream::digest::Seal;
use crate::collective::stream::near_posts::NearPost;
use crate::collective::stream::payload::RIDE_BYTES;
use crate::collective::stream::state::Turn;
use crate::engine::Manner;
use crate::engine::failure::state::WaitStatus;
use crate::engine::matching::mismatch::{Side, mismatch};
use crate::engine::matching::posts::{Found, Wanted};
use crate::engine::verbs::neighbours::Inquiry;
use crate::sync::clock::Moment;
use crate::sync::{Acquire, Relaxed};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::post::{Post, Setback};
use crate::transport::{Pack, concatenate_into};

/// A sender is seldom later than this, unless it has other work or makes another call.
const TIME_BEFORE_KNOCK: Duration = Duration::from_millis(100);

/// A sender that nobody waits for could flood its receivers. So one-way calls make a header
/// exchange once about this much may be unread, where each call counts as at least `LEAST_CHARGE`.
const ONE_WAY_CREDIT: u64 = 4 << 20;
const LEAST_CHARGE: u64 = 16 << 10;

/// An exchange among neighbours that is under way.
pub struct Exchange<'a> {
    ctx: &'a Context,
    turn: Turn,
    seal: Seal,
    /// No unit both sends to another and waits for it.
    is_one_way: bool,
    has_used_fastbox: Cell<bool>,
}

/// What a neighbour has sent.
pub(super) enum PostBody {
    Message(Packet),
    Near(NearPost),
}

impl Deref for PostBody {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            PostBody::Message(packet) => packet,
            PostBody::Near(post) => post,
        }
    }
}

/// How a wait for a neighbour ends.
enum Heard {
    Near(NearPost),
    ByEngine(Found),
}

/// Starts an exchange among neighbours.
pub trait PostExt {
    /// Collective: sends each slice to its unit. Every unit calls it, even with nothing to send. It
    /// waits for nobody, unless a header exchange is due (`Stream::calls_since_header`).
    fn post<'c, T: Pod>(&self, ctx: &'c Context, sends: &[(usize, &[T])]) -> Result<Exchange<'c>>;
}

impl PostExt for Call<'_> {
    fn post<'c, T: Pod>(&self, ctx: &'c Context, sends: &[(usize, &[T])]) -> Result<Exchange<'c>> {
        let exchange = Exchange::begin(self, ctx)?;
        exchange.trace(|| sends.iter().map(|(_, values)| size_of_val(*values)).sum());
        for &(unit, values) in sends {
            exchange.expect(ctx.team().check_unit("a neighbour", unit))?;
            exchange.send(unit, &[cast_slice(values)]);
        }
        exchange.leave_to_service();
        Ok(exchange)
    }
}

impl<'a> Exchange<'a> {
    #[inline]
    pub(super) fn begin(call: &Call<'_>, ctx: &'a Context) -> Result<Self> {
        let stream = &ctx.stream;
        let engine = stream.engine();
        if stream.calls_since_header() == 0 {
            call.check(ctx, Ok(()))?;
        }
        // The stream's first call may be an asynchronous one that is still under way.
        let has_token = || stream.token.load(Relaxed) != 0 || stream.pending.load(Acquire) == 0;
        engine.wait_for(Manner::Polling, |_| {
            if has_token() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        let turn = stream.begin_among_neighbours(call.origin_in(ctx))?;
        let seal = stream.seal(turn, &call.header(ctx));
        engine.begin_exchange(stream.key_hash, stream.token.load(Relaxed), turn.seq);
        stream.note_exchange_begun();
        Ok(Exchange {
            ctx,
            turn,
            seal,
            is_one_way: false,
            has_used_fastbox: Cell::new(false),
        })
    }

    /// For a call whose messages have about `bytes` each, and go one way only.
    #[inline]
    pub(super) fn begin_one_way(call: &Call<'_>, ctx: &'a Context, bytes: usize) -> Result<Self> {
        let unread = ctx.stream.calls_since_header() * LEAST_CHARGE.max(bytes as u64);
        if unread > ONE_WAY_CREDIT {
            call.check(ctx, Ok(()))?;
        }
        let mut exchange = Self::begin(call, ctx)?;
        exchange.is_one_way = true;
        Ok(exchange)
    }

    /// Tells `tracing` of the call, with the size of this unit's contribution.
    #[inline]
    pub(super) fn trace(&self, _bytes: impl FnOnce() -> usize) {
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = self.ctx.team().unit(), id = %self.ctx.id(),
            op = self.turn.origin.op, bytes = _bytes(), "started"
        );
    }

    pub(super) fn turn(&self) -> Turn {
        self.turn
    }

    fn wanted_from(&self, unit: usize) -> Wanted {
        Wanted {
            seq: self.turn.seq,
            from: self.ctx.team().members().world_unit(unit),
            signature: self.seal.signature,
        }
    }

    fn head(&self, is_knock: bool) -> Message {
        let stream = &self.ctx.stream;
        let post = Post {
            key_hash: stream.key_hash,
            token: stream.token.load(Relaxed),
            seq: self.turn.seq,
            signature: self.seal.signature,
            setback: self.seal.setback.clone(),
            is_knock,
        };
        Message::Post { post }
    }

    /// Sends `unit` all that it gets in this exchange.
    #[inline]
    pub(super) fn send(&self, unit: usize, body: &[&[u8]]) {
        let len = body.iter().map(|part| part.len()).sum();
        if !self.send_near(unit, len, |room| concatenate_into(body, room)) {
            self.send_block(unit, body);
        }
    }

    /// Lets `pack` put all that `unit` gets into a fastbox. Returns false, having done nothing, if
    /// it must go in messages.
    #[inline]
    pub(super) fn send_near(&self, unit: usize, len: usize, pack: impl FnOnce(&mut [u8])) -> bool {
        let to = self.ctx.team().members().world_unit(unit);
        let label = (self.turn.seq, self.seal.signature);
        // Only a message can carry a setback's cause.
        let is_sent =
            self.seal.setback.is_none() && self.ctx.stream.post_near(to, label, len, pack);
        if is_sent {
            self.has_used_fastbox.set(true);
        }
        is_sent
    }

    /// Sends one message.
    pub(super) fn send_block(&self, unit: usize, body: &[&[u8]]) {
        let to = self.ctx.team().members().world_unit(unit);
        self.ctx.stream.engine().send(to, &self.head(false), body);
    }

    /// Sends one message, whose `len` bytes `pack` fills.
    pub(super) fn send_packed_block(&self, unit: usize, len: usize, pack: Pack<'_>) {
        let to = self.ctx.team().members().world_unit(unit);
        self.ctx
            .stream
            .engine()
            .send_packed(to, &self.head(false), len, pack);
    }

    /// The most bytes that reach `unit` in one message. They are packed straight into the
    /// transport's buffer, so between nodes fewer and longer messages are faster.
    pub(super) fn block_bytes(&self, unit: usize) -> usize {
        let site = self.ctx.stream.engine().site();
        let to = self.ctx.team().members().world_unit(unit);
        if site.near.contains_key(&to) {
            site.settings.block_bytes().min(RIDE_BYTES)
        } else {
            site.settings.block_bytes()
        }
    }

    /// Leaves unfinished sends to the service thread. For a caller that may compute before it
    /// receives.
    pub(super) fn leave_to_service(&self) {
        let engine = self.ctx.stream.engine();
        if engine.transport().is_busy() {
            engine.leave_to_service();
        }
    }

    /// Gives the exchange up if `valid` is an error, of which the neighbours then hear.
    #[inline]
    pub(super) fn expect(&self, valid: Result<()>) -> Result<()> {
        valid.map_err(|error| {
            let (cause, error) = self.ctx.stream.own_mistake(self.turn, error);
            self.ctx.stream.fail_exchange(self.turn, &self.seal, cause);
            error
        })
    }

    /// Ends the context with `error`.
    #[cold]
    pub(super) fn abandon(&self, error: Error) -> Error {
        self.ctx.stream.abandon(self.turn, error)
    }

    /// Waits for what `unit` posted to this one.
    pub fn receive<T: Pod>(&self, unit: usize) -> Result<Vec<T>> {
        self.expect(self.ctx.team().check_unit("a neighbour", unit))?;
        let values = self.wait_for(unit).map(|bytes| pod_collect_to_vec(&bytes));
        self.ctx.stream.engine().linger();
        values
    }

    /// The next message from `unit`, if it has come and is the right one.
    pub(super) fn take(&self, unit: usize) -> Option<Packet> {
        let stream = &self.ctx.stream;
        match stream
            .engine()
            .find_post(stream.key_hash, self.wanted_from(unit))?
        {
            Found::Message(packet) => Some(packet),
            Found::Other(..) | Found::Lost(_) => None,
        }
    }

    #[inline]
    pub(super) fn wait_for(&self, unit: usize) -> Result<PostBody> {
        let stream = &self.ctx.stream;
        let engine = stream.engine();
        let wanted = self.wanted_from(unit);
        engine
            .step(self.turn.origin, Some(self.ctx.id()))
            .map_err(|error| self.abandon(error))?;
        let heard = match stream.spin_for_near_post(wanted.from, wanted.seq) {
            Some(post) => {
                engine.after_call();
                Heard::Near(post)
            }
            None => self.wait_in_engine(unit, wanted)?,
        };
        match heard {
            Heard::Near(post) if post.signature() == wanted.signature => Ok(PostBody::Near(post)),
            Heard::Near(post) => Err(self.find_out(wanted.from, post.signature(), None)),
            Heard::ByEngine(Found::Message(packet)) => Ok(PostBody::Message(packet)),
            Heard::ByEngine(Found::Other(sender, post)) => {
                Err(self.find_out(sender, post.signature, post.setback.as_ref()))
            }
            Heard::ByEngine(Found::Lost(error)) => Err(error),
        }
    }

    fn wait_in_engine(&self, unit: usize, wanted: Wanted) -> Result<Heard> {
        let stream = &self.ctx.stream;
        let mut watch = stream.watch(self.turn, wanted.from);
        let mut state = WaitState::default();
        let has_ended = Cell::new(false);
        let heard = stream.engine().block_on(poll_fn(|cx| {
            // A post in a fastbox wakes nobody who polls, so `watch` would not look for it.
            if let Some(post) = stream.peek_at_near_post(wanted.from, wanted.seq) {
                return Poll::Ready(Ok(Heard::Near(post)));
            }
            let look = || {
                let heard = self.look_for(wanted, will_sleep(cx.waker()))?;
                has_ended.set(self.is_silent_end(&heard));
                (!has_ended.get()).then_some(Ok(heard))
            };
            watch.poll(cx.waker(), look, |now| {
                self.obstacle(unit, has_ended.get(), &mut state, now)
            })
        }));
        drop(watch);
        heard.map_err(|error| self.abandon(error))
    }

    fn look_for(&self, wanted: Wanted, will_sleep: bool) -> Option<Heard> {
        let stream = &self.ctx.stream;
        let engine = stream.engine();
        let found = engine.find_post(stream.key_hash, wanted);
        // The fastbox comes second, as a unit that has posted there refuses a later knock.
        if matches!(found, None | Some(Found::Other(..)))
            && let Some(post) = stream.look_for_near_post(wanted.from, wanted.seq, will_sleep)
        {
            return Some(Heard::Near(post));
        }
        // Units that disagree on the root may wait for each other in a ring, which only a knock
        // from behind shows.
        let dissent = || {
            self.is_one_way
                .then(|| engine.find_dissent(stream.key_hash, wanted))?
        };
        found.or_else(dissent).map(Heard::ByEngine)
    }

    /// Whether the sender has dropped the context without a word. Its reason may yet follow.
    fn is_silent_end(&self, heard: &Heard) -> bool {
        matches!(heard, Heard::ByEngine(Found::Other(_, post))
            if post.signature == Post::ENDED && self.setback_between(post.setback.as_ref()).is_none())
    }

    fn setback_between<'p>(&'p self, theirs: Option<&'p Setback>) -> Option<&'p Setback> {
        Setback::between(self.seal.setback.as_ref(), theirs)
    }

    fn obstacle(
        &self,
        unit: usize,
        has_ended: bool,
        state: &mut WaitState,
        now: Moment,
    ) -> WaitStatus {
        let stream = &self.ctx.stream;
        stream.data_obstacle(self.turn, now).or(|| {
            if has_ended {
                let members = self.ctx.team().members();
                let since = *state.ended_at.get_or_insert(now);
                return stream
                    .engine()
                    .explain_end(members.world_unit(unit), since, members, now);
            }
            let is_unseen = self.is_one_way || self.has_used_fastbox.get();
            if !is_unseen || state.has_knocked {
                return WaitStatus::Clear;
            }
            if !now.is_past(*state.began_at.get_or_insert(now), TIME_BEFORE_KNOCK) {
                return WaitStatus::Unsure;
            }
            state.has_knocked = true;
            let to = self.ctx.team().members().world_unit(unit);
            stream.engine().send(to, &self.head(true), &[]);
            WaitStatus::Clear
        })
    }

    /// The error for a world unit that has sent this `signature` in place of the awaited message.
    #[cold]
    fn find_out(&self, sender: usize, signature: u64, setback: Option<&Setback>) -> Error {
        let stream = &self.ctx.stream;
        if let Some(setback) = self.setback_between(setback) {
            stream.fail_exchange(self.turn, &self.seal, setback.cause.clone());
            return stream
                .engine()
                .remember(setback.cause.at(stream.wait(self.turn)));
        }
        // The sender waits for all units. Meeting it there fails both calls with one error, and
        // keeps the units in step.
        if signature == Post::IN_HEADER {
            stream
                .engine()
                .withdraw_exchange(stream.key_hash, self.turn.seq);
            if let Err(error) = Call::at(self.turn.origin, &[]).check(self.ctx, Ok(())) {
                return error;
            }
        }
        match self.compare_histories(sender) {
            Ok(cause) => {
                stream.fail_exchange(self.turn, &self.seal, cause.clone());
                stream.engine().remember(cause)
            }
            Err(error) => self.abandon(error),
        }
    }

    /// The mismatch that names the first call in which this unit and the world unit `peer` differ.
    fn compare_histories(&self, peer: usize) -> Result<Error> {
        let stream = &self.ctx.stream;
        let members = self.ctx.team().members();
        let inquiry = Inquiry {
            key_hash: stream.key_hash,
            token: stream.token.load(Relaxed),
            seq: Some(self.turn.seq),
        };
        let wait = Wait {
            reliance: Reliance::Service,
            ..stream.wait(self.turn)
        };
        let theirs = stream.engine().inquire(peer, inquiry, wait)?;
        let ours = stream.history_around(self.turn);
        if let (Some(ours), Some(theirs), Some(unit)) = (&ours, &theirs, members.unit_of(peer)) {
            let sides = [
                Side {
                    unit: members.me,
                    history: ours,
                },
                Side {
                    unit,
                    history: theirs,
                },
            ];
            if let Some(error) = mismatch(&stream.place(), sides) {
                return Ok(error);
            }
        }
        let Origin { op, at } = self.turn.origin;
        Ok(error!(
            Mismatch,
            "{}: unit {} called {op} (at {at}), but {} sent it nothing. All units must make the \
             same calls under one ID, with the same plan.",
            stream.place(),
            members.me,
            members.call(peer)
        ))
    }
}

/// What one wait for a message has seen and done so far.
#[derive(Default)]
struct WaitState {
    began_at: Option<Moment>,
    has_knocked: bool,
    /// When the sender was found to have dropped the context.
    ended_at: Option<Moment>,
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let stream = &self.ctx.stream;
        stream.note_exchange_ended();
        stream.engine().end_exchange(stream.key_hash, self.turn.seq);
    }
}

impl fmt::Debug for Exchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange")
            .field("context", self.ctx)
            .finish()
    }
}
