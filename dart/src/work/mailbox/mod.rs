//! The mailbox phase: small messages from any thread to any unit, in batches, until all have been
//! handled.
//!
//! | Module | Job |
//! |---|---|
//! | `mailer` | the typed front |
//! | `outlet` | one thread's unfinished batches |
//! | `routes` | which batch a message joins |
//! | `records` | the messages in a batch |
//! | `traffic` | finished batches, and the credit that lets them go |
//! | `office` | waiting, running the handler, and failing |
//! | `stand_in`, `alarm` | handling arrivals while the body waits for something else |
//! | `phase` | the entry, and finding the end |

mod alarm;
pub(crate) mod mailer;
mod office;
pub(crate) mod outlet;
pub(crate) mod phase;
pub mod records;
mod routes;
mod stand_in;
mod traffic;
