//! What a call is waiting in, and on whom it relies.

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
    /// Only the sender's death.
    Service,
    /// The waiter judges for itself.
    Nobody,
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
}

impl<'a> Wait<'a> {
    /// A wait that is not part of a stream of collectives.
    pub fn outside(team: &'a Arc<Members>, stream: Option<&'a StreamKey>, origin: Origin, reliance: Reliance) -> Self {
        Wait { team, stream, origin, token: 0, seq: 0, reliance }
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
