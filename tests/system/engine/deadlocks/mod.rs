//! A job that can never go on ends itself, with default settings. One that can is never touched.

pub mod found;
pub mod spared;

use dash::{Context, Result, Simulation};
use dash_system_tests::{Job, Lane, Place};

use crate::support::argument;

const UNITS: usize = 3;

/// The job of `program` for scenario number `index`.
fn job<'a>(lane: &'a Lane, program: &str, index: usize) -> Job<'a> {
    let is_in_process = lane.place() == Place::InProcess;
    lane.program(program)
        .ranks(UNITS)
        .arg(index.to_string())
        .arg(usize::from(is_in_process).to_string())
}

/// The `main` of such a job.
fn run(scenario: fn(&Context) -> Result<()>) -> Result<()> {
    let main =
        |ctx: &Context| crate::engine::failures::announce_start(ctx).and_then(|()| scenario(ctx));
    if argument(1) == 1 {
        Simulation::new(UNITS).nodes(2).run(main).map(drop)
    } else {
        dash::run(main)
    }
}
