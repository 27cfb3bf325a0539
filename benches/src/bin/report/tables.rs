//! The results as Markdown.

use dash_benches::rows;

use crate::results::{Measured, Run};

/// The README's rows, fixed beforehand so that no result chooses them: every whole program, then
/// the collectives. Each has a twin on two hosts, whose name starts with `far_`.
const HEADLINE: [(&str, &str); 8] = [
    ("shallow_water", "shallow water"),
    ("multigrid", "multigrid"),
    ("particles", "particles in cells"),
    ("fft", "3-D FFT"),
    ("sparse_cg", "sparse conjugate gradients"),
    ("bfs", "breadth-first search"),
    ("kmers", "counting k-mers"),
    ("collectives", "the worst of 20 collectives"),
];

fn line(cells: impl IntoIterator<Item = String>) -> String {
    cells
        .into_iter()
        .map(|cell| format!("| {cell} "))
        .collect::<String>()
        + "|\n"
}

pub fn all_rows(runs: &[Run]) -> String {
    let mpis: String = runs
        .iter()
        .map(|run| format!(" {} | DASH / baseline |", run.mpi))
        .collect();
    let mut table = format!("| Row | Target |{mpis} What DASH does | What the baseline does |\n");
    table += &format!("|---|--:|{}---|---|\n", "--:|--:|".repeat(runs.len()));
    for row in rows::all() {
        let cells = |result: &Measured| match result.is_missed() {
            true => [
                format!("**{}, missed**", result.ratio),
                result.figures.clone(),
            ],
            false => [result.ratio.to_string(), result.figures.clone()],
        };
        let measured = runs.iter().flat_map(|run| {
            run.find(row.name)
                .map_or(["not run".into(), String::new()], cells)
        });
        let target = row
            .target
            .map(|target| target.to_string())
            .unwrap_or_default();
        let start = [format!("`{}`", row.name), target].into_iter();
        table += &line(
            start
                .chain(measured)
                .chain([row.ours.into(), row.baseline.into()]),
        );
    }
    table
}

/// A few rows, and a tally of all that have a timed target, so that the choice hides no loss.
pub fn headline(runs: &[Run]) -> String {
    let places = [("", "one host"), ("far_", "two hosts")];
    let columns = Vec::from_iter(
        places
            .iter()
            .flat_map(|place| runs.iter().map(move |run| (place, run))),
    );
    let titles = columns
        .iter()
        .map(|((_, place), run)| format!("{place}, {}", run.mpi));
    let mut text = format!("| {}|---|{}\n", line(titles), "--:|".repeat(columns.len()));
    for (name, title) in HEADLINE {
        let results = columns
            .iter()
            .map(|((prefix, _), run)| run.find(&format!("{prefix}{name}")));
        let ratios = results
            .map(|result| result.map_or("not run".into(), |result| format!("{:.2}", result.ratio)));
        text += &line([title.into()].into_iter().chain(ratios));
    }
    text += "\n";
    for run in runs {
        let timed = Vec::from_iter(
            run.results
                .iter()
                .filter(|it| it.row.is_timed() && it.row.target.is_some()),
        );
        let Some(worst) = timed.iter().max_by(|a, b| a.ratio.total_cmp(&b.ratio)) else {
            continue;
        };
        let slower = timed.iter().filter(|result| result.ratio > 1.05).count();
        let faster = timed.iter().filter(|result| result.ratio < 0.95).count();
        text += &format!(
            "- {}: of {} timed rows DASH wins {faster} and loses {slower} by over 5%. The worst \
             is `{}`, at {:.2}.\n",
            run.mpi,
            timed.len(),
            worst.row.name,
            worst.ratio
        );
    }
    text
}
