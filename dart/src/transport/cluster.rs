//! The transport of an MPI job: inboxes within a node, MPI between nodes.

use std::io;
use std::sync::Arc;

use super::inbox::Inbox;
use super::mpi::network::Network;
use super::{Event, Transport};
use crate::base::counters::Counters;
use crate::base::error::Error;
use crate::base::notice::notice;
use crate::memory::arenas::Arenas;
use crate::memory::placer::Region;

pub(crate) struct Cluster {
    inbox: Inbox,
    pub network: Network,
}

impl Cluster {
    pub fn new(me: usize, node: &[(usize, Arc<Arenas>)], network: Network) -> io::Result<Self> {
        Ok(Cluster { inbox: Inbox::new(me, node)?, network })
    }

    /// Hands the neighbours what they are still owed, for at most `patience`: they may have stopped reading.
    pub fn flush_inbox(&self, dead: &[usize], patience: std::time::Duration) {
        let start = std::time::Instant::now();
        while self.inbox.owes(dead) && start.elapsed() < patience {
            self.inbox.poll(&mut Vec::new());
            std::thread::yield_now();
        }
    }
}

impl Transport for Arc<Cluster> {
    fn send(&self, to: usize, parts: &[&[u8]]) {
        if !self.inbox.send(to, parts) {
            self.network.send(to, parts);
        }
    }

    fn poll(&self, events: &mut Vec<Event>) -> bool {
        self.inbox.poll(events) | self.network.poll(events)
    }

    fn is_busy(&self) -> bool {
        self.inbox.has_backlog() || self.network.is_busy()
    }

    fn expose(&self, region: &Region) -> bool {
        self.network.expose(region)
    }

    fn publish(&self) {
        self.network.publish();
    }

    fn start_get(&self, from: usize, address: u64, len: usize, request: u64) -> bool {
        self.network.start_get(from, address, len, request)
    }

    fn exclusively(&self, work: &mut dyn FnMut()) {
        self.network.exclusively(work);
    }

    fn abort(&self, cause: &Error) {
        notice(format_args!("ending the job: {cause}"));
        self.network.abort();
    }

    fn add_counts(&self, counters: &mut Counters) {
        self.network.add_counts(counters);
    }
}
