//! Where a message waits for its call: steps by name, data by token, and answers by request. Each has its own lock.

pub(crate) mod names;
pub(crate) mod parcels;
pub(crate) mod requests;
pub(crate) mod routes;
