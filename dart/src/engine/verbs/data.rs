//! Taking the data that has arrived under a key.

use crate::base::id::DataKey;
use crate::engine::Engine;
use crate::engine::matching::data::Arrivals;
use crate::transport::wire::packet::Packet;

impl Engine {
    /// The oldest packet from the world unit `from`, or from any.
    pub fn take_data(&self, key: DataKey, from: Option<usize>) -> Option<Packet> {
        self.data.lock().take(key, from)
    }

    /// Keeps credits that arrive under `key`, until [`Self::discard_data`].
    pub fn expect_data(&self, key: DataKey) {
        self.data.lock().open(key);
    }

    /// All that has arrived. The key is expected afterwards.
    pub fn drain_data(&self, key: DataKey) -> Arrivals {
        std::mem::take(self.data.lock().open(key))
    }

    /// Moves to `taken` what has arrived and `is_due`, which gets each packet's sender and length.
    /// The key is expected afterwards.
    pub fn take_data_if(
        &self,
        key: DataKey,
        mut is_due: impl FnMut(usize, usize) -> bool,
        taken: &mut Vec<(usize, Packet)>,
    ) {
        let mut data = self.data.lock();
        let arrivals = data.open(key);
        for _ in 0..arrivals.len() {
            let Some((from, packet)) = arrivals.pop_front() else {
                break;
            };
            if is_due(from, packet.len()) {
                taken.push((from, packet));
            } else {
                arrivals.push_back((from, packet));
            }
        }
    }

    pub fn discard_data(&self, key: DataKey) {
        self.data.lock().close(key);
    }
}
