//! Counts messages and bytes on up to 2,048 simulated units, and prints the tables of
//! `docs/performance.md`. Given a path, it also draws the modelled weak scaling there. It fails, after
//! printing all, if a count is over its limit.

mod cuts;
mod neighbours;
mod partners;
mod placement;
mod plot;
mod scaling;
mod units;

use dash::{Error, Result};

fn main() -> Result<()> {
    units::print()?;
    let misses = partners::print()? + neighbours::print()? + cuts::print()?;
    let curves = scaling::print()?;
    if let Some(path) = std::env::args_os().nth(1) {
        std::fs::write(path, plot::draw(&curves))?;
    }
    if misses > 0 {
        return Err(Error::other(format!(
            "{misses} counts are over their limits"
        )));
    }
    Ok(())
}
