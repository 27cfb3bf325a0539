//! A unit's memory: one sparse file, cut into a control area and arenas, that node neighbours map.

pub(crate) mod arenas;
pub(crate) mod atomic_span;
mod buddy;
pub(crate) mod budget;
pub(crate) mod control;
mod core_file;
pub(crate) mod heap;
pub(crate) mod huge_pages;
pub(crate) mod ledger;
pub(crate) mod limit;
pub(crate) mod mapping;
pub(crate) mod pins;
pub(crate) mod placer;
pub(crate) mod span;
pub(crate) mod table;

pub(crate) mod word;
