//! The table of all units' call sites, and which unit the others waited for.
//!
//! A unit often waits for one that is itself only waiting: for its node's leader, say, or for the
//! neighbour of a slow unit. So a unit's *delay* is the longest that any other waited for it, less
//! all its own waiting for others. That leaves nothing for a unit that passes a delay on, and all
//! of it for the one that caused it.

use std::collections::BTreeMap;
use std::fmt;

use super::log::Figures;
use super::report::{Report, WaitFor};

/// A delay is reported only if it is at least this long, and at least a tenth of the time that it
/// is compared with.
const NOTABLE_NANOS: u64 = 1_000_000;

#[derive(Default)]
pub(crate) struct ProfileTable {
    units: u64,
    /// By operation and `file:line`.
    rows: BTreeMap<(String, String), TableRow>,
    overall: Delays,
}

#[derive(Default)]
struct TableRow {
    /// How many units reached this call site. `least`, `sum` and `most` cover only those.
    units: u64,
    least: Figures,
    sum: Figures,
    most: Figures,
    delays: Delays,
}

/// For each unit: the longest that another waited for it, and how long it waited itself.
#[derive(Default)]
struct Delays(BTreeMap<usize, (u64, u64)>);

impl Delays {
    fn add(&mut self, waiter: usize, waits: impl Iterator<Item = (usize, u64)>) {
        for (unit, nanos) in waits {
            let longest = &mut self.0.entry(unit).or_default().0;
            *longest = nanos.max(*longest);
            self.0.entry(waiter).or_default().1 += nanos;
        }
    }

    /// The unit with the longest delay, and that delay, if it is notable beside `nanos`.
    fn culprit(&self, nanos: u64) -> Option<(usize, u64)> {
        let delays = self
            .0
            .iter()
            .map(|(&unit, (longest, own))| (unit, longest.saturating_sub(*own)));
        delays
            .max_by_key(|&(_, delay)| delay)
            .filter(|&(_, delay)| delay >= NOTABLE_NANOS.max(nanos / 10))
    }
}

impl ProfileTable {
    pub fn add(&mut self, unit: usize, report: &Report) {
        let mut all_waits = BTreeMap::<usize, u64>::new();
        for site in &report.sites {
            let row = self
                .rows
                .entry((site.op.clone(), site.at.clone()))
                .or_default();
            for (n, &figure) in site.figures.iter().enumerate() {
                row.least[n] = if row.units == 0 {
                    figure
                } else {
                    row.least[n].min(figure)
                };
                (row.sum[n], row.most[n]) = (row.sum[n] + figure, row.most[n].max(figure));
            }
            row.units += 1;
            row.delays.add(
                unit,
                site.waits
                    .iter()
                    .map(|&WaitFor { unit, nanos }| (unit, nanos)),
            );
            site.waits
                .iter()
                .for_each(|wait| *all_waits.entry(wait.unit).or_default() += wait.nanos);
        }
        self.overall.add(unit, all_waits.into_iter());
        self.units += 1;
    }
}

impl fmt::Display for ProfileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "profile of {} units. Each figure is the least, the mean and the most over the units.",
            self.units
        )?;
        write!(
            f,
            "{:^17} | {:^17} | {:^20} | {:^20} | {:18} | call",
            "calls", "bytes", "time", "waiting", "waited for"
        )?;
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|(_, row)| std::cmp::Reverse(row.most[2]));
        for ((op, at), row) in &rows {
            let culprit = row.delays.culprit(row.sum[2] / self.units);
            // A row without calls holds only waits, such as those of an asynchronous call's task.
            // It is worth showing only if it names a culprit.
            if row.sum[0] == 0 && culprit.is_none() {
                continue;
            }
            writeln!(f)?;
            for n in 0..4 {
                let least = if row.units == self.units {
                    row.least[n]
                } else {
                    0
                };
                let three = [
                    least as f64,
                    row.sum[n] as f64 / self.units as f64,
                    row.most[n] as f64,
                ];
                let [least, mean, most] = three.map(|it| {
                    if n < 2 {
                        format!("{:>5}", count(it))
                    } else {
                        format!("{:>6}", time(it))
                    }
                });
                write!(f, "{least} {mean} {most} | ")?;
            }
            let culprit = culprit.map_or(String::new(), |(unit, delay)| {
                format!("unit {unit} ({})", time(delay as f64))
            });
            write!(f, "{culprit:18} | {} at {at}", op.escape_debug())?;
        }
        match self
            .overall
            .culprit(rows.first().map_or(0, |(_, row)| row.most[2]))
        {
            Some((unit, delay)) => {
                write!(
                    f,
                    "\nOver the whole run, the others waited for unit {unit} ({}, summed over \
                     threads).",
                    time(delay as f64)
                )
            }
            None => write!(f, "\nOver the whole run, no one unit held the others up."),
        }
    }
}

fn count(number: f64) -> String {
    scaled(number, &["", "k", "M", "G", "T", "P"])
}

fn time(nanos: f64) -> String {
    if nanos == 0.0 {
        "0".into()
    } else {
        scaled(nanos, &["ns", "us", "ms", "s"])
    }
}

/// Formats `number` to three digits, with the first suffix in `units` that allows that. Suffixes
/// step by 1,000.
fn scaled(mut number: f64, mut units: &[&str]) -> String {
    while number >= 999.5 && units.len() > 1 {
        (number, units) = (number / 1e3, &units[1..]);
    }
    let decimals = if number.fract() == 0.0 {
        0
    } else {
        usize::from(number < 99.95) + usize::from(number < 9.995)
    };
    format!("{number:.decimals$}{}", units[0])
}

#[cfg(all(test, not(dash_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_unit_that_passes_a_delay_on_is_not_named() {
        let mut delays = Delays::default();
        // Unit 3 is slow. Unit 2 waits for it, and so keeps units 0 and 1 waiting a little longer
        // still.
        for (waiter, unit, millis) in [(2, 3, 100), (0, 2, 102), (1, 0, 104), (3, 2, 1)] {
            delays.add(waiter, [(unit, millis * 1_000_000)].into_iter());
        }
        assert_eq!(delays.culprit(200_000_000), Some((3, 99_000_000)));
        assert_eq!(delays.culprit(2_000_000_000), None);
    }

    #[test]
    fn figures_have_three_digits() {
        assert_eq!(
            [0.0, 0.25, 999.0, 999.6, 12_345.0].map(count),
            ["0", "0.25", "999", "1.00k", "12.3k"]
        );
        assert_eq!(
            [7.0, 1500.0, 123_456_789.0, 7.2e12].map(time),
            ["7ns", "1.50us", "123ms", "7200s"]
        );
    }
}
