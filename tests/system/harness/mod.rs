//! Runs the same test bodies in every lane.
//!
//! The binary is its own worker: the driver starts it again, under mpirun or not, for each batch of
//! cases.

#[macro_use]
mod case;
mod driver;
mod options;
mod tally;
mod worker;

use std::process::ExitCode;

pub use case::{Body, Case};

pub fn main(cases: &[Case]) -> dash::Result<ExitCode> {
    match std::env::var("TEST_PROGRAM") {
        Ok(name) => worker::main(cases, &name).map(|()| ExitCode::SUCCESS),
        Err(_) => Ok(driver::main(cases)),
    }
}
