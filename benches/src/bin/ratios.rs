//! `ratios [--against OTHER] ROW[:CASE]...` measures rows, and prints
//! `NAME ratio ours baseline unit` for each. It starts their jobs with `$MPIRUN`, through the
//! `launch` program beside it.
//!
//! For `scripts/bench`, `ratios --list [ROW...]` prints each row's name and its peer, and
//! `ratios --library` names the MPI. The ranks of a job run
//! `ratios --serve ours|baseline ROW SOCKET`.

use std::path::Path;

use dash::Result;
use dash_benches::{driver, rows, serve};

fn measure(names: &[&str], other_build: Option<&Path>) -> Result<()> {
    for name in names {
        println!(
            "{name} {}",
            driver::measure(&rows::find(name)?, other_build)?
        );
    }
    Ok(())
}

fn list(names: &[&str]) -> Result<()> {
    for name in names {
        println!("{name} {}", rows::find(name)?.peer().unwrap_or(""));
    }
    Ok(())
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--serve", side, row, socket] => serve::serve(&rows::find(row)?, *side == "ours", socket),
        ["--library"] => {
            let library = dash::run(|ctx| Ok(ctx.team().info().library));
            library.map(|library| println!("{}", library.replace("Version: ", "")))
        }
        ["--list"] => list(&rows::all().map(|row| row.name).collect::<Vec<_>>()),
        ["--list", names @ ..] => list(names),
        ["--against", other, names @ ..] => measure(names, Some(Path::new(other))),
        names => measure(names, None),
    }
}
