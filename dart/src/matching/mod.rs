//! The protocol under every collective: a named line, a header exchange on it, and the data that may follow.
//!
//! Each protocol is one `async fn`. A blocking call polls it on its own stack; an asynchronous call leaves it to the engine.

pub(crate) mod context;
pub(crate) mod exchange;
pub(crate) mod flags;
pub(crate) mod header;
mod steps;
pub(crate) mod stream;
pub(crate) mod tag;
pub(crate) mod team;
pub(crate) mod transfer;
