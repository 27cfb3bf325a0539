//! Threads, work items, services and mailboxes.

pub mod mailboxes;
pub mod threads;
