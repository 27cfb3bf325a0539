//! Where a message waits for its call: steps by name, data by token, neighbours' messages by
//! context, and answers by request. Each has its own lock. Here too are the records by which calls
//! that waited for nobody are compared later.

pub(crate) mod call_text;
pub(super) mod data;
pub(crate) mod epilogue;
pub(crate) mod history;
pub(crate) mod journal;
pub(crate) mod letters;
pub(crate) mod mismatch;
pub(crate) mod names;
pub(crate) mod posts;
pub(crate) mod requests;
