//! What every layer needs: errors, names, settings and reports. Nothing here communicates.

pub(crate) mod bytes;
pub(crate) mod counters;
mod downcast;
pub(crate) mod error;
pub(crate) mod failure;
pub(crate) mod flood;
pub(crate) mod gcd;
pub(crate) mod id;
pub(crate) mod members;
pub(crate) mod node_map;
pub(crate) mod notice;
pub(crate) mod panics;
pub(crate) mod schedule;
#[cfg(feature = "serde")]
pub(crate) mod serialized;
pub(crate) mod settings;
pub(crate) mod topology;
pub(crate) mod unit_list;
pub(crate) mod unit_state;
pub(crate) mod wait;
pub(crate) mod within;
