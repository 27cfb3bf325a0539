//! Comparing the calls that no later message of their context has compared.
//!
//! A context's end markers carry its *epilogue*, the calls since its last header exchange. Dropping
//! a context waits for nobody, so a unit compares whenever it has both its own epilogue and a
//! peer's. What it finds is kept until the end of `run`.

use std::sync::Arc;

use super::history::History;
use super::mismatch::{Side, mismatch};
use crate::base::error::Error;
use crate::base::id::StreamKey;
use crate::base::members::Members;
use crate::transport::wire::codec::record;

#[derive(Default)]
pub(crate) struct Epilogue {
    /// The number that the next header exchange would have had.
    pub next_header: u64,
    /// The digest of the unit's setbacks, or 0.
    pub setbacks: u64,
    pub history: History,
}
record!(Epilogue {
    next_header,
    setbacks,
    history
});

/// An epilogue of this unit's that has calls in it.
pub(crate) struct OwnEpilogue {
    pub team: Arc<Members>,
    pub key: StreamKey,
    /// The failure scope in which the stream was opened, or 0.
    pub opened_in: u64,
    pub epilogue: Epilogue,
}

impl OwnEpilogue {
    pub fn belongs_to(&self, failure_scope: u64) -> bool {
        self.key.scope == failure_scope || self.opened_in == failure_scope
    }

    /// The mismatch with the epilogue of the world unit `peer`, if any.
    pub fn compare(&self, peer: usize, theirs: &Epilogue) -> Option<Error> {
        let ours = &self.epilogue;
        // Otherwise one of the two has had an error, which explains the difference.
        if (ours.next_header, ours.setbacks) != (theirs.next_header, theirs.setbacks) {
            return None;
        }
        let own_side = Side {
            unit: self.team.me,
            history: &ours.history,
        };
        let their_side = Side {
            unit: self.team.unit_of(peer)?,
            history: &theirs.history,
        };
        let place = format!("{} of team {:?}", self.key, self.team.name);
        let error = mismatch(&place, [own_side, their_side])?;
        Some(error.on_unit(self.team.world_unit(self.team.me)))
    }
}
