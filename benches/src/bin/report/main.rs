//! `report MACHINE COUNTS RESULTS...` rewrites the measured parts of `README.md` and
//! `docs/performance.md`, and draws `docs/performance.svg`. Run it in the checkout's root.
//!
//! `MACHINE` says how and where they were measured, and `COUNTS` is a file of what `counts` prints.
//! Each of `RESULTS` is a file with an MPI's name on its first line, and then the lines that
//! `ratios` prints.

mod chart;
mod results;
mod tables;

use std::fs::{read_to_string, write};

use dash::{Error, Result};
use results::Run;

/// Replaces what stands between the marks of `part` in the page at `path`.
fn rewrite(path: &str, part: &str, text: &str) -> Result<()> {
    let [start, end] =
        ["start", "end"].map(|mark| format!("<!-- scripts/bench --write: {part}, {mark} -->\n"));
    let page = read_to_string(path)?;
    let (Some((before, _)), Some((_, after))) = (page.split_once(&start), page.split_once(&end))
    else {
        return Err(Error::other(format!(
            "{path} lacks the marks {start:?} and {end:?}"
        )));
    };
    Ok(write(path, [before, &start, text, &end, after].concat())?)
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [machine, counts, results @ ..] = &args[..] else {
        return Err(Error::other("usage: report MACHINE COUNTS RESULTS..."));
    };
    let runs = results
        .iter()
        .map(|path| Run::parse(&read_to_string(path)?))
        .collect::<Result<Vec<_>>>()?;
    let first = runs
        .first()
        .ok_or_else(|| Error::other("report needs a file of results"))?;

    let picture = format!(
        "![DASH's time over the baseline's, on {}](performance.svg)",
        first.mpi
    );
    rewrite(
        "docs/performance.md",
        "rows",
        &format!("{machine}\n\n{picture}\n\n{}", tables::all_rows(&runs)),
    )?;
    rewrite("docs/performance.md", "counts", &read_to_string(counts)?)?;
    rewrite("README.md", "headline", &tables::headline(&runs))?;
    Ok(write("docs/performance.svg", chart::draw(first))?)
}
