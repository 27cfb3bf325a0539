//! Long messages within a node. The sender copies one into a slot of its own memory, and the
//! receiver reads it there.
//!
//! A slot has one word: 0 while it is free. The sender sets it, fills the slot and names it in a
//! ring, which orders the filling before the reading. The receiver clears the word when it has
//! finished.

use crate::sync::{Acquire, AtomicU64, Relaxed, Release};

pub(super) const SLOTS: usize = if cfg!(dash_loom) { 1 } else { 16 };
/// Each word has a cache line to itself.
const SPACING: usize = if cfg!(dash_loom) { 1 } else { 16 };
pub(super) const STATE_WORDS: usize = SLOTS * SPACING;

#[derive(Clone, Copy)]
pub(super) struct SlotStates<'a>(pub &'a [AtomicU64]);

impl SlotStates<'_> {
    /// The lowest free slot: it is the likeliest to be in cache.
    pub fn claim(self) -> Option<usize> {
        let is_claimed = |word: &AtomicU64| word.load(Relaxed) == 0 && word.swap(1, Acquire) == 0;
        self.0.iter().step_by(SPACING).position(is_claimed)
    }

    pub fn free(self, slot: usize) {
        self.0[slot * SPACING].store(0, Release);
    }
}

#[cfg(all(test, dash_loom))]
#[test]
fn loom_a_slot_is_refilled_only_after_it_was_read() {
    use crate::sync::Plain;
    crate::sync::model(3, || {
        let shared = std::sync::Arc::new(([0; STATE_WORDS].map(AtomicU64::new), Plain::new(1)));
        assert_eq!(SlotStates(&shared.0).claim(), Some(0));
        let receiver = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                assert_eq!(shared.1.get(), 1);
                SlotStates(&shared.0).free(0);
            }
        });
        if SlotStates(&shared.0).claim().is_some() {
            shared.1.set(2);
        }
        receiver.join().unwrap();
    });
}
