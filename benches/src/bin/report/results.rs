//! What `scripts/bench` has measured.

use dash::{Error, Result};
use dash_benches::row::Row;
use dash_benches::rows;

/// The results on one MPI.
pub struct Run {
    pub mpi: String,
    pub results: Vec<Measured>,
}

/// A row with its result.
pub struct Measured {
    pub row: Row,
    pub ratio: f64,
    /// DASH's figure and the baseline's, with their unit.
    pub figures: String,
}

impl Run {
    pub fn parse(text: &str) -> Result<Self> {
        let mut lines = text.lines();
        let mpi = lines.next().unwrap_or_default().into();
        let parse = |line| {
            Measured::parse(line).ok_or_else(|| Error::other(format!("not a result: {line:?}")))
        };
        Ok(Run {
            mpi,
            results: lines.map(parse).collect::<Result<_>>()?,
        })
    }

    pub fn find(&self, name: &str) -> Option<&Measured> {
        self.results.iter().find(|result| result.row.name == name)
    }
}

impl Measured {
    fn parse(line: &str) -> Option<Self> {
        let [name, ratio, ours, baseline, unit] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let figures = format!("{ours} / {baseline} {unit}");
        Some(Measured {
            row: rows::find(name).ok()?,
            ratio: ratio.parse().ok()?,
            figures,
        })
    }

    pub fn is_missed(&self) -> bool {
        self.row.target.is_some_and(|target| self.ratio > target)
    }
}
