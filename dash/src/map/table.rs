//! Applying updates to a unit's own entries, for batches and for the mailbox alike.

use std::hash::BuildHasher;

use bytemuck::Pod;
use dart::internal::prefetch;
use foldhash::fast::SeedableRandomState;
use hashbrown::HashTable;

use super::{Key, records};

/// The entries of this many updates are prefetched before the first is applied.
const LOOK_AHEAD: usize = 32;
/// A table of fewer bytes grows fourfold, which moves a third as many entries as doubling does. That
/// costs less than 16 MiB more.
const SMALL_TABLE_BYTES: usize = 8 << 20;

/// Inserts a batch's entries. Where a key is present its value becomes `combine(old, new)`.
#[inline]
pub(super) fn combine_batch<K: Key, V: Pod>(
    table: &mut HashTable<(K, V)>,
    hasher: &SeedableRandomState,
    batch: &[u8],
    combine: impl Fn(V, V) -> V,
) {
    let mut apply = |old: Option<V>, new| old.map_or(new, |old| combine(old, new));
    apply_updates(table, hasher, records::read(batch), &mut apply);
}

/// Each key's value becomes `apply(old, update)`.
#[inline]
pub(super) fn apply_updates<'a, K: Key, V: Copy, U>(
    table: &mut HashTable<(K, V)>,
    hasher: &SeedableRandomState,
    mut updates: impl Iterator<Item = (&'a [u8], U)> + Clone,
    apply: &mut impl FnMut(Option<V>, U) -> V,
) {
    let mut ahead = updates.clone();
    let mut hashes = [0; LOOK_AHEAD];
    loop {
        let mut count = 0;
        for (hash, (key, _)) in hashes.iter_mut().zip(&mut ahead) {
            *hash = hasher.hash_one(key);
            count += 1;
            // The first entry whose hash tag matches is nearly always the right one, and finding it
            // does not load it.
            if let Some(entry) = table.find(*hash, |_| true) {
                prefetch(entry, 0);
            }
        }
        for (&hash, (key, update)) in hashes[..count].iter().zip(&mut updates) {
            match table.find_mut(hash, |(other, _)| other.as_bytes() == key) {
                Some((_, value)) => *value = apply(Some(*value), update),
                None => {
                    let entry = (K::from_bytes(key), apply(None, update));
                    let hash_of = |(key, _): &(K, V)| hasher.hash_one(key.as_bytes());
                    if table.len() == table.capacity()
                        && table.allocation_size() < SMALL_TABLE_BYTES
                    {
                        table.reserve(2 * table.len(), hash_of);
                    }
                    table.insert_unique(hash, entry, hash_of);
                }
            }
        }
        if count < LOOK_AHEAD {
            return;
        }
    }
}
