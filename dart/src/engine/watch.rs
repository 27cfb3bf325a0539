//! One wait: it looks for its message, for a reason to give up, and makes itself known if it lasts.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::Engine;
use super::mailbox::Mailbox;
use crate::error::Result;
use crate::id::{DataKey, StreamKey};
use crate::members::Members;
use crate::wire::packet::Packet;

const LIST_AFTER: Duration = Duration::from_millis(50);

/// Whose failure ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reliance {
    /// Any member's, and the sender's leaving.
    Team,
    /// Only the sender's death.
    Service,
    /// The waiter judges for itself.
    Nobody,
}

/// An operation and the line of the program that called it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub op: &'static str,
    pub at: &'static Location<'static>,
}

impl Origin {
    #[inline]
    #[track_caller]
    pub fn here(op: &'static str) -> Self {
        Origin { op, at: Location::caller() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    pub team: &'a Arc<Members>,
    pub stream: Option<&'a StreamKey>,
    pub origin: Origin,
    /// The stream's token, or 0 while that is not known.
    pub token: u64,
    pub seq: u64,
    pub reliance: Reliance,
}

impl<'a> Wait<'a> {
    /// A wait that is not part of a stream of collectives.
    pub fn outside(team: &'a Arc<Members>, stream: Option<&'a StreamKey>, origin: Origin, reliance: Reliance) -> Self {
        Wait { team, stream, origin, token: 0, seq: 0, reliance }
    }
}

/// Such as `barrier on context "main" of team "world"`.
impl fmt::Display for Wait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stream {
            Some(stream) => write!(f, "{} on {stream} of team {:?}", self.origin.op, self.team.name),
            None => write!(f, "{} on team {:?}", self.origin.op, self.team.name),
        }
    }
}

pub(crate) struct Watch<'a> {
    engine: &'a Engine,
    wait: Wait<'a>,
    from: Option<usize>,
    seen: Option<u64>,
    since: Option<Instant>,
    listed: Option<u64>,
}

impl<'a> Watch<'a> {
    pub fn new(engine: &'a Engine, wait: Wait<'a>, from: Option<usize>) -> Self {
        Watch { engine, wait, from, seen: None, since: None, listed: None }
    }

    pub fn has_lasted(&self) -> bool {
        self.listed.is_some()
    }

    pub fn look_again(&mut self) {
        self.seen = None;
    }

    /// Takes the mailbox's lock only if the bell has rung since the last look. It rings at least ten times a second.
    pub fn look<T>(&mut self, take: impl FnOnce(&mut Mailbox) -> Option<Result<T>>) -> Poll<Result<T>> {
        let rings = Some(self.engine.bell.rings());
        if std::mem::replace(&mut self.seen, rings) == rings {
            return Poll::Pending;
        }
        let mut mailbox = self.engine.mailbox.lock();
        if let Some(outcome) = take(&mut mailbox) {
            return Poll::Ready(outcome);
        }
        let now = Instant::now();
        let since = *self.since.get_or_insert(now);
        if let Some(error) = mailbox.trouble.verdict(&self.wait, self.from, since) {
            return Poll::Ready(Err(error));
        }
        if self.listed.is_none() && !cfg!(loom) && now - since > LIST_AFTER {
            self.listed = Some(mailbox.watchdog.list(&self.wait, self.from, since));
        }
        Poll::Pending
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if let Some(since) = self.since {
            let waited = since.elapsed();
            self.engine.tallies.shard(self.wait.token).waited_nanos.add(waited.as_nanos() as u64);
            #[cfg(feature = "tracing")]
            tracing::trace!(target: "dash", unit = self.engine.site.me, call = %self.wait, from = self.from, ?waited, "waited");
        }
        if let Some(listed) = self.listed {
            self.engine.mailbox.lock().watchdog.unlist(listed);
        }
    }
}

impl Engine {
    pub async fn receive(&self, wait: Wait<'_>, key: DataKey, from: usize) -> Result<Packet> {
        let mut watch = Watch::new(self, wait, Some(from));
        std::future::poll_fn(|_| watch.look(|mailbox| mailbox.take(key, from).map(Ok))).await
    }
}
