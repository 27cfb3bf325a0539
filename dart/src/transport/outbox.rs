//! Sending messages, and counting them.
#![allow(unsafe_code)]

use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::ledger::MessageLedger;
use super::{Pack, Transport};
use crate::base::counters::{Counters, Tallies, add_bytes_of_this_thread};
use crate::base::node_map::NodeMap;
use crate::memory::span::Span;
use crate::transport::wire::codec::{Buffer, WireField};
use crate::transport::wire::message::Message;

pub(crate) struct Outbox {
    pub transport: Arc<dyn Transport>,
    pub tallies: Tallies,
    pub ledger: MessageLedger,
    nodes: NodeMap,
    own_node: usize,
    /// The units on other nodes that this one has sent anything.
    far_partners: parking_lot::Mutex<HashSet<u32>>,
}

impl Outbox {
    pub fn new(
        transport: Arc<dyn Transport>,
        me: usize,
        nodes: &NodeMap,
        survives_deaths: bool,
    ) -> Self {
        let ledger = MessageLedger::new(nodes.unit_count(), survives_deaths);
        Outbox {
            transport,
            tallies: Tallies::default(),
            ledger,
            nodes: nodes.clone(),
            own_node: nodes.node_of(me),
            far_partners: parking_lot::Mutex::default(),
        }
    }

    /// Never waits. `body` follows the message.
    pub fn send(&self, to: usize, message: &Message, body: &[&[u8]]) {
        let head = message.encoded();
        let mut parts = SmallVec::<[&[u8]; 8]>::from_slice(&[&head]);
        parts.extend_from_slice(body);
        self.ledger.note_departure(to);
        self.transport.send(to, &parts, message.is_urgent());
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
        tally.mailed_messages.add(1);
        tally.bytes.add(bytes as u64);
        if self.nodes.node_of(to) != self.own_node {
            self.far_partners.lock().insert(to as u32);
            tally.far_messages.add(1);
        }
    }

    /// For the search for deadlocks, whose own messages are no traffic of the program's.
    pub fn send_uncounted(&self, to: usize, message: &Message) {
        self.transport.send(to, &[&message.encoded()], false);
    }

    pub fn counters(&self) -> Counters {
        let far_partners = self.far_partners.lock().len() as u64;
        let mut counters = Counters {
            far_partners,
            ..self.tallies.total()
        };
        self.transport.add_counts(&mut counters);
        counters
    }
}
