//! Latency and bandwidth from unit 0 to one peer, size by size, in the manner of the OSU
//! benchmarks.

use std::hint::black_box;
use std::time::{Duration, Instant};

use dash::{Array, Context, Error, Pending, Result};

use crate::cliff::{self, Sample};
use crate::overview::path_to;
use crate::sizes::bytes;

/// The sizes in words: 8 bytes to 4 MiB.
const DOUBLINGS: std::ops::RangeInclusive<u32> = 0..=19;
const LARGEST: usize = 1 << *DOUBLINGS.end();

/// The gets in flight at once when measuring bandwidth, unless they would pass `WINDOW_WORDS`
/// together.
const WINDOW: usize = 64;
const WINDOW_WORDS: usize = 4 * LARGEST;

/// The first peer of unit 0 on each kind of path, or unit 0 itself if it is alone. Collective.
pub fn peers(ctx: &Context) -> Result<Vec<usize>> {
    let team = ctx.team();
    let mut peers: Vec<_> = (usize::from(team.size() > 1)..team.size()).collect();
    let mut seen = std::collections::HashSet::new();
    peers.retain(|&peer| seen.insert(path_to(team, peer)));
    peers.resize(ctx.broadcast(0, peers.len())?, 0);
    ctx.broadcast_slice(0, &mut peers).map(|()| peers)
}

/// Collective; the lines are complete on unit 0.
pub fn measure(ctx: &Context, peer: usize) -> Result<Vec<String>> {
    let team = ctx.team();
    let mut array = Array::<u64>::with_local_len(
        ctx,
        ("sweep", peer),
        if team.unit() == peer { LARGEST } else { 0 },
    )?;
    let sizes: Vec<usize> = DOUBLINGS
        .map(|power| 1 << power)
        .filter(|_| team.unit() == 0)
        .collect();
    let (sent, mut received): (Vec<u64>, _) = ((1..=LARGEST as u64).collect(), vec![0; LARGEST]);

    let puts = array.share(ctx, |h| {
        series(&sizes, |words| h.put_range(..words, &sent[..words]))
    })?;
    let gets = array.read(ctx, |h| {
        series(&sizes, |words| {
            h.get_range_into(..words, black_box(&mut received[..words]))
        })
    })?;
    if team.unit() == 0 && received != sent {
        return Err(Error::other(format!(
            "unit {peer} returned other data than it was sent"
        )));
    }
    let window = |words: usize| WINDOW.min(WINDOW_WORDS / words);
    let windows = array.read(ctx, |h| {
        series(&sizes, |words| {
            let in_flight: Vec<Pending<_>> = (0..window(words))
                .map(|_| h.get_range_async(..words))
                .collect();
            in_flight
                .into_iter()
                .try_for_each(|get| get.wait().map(|words| drop(black_box(words))))
        })
    })?;

    let mut lines = vec![
        format!(
            "\nsweep from unit 0 to unit {peer}: {}",
            path_to(team, peer)
        ),
        format!(
            "{:>10} {:>12} {:>12} {:>12}",
            "size", "get (us)", "put (us)", "get (MB/s)"
        ),
    ];
    let mut best_bandwidth = 0.0;
    for (i, &words) in sizes.iter().enumerate() {
        let [get, put, all] = [&gets, &puts, &windows].map(|series| micros(series[i]));
        // A few gets in flight usually win, but within a node their own buffers cost more than they
        // gain.
        let bandwidth = (8 * words) as f64 / get.min(all / window(words) as f64);
        best_bandwidth = bandwidth.max(best_bandwidth);
        lines.push(format!(
            "{:>10} {get:>12.3} {put:>12.3} {bandwidth:>12.1}",
            bytes(8 * words as u64)
        ));
    }
    lines.extend(verdict(ctx, peer, [("get", &gets), ("put", &puts)]));
    if let Some(&shortest) = gets
        .first()
        .filter(|_| team.node_of(peer) != team.node_of(0))
    {
        // A get goes there and back.
        lines.push(format!(
            "to model this network: .network(Duration::from_nanos({}), {:.3e})",
            shortest.latency.as_nanos() / 2,
            1e6 * best_bandwidth
        ));
    }
    Ok(lines)
}

fn verdict(ctx: &Context, peer: usize, curves: [(&str, &[Sample]); 2]) -> Vec<String> {
    let same_node = ctx.team().node_of(peer) == ctx.team().node_of(0);
    let block_bytes = ctx.team().info().block_bytes;
    let point =
        |sample: Sample| format!("{:.1} us at {}", micros(sample), bytes(sample.bytes as u64));
    let mut lines = Vec::new();
    for (operation, curve) in curves {
        for cliff in cliff::find(curve) {
            lines.push(format!(
                "cliff: {operation} jumps from {} to {}. Known causes:",
                point(cliff.before),
                point(cliff.after)
            ));
            lines.extend(
                cliff
                    .causes(same_node, block_bytes)
                    .iter()
                    .map(|cause| format!("  - {cause}")),
            );
        }
    }
    if lines.is_empty() {
        vec!["no cliff".into()]
    } else {
        lines
    }
}

fn micros(sample: Sample) -> f64 {
    1e6 * sample.latency.as_secs_f64()
}

fn series(sizes: &[usize], mut transfer: impl FnMut(usize) -> Result<()>) -> Result<Vec<Sample>> {
    sizes
        .iter()
        .map(|&words| {
            Ok(Sample {
                bytes: 8 * words,
                latency: latency(|| transfer(words))?,
            })
        })
        .collect()
}

/// The best of a few batches: whatever else runs on the machine can only add time.
fn latency(mut transfer: impl FnMut() -> Result<()>) -> Result<Duration> {
    const BATCHES: usize = 5;
    const BATCH: Duration = Duration::from_micros(500);
    const BUDGET: Duration = Duration::from_millis(50);

    let mut batch = |count: u32| {
        let start = Instant::now();
        (0..count)
            .try_for_each(|_| transfer())
            .map(|()| start.elapsed())
    };
    let start = Instant::now();
    batch(1)?;
    let mut count = 1;
    let mut best = batch(count)?;
    while best < BATCH {
        count *= 2;
        best = batch(count)?;
    }
    for _ in (1..BATCHES).take_while(|_| start.elapsed() < BUDGET) {
        best = best.min(batch(count)?);
    }
    Ok(best / count)
}
