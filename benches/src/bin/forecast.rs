//! `forecast NANOSECONDS BYTES_A_SECOND`, under mpirun: times the modelled programs, and sets beside
//! each what a simulation forecasts for a network with that latency and bandwidth. It fails if one is
//! off by more than a fifth.

use std::time::Duration;

use dash::{Error, Result, Simulation};
use dash_benches::modelled::PROGRAMS;

const OPERATIONS: u32 = 40;
const TOLERANCE: f64 = 0.2;

fn main() -> Result<()> {
    let numbers: Vec<f64> = std::env::args()
        .skip(1)
        .filter_map(|word| word.parse().ok())
        .collect();
    let [nanos, bytes_per_second] = numbers[..] else {
        return Err(Error::other("usage: forecast NANOSECONDS BYTES_A_SECOND"));
    };
    let (team_size, nodes, me, measured) = dash::run(|ctx| {
        let team = ctx.team();
        let times: Result<Vec<_>> = PROGRAMS
            .iter()
            .map(|(_, run)| run(ctx, OPERATIONS))
            .collect();
        Result::Ok((team.size(), team.info().nodes, team.unit(), times?))
    })?;
    if me > 0 {
        return Ok(());
    }

    let latency = Duration::from_nanos(nanos as u64);
    let model = Simulation::new(team_size)
        .nodes(nodes)
        .network(latency, bytes_per_second)
        .deterministic(1);
    let mut is_close = true;
    for ((name, run), measured) in PROGRAMS.into_iter().zip(measured) {
        let forecast = model.run(|ctx| run(ctx, OPERATIONS))?[0];
        let ratio = forecast.div_duration_f64(measured);
        println!("{name}: {measured:.2?} measured, {forecast:.2?} by the model, ratio {ratio:.2}");
        is_close &= (ratio - 1.0).abs() <= TOLERANCE;
    }
    is_close
        .then_some(())
        .ok_or_else(|| Error::other("the model is off by more than a fifth"))
}
