//! The enclosure that a thread is in: a phase, a work item, or the clients of a service.
//!
//! A unit that fails in an enclosure makes none of the calls that were still to come in it. Those
//! calls must fail on the other units, and no others may. So each call records which enclosure its
//! thread is in.

use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub(crate) struct Within {
    /// The enclosure's ID, which is the same on all units. 0 outside any enclosure.
    pub enclosure: u64,
    /// Identifies, on this unit, the stream on which the enclosure ends.
    pub stream: u64,
}

thread_local! {
    static INNERMOST: Cell<Within> = const { Cell::new(Within { enclosure: 0, stream: 0 }) };
}

/// Restores the thread's previous enclosure when dropped.
pub(crate) struct Entered(Within);

impl Within {
    #[inline]
    pub fn current() -> Self {
        INNERMOST.get()
    }

    #[inline]
    pub fn enter(self) -> Entered {
        Entered(INNERMOST.replace(self))
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        INNERMOST.set(self.0);
    }
}
