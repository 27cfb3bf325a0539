//! What the layers above may ask of the engine's tables, by subject. Each method takes the locks
//! that it needs, and has let go of them when it returns.

pub(super) mod agreements;
mod data;
pub(crate) mod direct;
pub(crate) mod failures;
pub(super) mod fastboxes;
pub(crate) mod letters;
pub(crate) mod neighbours;
mod requests;
mod streams;
pub(crate) mod waking;
