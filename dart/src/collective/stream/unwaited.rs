//! Cancelling the asynchronous calls of a context that is dropped without a wait, as a temporary
//! is.
//!
//! The last unit to start such a call finds the others' steps and completes it at once, while the
//! first cannot. So that all units get the same outcome, the call counts as cancelled even where it
//! has completed.

use std::sync::atomic::AtomicU64;

use super::ending::cancelled;
use super::state::{Stream, Turn};
use crate::base::error::{ErrorExt, Result};
use crate::base::wait::wait_mark;
use crate::sync::Relaxed;

/// The latest calls that the stream's owner started without waiting for anything in between.
#[derive(Default)]
pub(crate) struct Unwaited {
    /// The `wait_mark` when the latest call started.
    mark: AtomicU64,
    /// The number of the first call that started under that mark.
    first: AtomicU64,
    /// The number of the first call that is cancelled, plus one; or 0.
    cancelled: AtomicU64,
}

impl Unwaited {
    pub fn note_start(&self, turn: Turn) {
        if self.mark.swap(wait_mark(), Relaxed) != wait_mark() {
            self.first.store(turn.seq, Relaxed);
        }
    }
}

impl Stream {
    /// Called when the context is dropped. Cancels the calls that this thread has started since its
    /// last wait.
    pub fn cancel_unwaited(&self) {
        let Unwaited {
            mark,
            first,
            cancelled,
        } = &self.unwaited;
        if mark.load(Relaxed) == wait_mark() && self.team.size() > 1 {
            cancelled.store(first.load(Relaxed) + 1, Relaxed);
        }
    }

    pub fn check_cancelled(&self, turn: Turn) -> Result<()> {
        let is_cancelled = (1..=turn.seq + 1).contains(&self.unwaited.cancelled.load(Relaxed));
        if is_cancelled {
            Err(cancelled().at(self.wait(turn)))
        } else {
            Ok(())
        }
    }
}
