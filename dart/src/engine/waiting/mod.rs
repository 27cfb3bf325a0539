//! Who waits for what, and how each is woken. Nothing here knows of messages.

pub(crate) mod crew;
pub(crate) mod parker;
pub(crate) mod promise;
pub(crate) mod tasks;
pub(crate) mod wakers;
