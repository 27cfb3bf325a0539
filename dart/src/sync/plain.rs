//! Ordinary memory in a model.
#![allow(unsafe_code)]

/// Stands in for data that a protocol guards. Loom fails the model if two accesses to it are not
/// ordered.
pub(crate) struct Plain(loom::cell::Cell<u64>);

// SAFETY: a model runs one thread at a time.
unsafe impl Sync for Plain {}

impl Plain {
    pub fn new(value: u64) -> Self {
        Plain(loom::cell::Cell::new(value))
    }

    pub fn get(&self) -> u64 {
        self.0.get()
    }

    pub fn set(&self, new: u64) {
        self.0.set(new);
    }
}
