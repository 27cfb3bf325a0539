//! The transport of an MPI job: inboxes within a node, MPI between nodes.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;

use super::mpi::network::Network;
use super::{Event, Pack, Transport};
use crate::base::counters::Counters;
use crate::base::error::Error;
use crate::base::notice::notice;
use crate::memory::arenas::Arenas;
use crate::memory::placer::Region;
use crate::memory::span::Span;
use crate::sync::bell::Doorbell;
use crate::sync::clock::Clock;
use crate::transport::shm::inbox::Inbox;

pub(crate) struct Cluster {
    inbox: Inbox,
    pub network: Network,
}

impl Cluster {
    pub fn new(me: usize, node: &[(usize, Arc<Arenas>)], network: Network) -> io::Result<Self> {
        Ok(Cluster {
            inbox: Inbox::new(me, node)?,
            network,
        })
    }

    /// Sends the backlogs for the live neighbours. It gives up after `patience`, as they may have
    /// stopped reading.
    pub fn flush_inbox(&self, dead: &[usize], clock: &Clock, patience: std::time::Duration) {
        let start = clock.now();
        while self.inbox.owes(dead) && clock.now() - start < patience {
            self.inbox.poll(&mut Vec::new());
            std::thread::yield_now();
        }
    }
}

impl Transport for Cluster {
    fn send(&self, to: usize, parts: &[&[u8]], is_urgent: bool) {
        if !self.inbox.send(to, parts, is_urgent) {
            self.network.send(to, parts);
        }
    }

    fn send_packed(&self, to: usize, head: &[u8], len: usize, pack: Pack<'_>) -> bool {
        let mut fill = |room: &mut [u8]| {
            let (front, body) = room.split_at_mut(head.len());
            front.copy_from_slice(head);
            pack(body);
        };
        let len = head.len() + len;
        let near = self.inbox.send_packed(to, len, &mut fill);
        near.unwrap_or_else(|| self.network.send_packed(to, len, &mut fill))
    }

    unsafe fn start_receive(&self, from: usize, room: Span, id: u64) -> Option<u32> {
        // SAFETY: the contract is this function's own.
        unsafe { self.network.start_receive(from, room, id) }
    }

    unsafe fn start_send(&self, to: usize, tag: u32, bytes: Option<Span>, id: u64) -> bool {
        // SAFETY: the contract is this function's own.
        unsafe { self.network.start_send(to, tag, bytes, id) }
    }

    fn recall(&self, id: u64) -> bool {
        self.network.recall(id)
    }

    fn has_room(&self, to: usize) -> bool {
        self.inbox
            .has_room(to)
            .unwrap_or_else(|| self.network.has_room(to))
    }

    fn poll(&self, clock: &Clock, events: &mut Vec<Event>) -> bool {
        self.inbox.poll(events) | self.network.poll(clock, events)
    }

    fn doorbell(&self) -> &Doorbell {
        self.inbox.doorbell()
    }

    fn has_network(&self) -> bool {
        self.network.in_use
    }

    fn is_busy(&self) -> bool {
        self.inbox.owes(&[]) || self.network.is_busy()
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

    fn network(&self) -> Option<&Network> {
        Some(&self.network)
    }

    fn abort(&self, cause: &Error) {
        notice(format_args!("ending the job: {cause}"));
        self.network.abort();
    }

    fn add_counts(&self, counters: &mut Counters) {
        self.network.add_counts(counters);
    }
}
