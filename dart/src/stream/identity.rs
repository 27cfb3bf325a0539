//! Whether a call's work is known to be the same on all units, and what a unit remembers of the calls whose work is not.
//!
//! The thread that called `run` follows the program's own order, and the items of a batch are matched by their places.
//! Any other thread may have taken its work from a queue, in an order that differs from unit to unit.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;

use crate::sync::{Acquire, Relaxed, Release};

/// For how many calls a line of the program is new.
const NEW_FOR: u32 = 32;

/// What a thread is doing, as far as the runtime knows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    Unknown,
    /// The closure of `run`.
    Main,
    /// The item or question with this enclosure ID.
    Item(u64),
}

thread_local! {
    static CURRENT: Cell<Work> = const { Cell::new(Work::Unknown) };
}

/// Restores the thread's previous work when dropped.
pub(crate) struct Entered(Work);

impl Work {
    #[inline]
    pub fn current() -> Self {
        CURRENT.get()
    }

    #[inline]
    pub fn enter(self) -> Entered {
        Entered(CURRENT.replace(self))
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// The lines from which a unit has made calls whose answers are checked.
#[derive(Default)]
pub(crate) struct CallSites {
    /// Calls so far, by the low bits of the line's number, so that no lock is needed. Counts stop at `NEW_FOR`.
    calls: [AtomicU32; 32],
    any_failed: AtomicBool,
    failed: Mutex<Vec<&'static Location<'static>>>,
}

impl CallSites {
    /// Counts a call, and returns whether it is among the first from its line.
    pub fn note_call(&self, site: &Location<'_>) -> bool {
        let calls = &self.calls[site.line() as usize % self.calls.len()];
        calls.load(Relaxed) < NEW_FOR && calls.fetch_add(1, Relaxed) < NEW_FOR
    }

    pub fn fail(&self, site: &'static Location<'static>) {
        let mut failed = self.failed.lock();
        if !failed.contains(&site) {
            failed.push(site);
        }
        self.any_failed.store(true, Release);
    }

    pub fn has_failed(&self, site: &'static Location<'static>) -> bool {
        self.any_failed.load(Acquire) && self.failed.lock().contains(&site)
    }
}
