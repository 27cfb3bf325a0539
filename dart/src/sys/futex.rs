//! Sleeping until a word changes. It works between processes that map the word.
#![allow(unsafe_code)]

use std::ptr::null;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Returns at once unless the word is `expected`. It may also return for no reason.
pub(crate) fn wait(word: &AtomicU32, expected: u32, at_most: Duration) {
    let limit = nix::sys::time::TimeSpec::from_duration(at_most);
    call(word, libc::FUTEX_WAIT, expected, Some(limit.as_ref()));
}

pub(crate) fn wake_all(word: &AtomicU32) {
    call(word, libc::FUTEX_WAKE, i32::MAX as u32, None);
}

fn call(word: &AtomicU32, operation: i32, value: u32, limit: Option<&libc::timespec>) {
    let limit = limit.map_or(null(), std::ptr::from_ref);
    // SAFETY: the word and the limit outlive the call, and both operations only read them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, limit) };
}
