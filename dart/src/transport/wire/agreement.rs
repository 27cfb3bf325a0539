//! What units tell each other in `shrink`. `engine/failure/agreement.rs` has the protocol.

use super::codec::{choice, record};
use crate::base::error::Error;

/// One `shrink` of one team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AgreementKey {
    pub team: u64,
    pub seq: u64,
}
record!(AgreementKey { team, seq });

/// Who will not be in the new team.
#[derive(Clone, Debug, Default)]
pub(crate) struct Absences {
    /// Units of the old team that have died or left, in rising order.
    pub units: Vec<usize>,
    /// The cause of the lowest unit that has left with a failure.
    pub failure: Option<Error>,
}
record!(Absences { units, failure });

#[derive(Clone, Debug)]
pub(crate) struct Decision {
    /// The ID of the new team.
    pub token: u64,
    pub absences: Absences,
}
record!(Decision { token, absences });

#[derive(Clone, Debug)]
pub(crate) enum AgreementNote {
    /// To a child: its report is awaited.
    Ask {},
    /// To the parent: all units below the sender have come, or are absent, and none has decided.
    Report {
        absences: Absences,
    },
    Decided {
        decision: Decision,
    },
}
choice!(AgreementNote {
    0 => Ask {},
    1 => Report { absences },
    2 => Decided { decision },
});
