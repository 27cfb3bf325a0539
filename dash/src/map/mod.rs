//! A hash map whose entries are spread over a team by the hash of their key.

mod batches;
mod key;
mod mail;
mod records;
mod snapshot;
mod table;

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use self::batches::CombiningBatches;
use crate::array::under_one_id;
use crate::list::List;
use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use dart::internal::{CallExt, ContextExt, EnterExt, SegmentExt, TeamExt, Workers};
use dart::{AllocId, Arg, Call, Context, Result, Segment, Team, fingerprint};
use dash_algorithms::Element;
use foldhash::fast::SeedableRandomState;
use hashbrown::HashTable;

pub use key::{AsKey, Key};
pub use mail::KeyMailer;
pub use snapshot::MapSnapshot;

/// A distributed hash map that grows as needed.
///
/// Its operations are collective and batched: every unit brings its own batch, which may be empty,
/// and each key travels to the one unit that owns it. Batches take effect as if applied one after
/// another in unit order. Many threads may look up at once, each on its own context. Many may also
/// write at once, in a [`mailbox`](Self::mailbox), and a unit looks keys up alone in a
/// [`snapshot`](Self::snapshot).
///
/// ```
/// dash::run_in_process(3, |ctx| {
///     let mut counts = dash::HashMap::<String, u64>::new(ctx.team(), "counts")?;
///     let words = "to be or not to be".split(' ');
///     counts.insert_or_combine(ctx, words.map(|word| (word, 1)), |a, b| a + b)?;
///     assert_eq!(
///         counts.get(ctx, ["be", "or", "question"])?,
///         [Some(6), Some(3), None]
///     );
///     assert_eq!(counts.len(ctx)?, 4);
///     assert_eq!(counts.id(), &"counts".into());
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct HashMap<K, V> {
    /// Holds no data. It claims the ID, and identifies the map in the header of each call.
    name: Segment<u8>,
    table: HashTable<(K, V)>,
    hasher: SeedableRandomState,
}

impl<K: Key, V: Element> HashMap<K, V> {
    /// An empty map. Collective, matched by `id`.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>) -> Result<Self> {
        let name = Segment::with_lens(
            team,
            id.into(),
            Ok(Arc::new(|_| 0)),
            &[Arg::of_type::<Self>()],
        )?;
        // The hasher decides the order of the local entries.
        let hasher = if team.is_deterministic() {
            SeedableRandomState::fixed()
        } else {
            SeedableRandomState::random()
        };
        Ok(Self {
            name,
            table: HashTable::new(),
            hasher,
        })
    }

    /// The team that holds the map. Local.
    pub fn team(&self) -> &Team {
        self.name.team()
    }

    /// The map's name. Local.
    pub fn id(&self) -> &AllocId {
        self.name.id()
    }

    /// The unit that holds `key`, or would. Local.
    pub fn owner(&self, key: impl AsKey<K>) -> usize {
        owner(&key.key_bytes(), self.team().size())
    }

    /// This unit's entries, in no particular order. Local.
    pub fn local(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.table.iter().map(|(key, value)| (key, value))
    }

    /// This unit's entries, to change their values. Local.
    pub fn local_mut(&mut self) -> impl ExactSizeIterator<Item = (&K, &mut V)> {
        self.table.iter_mut().map(|(key, value)| (&*key, value))
    }

    /// The number of entries on all units. Collective.
    #[track_caller]
    pub fn len(&self, ctx: &Context) -> Result<usize> {
        let _entered = ctx.enter("HashMap::len");
        begin("HashMap::len", ctx, &self.name)?;
        ctx.all_reduce(self.table.len(), |a, b| a + b)
    }

    /// Whether no unit has an entry. Collective.
    #[track_caller]
    pub fn is_empty(&self, ctx: &Context) -> Result<bool> {
        let _entered = ctx.enter("HashMap::is_empty");
        Ok(self.len(ctx)? == 0)
    }

    /// A new list with one element for each entry, on the entry's unit, for the algorithms to work
    /// on. Collective.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut counts = dash::HashMap::<u32, u64>::new(ctx.team(), "counts")?;
    ///     counts.insert_or_combine(ctx, [(7, 2), (9, 5)], |a, b| a + b)?;
    ///     let entries = counts.to_list(ctx, "entries", |&key, &count| [count, key.into()])?;
    ///     assert_eq!(dash::top_k(ctx, &entries, 1)?[0].1, [10, 9]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn to_list<T: Element>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
        element: impl Fn(&K, &V) -> T,
    ) -> Result<List<T>> {
        let _entered = ctx.enter("HashMap::to_list");
        let id = id.into();
        under_one_id("HashMap::to_list", ctx, &id, || {
            ctx.expect_team(self.team(), self.id())
        })?;
        let mut list = List::new(ctx.team(), id)?;
        list.local_mut()
            .extend(self.local().map(|(key, value)| element(key, value)));
        list.commit(ctx).map(|()| list)
    }

    /// Inserts `entries`, replacing earlier values. Collective.
    #[track_caller]
    pub fn insert(
        &mut self,
        ctx: &Context,
        entries: impl IntoIterator<Item = (impl AsKey<K>, V)>,
    ) -> Result<()> {
        let _entered = ctx.enter("HashMap::insert");
        begin("HashMap::insert", ctx, &self.name)?;
        let mut batches = vec![Vec::new(); ctx.team().size()];
        for (key, value) in entries {
            let key = &*key.key_bytes();
            records::push(&mut batches[owner(key, ctx.team().size())], key, value);
        }
        self.deliver(ctx, batches, |_, new| new)
    }

    /// Inserts `entries`; where a key is present its value becomes `combine(old, new)`. Collective.
    ///
    /// `combine` must be associative, since a unit combines its own duplicates before it sends
    /// them. So a frequent key does not flood its owner, and beyond 32 MiB a batch takes memory
    /// only for its distinct keys.
    #[track_caller]
    pub fn insert_or_combine(
        &mut self,
        ctx: &Context,
        entries: impl IntoIterator<Item = (impl AsKey<K>, V)>,
        combine: impl Fn(V, V) -> V + Sync,
    ) -> Result<()> {
        let _entered = ctx.enter("HashMap::insert_or_combine");
        begin("HashMap::insert_or_combine", ctx, &self.name)?;
        let mut batches = CombiningBatches::<K, _, _>::new(ctx.team().size(), &combine);
        for (key, value) in entries {
            batches.add(&key.key_bytes(), value);
        }
        self.deliver(ctx, batches.finish(), &combine)
    }

    /// Sends each batch to its unit, and applies those that arrive, in unit order. The map's mailbox
    /// would apply them as they come, and a sum of floats would then differ from run to run.
    fn deliver(
        &mut self,
        ctx: &Context,
        mut batches: Vec<Vec<u8>>,
        combine: impl Fn(V, V) -> V + Sync,
    ) -> Result<()> {
        let me = ctx.team().unit();
        let own = std::mem::take(&mut batches[me]);
        let mut arrived: Vec<Vec<u8>> = ctx.all_to_all_varying(&batches)?;
        drop(batches);
        arrived[me] = own;
        let Self { table, hasher, .. } = self;
        Workers::of(ctx, 0).run(|| {
            for batch in arrived {
                table::combine_batch(table, hasher, &batch, &combine);
            }
        });
        Ok(())
    }

    /// The value of each of `keys`. Collective.
    #[track_caller]
    pub fn get(
        &self,
        ctx: &Context,
        keys: impl IntoIterator<Item = impl AsKey<K>>,
    ) -> Result<Vec<Option<V>>> {
        let _entered = ctx.enter("HashMap::get");
        begin("HashMap::get", ctx, &self.name)?;
        ask(ctx, keys, |key| {
            let entry = self
                .table
                .find(self.hasher.hash_one(key), |(k, _)| k.as_bytes() == key);
            entry.map(|&(_, value)| value)
        })
    }

    /// Removes `keys` and returns their values, each to the first who asks. Collective.
    #[track_caller]
    pub fn remove(
        &mut self,
        ctx: &Context,
        keys: impl IntoIterator<Item = impl AsKey<K>>,
    ) -> Result<Vec<Option<V>>> {
        let _entered = ctx.enter("HashMap::remove");
        begin("HashMap::remove", ctx, &self.name)?;
        let values = ask(ctx, keys, |key| {
            let entry = self
                .table
                .find_entry(self.hasher.hash_one(key), |(k, _)| k.as_bytes() == key);
            let ((_, value), _) = entry.ok()?.remove();
            Some(value)
        });
        // Shrinking only a table that is mostly empty keeps its cost within that of the removals.
        if self.table.len() < self.table.capacity() / 8 {
            self.table.shrink_to(2 * self.table.len(), |(key, _)| {
                self.hasher.hash_one(key.as_bytes())
            });
        }
        values
    }
}

impl<K, V> fmt::Debug for HashMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashMap")
            .field("id", self.name.id())
            .finish_non_exhaustive()
    }
}

#[inline(always)]
fn owner(key: &[u8], units: usize) -> usize {
    owner_of_hash(fingerprint(&key), units)
}

/// It depends on the upper bits.
#[inline(always)]
fn owner_of_hash(hash: u64, units: usize) -> usize {
    ((u128::from(hash) * units as u128) >> 64) as usize
}

/// Begins a call whose next step is an exchange among all units, which also compares the operation
/// and the map.
#[track_caller]
fn begin(op: &'static str, ctx: &Context, name: &Segment<u8>) -> Result<()> {
    let args = [Arg::shown("map", name.fingerprint(), name.id())];
    Call::new(op, &args).check_with_next_step(ctx, ctx.expect_team(name.team(), name.id()))
}

/// Sends each key to its owner, and returns what `answer` says there.
fn ask<K, V: Pod>(
    ctx: &Context,
    keys: impl IntoIterator<Item = impl AsKey<K>>,
    mut answer: impl FnMut(&[u8]) -> Option<V>,
) -> Result<Vec<Option<V>>> {
    let mut batches = vec![Vec::new(); ctx.team().size()];
    let mut owners = Vec::new();
    for key in keys {
        let key = &*key.key_bytes();
        let unit = owner(key, batches.len());
        records::push(&mut batches[unit], key, ());
        owners.push(unit);
    }
    // A reply is one byte that says whether a value follows.
    let reply = |questions: Vec<u8>| {
        let mut replies = Vec::new();
        for value in records::read(&questions).map(|(key, ())| answer(key)) {
            replies.push(u8::from(value.is_some()));
            replies.extend_from_slice(value.as_ref().map_or(&[], bytes_of));
        }
        replies
    };
    let replies: Vec<Vec<u8>> = ctx
        .all_to_all_varying(&batches)?
        .into_iter()
        .map(reply)
        .collect();
    let replies: Vec<Vec<u8>> = ctx.all_to_all_varying(&replies)?;
    let mut unread: Vec<&[u8]> = replies.iter().map(Vec::as_slice).collect();
    let next_reply = |unit: usize| {
        let found = *unread[unit].split_off_first()? == 1;
        found
            .then(|| unread[unit].split_off(..size_of::<V>()))?
            .map(pod_read_unaligned)
    };
    Ok(owners.into_iter().map(next_reply).collect())
}
