//! What a program can observe of its own run.

pub mod tables;
#[cfg(feature = "tracing")]
pub mod traces;
