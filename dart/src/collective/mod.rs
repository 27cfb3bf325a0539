//! The collectives of a context. Those that combine values do so in unit order, with the same bits
//! on every unit.

mod all_to_all;
mod broadcast;
pub(crate) mod call;
mod checked;
#[cfg(has_mpi)]
pub(crate) mod communicator;
pub(crate) mod delivery;
pub(crate) mod entry;
pub(crate) mod failure_scope;
mod fresh_id;
mod gather;
pub(crate) mod index_plan;
pub(crate) mod lookout;
#[cfg(has_mpi)]
mod mpi_turn;
pub(crate) mod neighbours;
mod reduce;
mod rooted;
pub(crate) mod scan;
mod scatter;
#[cfg(feature = "serde")]
mod serialized;
mod shrink;
mod split;
mod split_rule;
pub(crate) mod stream;
mod stripes;
pub(crate) mod swap;
pub(crate) mod two_levels;
pub(crate) mod witnesses;
pub(crate) mod workers;
