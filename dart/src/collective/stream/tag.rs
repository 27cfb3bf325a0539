//! The tags of the data messages that may follow a header exchange.

pub(crate) const VERDICT: u8 = 0;
pub(crate) const SECOND_EXCHANGE: u8 = 1;
pub(crate) const BLOCK: u8 = 2;
pub(crate) const CREDIT: u8 = 3;
pub(crate) const RENDEZVOUS: u8 = 4;
pub(crate) const REPLY: u8 = 5;
pub(crate) const BATCH: u8 = 6;
pub(crate) const WAVE: u8 = 7;
pub(crate) const READY: u8 = 8;
