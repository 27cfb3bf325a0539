//! The program of `scripts/soak`: random programs for a long time, while no rank's resources grow.

use std::fs;
use std::time::{Duration, Instant};

use dash::{Context, Error, Result};

use crate::harness::Case;

pub const CASES: &[Case] = &[program!(soak)];

const PERIODS: u32 = 10;

/// Pools and caches fill during these periods.
const WARM_UP: usize = 3;

struct Gauge {
    name: &'static str,
    read: fn(&Context) -> Result<u64>,
    /// How far it may rise after the warm-up.
    slack: u64,
}

const GAUGES: [Gauge; 5] = [
    // The allocators' high-water marks still creep up when a program is larger than all before it.
    Gauge {
        name: "resident_kib",
        read: |_| status("VmRSS:"),
        slack: 2048,
    },
    Gauge {
        name: "heap_kib",
        read: |ctx| Ok(ctx.team().counters().heap_bytes / 1024),
        slack: 0,
    },
    Gauge {
        name: "descriptors",
        read: |_| Ok(fs::read_dir("/proc/self/fd")?.count() as u64),
        slack: 0,
    },
    // The C library caches the stacks and malloc arenas of ended threads.
    Gauge {
        name: "mappings",
        read: |_| Ok(fs::read_to_string("/proc/self/maps")?.lines().count() as u64),
        slack: 8,
    },
    Gauge {
        name: "threads",
        read: |_| status("Threads:"),
        slack: 0,
    },
];

fn status(field: &str) -> Result<u64> {
    let text = fs::read_to_string("/proc/self/status")?;
    let number = text.lines().find_map(|line| {
        line.strip_prefix(field)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    });
    number.ok_or_else(|| Error::other(format!("/proc/self/status lacks {field}")))
}

/// Each gauge's reading on each unit.
fn readings(ctx: &Context) -> Result<Vec<Vec<u64>>> {
    // Lets joined threads vanish and releases arrive.
    std::thread::sleep(Duration::from_millis(100));
    GAUGES
        .iter()
        .map(|gauge| ctx.all_gather((gauge.read)(ctx)?))
        .collect()
}

fn soak() -> Result<()> {
    let seconds = std::env::args().nth(1).and_then(|text| text.parse().ok());
    let period = Duration::from_secs(seconds.expect("the seconds to run")) / PERIODS;
    dash::run(|ctx| {
        let (mut seed, mut history) = (0, Vec::new());
        for number in 1..=PERIODS {
            let start = Instant::now();
            while ctx.broadcast(0, u8::from(start.elapsed() < period))? == 1 {
                crate::programs::random::run(ctx.team(), seed)?;
                seed += 1;
            }
            let now = readings(ctx)?;
            if ctx.team().unit() == 0 {
                let shown = GAUGES
                    .iter()
                    .zip(&now)
                    .map(|(gauge, units)| format!(" {} {units:?}", gauge.name));
                println!(
                    "{:.0?} programs {seed}{}",
                    period * number,
                    shown.collect::<String>()
                );
            }
            history.push(now);
        }
        judge(&history, ctx.team().unit())
    })
}

fn judge(history: &[Vec<Vec<u64>>], unit: usize) -> Result<()> {
    for (i, Gauge { name, slack, .. }) in GAUGES.iter().enumerate() {
        let series: Vec<_> = history.iter().map(|period| period[i][unit]).collect();
        let (warm, later) = series.split_at(WARM_UP);
        if later.iter().max().copied() > warm.iter().max().map(|most| most + slack) {
            return Err(Error::other(format!(
                "{name} grows on unit {unit}: {series:?}"
            )));
        }
    }
    Ok(())
}
