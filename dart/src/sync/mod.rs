//! Every lock and atomic of a protocol comes from here, so that loom checks the code that ships.

use std::time::Duration;

#[cfg(loom)]
pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
#[cfg(loom)]
pub(crate) use model::Mutex;
#[cfg(not(loom))]
pub(crate) use parking_lot::Mutex;
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
#[cfg(not(loom))]
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

#[cfg(loom)]
mod model {
    #[derive(Debug, Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Mutex(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }
}

/// An event count: read `rings`, look for work, then `sleep` unless it has rung since.
#[cfg(not(loom))]
#[derive(Default)]
pub(crate) struct Bell {
    rings: AtomicU64,
    sleepers: AtomicUsize,
    lock: Mutex<()>,
    wake: parking_lot::Condvar,
}

#[cfg(not(loom))]
impl Bell {
    #[inline]
    pub fn rings(&self) -> u64 {
        self.rings.load(SeqCst)
    }

    pub fn ring(&self) {
        self.rings.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            let _lock = self.lock.lock();
            self.wake.notify_all();
        }
    }

    pub fn sleep(&self, seen: u64, at_most: Duration) {
        let mut lock = self.lock.lock();
        self.sleepers.fetch_add(1, SeqCst);
        if self.rings() == seen {
            self.wake.wait_for(&mut lock, at_most);
        }
        self.sleepers.fetch_sub(1, SeqCst);
    }
}

/// The model's bell has no time-out, so a lost wake-up shows as a deadlock.
#[cfg(loom)]
#[derive(Default)]
pub(crate) struct Bell {
    rings: Mutex<u64>,
    wake: loom::sync::Condvar,
}

#[cfg(loom)]
impl Bell {
    pub fn rings(&self) -> u64 {
        *self.rings.lock()
    }

    pub fn ring(&self) {
        *self.rings.lock() += 1;
        self.wake.notify_all();
    }

    pub fn sleep(&self, seen: u64, _at_most: Duration) {
        let rings = self.rings.lock();
        if *rings == seen {
            drop(self.wake.wait(rings));
        }
    }
}

/// Whether `period` has passed since `start`. A model has no clock: there every period has passed.
pub(crate) fn has_passed(start: std::time::Instant, period: Duration) -> bool {
    cfg!(loom) || start.elapsed() >= period
}

/// Runs a loom model with the given bound on preemptions.
#[cfg(all(test, loom))]
pub(crate) fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 100_000;
    builder.check(body);
}
