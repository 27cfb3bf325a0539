//! `launch one-host|two-hosts RANKS PROGRAM [ARGS]`: runs a program under `$MPIRUN` as the tests would.

use std::process::ExitCode;

use dash_system_tests::{Lane, Place};

fn launch() -> Result<bool, String> {
    const USAGE: &str = "usage: launch one-host|two-hosts RANKS PROGRAM [ARGS]";
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [place, ranks, program, rest @ ..] = args.as_slice() else { return Err(USAGE.into()) };
    let place = [Place::OneHost, Place::TwoHosts].into_iter().find(|known| known.name() == place).ok_or(USAGE)?;
    let ranks = ranks.parse().map_err(|_| USAGE)?;
    let lane = Lane::open(place)?;
    let status = lane.job(program).ranks(ranks).args(rest).command().status();
    Ok(status.map_err(|error| error.to_string())?.success())
}

fn main() -> ExitCode {
    let succeeded = launch().inspect_err(|why| eprintln!("launch: {why}")).unwrap_or(false);
    ExitCode::from(u8::from(!succeeded))
}
