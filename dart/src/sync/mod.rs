//! Every lock, atomic, sleep and clock of a protocol comes from here, so that a model checks the
//! code that ships.

pub(crate) mod bell;
pub(crate) mod bulk;
pub(crate) mod clock;
mod futex;
#[cfg(all(test, dash_loom))]
mod plain;
pub(crate) mod scheduler;

#[cfg(dash_loom)]
pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
#[cfg(dash_loom)]
pub(crate) use model::{Mutex, MutexGuard};
#[cfg(not(dash_loom))]
pub(crate) use parking_lot::{Mutex, MutexGuard};
#[cfg(all(test, dash_loom))]
pub(crate) use plain::Plain;
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
#[cfg(not(dash_loom))]
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};

#[cfg(dash_loom)]
pub(crate) use loom::thread::yield_now;
#[cfg(not(dash_loom))]
pub(crate) use std::thread::yield_now;

#[cfg(dash_loom)]
mod model {
    pub(crate) use loom::sync::MutexGuard;

    #[derive(Debug, Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Mutex(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }
}

/// Runs a loom model with the given bound on preemptions.
#[cfg(all(test, dash_loom))]
pub(crate) fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 100_000;
    builder.check(body);
}
