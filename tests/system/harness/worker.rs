//! The side of the harness that runs inside a job.

use dash::{Context, Simulation};

use super::case::{Body, Case};
use crate::support::scheduled;

/// The programs that run the cases named by their arguments. `IN_PROCESS` takes the unit and node
/// counts first.
pub const ON_MPI: &str = "cases";
pub const IN_PROCESS: &str = "cases-in-process";

/// The line that says that all units have passed a case.
pub fn passed_line(name: &str) -> String {
    format!("[passed {name}]")
}

pub fn main(cases: &[Case], program: &str) -> dash::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match program {
        ON_MPI => dash::run(|ctx| run_cases(ctx, cases, &args)),
        IN_PROCESS => {
            let [units, nodes] = [0, 1].map(|i| args[i].parse().expect("a count"));
            let survivors = scheduled(Simulation::new(units).nodes(nodes), 0)
                .run(|ctx| run_cases(ctx, cases, &args[2..]))?;
            assert_eq!(survivors.len(), units);
            Ok(())
        }
        name => match find(cases, name) {
            Body::Program(main) => main(),
            _ => panic!("{name} is not a program"),
        },
    }
}

fn run_cases(ctx: &Context, cases: &[Case], names: &[String]) -> dash::Result<()> {
    for name in names {
        let Body::EveryUnit(body) = find(cases, name) else {
            panic!("{name} is not a case")
        };
        ctx.team().with_context(("case", name.as_str()), body)?;
        ctx.barrier()?;
        if ctx.team().unit() == 0 {
            println!("{}", passed_line(name));
        }
        // Else a crash in the next case could be blamed on this one.
        ctx.barrier()?;
    }
    Ok(())
}

fn find(cases: &[Case], name: &str) -> Body {
    cases
        .iter()
        .find(|case| case.name() == name)
        .unwrap_or_else(|| panic!("nothing is named {name}"))
        .body
}
