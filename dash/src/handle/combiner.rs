//! Merges a stream's updates of one element before they reach shared memory or the network.

use dart::internal::OpExt;
use dart::{Atomic, Op};

/// With 8-byte values the table then fills 1 MiB.
const MOST_SLOTS: usize = 1 << 16;
/// A shorter stream does not pay for the table.
const FIRST_PAUSE: usize = 4096;
/// When too few updates combine, the table pauses for this many updates for each slot before it is
/// tried again.
const PAUSE_PER_SLOT: usize = 64;
/// Another unit may be waiting for an update, so none is held for ever.
const REVIEWS_PER_DRAIN: usize = 16;
const VACANT: usize = usize::MAX;

/// A direct-mapped table of updates by row-major position. It is used only while most updates find
/// their slot.
pub(super) struct Combiner<T> {
    /// Empty while the combiner pauses.
    slots: Vec<(usize, T)>,
    slot_count: usize,
    occupied: Vec<u32>,
    /// Updates until the next [`review`](Self::review).
    countdown: usize,
    /// Since the last review, updates that did not find their element in the table.
    misses: usize,
    reviews: usize,
}

impl<T: Atomic> Combiner<T> {
    /// For an array of `len` elements.
    pub(super) fn new(len: usize) -> Self {
        let slot_count = len.min(MOST_SLOTS).next_power_of_two();
        Self {
            slots: Vec::new(),
            slot_count,
            occupied: Vec::new(),
            countdown: FIRST_PAUSE,
            misses: 0,
            reviews: 0,
        }
    }

    /// Returns an update that must now be applied: this one, or one that it has displaced.
    #[inline(always)]
    pub(super) fn add(&mut self, op: Op, position: usize, value: T) -> Option<(usize, T)> {
        self.countdown = self.countdown.saturating_sub(1);
        let place = position & (self.slot_count - 1);
        let Some(slot) = self.slots.get_mut(place) else {
            return Some((position, value));
        };
        // Updates whose sum does not fit stay apart, as the element itself may bring it back into
        // range.
        if slot.0 == position
            && let Some(combined) = op.checked_apply(slot.1, value)
        {
            slot.1 = combined;
            return None;
        }
        self.misses += 1;
        let old = std::mem::replace(slot, (position, value));
        if old.0 == VACANT {
            self.occupied.push(place as u32);
            return None;
        }
        Some(old)
    }

    #[inline(always)]
    pub(super) fn is_due(&self) -> bool {
        self.countdown == 0
    }

    /// Call it when `is_due`. It ends a pause, or begins one if over three quarters of the updates
    /// missed the table. Returns the updates that must now be applied.
    #[cold]
    pub(super) fn review(&mut self) -> Vec<(usize, T)> {
        // Filling the slots then takes at most half a period's updates.
        let period = (2 * self.slot_count).max(FIRST_PAUSE);
        (self.countdown, self.reviews) = (period, self.reviews + 1);
        if self.slots.is_empty() {
            self.slots = vec![(VACANT, T::zeroed()); self.slot_count];
        } else if std::mem::take(&mut self.misses) > period / 4 * 3 {
            return self.pause(PAUSE_PER_SLOT * self.slot_count);
        }
        if self.reviews.is_multiple_of(REVIEWS_PER_DRAIN) {
            self.drain()
        } else {
            Vec::new()
        }
    }

    /// Stops combining for the next `updates` updates. Returns those that the table held.
    pub(super) fn pause(&mut self, updates: usize) -> Vec<(usize, T)> {
        let held = self.drain();
        (self.slots, self.countdown, self.misses) = (Vec::new(), updates, 0);
        held
    }

    pub(super) fn drain(&mut self) -> Vec<(usize, T)> {
        let take =
            |place: u32| std::mem::replace(&mut self.slots[place as usize], (VACANT, T::zeroed()));
        self.occupied.drain(..).map(take).collect()
    }
}
