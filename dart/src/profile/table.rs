//! The table of some units' call sites. Two tables join into one of the same size.

use std::fmt;

use super::delays::Delays;
use super::log::Figures;
use super::report::{Report, SiteName};
use crate::transport::wire::codec::record;

/// A delay is reported only if it is at least this long, and at least a tenth of the time that it
/// is compared with.
const NOTABLE_NANOS: u64 = 1_000_000;

pub(crate) struct ProfileTable {
    units: u64,
    /// In the order of their sites.
    rows: Vec<TableRow>,
    overall: Culprit,
}
record!(ProfileTable {
    units,
    rows,
    overall
});

struct TableRow {
    site: SiteName,
    /// How many units reached this call site. `least`, `sum` and `most` cover only those.
    units: u64,
    least: Figures,
    sum: Figures,
    most: Figures,
    culprit: Culprit,
}
record!(TableRow {
    site,
    units,
    least,
    sum,
    most,
    culprit
});

/// The unit with the longest delay.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Culprit {
    delay: u64,
    unit: usize,
}
record!(Culprit { delay, unit });

impl Culprit {
    fn if_notable_beside(self, nanos: u64) -> Option<(usize, u64)> {
        (self.delay >= NOTABLE_NANOS.max(nanos / 10)).then_some((self.unit, self.delay))
    }
}

impl ProfileTable {
    pub fn of_unit(unit: usize, report: &Report, delays: &Delays) -> Self {
        let mut table = ProfileTable {
            units: 1,
            rows: Vec::new(),
            overall: Culprit::default(),
        };
        for (site, &figures) in &report.sites {
            let row = table.row(site);
            row.units = 1;
            [row.least, row.sum, row.most] = [figures; 3];
        }
        for (site, delay) in delays.iter() {
            let culprit = site.map(|site| &mut table.row(site).culprit);
            match culprit {
                Some(culprit) => *culprit = Culprit { delay, unit },
                None => table.overall = Culprit { delay, unit },
            }
        }
        table
    }

    fn row(&mut self, site: &SiteName) -> &mut TableRow {
        let place = self
            .rows
            .binary_search_by(|row| row.site.cmp(site))
            .unwrap_or_else(|place| {
                let row = TableRow {
                    site: site.clone(),
                    units: 0,
                    least: [u64::MAX; 4],
                    sum: [0; 4],
                    most: [0; 4],
                    culprit: Culprit::default(),
                };
                self.rows.insert(place, row);
                place
            });
        &mut self.rows[place]
    }

    pub fn add(&mut self, other: ProfileTable) {
        self.units += other.units;
        self.overall = self.overall.max(other.overall);
        for theirs in other.rows {
            let row = self.row(&theirs.site);
            row.units += theirs.units;
            row.culprit = row.culprit.max(theirs.culprit);
            for n in 0..4 {
                row.least[n] = row.least[n].min(theirs.least[n]);
                row.sum[n] += theirs.sum[n];
                row.most[n] = row.most[n].max(theirs.most[n]);
            }
        }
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
        rows.sort_by_key(|row| std::cmp::Reverse(row.most[2]));
        for row in &rows {
            let SiteName { op, at } = &row.site;
            let culprit = row.culprit.if_notable_beside(row.sum[2] / self.units);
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
            .if_notable_beside(rows.first().map_or(0, |row| row.most[2]))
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
    fn a_small_delay_is_not_named() {
        let culprit = Culprit {
            delay: 99_000_000,
            unit: 3,
        };
        assert_eq!(
            culprit.if_notable_beside(200_000_000),
            Some((3, 99_000_000))
        );
        assert_eq!(culprit.if_notable_beside(2_000_000_000), None);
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
