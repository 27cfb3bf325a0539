//! The result of a comparison.

use std::fmt;

use crate::timing::median;

/// It prints as `ratio ours baseline unit`.
#[derive(Clone, Debug)]
pub struct Figure {
    pub(crate) ratio: f64,
    ours: f64,
    baseline: f64,
    unit: String,
}

impl Figure {
    pub(crate) fn new(ours: f64, baseline: f64, unit: &str) -> Self {
        Figure {
            ratio: ours / baseline,
            ours,
            baseline,
            unit: unit.into(),
        }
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
        Figure {
            ratio: middle(|pair| pair.0 / pair.1),
            ..Figure::new(ours * scale, baseline * scale, unit)
        }
    }

    /// Reads what `Display` wrote.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let [ratio, ours, baseline, unit] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Figure {
            ratio: ratio.parse().ok()?,
            ..Figure::new(ours.parse().ok()?, baseline.parse().ok()?, unit)
        })
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (value, digits) in [
            (self.ratio, 3.0 + f64::from(self.ratio >= 1.0)),
            (self.ours, 3.0),
            (self.baseline, 3.0),
        ] {
            let decimals = (digits - 1.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
            write!(f, "{value:.decimals$} ")?;
        }
        f.write_str(&self.unit)
    }
}
