//! Sizes as messages show them.

use std::fmt;

/// A size for people to read.
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.max(1).ilog2() / 10 {
            0 => write!(f, "{} bytes", self.0),
            power => {
                let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
                write!(
                    f,
                    "{:.1} {unit}",
                    self.0 as f64 / 1024f64.powi(power as i32)
                )
            }
        }
    }
}
