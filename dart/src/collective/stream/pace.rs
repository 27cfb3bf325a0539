//! Keeping units in step after a call has failed at once on some of them.
//!
//! A unit with a bad argument cannot tell whether the call would have moved elements. If it does on
//! the other units, their header exchange meets this unit's *next* one. So the verdict of a failed
//! exchange names the earliest call that any unit is in. A unit on which that very call has failed
//! is *ahead*, and makes its exchange again.

use std::sync::atomic::AtomicU64;

use super::header::fingerprint;
use super::state::Turn;
use crate::base::wait::Origin;
use crate::sync::{Mutex, Relaxed};

/// A program that goes on after more errors than this, without a header exchange, gets no help.
const MOST_FAILED_CALLS: usize = 1024;

/// A call as all units know it: how many came since they last agreed, and a hash of its line.
pub(super) type CallMark = [u64; 2];

#[derive(Default)]
pub(crate) struct Pace {
    /// The calls that the program has made. Only the stream's owner changes it.
    calls: AtomicU64,
    /// The latest of them whose header exchange has succeeded.
    agreed: AtomicU64,
    failed: Mutex<Vec<(u64, Origin)>>,
}

impl Pace {
    #[inline(always)]
    pub fn note_call(&self) {
        self.calls.store(self.current_call() + 1, Relaxed);
    }

    #[inline(always)]
    pub(super) fn current_call(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    /// Asynchronous calls do not count, as they end in any order.
    #[inline]
    pub(super) fn note_agreement(&self, turn: Turn) {
        if turn.in_order {
            self.agreed.store(turn.call, Relaxed);
        }
    }

    /// For a call that has failed before it sent anything.
    #[cold]
    pub(super) fn note_failure(&self, turn: Turn) {
        let agreed = self.agreed.load(Relaxed);
        let mut failed = self.failed.lock();
        failed.retain(|&(call, _)| call > agreed);
        if failed.len() < MOST_FAILED_CALLS {
            failed.push((turn.call, turn.origin));
        }
    }

    #[cold]
    pub(super) fn mark(&self, call: u64, origin: Origin) -> CallMark {
        let since = call.wrapping_sub(self.agreed.load(Relaxed));
        [since, fingerprint(&(origin.op, origin.at))]
    }

    /// Whether this unit, in `turn`, has left the `earliest` call behind with an error.
    #[cold]
    pub(super) fn is_ahead(&self, turn: Turn, earliest: CallMark) -> bool {
        let mut failed = self.failed.lock();
        let is_earliest = |&(call, origin): &(u64, Origin)| {
            call < turn.call && self.mark(call, origin) == earliest
        };
        let is_ahead = failed.iter().any(is_earliest);
        if !is_ahead {
            failed.clear();
        }
        is_ahead
    }
}
