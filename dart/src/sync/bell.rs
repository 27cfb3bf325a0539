//! Sleeping until there is work, without missing any.
//!
//! A sleeper arms the bell, looks for work once more, and then sleeps. Whoever brings work stores
//! it, and then rings. Both have a full fence between their two steps, so either the sleeper sees
//! the work or the ringer sees the bell armed.

use std::time::Duration;

use super::futex::Futex;
use super::{Relaxed, SeqCst, fence};

/// The word's lowest bit. The others count the rings that found it set.
const ARMED: u32 = 1;

/// Any number of threads may sleep on it, and a ring wakes all. All zeroes is a bell that nobody
/// has armed.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Bell(Futex);

/// An armed bell. Any ring since `arm` ends or prevents its `sleep`.
#[must_use]
pub(crate) struct Armed<'a>(&'a Bell, u32);

impl Bell {
    pub fn arm(&self) -> Armed<'_> {
        let state = self.0.word.fetch_or(ARMED, Relaxed) | ARMED;
        fence(SeqCst);
        Armed(self, state)
    }

    /// Costs a fence and a load, unless the bell is armed.
    #[inline]
    pub fn ring(&self) {
        fence(SeqCst);
        let state = self.0.word.load(Relaxed);
        if state & ARMED != 0
            && self
                .0
                .word
                .compare_exchange(state, state.wrapping_add(1), Relaxed, Relaxed)
                .is_ok()
        {
            self.0.wake_all();
        }
    }
}

impl Bell {
    /// Sleeps for `time`, unless the bell rings meanwhile. A ring just before the call is missed,
    /// so keep it short.
    pub fn nap(&self, time: Duration) {
        if cfg!(dash_loom) {
            super::yield_now()
        } else {
            self.arm().sleep(time)
        }
    }
}

impl Armed<'_> {
    /// It may return early.
    pub fn sleep(self, at_most: Duration) {
        self.0.0.wait(self.1, at_most);
    }
}

/// The bells by which a unit is woken. Where its neighbours are processes, they lie in memory that
/// these map.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Doorbell {
    /// Rung for every message.
    pub any: Bell,
    /// Rung for work that no thread of the program may be waiting for, and that cannot wait.
    pub urgent: Bell,
}

impl Doorbell {
    #[inline]
    pub fn ring(&self, is_urgent: bool) {
        self.any.ring();
        if is_urgent {
            self.urgent.ring();
        }
    }
}
