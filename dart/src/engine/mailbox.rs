//! Everything that has arrived and not yet been asked for.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::stalls::Stalls;
use super::streams::Streams;
use super::trouble::Trouble;
use crate::base::id::DataKey;
use crate::wire::message::Status;
use crate::wire::packet::Packet;

#[derive(Default)]
pub(crate) struct Mailbox {
    pub streams: Streams,
    pub trouble: Trouble,
    pub(super) stalls: Stalls,
    /// The units that share an edge with this one, in any team.
    pub acquaintances: BTreeSet<usize>,
    data: HashMap<(DataKey, usize), VecDeque<Packet>>,
}

impl Mailbox {
    pub fn put(&mut self, key: DataKey, from: usize, packet: Packet) {
        self.data.entry((key, from)).or_default().push_back(packet);
    }

    /// Messages with one key and sender come out in order.
    pub fn take(&mut self, key: DataKey, from: usize) -> Option<Packet> {
        let Entry::Occupied(mut queue) = self.data.entry((key, from)) else { return None };
        let packet = queue.get_mut().pop_front();
        if queue.get().is_empty() {
            queue.remove();
        }
        packet
    }

    /// A unit whose message with this key is waiting.
    pub fn sender_of(&self, key: DataKey) -> Option<usize> {
        self.data.keys().find(|(other, _)| *other == key).map(|(_, from)| *from)
    }

    pub(super) fn status(&self) -> Status {
        self.stalls.status(&self.streams)
    }

    /// Drops what is left of a stream that has ended.
    pub fn forget(&mut self, token: u64) {
        self.data.retain(|(key, _), _| key.token != token);
        self.trouble.forget(token);
    }
}
