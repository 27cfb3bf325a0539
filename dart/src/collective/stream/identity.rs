//! Whether a call's work is known to be the same on all units, and what a unit remembers of the
//! calls whose work is not.
//!
//! The thread that called `run` follows the program's own order, and the items of a batch are
//! matched by their places. Any other thread may have taken its work from a queue, in an order that
//! differs from unit to unit.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::sync::Relaxed;

/// For how many calls a line of the program is new.
const NEW_FOR: u32 = 32;

/// What a thread is doing, as far as the runtime knows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    Unknown,
    /// The closure of `run`.
    Main,
    /// The item or question with this failure scope ID.
    Item(u64),
}

thread_local! {
    static CURRENT: Cell<Work> = const { Cell::new(Work::Unknown) };
}

/// Restores the thread's previous work when dropped.
pub(crate) struct IdentityGuard(Work);

impl Work {
    #[inline]
    pub fn current() -> Self {
        CURRENT.get()
    }

    #[inline]
    pub fn enter(self) -> IdentityGuard {
        IdentityGuard(CURRENT.replace(self))
    }
}

impl Drop for IdentityGuard {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

type Site = &'static Location<'static>;

/// How far a line of the program is trusted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trust {
    /// It has made few calls.
    New,
    Settled,
    /// One of its calls has met a different closure.
    Lost,
}

/// The lines from which a unit has made calls whose answers are checked.
#[derive(Default)]
pub(crate) struct CallSites {
    /// The calls of each so far, or `None` once it has failed.
    calls: Mutex<HashMap<Site, Option<u32>>>,
    /// The addresses of some settled lines, so that their calls take no lock. Only the lock's
    /// holder writes here.
    settled: [AtomicUsize; 32],
}

impl CallSites {
    fn slot(&self, site: Site) -> &AtomicUsize {
        &self.settled[site.line() as usize % self.settled.len()]
    }

    /// Counts a call.
    pub fn note_call(&self, site: Site) -> Trust {
        let address = std::ptr::from_ref(site).addr();
        if self.slot(site).load(Relaxed) == address {
            return Trust::Settled;
        }
        let mut calls = self.calls.lock();
        match calls.entry(site).or_insert(Some(0)) {
            None => Trust::Lost,
            Some(NEW_FOR) => {
                self.slot(site).store(address, Relaxed);
                Trust::Settled
            }
            Some(count) => {
                *count += 1;
                Trust::New
            }
        }
    }

    pub fn fail(&self, site: Site) {
        let mut calls = self.calls.lock();
        calls.insert(site, None);
        self.slot(site).store(0, Relaxed);
    }
}
