//! Measures a row: starts a job for each side, and lets them run batches in turn.

use std::path::Path;
use std::time::{Duration, Instant};

use dash::{Error, Result};

use crate::figure::Figure;
use crate::launched::Launched;
use crate::row::{Case, Count, Method, Row, Side};

/// Long enough to hide the clock, cold caches and the ranks' skew at the start.
const BATCH: Duration = Duration::from_millis(20);

const FEWEST_PAIRS: usize = 5;
const MOST_PAIRS: usize = 31;

/// The time for a case's pairs, and for those of all the cases of a row.
const CASE_BUDGET: Duration = Duration::from_secs(3);
const ROW_BUDGET: Duration = Duration::from_secs(16);

/// The figure of the row's worst case. If there are several, each is printed to the standard error.
///
/// With `other_build`, the baseline is DASH's side in that `ratios` program.
pub fn measure(row: &Row, other_build: Option<&Path>) -> Result<Figure> {
    let program = std::env::current_exe()?;
    let start = |program: &Path, side| {
        Launched::start(row.place, program, &["--serve", side, row.name], false)
    };
    let Method::InTurn(_, baseline) = &row.cases[0].method else {
        if other_build.is_some() {
            return Err(Error::other(format!(
                "{} has no turns to share with another build",
                row.name
            )));
        }
        // A job for each case, or memory that one has freed would hide what the next takes.
        return worst(row, |case| {
            let mut job = start(&program, "ours")?;
            let figure = Figure::parse(&job.ask(&case.name)?)
                .ok_or_else(|| Error::other("a rank sent no figure"));
            job.finish().and(figure)
        });
    };

    let mut ours = start(&program, "ours")?;
    // Two launchers of Open MPI that start at once can remove each other's directory.
    ours.await_ranks()?;
    let mut baseline = match (other_build, baseline) {
        (Some(other), _) => start(other, "ours")?,
        (None, &Side::Peer(peer, benchmark)) => Launched::start(
            row.place,
            &program.with_file_name(format!("peer-{peer}")),
            &[benchmark],
            true,
        )?,
        (None, _) => start(&program, "baseline")?,
    };
    let budget = CASE_BUDGET.min(ROW_BUDGET / row.cases.len() as u32);
    let figure = worst(row, |case| {
        in_turn([&mut ours, &mut baseline], case, row.count, budget)
    })?;
    ours.finish().and(baseline.finish()).map(|()| figure)
}

fn worst(row: &Row, mut measure: impl FnMut(&Case) -> Result<Figure>) -> Result<Figure> {
    let mut figures = Vec::new();
    for case in &row.cases {
        let figure = measure(case)?;
        if row.cases.len() > 1 {
            eprintln!("  {}:{} {figure}", row.name, case.name);
        }
        figures.push(figure);
    }
    Ok(figures
        .into_iter()
        .max_by(|a, b| a.ratio.total_cmp(&b.ratio))
        .expect("a row has a case"))
}

fn in_turn(
    mut sides: [&mut Launched; 2],
    case: &Case,
    count: Count,
    budget: Duration,
) -> Result<Figure> {
    sides
        .iter_mut()
        .try_for_each(|side| side.ask(&case.name).map(drop))?;
    let counts = [warm_up(sides[0], count)?, warm_up(sides[1], count)?];
    let mut seconds = |side: usize| {
        sides[side]
            .time(counts[side])
            .map(|time| time.as_secs_f64() / counts[side] as f64)
    };

    let (start, mut pairs) = (Instant::now(), Vec::new());
    while pairs.len() < FEWEST_PAIRS || (pairs.len() < MOST_PAIRS && start.elapsed() < budget) {
        pairs.push((seconds(0)?, seconds(1)?));
    }
    sides
        .iter_mut()
        .try_for_each(|side| side.ask(0).map(drop))?;
    Ok(Figure::of_seconds(&pairs))
}

/// Returns the count of a batch.
fn warm_up(side: &mut Launched, count: Count) -> Result<u64> {
    let mut count = match count {
        Count::Exactly(count) => return side.time(count).map(|_| count),
        Count::AtLeast(count) => count,
    };
    if side.time(count)? > 10 * BATCH {
        return Ok(count);
    }
    loop {
        // The shorter of two, so that one disturbed batch does not end the search.
        let time = side.time(count)?.min(side.time(count)?);
        if time >= BATCH / 4 {
            return Ok(count.max((count as f64 * BATCH.div_duration_f64(time)).ceil() as u64));
        }
        count *= 4;
    }
}
