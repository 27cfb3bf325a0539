//! Batches for the keys' owners, in which a unit combines its own duplicates.
//!
//! Finding every duplicate takes a table of all keys, and so a cache miss for each entry. That is
//! done only when the batches have grown large. Until then a small table of recent keys catches the
//! frequent ones.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use dart::fingerprint;
use foldhash::fast::SeedableRandomState;
use hashbrown::HashTable;

use super::table::combine_batch;
use super::{Key, owner, owner_of_hash, records};

/// The table of recent keys fits the second-level cache.
const RECENT_KEYS: usize = 1 << 13;
/// Below this size, duplicates cost less to send than to find.
const FIRST_FOLD_BYTES: usize = 32 << 20;
/// Once there is a table of all keys, the batches may as well stay in the cache.
const LATER_FOLD_BYTES: usize = 1 << 20;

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

pub(super) struct CombiningBatches<K, V, F> {
    batches: Vec<Vec<u8>>,
    /// Each is the latest record of its key, so combining with it keeps the order. It grows with
    /// the batches, which spares a short call the clearing.
    recent: Vec<KeyPlace>,
    records: usize,
    bytes: usize,
    /// One entry for each key of the records that the batches no longer hold.
    folded: HashTable<(K, V)>,
    hasher: SeedableRandomState,
    fold_at: usize,
    combine: F,
}

impl<K: Key, V: Pod, F: Fn(V, V) -> V> CombiningBatches<K, V, F> {
    pub fn new(units: usize, combine: F) -> Self {
        Self {
            batches: vec![Vec::new(); units],
            recent: vec![KeyPlace::default(); 16],
            records: 0,
            bytes: 0,
            folded: HashTable::new(),
            // Its order shows in the owner's table, which a deterministic run must repeat.
            hasher: SeedableRandomState::fixed(),
            fold_at: FIRST_FOLD_BYTES,
            combine,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, key: &[u8], value: V) {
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
        if self.bytes > self.fold_at {
            self.fold();
        }
    }

    /// Empties the batches into the table of all keys.
    #[inline(never)]
    fn fold(&mut self) {
        for batch in &mut self.batches {
            combine_batch(&mut self.folded, &self.hasher, batch, &self.combine);
            batch.clear();
        }
        self.recent.fill(KeyPlace::default());
        self.bytes = 0;
        self.fold_at = LATER_FOLD_BYTES;
    }

    /// One batch for each unit.
    pub fn finish(mut self) -> Vec<Vec<u8>> {
        if !self.folded.is_empty() {
            self.fold();
        }
        for (key, value) in self.folded {
            let unit = owner(key.as_bytes(), self.batches.len());
            records::push(&mut self.batches[unit], key.as_bytes(), value);
        }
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
    let mut batches = CombiningBatches::<u32, _, _>::new(3, join);
    for turn in 0..8 {
        for key in 0..keys {
            batches.add(bytes_of(&key), [turn, turn + 1]);
        }
        if turn % 3 == 1 {
            batches.fold_at = 0;
        }
    }
    let all = batches.finish().concat();
    let values = records::read::<[u32; 2]>(&all).map(|(_, value)| value);
    assert!(values.eq((0..keys).map(|_| [0, 8])));
}
