//! How a stream ends. It sends one end marker (`Close`) along each edge of the team's schedule when
//! it closes or fails. That tells the peers which collectives will never come, and why.

use super::state::{Stream, Turn};
use super::team::Team;
use crate::base::error::{Error, ErrorExt, ErrorKind, Result, error};
use crate::base::failure::Failure;
use crate::base::id::{Space, StreamKey};
use crate::base::schedule::Port;
use crate::base::within::Within;
use crate::engine::Engine;
use crate::engine::failure::state::{WaitStatus, blame};
use crate::engine::matching::epilogue::OwnEpilogue;
use crate::engine::matching::names::Outlived;
use crate::engine::news::topic_of;
use crate::sync::clock::Moment;
use crate::sync::{Acquire, Relaxed};
use crate::transport::wire::codec::WireField;
use crate::transport::wire::message::Message;
use std::sync::Arc;

pub(super) fn cancelled() -> Error {
    error!(
        Cancelled,
        "the context was dropped first. Keep it in a variable until its calls have completed."
    )
}

pub(super) fn announce_duplicates(team: &Team, key: &StreamKey, count: usize) -> Error {
    let engine = team.engine();
    let members = team.members();
    let text = "still has this ID in use. Drop the first holder, or choose another ID, such as a \
                tuple that names the work. In an item of `par_map`, use the item's `ctx.team()`.";
    let me = engine.site().me;
    let cause = Error::with_unit(
        ErrorKind::DuplicateId,
        Some(me),
        format!("{} {text}", members.call(me)),
    );
    let marker = Marker {
        calls: 0,
        begun: 0,
        cause: Some(&cause),
        opened_in: Within::current().failure_scope,
        epilogue: &[],
    };
    for edge in (0..count).flat_map(|_| &members.schedule.edges) {
        marker.send(engine, key, edge.port);
    }
    cause
}

/// What a stream's end markers say.
struct Marker<'a> {
    calls: u64,
    begun: u64,
    cause: Option<&'a Error>,
    opened_in: u64,
    /// Encoded; or empty, if there is nothing to compare.
    epilogue: &'a [u8],
}

impl Marker<'_> {
    fn send(&self, engine: &Engine, stream: &StreamKey, Port { peer, is_down }: Port) {
        let Marker {
            calls,
            begun,
            cause,
            opened_in,
            epilogue,
        } = *self;
        let close = Message::Close {
            stream: stream.clone(),
            is_down,
            calls,
            begun,
            cause: cause.cloned(),
            opened_in,
        };
        engine.send(peer, &close, &[epilogue]);
    }
}

/// Call it once all units have left a failure scope with an error. It answers with an end marker
/// each stream of the failure scope that a peer has ended and this unit never opened, so that the
/// name's next use meets the peer's next.
pub(crate) fn decline_strays(engine: &Engine, failure_scope: u64) {
    let marker = Marker {
        calls: 0,
        begun: 0,
        cause: None,
        opened_in: 0,
        epilogue: &[],
    };
    engine.abandon_streams_of(failure_scope, |key, port| marker.send(engine, key, port));
}

/// Why a stream ends.
enum Reason<'a> {
    /// Its context is dropped, with this encoded epilogue.
    Closed(&'a [u8]),
    Failure(Error),
}

impl Stream {
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    #[inline]
    pub fn check_not_ended(&self) -> Result<()> {
        self.ended.get().cloned().map_or(Ok(()), Err)
    }

    /// Whether another unit may have completed a collective that was abandoned on this one.
    pub fn may_have_completed_elsewhere(&self, turn: Turn) -> bool {
        turn.seq < self.never_begun.load(Relaxed)
    }

    /// Gives up a collective, and with it the stream. Returns the error for the caller.
    #[cold]
    pub fn abandon(&self, turn: Turn, error: Error) -> Error {
        self.end(turn.seq, Reason::Failure(error.clone()));
        self.engine().remember(error.at(self.wait(turn)))
    }

    /// Ends the stream on all units because this unit's own code failed. Collectives fail from
    /// number `from` on.
    #[cold]
    pub fn fail(&self, from: u64, cause: &Error) {
        self.end(from, Reason::Failure(blame(cause, self.team.members())));
    }

    #[cold]
    pub fn fail_by_panic(&self, from: u64) {
        let cause = self.engine().own_failure(Failure::of_unwinding());
        self.engine().note_panic(&cause);
        self.fail(from, &cause);
    }

    /// Collectives fail from number `calls` on. Only the first call tells the peers.
    fn end(&self, calls: u64, reason: Reason<'_>) {
        let engine = self.engine();
        let members = self.team.members();
        let token = self.token.load(Relaxed);
        let (failure, epilogue) = match reason {
            Reason::Closed(epilogue) => (None, epilogue),
            Reason::Failure(error) => (Some(error), &[][..]),
        };
        let begun_at_peers = failure
            .as_ref()
            .and_then(|_| engine.fewest_begun(&self.key));

        let gate = self.gate.lock();
        let begun = [begun_at_peers, engine.fewest_begun_in_failed(token)]
            .into_iter()
            .flatten()
            .fold(self.calls.load(Relaxed), u64::min);
        self.never_begun.fetch_min(begun, Relaxed);
        let announcement = failure
            .as_ref()
            .map(|error| engine.announcement_of(error, token, members));
        if self.ended.set(failure.unwrap_or_else(cancelled)).is_err() {
            return;
        }
        if let Some(announcement) = &announcement
            && !announcement.is_common_knowledge
            && token != 0
        {
            let cause = announcement.cause.clone();
            let poison = Message::Poison {
                token,
                from: calls,
                begun,
                cause,
            };
            engine.announce(&members.world, topic_of(&(token, calls, begun)), &poison);
        }
        let cause = announcement
            .as_ref()
            .map(|announcement| &announcement.cause);
        let marker = Marker {
            calls,
            begun,
            cause,
            opened_in: self.opened_in,
            epilogue,
        };
        for edge in &self.edges()[self.edges_ended.load(Relaxed)..] {
            marker.send(engine, &self.key, edge.port);
        }
        drop(gate);

        self.close_post_box(cause);
        if self.pending.load(Acquire) > 0 {
            engine.wake_stream(self.key_hash);
        }
    }

    fn close_post_box(&self, cause: Option<&Error>) {
        if self.key.space == Space::Context {
            self.engine()
                .close_post_box(self.key_hash, self.token.load(Relaxed), cause);
        }
    }

    /// Ends the stream. Collectives under way are cancelled.
    pub fn close(&self) {
        if self.closed.swap(true, Relaxed) {
            return;
        }
        let is_tidy = !self.has_ended() && self.pending.load(Acquire) == 0;
        let epilogue = self.epilogue();
        if self.edges_ended.load(Relaxed) < self.links.len() {
            let encoded = epilogue
                .as_ref()
                .map(WireField::encoded)
                .unwrap_or_default();
            self.end(self.calls.load(Relaxed), Reason::Closed(&encoded));
        } else {
            self.close_post_box(None);
        }

        // If this unit has made no such call and a peer has, the peer finds the mismatch.
        let epilogue = epilogue.filter(|epilogue| !epilogue.history.is_empty());
        let remains = Outlived {
            flags: self.flags.clone(),
            epilogue: epilogue.map(|epilogue| {
                Arc::new(OwnEpilogue {
                    team: self.team.members().clone(),
                    key: self.key.clone(),
                    opened_in: self.opened_in,
                    epilogue,
                })
            }),
        };
        let refuse = |count| announce_duplicates(&self.team, &self.key, count);
        self.engine()
            .close_stream(&self.key, self.edges(), &remains, refuse);

        self.give_up_fastboxes();

        let token = self.token.load(Relaxed);
        if token != 0 && !is_tidy {
            self.engine().forget_stream(token);
        }
    }

    /// Why collective `seq` cannot finish, as far as the peers' end markers tell.
    pub fn obstacle(&self, seq: u64, awaited: Option<Port>, now: Moment) -> WaitStatus {
        self.engine()
            .status_of_call(&self.key, self.team.members(), seq, awaited, now)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.close();
    }
}

/// Fails the stream if the program's code panics in the middle of collective number `.1`, or else
/// before the next.
pub(crate) struct PanicGuard<'a>(pub &'a Stream, pub Option<u64>);

impl PanicGuard<'_> {
    #[inline]
    pub fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0
                .fail_by_panic(self.1.unwrap_or_else(|| self.0.calls.load(Relaxed)));
        }
    }
}
