//! Where a message waits for its call: steps by name, data by token, neighbours' messages by
//! context, and answers by request. Each has its own lock.

pub(crate) mod names;
pub(crate) mod parcels;
pub(crate) mod posts;
pub(crate) mod requests;
pub(crate) mod routes;
