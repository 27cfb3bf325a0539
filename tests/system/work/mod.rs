//! Threads, work items, services and mailboxes.

pub mod letters;
pub mod mailboxes;
pub mod threads;
