//! The results as Markdown.

use dash_benches::row::Rival;
use dash_benches::rows;

use crate::results::{Measured, Run};

/// The README's rows, fixed beforehand so that no result chooses them: small blocks, every whole
/// program, then the collectives. Each has a twin on two hosts, whose name starts with `far_`.
const HEADLINE: [(&str, &str); 11] = [
    (
        "small_step",
        "a grid's step on small blocks, the worst of 4",
    ),
    ("small_cg", "conjugate gradients on small blocks"),
    ("shallow_water", "shallow water"),
    ("multigrid", "multigrid"),
    ("particles", "particles in cells"),
    ("molecules", "molecular dynamics"),
    ("fft", "3-D FFT"),
    ("sparse_cg", "sparse conjugate gradients"),
    ("bfs", "breadth-first search"),
    ("kmers", "counting k-mers"),
    ("collectives", "the worst of 20 collectives"),
];

/// The rows against libraries that nobody here wrote. They run on one host.
const PEERS: [(&str, &str); 5] = [
    ("spmv", "a sparse product, against PETSc"),
    ("spmv_small", "the same on a small block"),
    ("assembly", "assembling a matrix, against PETSc"),
    ("refill", "refilling it, against PETSc"),
    ("small_fft", "a small 3-D FFT, against FFTW"),
];

/// The kinds of baseline that the README tallies, each for itself.
const RIVALS: [(Rival, &str); 3] = [
    (Rival::Mpi, "hand-written MPI, by the same algorithm"),
    (
        Rival::MpiByOtherAlgorithm,
        "hand-written MPI, by another algorithm",
    ),
    (
        Rival::Library,
        "PETSc, FFTW, OpenSHMEM, Global Arrays and rayon",
    ),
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

/// A few rows, and a tally of all, so that the choice hides no loss.
pub fn headline(runs: &[Run]) -> String {
    chosen_rows(runs) + "\n" + &tally(runs)
}

fn chosen_rows(runs: &[Run]) -> String {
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
    let ratio = |run: &Run, name: &str| match run.find(name) {
        Some(result) => format!("{:.2}", result.ratio),
        None => "not run".into(),
    };
    for (name, title) in HEADLINE {
        let ratios = columns
            .iter()
            .map(|((prefix, _), run)| ratio(run, &format!("{prefix}{name}")));
        text += &line([title.into()].into_iter().chain(ratios));
    }
    for (name, title) in PEERS {
        let on_one_host = runs.iter().map(|run| ratio(run, name));
        let blanks = runs.iter().map(|_| String::new());
        text += &line([title.into()].into_iter().chain(on_one_host).chain(blanks));
    }
    text
}

fn tally(runs: &[Run]) -> String {
    let titles = runs.iter().map(|run| run.mpi.clone());
    let mut text = line(["All rows against".into()].into_iter().chain(titles));
    text += &format!("|---|{}\n", "---|".repeat(runs.len()));
    for (rival, title) in RIVALS {
        let scores = runs.iter().map(|run| score(run, rival));
        text += &line([title.into()].into_iter().chain(scores));
    }
    text
}

/// A row within 5% of its baseline is a tie.
fn score(run: &Run, rival: Rival) -> String {
    let is_against_rival = |result: &&Measured| result.row.rival == Some(rival);
    let results = Vec::from_iter(run.results.iter().filter(is_against_rival));
    let Some(worst) = results.iter().max_by(|a, b| a.ratio.total_cmp(&b.ratio)) else {
        return "not run".into();
    };
    let won = results.iter().filter(|result| result.ratio < 0.95).count();
    let lost = results.iter().filter(|result| result.ratio > 1.05).count();
    let tied = results.len() - won - lost;
    format!(
        "{won} won, {tied} tied, {lost} lost; the worst is `{}`, at {:.2}",
        worst.row.name, worst.ratio
    )
}
