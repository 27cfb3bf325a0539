//! The random number generator of the NAS Parallel Benchmarks: x(k) = 5^13 x(k-1) mod 2^46.

const MULTIPLIER: u64 = 5u64.pow(13);
const MODULUS: u64 = 1 << 46;

pub struct Random(u64);

impl Random {
    /// The stream from `seed`, with its first `skipped` draws left out.
    pub fn new(seed: u64, mut skipped: u64) -> Self {
        // 2^46 divides 2^64, so products may wrap.
        let (mut state, mut power) = (seed, MULTIPLIER);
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
