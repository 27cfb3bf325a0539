//! The failure scope that a thread is in: a phase, a work item, or the clients of a service.
//!
//! A unit that fails in a failure scope makes none of the calls that were still to come in it.
//! Those calls must fail on the other units, and no others may. So each call records which failure
//! scope its thread is in.

use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub(crate) struct Within {
    /// The failure scope's ID, which is the same on all units. 0 outside any failure scope.
    pub failure_scope: u64,
    /// Identifies, on this unit, the stream on which the failure scope ends.
    pub stream: u64,
}

thread_local! {
    static INNERMOST: Cell<Within> = const { Cell::new(Within { failure_scope: 0, stream: 0 }) };
}

/// Restores the thread's previous failure scope when dropped.
pub(crate) struct WithinGuard(Within);

impl Within {
    #[inline]
    pub fn current() -> Self {
        INNERMOST.get()
    }

    #[inline]
    pub fn enter(self) -> WithinGuard {
        WithinGuard(INNERMOST.replace(self))
    }
}

impl Drop for WithinGuard {
    #[inline]
    fn drop(&mut self) {
        INNERMOST.set(self.0);
    }
}
