//! Random numbers that depend on an element's index, and not on who draws them.

use std::convert::Infallible;

use rand_core::TryRng;
use rand_philox::philox4x32_10;

/// A stream of random numbers for one index, from the counter-based generator Philox4x32-10. All
/// methods are local.
///
/// Making one costs nothing, so each element or particle makes its own. A simulation then has the
/// same numbers on any number of units and threads, and in every release.
///
/// ```
/// let noise = [1, 3].map(|units| {
///     dash::run_in_process(units, |ctx| {
///         let mut a = dash::Matrix::<f64>::new(ctx.team(), "a", [4, 5])?;
///         dash::generate(ctx, &mut a, |[i, j]| {
///             dash::Random::new(42, 5 * i + j).normal()
///         })?;
///         a.to_vec(ctx)
///     })
/// });
/// assert_eq!(noise[0].clone()?[0], noise[1].clone()?[0]);
/// # dash::Result::Ok(())
/// ```
///
/// It is a generator for the crates `rand` 0.10 and `rand_distr` 0.6:
///
/// ```
/// use rand_distr::{Distribution, Poisson};
///
/// let arrivals = Poisson::new(4.0).unwrap();
/// let draw = |index| arrivals.sample(&mut dash::Random::new(42, index));
/// let mean = (0..10_000).map(draw).sum::<f64>() / 10_000.0;
/// assert!((mean - 4.0).abs() < 0.1);
/// ```
#[derive(Clone, Debug)]
pub struct Random {
    key: [u32; 2],
    /// The next block's number, the step, and the two halves of the index.
    counter: [u32; 4],
    /// How often the block's number has wrapped around.
    laps: u64,
    block: [u32; 4],
    /// How many words of `block` have been drawn.
    drawn: usize,
}

impl Random {
    /// The stream of `index` under `seed`. It is that of step 0. Local.
    #[inline]
    pub fn new(seed: u64, index: usize) -> Self {
        Self::at_step(seed, index, 0)
    }

    /// Another stream of `index` under `seed` for each time step. Local.
    #[inline]
    pub fn at_step(seed: u64, index: usize, step: u32) -> Self {
        let [low, high] = halves(index as u64);
        Random {
            key: halves(seed),
            counter: [0, step, low, high],
            laps: 0,
            block: [0; 4],
            drawn: 4,
        }
    }

    #[inline]
    fn next_block(&mut self) -> [u32; 4] {
        let mut block = philox4x32_10(self.counter, self.key);
        // Every other key and counter belongs to some other stream. So a later lap takes the blocks
        // of the first, and enciphers them once more under its own number.
        if self.laps > 0 {
            block = philox4x32_10(block, halves(self.laps));
        }
        self.counter[0] = self.counter[0].wrapping_add(1);
        if self.counter[0] == 0 {
            self.laps += 1;
        }
        block
    }

    #[inline]
    fn word(&mut self) -> u32 {
        if self.drawn >= self.block.len() {
            self.block = self.next_block();
            self.drawn = 0;
        }
        let word = self.block[self.drawn];
        self.drawn += 1;
        word
    }

    /// The next 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        let low = u64::from(self.word());
        let high = u64::from(self.word());
        high << 32 | low
    }

    /// The next number from 0 up to but not including 1, with 53 random bits.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The next number of the standard normal distribution. Its last bits are those of the system's
    /// `ln` and `cos`.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }
}

/// The lower half first.
#[inline]
fn halves(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

impl TryRng for Random {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.word())
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.bits())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(4) {
            chunk.copy_from_slice(&self.word().to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_of_zeros_is_the_published_one() {
        let mut zero = Random::new(0, 0);
        assert_eq!(
            [zero.bits(), zero.bits()],
            [0xe169_c58d_6627_e8d5, 0x9b00_dbd8_bc57_ac4c]
        );
    }

    #[test]
    fn the_trait_draws_from_the_same_stream() {
        use rand_core::Rng;
        let mut zero = Random::new(0, 0);
        let mut bytes = [0; 4];
        assert_eq!(zero.next_u32(), 0x6627_e8d5);
        zero.fill_bytes(&mut bytes);
        assert_eq!(u32::from_le_bytes(bytes), 0xe169_c58d);
        assert_eq!(zero.next_u64(), 0x9b00_dbd8_bc57_ac4c);
    }

    /// Users' results depend on where the seed, the index and the step go, so that must never
    /// change. The values come from Philox4x32-10 written out in Python, with the key
    /// `[seed, seed >> 32]` and the counter `[block, step, index, index >> 32]` in words of 32
    /// bits.
    #[test]
    fn a_stream_is_the_same_in_every_release() {
        let mut random = Random::at_step(0x0123_4567_89ab_cdef, 0x5_0000_0007, 1_234_567);
        let bits = [random.bits(), random.bits(), random.bits()];
        assert_eq!(
            bits,
            [
                0x2bef_c61f_cf02_9fa8,
                0x151b_1316_cb98_6232,
                0x6aee_8d9e_c242_4d02
            ]
        );
        assert_eq!(random.uniform(), 0.4948182833846957);
        assert!((random.normal() - 0.8678728865856755).abs() < 1e-14);
    }

    #[test]
    fn a_long_stream_runs_into_no_other() {
        let mut long = Random::new(0, 3);
        long.counter[0] = u32::MAX;
        let last_of_first_lap = philox4x32_10([u32::MAX, 0, 3, 0], [0, 0]);
        assert_eq!([(); 4].map(|()| long.word()), last_of_first_lap);
        let next = long.bits();
        for (seed, index, step) in [(0, 3, 0), (0, 3, 1), (0, 4, 0), (1, 3, 0)] {
            assert_ne!(next, Random::at_step(seed, index, step).bits());
        }
    }

    #[test]
    fn streams_differ_and_have_the_right_moments() {
        let first = |seed, index, step| Random::at_step(seed, index, step).bits();
        assert!(
            [first(1, 0, 0), first(0, 1, 0), first(0, 0, 0)]
                .iter()
                .all(|&other| other != first(0, 0, 1))
        );
        let mean = |draw: fn(Random) -> f64| {
            (0..100_000)
                .map(|index| draw(Random::new(7, index)))
                .sum::<f64>()
                / 1e5
        };
        assert!(
            (mean(|mut it| it.uniform()) - 0.5).abs() < 0.005
                && mean(|mut it| it.normal()).abs() < 0.015
        );
        assert!((mean(|mut it| it.normal().powi(2)) - 1.0).abs() < 0.02);
    }
}
