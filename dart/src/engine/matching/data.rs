//! Data that follows a header exchange, kept under the key on which the units agreed there.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::base::id::DataKey;
use crate::transport::wire::packet::Packet;

/// Packets with their senders, in the order of arrival.
pub(crate) type Arrivals = VecDeque<(usize, Packet)>;

#[derive(Default)]
pub(crate) struct DataQueues(HashMap<DataKey, Arrivals>);

impl DataQueues {
    pub fn put(&mut self, key: DataKey, from: usize, packet: Packet) {
        self.0.entry(key).or_default().push_back((from, packet));
    }

    /// For a message that may come after its call has ended. It is kept only between `open` and
    /// `close`.
    pub fn put_if_open(&mut self, key: DataKey, from: usize, packet: Packet) {
        if let Some(arrivals) = self.0.get_mut(&key) {
            arrivals.push_back((from, packet));
        }
    }

    /// Returns what has arrived. The key keeps its entry until `close`.
    pub fn open(&mut self, key: DataKey) -> &mut Arrivals {
        self.0.entry(key).or_default()
    }

    pub fn close(&mut self, key: DataKey) {
        self.0.remove(&key);
    }

    /// The oldest packet from one sender, or from any.
    pub fn take(&mut self, key: DataKey, from: Option<usize>) -> Option<Packet> {
        let Entry::Occupied(mut arrivals) = self.0.entry(key) else {
            return None;
        };
        let is_wanted = |(sender, _): &(usize, Packet)| from.is_none_or(|from| from == *sender);
        let place = arrivals.get().iter().position(is_wanted)?;
        let (_, packet) = arrivals.get_mut().remove(place)?;
        if arrivals.get().is_empty() {
            arrivals.remove();
        }
        Some(packet)
    }

    #[cfg(all(test, not(dash_loom)))]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Drops what is left of a stream that has ended.
    pub fn forget(&mut self, token: u64) {
        self.0.retain(|key, _| key.token != token);
    }
}
