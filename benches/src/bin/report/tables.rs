//! The results as Markdown.

use dash_benches::rows;

use crate::results::{Measured, Run};

/// The README's rows, fixed beforehand so that no result chooses them.
const HEADLINE: [(&str, &str); 8] = [
    ("find_if_large", "`find_if`"),
    ("sum", "`sum`"),
    ("stencil", "stencil"),
    ("barrier", "barrier"),
    ("collectives", "worst collective"),
    ("far_collectives", "worst collective, two hosts"),
    ("far_get", "8-byte get, two hosts"),
    ("far_gups", "random updates, two hosts"),
];

fn line(cells: impl IntoIterator<Item = String>) -> String {
    cells.into_iter().map(|cell| format!("| {cell} ")).collect::<String>() + "|\n"
}

pub fn all_rows(runs: &[Run]) -> String {
    let mpis: String = runs.iter().map(|run| format!(" {} | DASH / baseline |", run.mpi)).collect();
    let mut table = format!("| Row | Target |{mpis} What DASH does | What the baseline does |\n");
    table += &format!("|---|--:|{}---|---|\n", "--:|--:|".repeat(runs.len()));
    for row in rows::all() {
        let cells = |result: &Measured| match result.is_missed() {
            true => [format!("**{}, missed**", result.ratio), result.figures.clone()],
            false => [result.ratio.to_string(), result.figures.clone()],
        };
        let measured = runs.iter().flat_map(|run| run.find(row.name).map_or(["not run".into(), String::new()], cells));
        let target = row.target.map(|target| target.to_string()).unwrap_or_default();
        let start = [format!("`{}`", row.name), target].into_iter();
        table += &line(start.chain(measured).chain([row.ours.into(), row.baseline.into()]));
    }
    table
}

/// A few rows, and a tally of all that have a timed target, so that the choice hides no loss.
pub fn headline(runs: &[Run]) -> String {
    let mut text =
        format!("| {}|---|{}\n", line(HEADLINE.map(|(_, title)| title.into())), "--:|".repeat(HEADLINE.len()));
    for run in runs {
        let ratio = |(name, _)| run.find(name).map_or("not run".into(), |result| format!("{:.2}", result.ratio));
        text += &line([run.mpi.clone()].into_iter().chain(HEADLINE.map(ratio)));
    }
    text += "\n";
    for run in runs {
        let timed = Vec::from_iter(run.results.iter().filter(|it| it.row.is_timed() && it.row.target.is_some()));
        let Some(worst) = timed.iter().max_by(|a, b| a.ratio.total_cmp(&b.ratio)) else { continue };
        let slower = timed.iter().filter(|result| result.ratio > 1.05).count();
        let faster = timed.iter().filter(|result| result.ratio < 0.95).count();
        text += &format!(
            "- {}: of {} timed rows DASH wins {faster} and loses {slower} by over 5%. The worst is `{}`, at {:.2}.\n",
            run.mpi,
            timed.len(),
            worst.row.name,
            worst.ratio
        );
    }
    text
}
