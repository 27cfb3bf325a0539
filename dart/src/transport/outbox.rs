//! Sending messages, and counting them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use smallvec::SmallVec;

use super::Transport;
use super::ledger::MessageLedger;
use crate::base::counters::{Counters, Tallies, add_bytes_of_this_thread};
use crate::sync::Relaxed;
use crate::transport::wire::codec::WireField;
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
        let tally = self.tallies.shard(0);
        tally.messages.add(1);
        let bytes = parts.iter().map(|part| part.len() as u64).sum();
        tally.bytes.add(bytes);
        // An answer counts for the unit that asked.
        add_bytes_of_this_thread(if matches!(message, Message::Answer { .. }) {
            0
        } else {
            bytes
        });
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
