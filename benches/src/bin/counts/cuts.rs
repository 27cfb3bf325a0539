//! Sort's partners, its hops, and its search for cuts, which must send less than its keys do.

use std::time::Duration;

use dash::{Array, Context, Result, thread};
use dash_benches::modelled::KEYS_A_UNIT;

use crate::placement::{LATENCY, print_header, print_lines};
use crate::units::sent_by;

/// From so many units on, these keys go through two levels.
const TWO_LEVELS_FROM: usize = 65;

struct SortCounts {
    search_over_keys: f64,
    partners: u64,
    time: Duration,
}

/// Returns the number of misses.
pub fn print() -> Result<usize> {
    print_header("Sort, on the worst unit");
    let names = [
        "bytes of the search over those of the keys",
        "network partners",
        "hops",
    ];
    print_lines(names, |placement| {
        let simulation = placement.simulation().network(LATENCY, f64::INFINITY);
        let all = simulation.run(|world| count(&placement.context(world)?))?;
        let search = all
            .iter()
            .map(|unit| unit.search_over_keys)
            .fold(0.0, f64::max);
        let partners = all.iter().map(|unit| unit.partners).max().unwrap_or(0);
        let time = all.iter().map(|unit| unit.time).max().unwrap_or_default();
        let hops = time.div_duration_f64(LATENCY).round() as u32;
        Ok([
            (format!("{search:.2}"), search < 1.0),
            (
                partners.to_string(),
                partners <= 6 * placement.units.isqrt() as u64 + 2,
            ),
            (hops.to_string(), hops <= 6 * placement.nodes().ilog2()),
        ])
    })
}

/// All that this unit sends apart from keys counts as the search, their headers too.
fn count(ctx: &Context) -> Result<SortCounts> {
    let units = ctx.team().size();
    let mut keys = Array::<u64>::new(ctx.team(), "keys", KEYS_A_UNIT * units)?;
    dash::generate(ctx, &mut keys, |i| {
        fastrand::Rng::with_seed(i as u64).u64(..)
    })?;
    let before = keys.local().to_vec();
    let mut time = Duration::ZERO;
    let [_, bytes] = sent_by(ctx, || {
        let start = thread::now();
        dash::sort(ctx, &mut keys)?;
        time = thread::now() - start;
        Ok(())
    })?;
    assert!(keys.local().is_sorted());

    let has_left = |key: &&u64| keys.local().binary_search(key).is_err();
    let mut key_bytes = 8.0 * before.iter().filter(has_left).count() as f64;
    if units >= TWO_LEVELS_FROM {
        // A key moves on each level with a probability of at least this.
        let moves = 1.0 - 1.0 / (units / units.isqrt().next_power_of_two()) as f64;
        key_bytes = 2.0 * moves * size_of_val(&before[..]) as f64;
    }
    Ok(SortCounts {
        search_over_keys: bytes as f64 / key_bytes - 1.0,
        partners: ctx.team().counters().far_partners,
        time,
    })
}
