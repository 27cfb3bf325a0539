//! Ordinary memory in a model.
#![allow(unsafe_code)]

/// Stands in for data that a protocol guards. Loom fails the model if two accesses to it are not
/// ordered.
pub(crate) struct Plain(loom::cell::UnsafeCell<u64>);

// SAFETY: a model runs one thread at a time.
unsafe impl Sync for Plain {}

impl Plain {
    pub fn new(value: u64) -> Self {
        Plain(loom::cell::UnsafeCell::new(value))
    }

    pub fn get(&self) -> u64 {
        // SAFETY: loom runs one thread at a time, so no write overlaps this read.
        self.0.with(|value| unsafe { *value })
    }

    pub fn set(&self, new: u64) {
        // SAFETY: loom runs one thread at a time, so no other access overlaps this write.
        self.0.with_mut(|value| unsafe { *value = new });
    }
}
