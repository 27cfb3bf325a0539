//! Weak scaling on the modelled network.

use std::time::{Duration, Instant};

use dash::Result;
use dash_benches::modelled::PROGRAMS;

use crate::placement::model;

pub const UNITS: [usize; 4] = [32, 128, 512, 2048];
const PER_NODE: usize = 16;

/// A program's name, and its time for each of `UNITS`.
pub type Curve = (&'static str, Vec<Duration>);

pub fn print() -> Result<Vec<Curve>> {
    let heads = UNITS.map(|units| format!(" P = {units} |")).concat();
    println!(
        "\n| Modelled microseconds, {PER_NODE} units a node |{heads} Real seconds for the last run |"
    );
    println!("|---|{}", "--:|".repeat(UNITS.len() + 1));
    let mut curves = Vec::new();
    for ((name, run), operations) in PROGRAMS.into_iter().zip([8, 4, 1]) {
        let mut times = Vec::new();
        let mut real = Duration::ZERO;
        for units in UNITS {
            let start = Instant::now();
            times.push(model(units, units / PER_NODE).run(|ctx| run(ctx, operations))?[0]);
            real = start.elapsed();
        }
        let cells = String::from_iter(
            times
                .iter()
                .map(|time| format!(" {:.1} |", 1e6 * time.as_secs_f64())),
        );
        println!("| {name} |{cells} {:.0} |", real.as_secs_f64());
        curves.push((name, times));
    }
    Ok(curves)
}
