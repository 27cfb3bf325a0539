//! One wait: it looks for its message, for a reason to give up, and makes itself known if it lasts.

use std::task::Poll;
use std::time::{Duration, Instant};

use super::Engine;
use super::mailbox::Mailbox;
use super::wait::Wait;
use crate::base::error::Result;
use crate::base::id::DataKey;
use crate::wire::packet::Packet;

const LIST_AFTER: Duration = Duration::from_millis(50);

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
            self.listed = Some(mailbox.stalls.list(&self.wait, self.from, since));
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
            self.engine.mailbox.lock().stalls.unlist(listed);
        }
    }
}

impl Engine {
    pub async fn receive(&self, wait: Wait<'_>, key: DataKey, from: usize) -> Result<Packet> {
        let mut watch = Watch::new(self, wait, Some(from));
        std::future::poll_fn(|_| watch.look(|mailbox| mailbox.take(key, from).map(Ok))).await
    }
}
