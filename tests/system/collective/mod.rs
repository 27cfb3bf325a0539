//! Teams, and the calls that all their units make.

pub mod arguments;
pub mod asynchronous;
pub mod bad_input;
pub mod calls;
pub mod digest;
pub mod hops;
pub mod scaling;
#[cfg(feature = "serde")]
pub mod serialized;
pub mod teams;
