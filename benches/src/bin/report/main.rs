//! `report DOCS SETUP RESULTS` rewrites the table of `DOCS/performance.md` and draws `DOCS/performance.svg`.
//!
//! `RESULTS` is a file of the lines that `ratios` prints, and `SETUP` says where they were measured.

mod chart;

use std::fmt::Write;
use std::path::Path;

use dash::{Error, Result};
use dash_benches::row::Row;
use dash_benches::rows;

const START: &str = "<!-- scripts/bench --write: start -->\n";
const END: &str = "<!-- scripts/bench --write: end -->";

/// A row with its result.
struct Measured {
    row: Row,
    ratio: f64,
    ours: String,
    baseline: String,
}

impl Measured {
    fn parse(line: &str) -> Option<Self> {
        let [name, ratio, ours, baseline, unit] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (ours, baseline) = (format!("{ours} {unit}"), format!("{baseline} {unit}"));
        Some(Measured { row: rows::find(name).ok()?, ratio: ratio.parse().ok()?, ours, baseline })
    }

    fn is_missed(&self) -> bool {
        self.row.target.is_some_and(|target| self.ratio > target)
    }
}

fn table(results: &[Measured]) -> String {
    let mut table =
        String::from("| Row | Ratio | Target | DASH | Baseline | What DASH does | What the baseline does |\n");
    table += "|---|--:|--:|--:|--:|---|---|\n";
    for result @ Measured { row, ratio, ours, baseline } in results {
        let ratio = if result.is_missed() { format!("**{ratio}, missed**") } else { ratio.to_string() };
        let target = row.target.map(|target| target.to_string()).unwrap_or_default();
        let (name, what, against) = (row.name, row.ours, row.baseline);
        let _ = writeln!(table, "| `{name}` | {ratio} | {target} | {ours} | {baseline} | {what} | {against} |");
    }
    table
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [docs, setup, results] = &args[..] else { return Err(Error::other("usage: report DOCS SETUP RESULTS")) };
    let parse = |line| Measured::parse(line).ok_or_else(|| Error::other(format!("not a result: {line:?}")));
    let text = std::fs::read_to_string(results)?;
    let mut results = text.lines().map(parse).collect::<Result<Vec<_>>>()?;
    results.sort_by_key(|result| rows::all().position(|row| row.name == result.row.name));

    let path = Path::new(docs).join("performance.md");
    let page = std::fs::read_to_string(&path)?;
    let (Some((before, _)), Some((_, after))) = (page.split_once(START), page.split_once(END)) else {
        return Err(Error::other(format!("{} lacks the marks {START:?} and {END:?}", path.display())));
    };
    let figures = format!("{setup}\n\n![DASH's time over the baseline's](performance.svg)\n\n{}", table(&results));
    std::fs::write(&path, [before, START, &figures, END, after].concat())?;
    Ok(std::fs::write(path.with_extension("svg"), chart::draw(&results))?)
}
