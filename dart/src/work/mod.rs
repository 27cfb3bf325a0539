//! Threads that the runtime runs for the program: over a list of items, over questions as they
//! come, or one at a time.

mod batch;
mod desk;
mod letters;
pub(crate) mod mailbox;
pub(crate) mod map;
mod order;
mod relay;
pub(crate) mod service;
mod spawn;

use crate::base::error::{Error, error};
use crate::sys::ulimit;

/// As much as a main thread has, so that what runs there runs here.
const STACK_BYTES: usize = 8 << 20;

pub(crate) fn new_thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new()
        .name(name.into())
        .stack_size(STACK_BYTES)
}

fn no_thread(cause: &std::io::Error) -> Error {
    error!(
        Exhausted,
        "cannot start a thread: {}",
        ulimit::explain(cause)
    )
}

fn threads_are_off(op: &str) -> Error {
    error!(
        WrongThread,
        "`{op}` needs threads, which the single-thread level and loom models do not allow. Check \
         `dash::is_threaded()`, or start with the `multiple` thread level."
    )
}
