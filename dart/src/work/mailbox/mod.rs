//! The mailbox phase: small messages from any thread to any unit, in batches, until all have been
//! handled.
//!
//! | Module | Job |
//! |---|---|
//! | `mailer` | the typed front |
//! | `send buffers` | one thread's unfinished batches |
//! | `routes` | which batch a message joins |
//! | `records` | the messages in a batch |
//! | `traffic` | finished batches, and the credit that lets them go |
//! | `shared state` | waiting, running the handler, and failing |
//! | `stand_in`, `alarm` | handling arrivals while the body waits for something else |
//! | `phase` | the entry, and finding the end |

mod alarm;
pub(crate) mod mailer;
pub(crate) mod phase;
pub mod records;
mod routes;
pub(crate) mod send_buffers;
mod stand_in;
mod state;
mod traffic;
