//! A team's segment table: one slot for each 16-bit ID, read without a lock.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use crossbeam_epoch::{Atomic, Guard, Owned, Shared};

use crate::sync::{AcqRel, Acquire, Mutex};

pub(crate) const SLOTS: usize = if cfg!(dash_loom) { 2 } else { 1 << 16 };

/// An ID is reused; with its generation it names one segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SegmentId {
    pub index: u16,
    pub generation: u32,
}

const PAGE_SLOTS: usize = 256;

/// An entry with its generation.
type Slot<E> = Atomic<(u32, E)>;
type Page<E> = Box<[Slot<E>]>;

/// The epoch collector frees entries late, so an entry must own no memory and no ID.
pub(crate) struct EntryTable<E> {
    /// Each is made when one of its slots is first filled.
    pages: Box<[OnceLock<Page<E>>]>,
    #[cfg(dash_loom)]
    collector: crossbeam_epoch::Collector,
}

impl<E: Send + Sync + 'static> EntryTable<E> {
    #[cfg(not(dash_loom))]
    pub fn new() -> Self {
        EntryTable {
            pages: (0..SLOTS.div_ceil(PAGE_SLOTS))
                .map(|_| OnceLock::new())
                .collect(),
        }
    }

    /// Loom would not see that a `OnceLock` orders the making of a page.
    #[cfg(dash_loom)]
    pub fn new() -> Self {
        EntryTable {
            pages: [Self::new_page().into()].into(),
            collector: crossbeam_epoch::Collector::new(),
        }
    }

    fn new_page() -> Page<E> {
        (0..PAGE_SLOTS.min(SLOTS)).map(|_| Atomic::null()).collect()
    }

    fn slot(&self, id: SegmentId) -> Option<&Slot<E>> {
        let index = usize::from(id.index);
        self.pages
            .get(index / PAGE_SLOTS)?
            .get()?
            .get(index % PAGE_SLOTS)
    }

    fn pin(&self) -> Guard {
        #[cfg(dash_loom)]
        return self.collector.register().pin();
        #[cfg(not(dash_loom))]
        crossbeam_epoch::pin()
    }

    /// Only the holder of an ID inserts and removes it.
    pub fn insert(&self, id: SegmentId, entry: E) {
        let index = usize::from(id.index);
        let guard = self.pin();
        let slot = &self.pages[index / PAGE_SLOTS].get_or_init(Self::new_page)[index % PAGE_SLOTS];
        let old = slot.swap(Owned::new((id.generation, entry)), AcqRel, &guard);
        Self::retire(old, &guard);
    }

    /// What `slot` holds, if that is of this generation.
    fn entry_in<'g>(
        slot: &'g Slot<E>,
        generation: u32,
        guard: &'g Guard,
    ) -> Option<(Shared<'g, (u32, E)>, &'g E)> {
        let pointer = slot.load(Acquire, guard);
        // SAFETY: the guard keeps the entry alive.
        let (found, entry) = unsafe { pointer.as_ref() }?;
        (*found == generation).then_some((pointer, entry))
    }

    /// Leaves a later generation in place.
    pub fn remove(&self, id: SegmentId) {
        let guard = self.pin();
        if let Some(slot) = self.slot(id)
            && let Some((entry, _)) = Self::entry_in(slot, id.generation, &guard)
            && slot
                .compare_exchange(entry, Shared::null(), AcqRel, Acquire, &guard)
                .is_ok()
        {
            Self::retire(entry, &guard);
        }
    }

    fn retire(entry: Shared<'_, (u32, E)>, guard: &Guard) {
        if !entry.is_null() {
            // SAFETY: this thread unlinked the entry, so only threads that are already pinned can
            // see it.
            unsafe { guard.defer_destroy(entry) };
        }
    }

    /// `None` if the segment is gone.
    pub fn look_up<R>(&self, id: SegmentId, read: impl FnOnce(&E) -> R) -> Option<R> {
        let guard = self.pin();
        let (_, entry) = Self::entry_in(self.slot(id)?, id.generation, &guard)?;
        Some(read(entry))
    }
}

impl<E> Drop for EntryTable<E> {
    fn drop(&mut self) {
        for slot in self
            .pages
            .iter_mut()
            .filter_map(OnceLock::get_mut)
            .flatten()
        {
            // SAFETY: `&mut self` rules out readers.
            drop(unsafe { std::mem::replace(slot, Atomic::null()).try_into_owned() });
        }
    }
}

/// Hands out segment IDs. Of a team's pools only the first unit's is used; each unit also has one
/// for its non-collective allocations.
pub(crate) struct IdPool(Mutex<FreeIds>);

struct FreeIds {
    returned: Vec<u16>,
    unused_from: usize,
    generation: u32,
}

impl IdPool {
    /// Pools start at different generations, so that one team refuses the pointers of another.
    pub fn new(first_generation: u32) -> Self {
        IdPool(Mutex::new(FreeIds {
            returned: Vec::new(),
            unused_from: 0,
            generation: first_generation,
        }))
    }

    /// Generation 0 is never given: it marks the null pointer.
    pub fn take(&self) -> Option<SegmentId> {
        let mut pool = self.0.lock();
        if pool.returned.is_empty() && pool.unused_from < SLOTS {
            let index = pool.unused_from as u16;
            pool.returned.push(index);
            pool.unused_from += 1;
        }
        let index = pool.returned.pop()?;
        pool.generation = pool.generation.checked_add(1).unwrap_or(1);
        Some(SegmentId {
            index,
            generation: pool.generation,
        })
    }

    pub fn give(&self, id: SegmentId) {
        self.0.lock().returned.push(id.index);
    }
}

#[cfg(all(test, dash_loom))]
mod models {
    use std::sync::Arc;

    use super::*;
    use crate::sync::Plain;

    /// The cell lets loom see a read that races with the entry's making or freeing.
    struct TableEntry(Plain);

    impl Drop for TableEntry {
        fn drop(&mut self) {
            self.0.set(0);
        }
    }

    fn look_up_during_reuse(wants_new: bool) {
        crate::sync::model(2, move || {
            let table = Arc::new(EntryTable::new());
            let pool = IdPool::new(0);
            let old = pool.take().unwrap();
            let new = SegmentId {
                generation: old.generation + 1,
                ..old
            };
            table.insert(old, TableEntry(Plain::new(old.generation.into())));
            let reader = loom::thread::spawn({
                let table = table.clone();
                let id = if wants_new { new } else { old };
                move || {
                    let seen = table.look_up(id, |entry: &TableEntry| entry.0.get());
                    assert!(seen.is_none_or(|generation| generation == u64::from(id.generation)));
                }
            });
            table.remove(old);
            pool.give(old);
            assert_eq!(pool.take(), Some(new));
            table.insert(new, TableEntry(Plain::new(new.generation.into())));
            reader.join().unwrap();
            assert!(table.look_up(old, |_| ()).is_none() && table.look_up(new, |_| ()).is_some());
        });
    }

    #[test]
    fn loom_look_up_races_with_free_and_reuse() {
        look_up_during_reuse(false);
    }

    #[test]
    fn loom_look_up_races_with_insert() {
        look_up_during_reuse(true);
    }
}
