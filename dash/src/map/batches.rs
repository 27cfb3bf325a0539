//! Batches for the keys' owners, in which a unit combines its own duplicates.
//!
//! Finding every duplicate takes a table of all keys, and so a cache miss for each entry. That is
//! done only when the batches have grown large. Until then a small table of recent keys catches the
//! frequent ones.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use dart::fingerprint;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::{owner_of_hash, records};

/// The table of recent keys fits the second-level cache.
const RECENT_KEYS: usize = 1 << 13;
/// Below this size, duplicates cost less to send than to find.
const LEAST_COMPACTED_BYTES: usize = 32 << 20;

/// Where a key lies in its owner's batch. Its value follows.
#[derive(Clone, Copy, Default)]
struct KeyPlace {
    hash: u64,
    start: usize,
    /// 0 in an unused place: a record starts with its length.
    end: usize,
}

impl KeyPlace {
    #[inline(always)]
    fn holds(&self, batch: &[u8], hash: u64, key: &[u8]) -> bool {
        self.hash == hash && self.end != 0 && batch[self.start..self.end] == *key
    }

    #[inline(always)]
    fn push<V: Pod>(batch: &mut Vec<u8>, hash: u64, key: &[u8], value: V) -> Self {
        let start = records::push(batch, key, value);
        KeyPlace {
            hash,
            start,
            end: start + key.len(),
        }
    }

    #[inline(always)]
    fn combine<V: Pod>(&self, batch: &mut [u8], value: V, combine: impl Fn(V, V) -> V) {
        let old = &mut batch[self.end..][..size_of::<V>()];
        old.copy_from_slice(bytes_of(&combine(pod_read_unaligned(old), value)));
    }
}

pub(super) struct CombiningBatches<F> {
    batches: Vec<Vec<u8>>,
    /// Each is the latest record of its key, so combining with it keeps the order. It grows with
    /// the batches, which spares a short call the clearing.
    recent: Vec<KeyPlace>,
    records: usize,
    bytes: usize,
    compact_at: usize,
    combine: F,
}

impl<F> CombiningBatches<F> {
    pub fn new(units: usize, combine: F) -> Self {
        Self {
            batches: vec![Vec::new(); units],
            recent: vec![KeyPlace::default(); 16],
            records: 0,
            bytes: 0,
            compact_at: LEAST_COMPACTED_BYTES,
            combine,
        }
    }

    #[inline(always)]
    pub fn add<V: Pod>(&mut self, key: &[u8], value: V)
    where
        F: Fn(V, V) -> V,
    {
        let hash = fingerprint(&key);
        let unit = owner_of_hash(hash, self.batches.len());
        let batch = &mut self.batches[unit];
        let slot = hash as usize & (self.recent.len() - 1);
        let recent = &mut self.recent[slot];
        if recent.holds(batch, hash, key) {
            return recent.combine(batch, value, &self.combine);
        }
        *recent = KeyPlace::push(batch, hash, key, value);
        self.records += 1;
        self.bytes += 1 + key.len() + size_of::<V>();
        if self.records == self.recent.len() && self.records < RECENT_KEYS {
            self.recent = vec![KeyPlace::default(); 2 * self.records];
        }
        if self.bytes > self.compact_at {
            self.compact::<V>();
        }
    }

    /// Leaves one record for each key.
    #[cold]
    fn compact<V: Pod>(&mut self)
    where
        F: Fn(V, V) -> V,
    {
        // A batch's hashes share their upper bits, which the table uses too.
        let spread = |hash: u64| hash.rotate_left(32);
        for batch in &mut self.batches {
            let old = std::mem::take(batch);
            let mut seen = HashTable::<KeyPlace>::new();
            for (key, value) in records::read::<V>(&old) {
                let hash = fingerprint(&key);
                let is_same = |place: &KeyPlace| place.holds(batch, hash, key);
                match seen.entry(spread(hash), is_same, |place| spread(place.hash)) {
                    Entry::Occupied(entry) => entry.get().combine(batch, value, &self.combine),
                    Entry::Vacant(entry) => {
                        _ = entry.insert(KeyPlace::push(batch, hash, key, value))
                    }
                }
            }
        }
        self.recent.fill(KeyPlace::default());
        self.bytes = self.batches.iter().map(Vec::len).sum();
        self.compact_at = LEAST_COMPACTED_BYTES.max(2 * self.bytes);
    }

    /// One batch for each unit.
    pub fn finish(self) -> Vec<Vec<u8>> {
        self.batches
    }
}

#[cfg(test)]
#[test]
fn duplicates_are_combined_in_order_and_memory_stays_bounded() {
    // The operation is associative, and fails unless it gets neighbouring stretches in order.
    let join = |a: [u32; 2], b: [u32; 2]| {
        assert_eq!(a[1], b[0]);
        [a[0], b[1]]
    };
    let keys = 3 * RECENT_KEYS as u32;
    let mut batches = CombiningBatches::new(3, join);
    for turn in 0..8 {
        for key in 0..keys {
            batches.add(bytes_of(&key), [turn, turn + 1]);
        }
        if turn % 3 == 1 {
            batches.compact_at = 0;
        }
    }
    batches.compact();
    let all = batches.finish().concat();
    assert!(
        records::read::<[u32; 2]>(&all)
            .map(|(_, value)| value)
            .eq((0..keys).map(|_| [0, 8]))
    );
}
