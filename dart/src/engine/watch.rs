//! The polling of one wait: look for its message, then for a reason to give up, and register a
//! waker if the caller is about to sleep.

use std::task::{Poll, Waker};

use super::Engine;
use crate::base::error::Result;
use crate::base::members::Members;
use crate::base::wait::{Reliance, Wait, will_sleep};
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::{Lasting, WakeKey, WakerTicket};
use crate::sync::clock::Moment;

pub(crate) struct Watch<'a> {
    engine: &'a Engine,
    wait: Wait<'a>,
    key: WakeKey,
    /// The unit that it waits for, in the world team.
    from: Option<usize>,
    /// `Wakers::changes` at the last poll. While that stays the same, a spinning caller need not
    /// look again.
    seen: Option<u64>,
    since: Option<Moment>,
    /// The wait's entry in `Wakers`, from its first poll with a real waker until the drop.
    ticket: Option<WakerTicket>,
}

impl<'a> Watch<'a> {
    #[inline]
    pub fn new(engine: &'a Engine, wait: Wait<'a>, key: WakeKey, from: Option<usize>) -> Self {
        Watch {
            engine,
            wait,
            key,
            from,
            seen: None,
            since: None,
            ticket: None,
        }
    }

    pub fn team(&self) -> &Members {
        self.wait.team
    }

    /// `take` finds what is waited for. `obstacle` gives reasons why it will not come, beyond the
    /// units' failures. Whatever changes the result of either must wake `key`. Only the first real
    /// waker is registered, so each poll must pass that waker or the no-op one.
    pub fn poll<T>(
        &mut self,
        waker: &Waker,
        mut take: impl FnMut() -> Option<Result<T>>,
        obstacle: impl FnOnce(Moment) -> WaitStatus,
    ) -> Poll<Result<T>> {
        let engine = self.engine;
        let changes = Some(engine.wakers.changes());
        if std::mem::replace(&mut self.seen, changes) == changes && !will_sleep(waker) {
            return Poll::Pending;
        }
        if let Some(outcome) = take() {
            return Poll::Ready(outcome);
        }
        let now = engine.clock.now();
        let since = *self.since.get_or_insert(now);
        if self.ticket.is_none() && will_sleep(waker) {
            self.ticket = Some(engine.wakers.enter(
                self.key,
                waker.clone(),
                Lasting::new(&self.wait, self.from, since),
            ));
            if let Some(outcome) = take() {
                return Poll::Ready(outcome);
            }
        }
        let failures = || {
            engine
                .failures
                .any_news()
                .map(|known| known.status(&self.wait, self.from, since, now))
        };
        match obstacle(now).or(|| failures().unwrap_or(WaitStatus::Clear)) {
            // The message may have come after the look above, and just before the bad news.
            WaitStatus::Lost(error) => {
                return Poll::Ready(take().unwrap_or_else(|| Err(engine.remember(error))));
            }
            WaitStatus::Unsure => self
                .ticket
                .iter()
                .for_each(|&ticket| engine.wakers.wake_at_each_tick(ticket)),
            WaitStatus::Clear => (),
        }
        Poll::Pending
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if let Some(since) = self.since {
            let waited = self.engine.clock.now() - since;
            self.engine
                .outbox
                .tallies
                .shard(self.wait.token)
                .waited_nanos
                .add(waited.as_nanos() as u64);
            if let Some((profile, from)) = self
                .engine
                .profile()
                .zip(self.from)
                .filter(|_| self.wait.reliance != Reliance::Idle)
            {
                profile.note_wait_for(from, waited.as_nanos() as u64, self.wait.origin);
            }
            #[cfg(feature = "tracing")]
            tracing::trace!(target: "dash", unit = self.engine.site.me, call = %self.wait, from = self.from, ?waited, "waited");
        }
        if let Some(ticket) = self.ticket {
            self.engine.wakers.leave(ticket);
        }
    }
}
