//! Every row. `table.rs` lists them with their targets; the other modules hold the two sides of
//! each.

mod analysis;
mod bfs;
mod buckets;
mod busy;
mod cliffs;
mod collective;
mod data;
mod diffusion;
mod exploration;
mod fft;
mod files;
mod footprint;
mod ghosts;
mod gups;
mod indexed;
mod kmers;
mod layouts;
mod letters;
mod matmul;
mod molecules;
mod multigrid;
mod one_sided;
mod particles;
mod red_black;
mod redistribution;
mod refill;
mod search;
mod shallow_water;
mod slab;
mod sort;
mod sparse;
mod sparse_cg;
mod stencil;
mod streaming;
mod sweep;
mod table;
mod waiting;

use dash::{Error, Result};

use crate::row::Row;

/// The rows in the order of the table.
pub fn all() -> impl Iterator<Item = Row> {
    [
        table::algorithms(),
        table::programs(),
        table::small_blocks(),
        table::one_node(),
        table::two_hosts(),
        table::memory_and_growth(),
    ]
    .into_iter()
    .flatten()
}

/// The row that `NAME` or `NAME:CASE` means.
pub fn find(name: &str) -> Result<Row> {
    if let Some((name, cases)) = name.split_once(':') {
        return find(name)?.only(cases);
    }
    let unknown = || {
        Error::other(format!(
            "no row is named {name:?}; `scripts/bench --list` shows them"
        ))
    };
    all().find(|row| row.name == name).ok_or_else(unknown)
}
