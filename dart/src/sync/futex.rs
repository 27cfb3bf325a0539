//! The one way in which a thread of the runtime sleeps: until a word changes, or a time has passed.
//!
//! A scheduler or a model replaces this system call. In a model a sleep has no time limit, so a
//! lost wake-up is a deadlock.

use std::time::Duration;

use super::{AtomicU32, Relaxed, scheduler};

/// On Linux it is just the word, and works between processes that map it.
#[derive(Default)]
#[repr(C)]
pub(super) struct Futex {
    pub word: AtomicU32,
    #[cfg(dash_loom)]
    sleepers: (loom::sync::Mutex<()>, loom::sync::Condvar),
    #[cfg(not(any(dash_loom, target_os = "linux")))]
    sleepers: (std::sync::Mutex<()>, std::sync::Condvar),
}

impl Futex {
    /// Returns at once unless the word is `expected`. It may also return for no reason.
    pub fn wait(&self, expected: u32, at_most: Duration) {
        match scheduler::current() {
            None => self.wait_in_system(expected, at_most),
            Some(scheduler) if self.word.load(Relaxed) == expected => {
                scheduler.sleep(self.address(), at_most)
            }
            Some(_) => (),
        }
    }

    pub fn wake_all(&self) {
        scheduler::current().map_or_else(
            || self.wake_in_system(),
            |scheduler| scheduler.wake(self.address()),
        );
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

#[cfg(all(target_os = "linux", not(dash_loom)))]
impl Futex {
    fn wait_in_system(&self, expected: u32, at_most: Duration) {
        crate::sys::futex::wait(&self.word, expected, at_most);
    }

    fn wake_in_system(&self) {
        crate::sys::futex::wake_all(&self.word);
    }
}

#[cfg(any(dash_loom, not(target_os = "linux")))]
impl Futex {
    fn wait_in_system(&self, expected: u32, at_most: Duration) {
        let lock = self.sleepers.0.lock().unwrap();
        if self.word.load(Relaxed) == expected {
            drop(self.sleepers.1.wait_timeout(lock, at_most));
        }
    }

    fn wake_in_system(&self) {
        drop(self.sleepers.0.lock());
        self.sleepers.1.notify_all();
    }
}
