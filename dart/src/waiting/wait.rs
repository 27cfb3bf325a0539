//! What a call is waiting in, and on whom it relies.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::base::id::StreamKey;
use crate::base::members::Members;

/// Whose failure ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reliance {
    /// Any member's, and the sender's leaving.
    Team,
    /// As `Team`, but there is nothing to do meanwhile, so it is no stall however long it lasts.
    Idle,
    /// Only the sender's death.
    Service,
    /// The waiter judges for itself.
    Nobody,
}

/// Where a call stands with regard to [enclosures](crate::base::within).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// In none; or on the enclosure's own stream, where a deserter's exit answers it.
    Apart,
    Inside(u64),
    Leaving(u64),
}

/// An operation and the line of the program that called it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub op: &'static str,
    pub at: &'static Location<'static>,
}

impl Origin {
    #[inline]
    #[track_caller]
    pub fn here(op: &'static str) -> Self {
        Origin { op, at: Location::caller() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    pub team: &'a Arc<Members>,
    pub stream: Option<&'a StreamKey>,
    pub origin: Origin,
    /// The stream's token, or 0 while that is not known.
    pub token: u64,
    pub seq: u64,
    pub reliance: Reliance,
    pub standing: Standing,
    /// The enclosure that owns the name or the handle, whichever thread uses it; or 0.
    pub owner: u64,
}

impl<'a> Wait<'a> {
    /// A wait that is not part of a stream of collectives.
    pub fn outside(team: &'a Arc<Members>, stream: Option<&'a StreamKey>, origin: Origin, reliance: Reliance) -> Self {
        Wait { team, stream, origin, token: 0, seq: 0, reliance, standing: Standing::Apart, owner: 0 }
    }
}

/// Such as `barrier on context "main" of team "world"`.
impl fmt::Display for Wait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stream {
            Some(stream) => write!(f, "{} on {stream} of team {:?}", self.origin.op, self.team.name),
            None => write!(f, "{} on team {:?}", self.origin.op, self.team.name),
        }
    }
}

/// A thread that spins polls with the no-op waker, which has no data. Waits leave a waker only for those who will sleep.
#[inline]
pub(crate) fn will_sleep(waker: &std::task::Waker) -> bool {
    !waker.data().is_null()
}

thread_local! {
    static WAITS: Cell<u64> = const { Cell::new(0) };
    /// Under a profile, the call of the program's that this thread is in.
    pub(crate) static CURRENT_CALL: Cell<Option<Origin>> = const { Cell::new(None) };
}

/// This thread waits for a call, or tests one.
#[inline]
pub(crate) fn note_wait() {
    WAITS.set(WAITS.get() + 1);
}

/// Two marks are equal if one thread took both, and did not wait in between.
pub(crate) fn wait_mark() -> u64 {
    WAITS.with(|waits| ((std::ptr::from_ref(waits).addr() as u64) << 24).wrapping_add(waits.get()))
}
