//! Calls that cannot end well: what is known of other units' failures, and the report on waits that last.

pub(crate) mod news;
pub(crate) mod stalls;
