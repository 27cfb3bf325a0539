//! Calls that cannot end well: what is known of other units' failures, the report on waits that
//! last, and the proof of a deadlock.

pub(crate) mod agreement;
pub(crate) mod stalls;
pub(crate) mod state;
pub(crate) mod waves;
