//! The segments that a unit serves, and when their memory and IDs may be reused.
//!
//! Each unit reports that it has dropped a segment up a binary tree over the team. Once the root
//! has heard from all, the ID is free. For a shared segment, whose memory was kept until then, a
//! `Free` message goes back down.

use std::any::Any;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use crate::base::error::{Error, Result, error};
use crate::base::members::Members;
use crate::memory::heap::{Heap, HeapBlock};
use crate::memory::pins::{self, LocalPlacement};
use crate::memory::span::Span;
use crate::memory::table::{EntryTable, IdPool, SegmentId};
use crate::sync::Mutex;
use crate::transport::outbox::Outbox;
use crate::transport::wire::message::Message;

/// A segment's entry in the table. It owns neither memory nor ID, because the epoch collector may
/// drop it late.
pub(crate) struct Served {
    pub span: Span,
    pub element_size: usize,
    /// What a global pointer into the segment opens, if it may be opened.
    pub handle: Option<Weak<dyn Any + Send + Sync>>,
}

pub(crate) struct SegmentDirectory {
    pub members: Arc<Members>,
    pub table: EntryTable<Served>,
    pub ids: IdPool,
}

impl SegmentDirectory {
    fn children(&self) -> impl Iterator<Item = usize> {
        let members = &self.members;
        (2 * members.me + 1..members.size().min(2 * members.me + 3))
            .map(|unit| members.world_unit(unit))
    }
}

#[derive(Default)]
struct PendingRelease {
    children_done: usize,
    own: Option<OwnRelease>,
}

struct OwnRelease {
    directory: Arc<SegmentDirectory>,
    id: SegmentId,
    /// Memory that other units may use until they let go too.
    kept: Option<HeapBlock>,
}

pub(crate) struct ServedSegments {
    pub(super) me: usize,
    pub(super) heap: Arc<Heap>,
    pub(super) outbox: Arc<Outbox>,
    directories: Mutex<HashMap<u64, Weak<SegmentDirectory>>>,
    releases: Mutex<HashMap<(u64, u32), PendingRelease>>,
    local_ids: IdPool,
    /// Non-collective allocations that are dropped but still pinned.
    closing: Mutex<Vec<(SegmentId, HeapBlock)>>,
}

#[cold]
pub(crate) fn stale(owner: usize) -> Error {
    error!(
        StalePointer,
        "the memory on unit {owner} has been freed, or belongs to another team or element type. \
         Keep an allocation alive while its pointers are in use."
    )
}

fn first_generation(seed: u64) -> u32 {
    fastrand::Rng::with_seed(seed).u32(..)
}

impl ServedSegments {
    pub fn new(me: usize, heap: Arc<Heap>, outbox: Arc<Outbox>) -> Self {
        ServedSegments {
            me,
            heap,
            outbox,
            directories: Mutex::default(),
            releases: Mutex::default(),
            local_ids: IdPool::new(first_generation(!(me as u64))),
            closing: Mutex::default(),
        }
    }

    pub fn add_team(&self, members: &Arc<Members>) -> Arc<SegmentDirectory> {
        let ids = IdPool::new(first_generation(members.id));
        let directory = Arc::new(SegmentDirectory {
            members: members.clone(),
            table: EntryTable::new(),
            ids,
        });
        let mut directories = self.directories.lock();
        directories.retain(|_, directory| directory.strong_count() > 0);
        directories.insert(members.id, Arc::downgrade(&directory));
        directory
    }

    pub fn directory(&self, team: u64) -> Option<Arc<SegmentDirectory>> {
        self.directories.lock().get(&team)?.upgrade()
    }

    /// The teams that this unit holds, in the order of their IDs.
    pub fn teams(&self) -> Vec<Arc<Members>> {
        let directories =
            Vec::from_iter(self.directories.lock().values().filter_map(Weak::upgrade));
        let mut teams = Vec::from_iter(
            directories
                .iter()
                .map(|directory| directory.members.clone()),
        );
        teams.sort_by_key(|team| team.id);
        teams
    }

    /// Whether this unit has dropped segments that others still hold.
    pub fn has_pending_releases(&self) -> bool {
        self.releases
            .lock()
            .values()
            .any(|release| release.own.is_some())
    }
}

/// Handles that outlive `run` on other units may still use these blocks, so they must not be
/// cleared.
impl Drop for ServedSegments {
    fn drop(&mut self) {
        let (mut releases, mut closing) = (self.releases.lock(), self.closing.lock());
        let kept = releases
            .values_mut()
            .filter_map(|release| release.own.as_mut()?.kept.as_mut());
        kept.chain(closing.iter_mut().map(|(_, block)| block))
            .for_each(|block| block.abandoned = true);
    }
}

impl ServedSegments {
    /// Announces that this unit has dropped the segment. With `kept`, it is served until all units
    /// have.
    pub fn release(
        &self,
        directory: &Arc<SegmentDirectory>,
        id: SegmentId,
        kept: Option<HeapBlock>,
    ) {
        if kept.is_none() {
            directory.table.remove(id);
        }
        let own = OwnRelease {
            directory: directory.clone(),
            id,
            kept,
        };
        self.advance_release(directory.members.id, id.generation, |release| {
            release.own = Some(own)
        });
    }

    pub fn child_released(&self, team: u64, generation: u32) {
        self.advance_release(team, generation, |release| release.children_done += 1);
    }

    fn advance_release(
        &self,
        team: u64,
        generation: u32,
        change: impl FnOnce(&mut PendingRelease),
    ) {
        let mut releases = self.releases.lock();
        let release = releases.entry((team, generation)).or_default();
        change(release);
        let Some(own) = release
            .own
            .as_ref()
            .filter(|own| release.children_done == own.directory.children().count())
        else {
            return;
        };
        let members = &own.directory.members;
        if members.me == 0 {
            drop(releases);
            return self.all_released(team, generation);
        }
        self.outbox.send(
            members.world_unit((members.me - 1) / 2),
            &Message::Released { team, generation },
            &[],
        );
        if own.kept.is_none() {
            releases.remove(&(team, generation));
        }
    }

    pub fn all_released(&self, team: u64, generation: u32) {
        let release = self.releases.lock().remove(&(team, generation));
        let Some(OwnRelease {
            directory,
            id,
            kept,
        }) = release.and_then(|release| release.own)
        else {
            return;
        };
        if kept.is_some() {
            directory.table.remove(id);
            directory.children().for_each(|child| {
                self.outbox
                    .send(child, &Message::Free { team, generation }, &[])
            });
        }
        if directory.members.me == 0 {
            directory.ids.give(id);
        }
    }

    /// A non-collective allocation that other units can open.
    pub fn allocate_local(
        &self,
        bytes: usize,
        element_size: usize,
    ) -> Result<(SegmentId, HeapBlock)> {
        self.close_local(None);
        let block = self.heap.allocate(bytes)?;
        block.ask_for_huge_pages();
        let id = self.local_ids.take().ok_or_else(|| {
            error!(
                Exhausted,
                "unit {} has 65,536 live local allocations. Drop some, or make fewer, larger ones.",
                self.me
            )
        })?;
        let placement = LocalPlacement {
            offset: block.offset,
            bytes: bytes as u64,
            element_size: element_size as u64,
        };
        pins::PinEntry::of(&self.heap.arenas, id)?.open(id.generation, placement);
        Ok((id, block))
    }

    /// Frees this allocation, and those dropped earlier, as far as no unit has them pinned.
    pub fn close_local(&self, allocation: Option<(SegmentId, HeapBlock)>) {
        let entry = |id| {
            pins::PinEntry::of(&self.heap.arenas, id).expect("it was mapped to open the entry")
        };
        let mut closing = self.closing.lock();
        closing.extend(allocation.inspect(|(id, _)| entry(*id).close()));
        closing
            .extract_if(.., |(id, _)| entry(*id).is_free())
            .for_each(|(id, _)| self.local_ids.give(id));
    }
}
