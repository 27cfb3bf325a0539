//! Updates that flow to a map's owners while they are being made.

use std::fmt;

use std::marker::PhantomData;

use super::table::apply_updates;
use bytemuck::{Pod, bytes_of};
use dart::internal::{ContextExt, EnterExt, MailboxExt, SegmentExt, SendBuffers};
use dart::{Arg, Call, Context, Result};
use dash_algorithms::Element;
use dash_algorithms::internal::Private;

use super::{AsKey, HashMap, Key, owner, records};

/// Sends updates to a map during its [`mailbox`](HashMap::mailbox), which has an example. Give each
/// further thread a clone.
pub struct KeyMailer<'a, K, U> {
    outgoing: SendBuffers<'a>,
    units: usize,
    entry: PhantomData<fn(K, U)>,
}

impl<K: Key, U: Pod> KeyMailer<'_, K, U> {
    /// Adds an update to the batch for the key's owner. The two may take 1 MiB together. One-sided.
    #[inline(always)]
    pub fn send(&mut self, key: impl AsKey<K>, update: U) -> Result<()> {
        let key = &*key.key_bytes();
        self.outgoing.push(
            owner(key, self.units),
            K::fixed_len(Private).is_some(),
            [key, bytes_of(&update)],
        )
    }
}

impl<K, U> Clone for KeyMailer<'_, K, U> {
    fn clone(&self) -> Self {
        Self {
            outgoing: self.outgoing.clone(),
            ..*self
        }
    }
}

impl<K, U> fmt::Debug for KeyMailer<'_, K, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyMailer").field(&self.outgoing).finish()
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
        let _entered = ctx.enter("HashMap::mailbox");
        let Self {
            name,
            table,
            hasher,
        } = self;
        let handle_batch = |batch: &[u8], _: SendBuffers<'_>| {
            let batch = dart::internal::records::split(batch, record_size::<K, U>());
            apply_updates(table, hasher, batch.map(records::key_and_value), &mut apply);
            Ok(())
        };
        let args = [
            Arg::shown("map", name.fingerprint(), name.id()),
            Arg::of_type::<U>(),
        ];
        let valid = ctx.expect_team(name.team(), name.id());
        let units = ctx.team().size();
        Call::new("HashMap::mailbox", &args).mailbox(
            ctx,
            valid,
            record_size::<K, U>(),
            handle_batch,
            |outgoing| {
                body(&mut KeyMailer {
                    outgoing,
                    units,
                    entry: PhantomData,
                })
            },
        )
    }
}

#[inline(always)]
fn record_size<K: Key, U>() -> Option<usize> {
    K::fixed_len(Private).map(|len| len + size_of::<U>())
}
