//! Sending messages, and counting them.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use smallvec::SmallVec;

use super::ledger::MessageLedger;
use super::{Pack, Transport};
use crate::base::counters::{Counters, Tallies, add_bytes_of_this_thread};
use crate::memory::span::Span;
use crate::sync::Relaxed;
use crate::transport::wire::codec::{Buffer, WireField};
use crate::transport::wire::message::Message;

pub(crate) struct Outbox {
    pub transport: Arc<dyn Transport>,
    pub tallies: Tallies,
    pub ledger: MessageLedger,
    /// For each unit on another node, whether this one has sent it anything.
    partners: Box<[Option<AtomicBool>]>,
}

impl Outbox {
    pub fn new(
        transport: Arc<dyn Transport>,
        me: usize,
        nodes: &[u32],
        survives_deaths: bool,
    ) -> Self {
        let partners = nodes
            .iter()
            .map(|&node| (node != nodes[me]).then(AtomicBool::default))
            .collect();
        let ledger = MessageLedger::new(nodes.len(), survives_deaths);
        Outbox {
            transport,
            tallies: Tallies::default(),
            ledger,
            partners,
        }
    }

    /// Never waits. `body` follows the message.
    pub fn send(&self, to: usize, message: &Message, body: &[&[u8]]) {
        let head = message.encoded();
        let mut parts = SmallVec::<[&[u8]; 8]>::from_slice(&[&head]);
        parts.extend_from_slice(body);
        self.ledger.note_departure(to);
        self.transport
            .send(to, &parts, matches!(message, Message::Request { .. }));
        let bytes = parts.iter().map(|part| part.len()).sum();
        self.count(to, bytes);
        // An answer counts for the unit that asked.
        if !matches!(message, Message::Answer { .. }) {
            add_bytes_of_this_thread(bytes as u64);
        }
    }

    /// As `send`, with a body of `len` bytes that `pack` fills.
    pub fn send_packed(&self, to: usize, message: &Message, len: usize, pack: Pack<'_>) {
        let head = message.encoded();
        self.ledger.note_departure(to);
        if !self.transport.send_packed(to, &head, len, pack) {
            let mut body = Buffer::from_elem(0, len);
            pack(&mut body);
            self.transport.send(to, &[&head, &body], false);
        }
        self.count(to, head.len() + len);
        add_bytes_of_this_thread((head.len() + len) as u64);
    }

    /// [`Transport::start_send`], counted.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn send_directly(&self, to: usize, tag: u32, bytes: Option<Span>, id: u64) -> bool {
        // SAFETY: the contract is this function's own.
        let is_sent = unsafe { self.transport.start_send(to, tag, bytes, id) };
        let len = bytes.filter(|_| is_sent).map_or(0, Span::len);
        self.count(to, len);
        // A transfer that nobody here waits for is an answer.
        if id != 0 {
            add_bytes_of_this_thread(len as u64);
        }
        is_sent
    }

    fn count(&self, to: usize, bytes: usize) {
        let tally = self.tallies.shard(0);
        tally.messages.add(1);
        tally.bytes.add(bytes as u64);
        if let Some(is_partner) = &self.partners[to] {
            is_partner.store(true, Relaxed);
            tally.far_messages.add(1);
        }
    }

    /// For the search for deadlocks, whose own messages are no traffic of the program's.
    pub fn send_uncounted(&self, to: usize, message: &Message) {
        self.transport.send(to, &[&message.encoded()], false);
    }

    pub fn counters(&self) -> Counters {
        let far_partners = self
            .partners
            .iter()
            .flatten()
            .filter(|is_partner| is_partner.load(Relaxed))
            .count() as u64;
        let mut counters = Counters {
            far_partners,
            ..self.tallies.total()
        };
        self.transport.add_counts(&mut counters);
        counters
    }
}
