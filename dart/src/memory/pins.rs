//! The directory of a unit's non-collective allocations, which other units may open while the owner
//! drops them.
//!
//! It lies in the control area. An entry's first word holds its generation and the number of pins.
//! The owner closes an entry by clearing the generation, and frees the block once the pins are
//! gone.

use std::sync::Arc;

use super::arenas::Arenas;
use super::control::ControlWords;
use super::table::SegmentId;
use crate::sync::{Acquire, AtomicU64, Relaxed, Release};

const ENTRY_WORDS: usize = 4;
/// The directory's share of the control area, from offset 0.
pub(crate) const DIRECTORY_BYTES: usize = (ENTRY_WORDS * 8) << 16;
const PINS: u64 = u32::MAX as u64;

/// Where a non-collective allocation lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LocalPlacement {
    pub offset: u64,
    pub bytes: u64,
    pub element_size: u64,
}

pub(crate) struct PinEntry<'a>(&'a [AtomicU64]);

impl<'a> PinEntry<'a> {
    pub fn of(arenas: &'a Arenas, id: SegmentId) -> std::io::Result<Self> {
        let directory = ControlWords::Directory.of(arenas)?;
        let start = usize::from(id.index) * ENTRY_WORDS;
        Ok(PinEntry(&directory[start..][..ENTRY_WORDS]))
    }

    /// For the owner, on an entry that is closed and has no pins.
    pub fn open(&self, generation: u32, placement: LocalPlacement) {
        for (word, value) in
            self.0[1..]
                .iter()
                .zip([placement.offset, placement.bytes, placement.element_size])
        {
            word.store(value, Relaxed);
        }
        self.0[0].store(u64::from(generation) << 32, Release);
    }

    /// Refuses further pins. `Relaxed` is enough, as the block is reused only after `is_free`,
    /// which acquires.
    pub fn close(&self) {
        self.0[0].fetch_and(PINS, Relaxed);
    }

    pub fn is_free(&self) -> bool {
        self.0[0].load(Acquire) == 0
    }

    fn pin(&self, generation: u32) -> Option<LocalPlacement> {
        let is_live = |state: u64| {
            generation != 0 && state >> 32 == u64::from(generation) && state & PINS != PINS
        };
        self.0[0]
            .fetch_update(Acquire, Relaxed, |state| {
                is_live(state).then_some(state + 1)
            })
            .ok()?;
        let [offset, bytes, element_size] = [1, 2, 3].map(|word| self.0[word].load(Relaxed));
        Some(LocalPlacement {
            offset,
            bytes,
            element_size,
        })
    }

    fn unpin(&self) {
        self.0[0].fetch_sub(1, Release);
    }
}

/// Keeps a non-collective allocation's block from being reused.
pub(crate) struct Pin {
    arenas: Arc<Arenas>,
    id: SegmentId,
    pub placement: LocalPlacement,
}

impl Pin {
    /// `None` if the allocation is gone.
    pub fn new(arenas: &Arc<Arenas>, id: SegmentId) -> Option<Pin> {
        let placement = PinEntry::of(arenas, id).ok()?.pin(id.generation)?;
        Some(Pin {
            arenas: arenas.clone(),
            id,
            placement,
        })
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Ok(entry) = PinEntry::of(&self.arenas, self.id) {
            entry.unpin();
        }
    }
}

#[cfg(all(test, dash_loom))]
#[test]
fn loom_a_pinned_block_is_not_reused() {
    crate::sync::model(3, || {
        let placed = |offset| LocalPlacement {
            offset,
            bytes: offset,
            element_size: 1,
        };
        let shared = Arc::new((
            [0; ENTRY_WORDS].map(AtomicU64::new),
            crate::sync::Plain::new(1),
        ));
        PinEntry(&shared.0).open(1, placed(1));
        let visitor = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                if let Some(placement) = PinEntry(&shared.0).pin(1) {
                    assert_eq!((placement, shared.1.get()), (placed(1), 1));
                    PinEntry(&shared.0).unpin();
                }
            }
        });
        PinEntry(&shared.0).close();
        if PinEntry(&shared.0).is_free() {
            shared.1.set(2);
            PinEntry(&shared.0).open(2, placed(2));
        }
        visitor.join().unwrap();
    });
}

#[cfg(all(test, dash_loom))]
#[test]
fn loom_a_pin_sees_the_block_as_it_was_opened() {
    crate::sync::model(3, || {
        let placement = LocalPlacement {
            offset: 7,
            bytes: 8,
            element_size: 1,
        };
        let shared = Arc::new((
            [0; ENTRY_WORDS].map(AtomicU64::new),
            crate::sync::Plain::new(0),
        ));
        let owner = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                shared.1.set(1);
                PinEntry(&shared.0).open(1, placement);
            }
        });
        let seen = loop {
            match PinEntry(&shared.0).pin(1) {
                Some(seen) => break seen,
                None => loom::thread::yield_now(),
            }
        };
        assert_eq!((seen, shared.1.get()), (placement, 1));
        owner.join().unwrap();
    });
}
