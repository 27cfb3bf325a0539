//! What units tell each other in the search for a deadlock. `failure/waves.rs` has the protocol.

use super::codec::{choice, record};
use crate::base::error::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WaveId {
    /// A hash of the dead units, which the wave leaves out.
    pub deaths: u64,
    pub number: u64,
}
record!(WaveId { deaths, number });

#[derive(Clone, Debug)]
pub(crate) enum WaveNote {
    /// Up the tree: the sender and all below it have joined the wave.
    Joined { wave: WaveId, survey: WaveSurvey },
    /// Down the tree: all units have joined it. With a `verdict`, it has proved a deadlock.
    Over {
        wave: WaveId,
        verdict: Option<Error>,
    },
}
choice!(WaveNote { 0 => Joined { wave, survey }, 1 => Over { wave, verdict } });

/// What some units have found as they joined a wave.
#[derive(Clone, Debug)]
pub(crate) struct WaveSurvey {
    /// The sum of their ledgers.
    pub balance: u64,
    /// Nothing has happened on any of them since the wave before.
    pub is_unchanged: bool,
    pub findings: Vec<Finding>,
}
record!(WaveSurvey {
    balance,
    is_unchanged,
    findings
});

/// Lines for the report that say the same of different units.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    /// A hash of what the lines have in common.
    pub kind: u64,
    pub lines: Vec<String>,
    pub lines_left_out: usize,
}
record!(Finding {
    kind,
    lines,
    lines_left_out
});
