//! The description of a wait: which call it is in, for errors and stall reports, and which failures
//! end it.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::base::id::StreamKey;
use crate::base::members::Members;

/// Whose failure ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reliance {
    /// The failure of any member of the team ends it, and so does the awaited unit's leaving `run`.
    Team,
    /// As `Team`, but waiting for work is normal here, so the watchdog never reports it or times it
    /// out.
    Idle,
    /// Of other units' fates only the awaited unit's death ends it: one that has failed or left
    /// still serves requests.
    Service,
    /// No failure ends it. The caller checks for failures itself.
    Nobody,
    /// As `Nobody`, but the caller stands in a queue of any length, so the watchdog never reports
    /// it or times it out.
    Queue,
}

/// Where a call stands with regard to [failure scopes](crate::base::within).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Outside any failure scope, or on the failure scope's own stream, where a failed unit's exit
    /// call meets it and fails it. A failure scope's exit is apart too.
    Apart,
    /// In the failure scope with this ID. The wait ends if the unit that it waits for fails there.
    Inside(u64),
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
        Origin {
            op,
            at: Location::caller(),
        }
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
    /// The failure scope that owns the name or the handle, whichever thread uses it; or 0.
    pub owner: u64,
}

impl<'a> Wait<'a> {
    /// A wait that is not part of a stream of collectives.
    pub fn outside(
        team: &'a Arc<Members>,
        stream: Option<&'a StreamKey>,
        origin: Origin,
        reliance: Reliance,
    ) -> Self {
        Wait {
            team,
            stream,
            origin,
            token: 0,
            seq: 0,
            reliance,
            standing: Standing::Apart,
            owner: 0,
        }
    }
}

/// Such as `barrier on context "main" of team "world"`.
impl fmt::Display for Wait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stream {
            Some(stream) => write!(
                f,
                "{} on {stream} of team {:?}",
                self.origin.op, self.team.name
            ),
            None => write!(f, "{} on team {:?}", self.origin.op, self.team.name),
        }
    }
}

/// A thread that spins polls with the no-op waker, which has no data. Waits leave a waker only for
/// those who will sleep.
#[inline]
pub(crate) fn will_sleep(waker: &std::task::Waker) -> bool {
    !waker.data().is_null()
}

thread_local! {
    static WAITS: Cell<u64> = const { Cell::new(0) };
    /// Under a profile, the call of the program's that this thread is in.
    pub(crate) static CURRENT_CALL: Cell<Option<Origin>> = const { Cell::new(None) };
}

/// Records that this thread waits for a call or tests one, which changes its `wait_mark`.
#[inline]
pub(crate) fn note_wait() {
    WAITS.set(WAITS.get() + 1);
}

/// Two marks are equal if one thread took both, and did not wait in between.
pub(crate) fn wait_mark() -> u64 {
    WAITS.with(|waits| ((std::ptr::from_ref(waits).addr() as u64) << 24).wrapping_add(waits.get()))
}
