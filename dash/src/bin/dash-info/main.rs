//! `dash-info [--sweep]`: what DASH finds when it starts under this launcher, and how fast its
//! paths are.

mod cliff;
mod overview;
mod sizes;
mod sweep;

use std::io::Write;
use std::process::ExitCode;

const USAGE: &str = "usage: mpirun [FLAGS] dash-info [--sweep]

Prints the MPI and its thread level, the nodes and cores, the path to each peer, and the limits \
                     and settings.
  --sweep  also times transfers of 8 bytes to 4 MiB on each kind of path, flags cliffs,
           and gives the two numbers for `Simulation::network`";

fn main() -> dash::Result<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let with_sweep = match &args[..] {
        [] => false,
        [flag] if flag == "--sweep" => true,
        [flag] if flag == "--help" || flag == "-h" => {
            println!("{USAGE}");
            return Ok(ExitCode::SUCCESS);
        }
        _ => {
            eprintln!("dash-info does not take {args:?}\n{USAGE}");
            return Ok(ExitCode::from(2));
        }
    };

    dash::run(|ctx| {
        let show = |lines: Vec<String>| {
            if ctx.team().unit() == 0 {
                // A reader such as `head` may leave early; that should not fail the job.
                let _ = writeln!(std::io::stdout(), "{}", lines.join("\n"));
            }
        };
        show(overview::describe(ctx)?);
        if with_sweep {
            for peer in sweep::peers(ctx)? {
                show(sweep::measure(ctx, peer)?);
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}
