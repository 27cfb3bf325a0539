//! One row of the results, and the ways to measure one.

use std::fmt;

use dash::{Context, Error, Result};

use crate::job::Job;
use crate::timing::{Batch, Timer, median, rounds, typical_seconds};

/// A benchmark of DASH.
pub type Ours = fn(&Context, Timer<'_>) -> Result<()>;

/// The same job written by hand.
pub type Baseline = fn(&Job, Timer<'_>) -> Result<()>;

/// A named comparison.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The name that `scripts/bench` takes.
    pub name: &'static str,
    /// The largest ratio that meets the target, if there is one.
    pub target: Option<f64>,
    /// The job that it needs: `one`, `two` or `four` ranks on a node, or two `hosts`.
    pub launch: &'static str,
    /// What DASH does.
    pub ours: &'static str,
    /// What that is compared with.
    pub baseline: &'static str,
    /// How the two are measured.
    pub method: Method,
}

/// How a row is measured.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// Batches of each side in turn.
    InTurn(Ours, Baseline),
    /// In turn too, but with DASH stopped during the baseline, which its service thread would slow.
    Apart(Ours, Baseline),
    /// Against a C program in `peers/`, whose seconds an operation are in this environment variable.
    Peer(Ours, &'static str),
    /// By a function of its own.
    Direct(fn(&Job) -> Result<Figure>),
}

/// A row's result. It prints as `ratio ours baseline unit`.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    ratio: f64,
    ours: f64,
    baseline: f64,
    unit: &'static str,
}

impl Row {
    /// Measures the row; all ranks must call it.
    pub fn measure(&self, job: &Job) -> Result<Figure> {
        let pairs = match self.method {
            Method::InTurn(ours, baseline) => job.dash(|ctx| in_turn(job, ctx, ours, baseline))?,
            Method::Apart(ours, baseline) => rounds(job, || {
                let ours = job.dash(|ctx| seconds(job, |timer| ours(ctx, timer)))?;
                Ok((ours, seconds(job, |timer| baseline(job, timer))?))
            })?,
            Method::Peer(ours, variable) => {
                let peer = std::env::var(variable).ok().and_then(|text| text.parse().ok());
                let peer = peer.ok_or_else(|| Error::other(format!("{variable} is not set: use scripts/bench")))?;
                vec![(job.dash(|ctx| seconds(job, |timer| ours(ctx, timer)))?, peer)]
            }
            Method::Direct(measure) => return measure(job),
        };
        Ok(Figure::of_seconds(&pairs))
    }
}

/// Nests the two set-ups, so that both sides' data is ready and their batches can alternate.
fn in_turn(job: &Job, ctx: &Context, ours: Ours, baseline: Baseline) -> Result<Vec<(f64, f64)>> {
    let mut pairs = Vec::new();
    ours(ctx, &mut |ours| {
        baseline(job, &mut |baseline| {
            let (mut ours, mut baseline) = (Batch::calibrate(job, ours)?, Batch::calibrate(job, baseline)?);
            pairs = rounds(job, || Ok((ours.seconds()?, baseline.seconds()?)))?;
            Ok(())
        })
    })?;
    Ok(pairs)
}

/// The seconds of one operation of a benchmark that runs by itself.
pub(crate) fn seconds(job: &Job, benchmark: impl FnOnce(Timer<'_>) -> Result<()>) -> Result<f64> {
    let mut seconds = f64::NAN;
    benchmark(&mut |work| typical_seconds(job, work).map(|typical| seconds = typical))?;
    Ok(seconds)
}

impl Figure {
    pub(crate) fn new(ours: f64, baseline: f64, unit: &'static str) -> Self {
        Figure { ratio: ours / baseline, ours, baseline, unit }
    }

    /// The medians of pairs of our seconds and the baseline's.
    pub(crate) fn of_seconds(pairs: &[(f64, f64)]) -> Self {
        let middle = |pick: fn(&(f64, f64)) -> f64| median(pairs.iter().map(pick).collect());
        let (ours, baseline) = (middle(|pair| pair.0), middle(|pair| pair.1));
        let (scale, unit) = match ours.min(baseline) {
            ..1e-6 if ours.max(baseline) < 1e-4 => (1e9, "ns"),
            ..1e-3 => (1e6, "us"),
            _ => (1e3, "ms"),
        };
        Figure { ratio: middle(|pair| pair.0 / pair.1), ours: ours * scale, baseline: baseline * scale, unit }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (value, digits) in
            [(self.ratio, 3.0 + f64::from(self.ratio >= 1.0)), (self.ours, 3.0), (self.baseline, 3.0)]
        {
            let decimals = (digits - 1.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
            write!(f, "{value:.decimals$} ")?;
        }
        f.write_str(self.unit)
    }
}
