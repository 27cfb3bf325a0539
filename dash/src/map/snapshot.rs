//! A copy of a map in global memory, where one unit can look keys up without the others.
//!
//! Each unit's part is a directory and then its [`records`], sorted by bucket. The directory has
//! the byte at which each bucket starts, and one more for the end. A look-up gets two words of it,
//! and then the words of that bucket.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use dart::internal::{EnterExt, SharedSegment};
use dart::{AllocId, Context, Piece, Result, fingerprint};
use dash_algorithms::Element;

use super::{AsKey, HashMap, Key, begin, owner, records};
use crate::array::under_one_id;

const ENTRIES_PER_BUCKET: usize = 4;
/// Look-ups go in batches of so many, which bounds their buffers.
const BATCH_LEN: usize = 1 << 15;
const WORD: usize = size_of::<u64>();

/// A map's entries as they were at one moment, for look-ups that any thread makes alone, at any
/// time.
///
/// It takes about as much memory as the keys and values. That lives until every unit has dropped
/// its snapshot.
///
/// ```
/// dash::run_in_process(3, |ctx| {
///     let mut ages = dash::HashMap::<String, u32>::new(ctx.team(), "ages")?;
///     ages.insert(ctx, [("oak", 300), ("yew", 2000)])?;
///     let ages = ages.snapshot(ctx, "ages now")?;
///     if ctx.team().unit() == 1 {
///         assert_eq!(ages.get("yew")?, Some(2000));
///         assert_eq!(ages.gather(["elm", "oak"])?, [None, Some(300)]);
///     }
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct MapSnapshot<K, V> {
    words: SharedSegment<u64>,
    /// The number of buckets in each unit's part: a power of two, and the same on all units.
    buckets: usize,
    entry: PhantomData<fn() -> (K, V)>,
}

/// Uses the hash's low bits, as the high ones choose the owner.
fn bucket_of(key: &[u8], buckets: usize) -> usize {
    fingerprint(&key) as usize & (buckets - 1)
}

impl<K: Key, V: Element> HashMap<K, V> {
    /// Copies the entries into a [`MapSnapshot`] named `id`. Later changes to the map do not show
    /// there. Collective.
    #[track_caller]
    pub fn snapshot(&self, ctx: &Context, id: impl Into<AllocId>) -> Result<MapSnapshot<K, V>> {
        let _entered = ctx.enter("HashMap::snapshot");
        let id = id.into();
        begin("HashMap::snapshot", ctx, &self.name)?;
        let most = under_one_id("HashMap::snapshot", ctx, &id, || {
            ctx.all_reduce(self.table.len(), usize::max)
        })?;
        let buckets = (most / ENTRIES_PER_BUCKET).next_power_of_two();
        let part = self.lay_out(buckets);
        let longest = ctx.all_reduce(part.len(), usize::max)?;
        let words = SharedSegment::new(ctx.team(), id, Ok(Arc::new(move |_| longest)), &[])?;
        words.access().put_pieces(
            [Piece {
                unit: ctx.team().unit(),
                offset: 0,
                len: part.len(),
            }],
            &part,
        )?;
        ctx.barrier().map(|()| MapSnapshot {
            words,
            buckets,
            entry: PhantomData,
        })
    }

    fn lay_out(&self, buckets: usize) -> Vec<u64> {
        let mut record = Vec::new();
        let mut for_each_record = |visit: &mut dyn FnMut(usize, &[u8])| {
            for (key, value) in self.local() {
                record.clear();
                records::push(&mut record, key.as_bytes(), *value);
                visit(bucket_of(key.as_bytes(), buckets), &record);
            }
        };
        let mut part = vec![0; buckets + 1];
        let mut end = ((buckets + 1) * WORD) as u64;
        for_each_record(&mut |bucket, record| part[bucket] += record.len() as u64);
        for entry in &mut part {
            end += *entry;
            *entry = end;
        }
        // Each bucket fills from its end, which leaves its start in the directory.
        part.resize((end as usize).div_ceil(WORD), 0);
        for_each_record(&mut |bucket, record| {
            part[bucket] -= record.len() as u64;
            let start = part[bucket] as usize;
            cast_slice_mut(&mut part)[start..][..record.len()].copy_from_slice(record);
        });
        part
    }
}

impl<K: Key, V: Element> MapSnapshot<K, V> {
    /// The value of `key`. One-sided: two round trips if its owner is on another node.
    #[track_caller]
    pub fn get(&self, key: impl AsKey<K>) -> Result<Option<V>> {
        Ok(self.gather([key])?[0])
    }

    /// The value of each of `keys`, fetched in batches. One-sided.
    #[track_caller]
    pub fn gather(&self, keys: impl IntoIterator<Item = impl AsKey<K>>) -> Result<Vec<Option<V>>> {
        let mut keys = keys.into_iter().peekable();
        let mut values = Vec::new();
        while keys.peek().is_some() {
            self.look_up(&Vec::from_iter(keys.by_ref().take(BATCH_LEN)), &mut values)?;
        }
        Ok(values)
    }

    #[track_caller]
    fn look_up(&self, keys: &[impl AsKey<K>], values: &mut Vec<Option<V>>) -> Result<()> {
        let access = self.words.access();
        let units = self.words.team().size();
        let entry_of = |key: &[u8]| Piece {
            unit: owner(key, units),
            offset: bucket_of(key, self.buckets),
            len: 2,
        };
        let mut pieces = Vec::from_iter(keys.iter().map(|key| entry_of(&key.key_bytes())));
        let mut bounds = vec![[0u64; 2]; keys.len()];
        access.get_pieces(pieces.iter().copied(), cast_slice_mut(&mut bounds))?;
        for (piece, &[start, end]) in pieces.iter_mut().zip(&bounds) {
            piece.offset = start as usize / WORD;
            piece.len = (end as usize).div_ceil(WORD) - piece.offset;
        }
        let mut words = vec![0u64; pieces.iter().map(|piece| piece.len).sum()];
        access.get_pieces(pieces.iter().copied(), &mut words)?;
        let mut rest: &[u8] = cast_slice(&words);
        for ((key, piece), [start, end]) in keys.iter().zip(pieces).zip(bounds) {
            let fetched = rest
                .split_off(..piece.len * WORD)
                .expect("the pieces add up to the words");
            let mut entries =
                records::read(&fetched[start as usize % WORD..][..(end - start) as usize]);
            let key = &*key.key_bytes();
            values.push(
                entries
                    .find(|(other, _)| *other == key)
                    .map(|(_, value)| value),
            );
        }
        Ok(())
    }
}

impl<K, V> fmt::Debug for MapSnapshot<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapSnapshot")
            .field("id", self.words.id())
            .finish_non_exhaustive()
    }
}
