//! EP of the NAS Parallel Benchmarks: sums of Gaussian pairs, checked against the published ones.
//!
//! `npb_ep [S|W|A]`

mod common;

use std::time::Instant;

use common::nas::Random;
use common::{Args, verify};
use dash::{Array, Policy, Result};

/// The logarithm of the number of pairs, and the published sx, sy and count.
const CLASSES: [(u32, [f64; 3]); 3] = [
    (24, [-3247.83465203474, -6958.407078382297, 13_176_389.0]),
    (25, [-2863.319731645753, -6320.053679109499, 26_354_769.0]),
    (28, [-4295.875165629892, -15807.32573678431, 210_832_767.0]),
];
const BATCH: usize = 1 << 10;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let (log_pairs, published) = Args::new("npb_ep [S|W|A]")?.class(CLASSES)?;
        // Few elements, but much work in each.
        ctx.set_policy(Policy::Parallel);

        let start = Instant::now();
        let mut tallies = Array::new(ctx.team(), "tallies", (1 << log_pairs) / BATCH)?;
        dash::generate(ctx, &mut tallies, tally)?;
        let [sx, sy, pairs] = dash::reduce(ctx, &tallies, [0.0; 3], |a, b| {
            [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
        })?;

        if ctx.team().unit() == 0 {
            println!(
                "sx {sx:.15e}\nsy {sy:.15e}\npairs {pairs}\nseconds {:.4}",
                start.elapsed().as_secs_f64()
            );
        }
        let is_close = |ours: f64, theirs: f64| (ours / theirs - 1.0).abs() <= 1e-8;
        let matches =
            is_close(sx, published[0]) && is_close(sy, published[1]) && pairs == published[2];
        verify(matches, &format!("sx, sy and pairs are {published:?}"))
    })
}

/// The sums and the count of one batch's Gaussian pairs.
fn tally(batch: usize) -> [f64; 3] {
    let mut random = Random::new(271_828_183, (2 * BATCH * batch) as u64);
    let [mut sx, mut sy, mut pairs] = [0.0; 3];
    for _ in 0..BATCH {
        let x = 2.0 * random.draw() - 1.0;
        let y = 2.0 * random.draw() - 1.0;
        let t = x * x + y * y;
        if t <= 1.0 {
            let scale = (-2.0 * t.ln() / t).sqrt();
            sx += x * scale;
            sy += y * scale;
            pairs += 1.0;
        }
    }
    [sx, sy, pairs]
}
