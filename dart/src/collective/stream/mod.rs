//! The protocol under every collective. A stream is one use of a name. Each of its calls starts
//! with a header exchange, on which short data rides; long data follows through a channel.
//!
//! Each protocol is one `async fn`. A blocking call polls it on its own stack; an asynchronous call
//! makes it a task.

pub(crate) mod channel;
pub(crate) mod context;
pub(crate) mod digest;
mod direct;
pub(crate) mod ending;
pub(crate) mod exchange;
mod flags;
pub(crate) mod header;
pub(crate) mod identity;
mod intake;
pub(crate) mod near_posts;
mod pace;
pub(crate) mod payload;
pub(crate) mod prefix;
pub(crate) mod profiled;
pub(crate) mod reduction;
mod rendezvous;

pub(crate) mod router;
pub(crate) mod state;
mod steps;
pub(crate) mod tag;
pub(crate) mod team;
mod unwaited;
mod verdict;
