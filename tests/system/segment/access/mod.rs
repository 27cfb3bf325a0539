//! The one-sided calls against serial models: transfers, atomics, races and global pointers.

pub mod atomics;
pub mod pointers;
pub mod races;
pub mod transfers;

use dash::Distribution;

const DISTRIBUTIONS: [Distribution; 3] = [
    Distribution::Blocked,
    Distribution::Cyclic,
    Distribution::BlockCyclic(7),
];

/// Cuts most transfers, and even single words, into several messages.
const TINY_BLOCKS: [(&str, &str); 1] = [("DASH_BLOCK_BYTES", "7")];
