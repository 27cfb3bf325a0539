//! Runs a program under `$MPIRUN` as the tests would.

use std::process::ExitCode;
use std::time::Duration;

use dash_system_tests::{Lane, Place};

const USAGE: &str = "\
usage: launch [--slurm] [--megabits RATE] one-host|two-hosts RANKS PROGRAM [ARGS]
       launch [--slurm] [--megabits RATE] many-hosts PLACEMENT PROGRAM [ARGS]
       launch --delay MICROSECONDS two-hosts RANKS PROGRAM [ARGS]
A PLACEMENT gives each host's ranks: 3,1,2 or 3,2,2:round-robin. RATE slows every host's link.
With --slurm, the hosts get a Slurm and srun starts the ranks.";

/// Takes `name` and its number from the front of `args`, if it is there.
fn option(args: &mut &[String], name: &str) -> Result<Option<u32>, String> {
    match *args {
        [flag, number, rest @ ..] if flag == name => {
            *args = rest;
            Ok(Some(number.parse().map_err(|_| USAGE)?))
        }
        _ => Ok(None),
    }
}

fn launch(args: &[String]) -> Result<bool, String> {
    let under_slurm = args.first().is_some_and(|flag| flag == "--slurm");
    let mut args = &args[usize::from(under_slurm)..];
    let open = if under_slurm {
        Lane::open_under_slurm
    } else {
        Lane::open
    };
    let megabits = option(&mut args, "--megabits")?;
    let delay = option(&mut args, "--delay")?;
    let [place, ranks, program, rest @ ..] = args else {
        return Err(USAGE.into());
    };
    let lane = match Place::ALL
        .into_iter()
        .find(|known| known.has_launcher() && known.name() == place)
        .ok_or(USAGE)?
    {
        Place::OneHost if megabits.or(delay).is_some() => {
            return Err("one host has no link to slow".into());
        }
        Place::ManyHosts => open(Place::OneHost)?.on_hosts(ranks)?,
        place => open(place)?,
    };
    let ranks = lane.placement().map_or_else(
        || ranks.parse().map_err(|_| USAGE),
        |placed| Ok(placed.ranks()),
    )?;
    if let (Some(megabits), Some(hosts)) = (megabits, lane.hosts()) {
        hosts.slow_links(megabits)?;
    }
    let delayed = delay.zip(lane.hosts());
    let _line = delayed
        .map(|(delay, hosts)| hosts.delay_link(Duration::from_micros(delay.into())))
        .transpose()?;
    let status = lane.job(program).ranks(ranks).args(rest).command().status();
    Ok(status.map_err(|error| error.to_string())?.success())
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let succeeded = launch(&args)
        .inspect_err(|why| eprintln!("launch: {why}"))
        .unwrap_or(false);
    ExitCode::from(u8::from(!succeeded))
}
