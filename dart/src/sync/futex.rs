//! The one way in which a thread of the runtime sleeps: until a word changes, or a time has passed.
//!
//! A model replaces this system call and nothing else. There a sleep has no time limit, so a lost wake-up is a deadlock.
#![allow(unsafe_code)]

use std::time::Duration;

use super::AtomicU32;

/// On Linux it is just the word, and works between processes that map it.
#[derive(Default)]
#[repr(C)]
pub(super) struct Futex {
    pub word: AtomicU32,
    #[cfg(loom)]
    sleepers: (loom::sync::Mutex<()>, loom::sync::Condvar),
    #[cfg(not(any(loom, target_os = "linux")))]
    sleepers: (std::sync::Mutex<()>, std::sync::Condvar),
}

#[cfg(all(target_os = "linux", not(loom)))]
impl Futex {
    /// Returns at once unless the word is `expected`. It may also return for no reason.
    pub fn wait(&self, expected: u32, at_most: Duration) {
        let limit = libc::timespec { tv_sec: at_most.as_secs() as _, tv_nsec: at_most.subsec_nanos() as _ };
        // SAFETY: the word and the limit outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, self.word.as_ptr(), libc::FUTEX_WAIT, expected, &raw const limit) };
    }

    pub fn wake_all(&self) {
        // SAFETY: the word outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, self.word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }
}

#[cfg(any(loom, not(target_os = "linux")))]
impl Futex {
    pub fn wait(&self, expected: u32, at_most: Duration) {
        let lock = self.sleepers.0.lock().unwrap();
        if self.word.load(super::Relaxed) == expected {
            drop(self.sleepers.1.wait_timeout(lock, at_most));
        }
    }

    pub fn wake_all(&self) {
        drop(self.sleepers.0.lock());
        self.sleepers.1.notify_all();
    }
}
