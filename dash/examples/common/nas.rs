//! The inputs of the NAS Parallel Benchmarks.

use std::collections::BTreeMap;

const MULTIPLIER: u64 = 5u64.pow(13);
const MODULUS: u64 = 1 << 46;

/// x(k) = 5^13 x(k-1) mod 2^46.
pub struct Random(u64);

impl Random {
    /// The stream from `seed`, with its first `skipped` draws left out.
    pub fn new(seed: u64, mut skipped: u64) -> Self {
        // 2^46 divides 2^64, so products may wrap.
        let mut state = seed;
        let mut power = MULTIPLIER;
        while skipped > 0 {
            if skipped % 2 == 1 {
                state = state.wrapping_mul(power);
            }
            power = power.wrapping_mul(power);
            skipped /= 2;
        }
        Self(state)
    }

    /// The next number, between 0 and 1.
    pub fn draw(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(MULTIPLIER) % MODULUS;
        self.0 as f64 / MODULUS as f64
    }
}

/// The terms that add up to CG's matrix of `n` rows, in those rows that are `wanted`.
pub fn cg_triplets(
    n: usize,
    nonzer: usize,
    shift: f64,
    wanted: impl Fn(usize) -> bool,
) -> Vec<(usize, usize, f64)> {
    let diagonal = (0..n).filter(|&i| wanted(i));
    let mut triplets = Vec::from_iter(diagonal.map(|i| (i, i, 0.1 - shift)));
    let mut random = Random::new(314_159_265, 1);
    for i in 0..n {
        let mut v = BTreeMap::new();
        while v.len() < nonzer {
            let value = random.draw();
            let position = (n.next_power_of_two() as f64 * random.draw()) as usize;
            if position < n {
                v.entry(position).or_insert(value);
            }
        }
        v.insert(i, 0.5);

        let weight = 0.1f64.powf(i as f64 / n as f64);
        for (&row, left) in v.iter().filter(|&(&row, _)| wanted(row)) {
            for (&column, right) in &v {
                triplets.push((row, column, weight * left * right));
            }
        }
    }
    triplets
}
