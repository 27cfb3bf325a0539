//! Updates that flow to a map's owners while they are being made.

use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;

use bytemuck::{Pod, bytes_of};
use dart::internal::{ContextExt, MailboxExt, Outlet, SegmentExt, StopwatchExt};
use dart::{Arg, Call, Context, Result};
use dash_algorithms::{Element, prefetch};
use foldhash::fast::SeedableRandomState;
use hashbrown::HashTable;

use super::{AsKey, HashMap, Key, owner, records};

/// The entries of this many updates are prefetched before the first is applied.
const LOOK_AHEAD: usize = 32;

/// Sends updates to a map during its [`mailbox`](HashMap::mailbox), which has an example. Give each
/// further thread a clone.
pub struct KeyMailer<'a, K, U> {
    outlet: Outlet<'a>,
    units: usize,
    entry: PhantomData<fn(K, U)>,
}

impl<K: Key, U: Pod> KeyMailer<'_, K, U> {
    /// Adds an update to the batch for the key's owner. The two may take 1 MiB together. One-sided.
    #[inline(always)]
    pub fn send(&mut self, key: impl AsKey<K>, update: U) -> Result<()> {
        let key = &*key.key_bytes();
        self.outlet.push(
            owner(key, self.units),
            K::FIXED_LEN.is_some(),
            [key, bytes_of(&update)],
        )
    }
}

impl<K, U> Clone for KeyMailer<'_, K, U> {
    fn clone(&self) -> Self {
        Self {
            outlet: self.outlet.clone(),
            ..*self
        }
    }
}

impl<K, U> fmt::Debug for KeyMailer<'_, K, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyMailer").field(&self.outlet).finish()
    }
}

impl<K: Key, V: Element> HashMap<K, V> {
    /// Runs `body`, whose threads send any number of updates. A key's value becomes
    /// `apply(old, update)`, on its owner. Collective.
    ///
    /// It is a [`mailbox`](crate::mailbox) phase, and has its order, its bounded memory and its way
    /// to fail.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut counts = dash::HashMap::<u32, u64>::new(ctx.team(), "counts")?;
    ///     let count = |old: Option<u64>, ()| old.unwrap_or(0) + 1;
    ///     counts.mailbox(ctx, count, |counts| {
    ///         dash::thread::scope(|s| {
    ///             let threads = [10, 20].map(|keys| {
    ///                 let mut counts = counts.clone();
    ///                 s.spawn(move || (0..keys).try_for_each(|key| counts.send(key, ())))
    ///             });
    ///             threads
    ///                 .into_iter()
    ///                 .try_for_each(|thread| thread.join().unwrap())
    ///         })
    ///     })?;
    ///     assert_eq!(counts.get(ctx, [9, 19, 20])?, [Some(4), Some(2), None]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn mailbox<U: Pod, R>(
        &mut self,
        ctx: &Context,
        mut apply: impl FnMut(Option<V>, U) -> V + Send,
        body: impl FnOnce(&mut KeyMailer<'_, K, U>) -> Result<R>,
    ) -> Result<R> {
        let _timed = ctx.stopwatch("HashMap::mailbox");
        let Self {
            name,
            table,
            hasher,
        } = self;
        let handle_batch = |batch: &[u8], _: Outlet<'_>| {
            apply_batch(batch, table, hasher, &mut apply);
            Ok(())
        };
        let args = [
            Arg::shown("map", name.fingerprint(), name.id()),
            Arg::of_type::<U>(),
        ];
        let (valid, units) = (ctx.expect_team(name.team(), name.id()), ctx.team().size());
        Call::new("HashMap::mailbox", &args).mailbox(
            ctx,
            valid,
            record_size::<K, U>(),
            handle_batch,
            |outlet| {
                body(&mut KeyMailer {
                    outlet,
                    units,
                    entry: PhantomData,
                })
            },
        )
    }
}

#[inline(always)]
fn record_size<K: Key, U>() -> Option<usize> {
    K::FIXED_LEN.map(|len| len + size_of::<U>())
}

#[inline]
fn apply_batch<K: Key, V: Element, U: Pod>(
    batch: &[u8],
    table: &mut HashTable<(K, V)>,
    hasher: &SeedableRandomState,
    apply: &mut impl FnMut(Option<V>, U) -> V,
) {
    let mut updates = dart::internal::records::split(batch, record_size::<K, U>())
        .map(records::key_and_value::<U>);
    let (mut ahead, mut hashes) = (updates.clone(), [0; LOOK_AHEAD]);
    loop {
        let mut count = 0;
        for (hash, (key, _)) in hashes.iter_mut().zip(&mut ahead) {
            (*hash, count) = (hasher.hash_one(key), count + 1);
            // The first entry whose hash tag matches is nearly always the right one, and finding it
            // does not load it.
            table
                .find(*hash, |_| true)
                .inspect(|&entry| prefetch(entry, 0));
        }
        for (&hash, (key, update)) in hashes[..count].iter().zip(&mut updates) {
            match table.find_mut(hash, |(other, _)| other.as_bytes() == key) {
                Some((_, value)) => *value = apply(Some(*value), update),
                None => {
                    let entry = (K::from_bytes(key), apply(None, update));
                    table.insert_unique(hash, entry, |(key, _)| hasher.hash_one(key.as_bytes()));
                }
            }
        }
        if count < LOOK_AHEAD {
            return;
        }
    }
}
