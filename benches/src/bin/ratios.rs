//! `ratios [NAME...]` measures rows under mpirun and prints `NAME ratio ours baseline unit` for each.
//!
//! For `scripts/bench`, `ratios --list [NAME...]` prints each row's name, the job that it needs and
//! its peer's variable, and `ratios --library` names the MPI.

use dash::{Error, Result};
use dash_benches::job::Job;
use dash_benches::row::{Method, Row};
use dash_benches::rows;

fn choose(names: &[String]) -> Result<Vec<Row>> {
    let unknown = |name| Error::other(format!("no row is named {name:?}; `scripts/bench --list` shows them"));
    match names {
        [] => Ok(rows::all().collect()),
        _ => names.iter().map(|name| rows::find(name).ok_or_else(|| unknown(name))).collect(),
    }
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match args.first().map(String::as_str) {
        Some("--list") => {
            for row in choose(&args[1..])? {
                let peer = if let Method::Peer(_, variable) = row.method { variable } else { "" };
                println!("{} {} {peer}", row.name, row.launch);
            }
        }
        Some("--library") => println!("{}", dash::run(|ctx| Result::Ok(ctx.team().info().library))?),
        _ => {
            let (chosen, job) = (choose(&args)?, Job::start());
            for row in chosen {
                let figure = row.measure(&job).expect(row.name);
                if job.rank() == 0 {
                    println!("{} {figure}", row.name);
                }
            }
        }
    }
    Ok(())
}
