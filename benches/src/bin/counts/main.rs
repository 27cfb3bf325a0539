//! Counts messages and bytes on up to 256 in-process units, and prints the tables of
//! `docs/performance.md`. It fails, after printing them all, if a count is over its limit.

mod cuts;
mod neighbours;
mod partners;
mod placement;
mod units;

use dash::{Error, Result};

fn main() -> Result<()> {
    units::print()?;
    let misses = partners::print()? + neighbours::print()? + cuts::print()?;
    if misses > 0 {
        Err(Error::other(format!(
            "{misses} counts are over their limits"
        )))
    } else {
        Ok(())
    }
}
