//! How a stream ends. It sends one end marker (`End`) along each edge of the team's schedule when
//! it closes or fails. That tells the peers which collectives will never come, and why.

use super::state::{Stream, Turn};
use super::team::Team;
use crate::base::error::{Error, ErrorExt, ErrorKind, Result, error};
use crate::base::id::{Space, StreamKey};
use crate::base::mishap::Mishap;
use crate::base::schedule::Port;
use crate::base::within::Within;
use crate::engine::Engine;
use crate::engine::failure::news::{Outlook, blame};
use crate::sync::clock::Moment;
use crate::sync::{Acquire, Relaxed};
use crate::transport::wire::message::Message;

pub(super) fn cancelled() -> Error {
    error!(
        Cancelled,
        "the context was dropped first. Keep it in a variable until its calls have completed."
    )
}

pub(super) fn announce_duplicates(team: &Team, key: &StreamKey, count: usize) -> Error {
    let (engine, members) = (team.engine(), team.members());
    let text = "still has this ID in use. Drop the first holder, or choose another ID, such as a \
                tuple that names the work. In an item of `par_map`, use the item's `ctx.team()`.";
    let me = engine.site.me;
    let cause = Error::with_unit(
        ErrorKind::DuplicateId,
        Some(me),
        format!("{} {text}", members.call(me)),
    );
    let marker = Marker {
        calls: 0,
        begun: 0,
        cause: Some(&cause),
        opened_in: Within::current().enclosure,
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
}

impl Marker<'_> {
    fn send(&self, engine: &Engine, stream: &StreamKey, Port { peer, is_down }: Port) {
        let Marker {
            calls,
            begun,
            cause,
            opened_in,
        } = *self;
        let close = Message::Close {
            stream: stream.clone(),
            is_down,
            calls,
            begun,
            cause: cause.cloned(),
            opened_in,
        };
        engine.outbox.send(peer, &close, &[]);
    }
}

/// Call it once all units have left a failed enclosure. It answers with an `End` each stream of the
/// enclosure that a peer has ended and this unit never opened, so that the name's next use meets
/// the peer's next.
pub(crate) fn decline_strays(engine: &Engine, enclosure: u64) {
    let marker = Marker {
        calls: 0,
        begun: 0,
        cause: None,
        opened_in: 0,
    };
    let mut names = engine.names.lock();
    for (stream, port) in names.decline(enclosure) {
        marker.send(engine, &stream, port);
    }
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
        self.end(turn.seq, error.clone(), true);
        error.at(self.wait(turn))
    }

    /// Ends the stream on all units because this unit's own code failed. Collectives fail from
    /// number `from` on.
    #[cold]
    pub fn fail(&self, from: u64, cause: &Error) {
        self.end(from, blame(cause, self.team.members()), true);
    }

    #[cold]
    pub fn fail_by_panic(&self, from: u64) {
        let cause = self.engine().own_failure(Mishap::of_unwinding());
        self.engine()
            .failures
            .news()
            .first_panic
            .get_or_insert_with(|| cause.clone());
        self.fail(from, &cause);
    }

    fn end(&self, calls: u64, error: Error, is_failure: bool) {
        let (engine, members, token) =
            (self.engine(), self.team.members(), self.token.load(Relaxed));
        let heard = is_failure
            .then(|| engine.names.lock().fewest_begun(&self.key))
            .flatten();
        let (gate, news) = (self.gate.lock(), engine.failures.any_news());
        let poisoned = news.as_ref().and_then(|news| news.fewest_begun(token));
        let begun = heard
            .into_iter()
            .chain(poisoned)
            .fold(self.calls.load(Relaxed), u64::min);
        self.never_begun.fetch_min(begun, Relaxed);
        // Once this unit has failed, send the error that peers would derive from its `Left`
        // message, so that they report the same whichever arrives first.
        let cause = is_failure.then(|| {
            match news.as_ref().and_then(|news| news.departure_behind(&error)) {
                Some(own) => blame(own, members),
                None => error.clone(),
            }
        });
        if self.ended.set(error).is_err() {
            return;
        }
        let is_news = is_failure
            && token != 0
            && !news.is_some_and(|news| news.is_common_knowledge(token, members));
        if let Some(cause) = cause.clone().filter(|_| is_news) {
            let poison = Message::Poison {
                token,
                from: calls,
                begun,
                cause,
            };
            members
                .others()
                .for_each(|unit| engine.outbox.send(unit, &poison, &[]));
        }
        let marker = Marker {
            calls,
            begun,
            cause: cause.as_ref(),
            opened_in: self.opened_in,
        };
        for edge in &self.edges()[self.edges_ended.load(Relaxed)..] {
            marker.send(engine, &self.key, edge.port);
        }
        drop(gate);
        self.close_inbox(cause.as_ref());
        if self.pending.load(Acquire) > 0 {
            engine.wake_from_outside(|wakers| wakers.wake_group(self.digest));
        }
    }

    fn close_inbox(&self, cause: Option<&Error>) {
        if self.key.space == Space::Context {
            let refusals =
                self.engine()
                    .posts
                    .lock()
                    .close(self.digest, self.token.load(Relaxed), cause);
            self.send_refusals(refusals);
        }
    }

    /// Ends the stream. Collectives under way are cancelled.
    pub fn close(&self) {
        if self.closed.swap(true, Relaxed) {
            return;
        }
        let is_tidy = self.ended.get().is_none() && self.pending.load(Acquire) == 0;
        if self.edges_ended.load(Relaxed) < self.links.len() {
            self.end(self.calls.load(Relaxed), cancelled(), false);
        } else {
            self.close_inbox(None);
        }
        let (engine, mut names) = (self.engine(), self.engine().names.lock());
        let refused = names.close(&self.key, self.edges(), self.flags.as_ref());
        if refused > 0 {
            announce_duplicates(&self.team, &self.key, refused);
        }
        drop(names);
        if let token @ 1.. = self.token.load(Relaxed)
            && !is_tidy
        {
            engine.parcels.lock().forget(token);
            engine.failures.news().forget(token);
        }
    }

    /// Why collective `seq` cannot finish, as far as the peers' `End`s tell.
    pub fn obstacle(&self, seq: u64, awaited: Option<Port>, now: Moment) -> Outlook {
        let Some((unit, end)) = self.engine().names.lock().ended(&self.key, seq, awaited) else {
            return Outlook::Clear;
        };
        let unexplained = || {
            self.engine()
                .failures
                .news()
                .explain(unit, end.since, self.team.members(), now)
        };
        end.cause.clone().map_or_else(unexplained, Outlook::Lost)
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
