//! Sums floats without rounding, as one long fixed-point number.
//!
//! Integer addition is associative, so the total cannot depend on how the terms were grouped.

use bytemuck::{Pod, Zeroable};

use super::simd::{prefetch_all, widest};

const DIGIT_BITS: usize = 32;
/// A finite `f64` has its bits between 2^-1074 and 2^1023; a count of terms adds at most 64 more.
const DIGITS: usize = (2098 + 64) / DIGIT_BITS + 2;
const FRACTION_BITS: usize = 52;
const NOT_FINITE: u64 = 0x7ff;

/// A multiple of 2^-1074, in digits of 32 bits that have room to put off carries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ExactSum {
    digits: [i64; DIGITS],
    /// The sum of the infinities and NaNs, which is associative but for a NaN's bits.
    not_finite: f64,
}

/// What to do with the bits that an `f64` cannot hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    NearestEven,
    /// Sets the last bit if any was lost, so that a second rounding, to `f32`, is still correct.
    Odd,
}

/// The terms that are split at a time. They stay in the first cache meanwhile.
const BLOCK: usize = 256;
/// After so many of its terms, as many of the next block are prefetched. A longer burst of loads
/// would hold up the additions.
const TERMS_PER_PREFETCH: usize = 64;
/// A shorter block is added term by term.
const SHORTEST_BLOCK: usize = 16;
/// What is left after so many passes is spread too widely for further ones.
const MOST_PASSES: usize = 4;
/// How far below one anchor the next lies.
const ANCHOR_BITS: u64 = FRACTION_BITS as u64 - 1;

/// Takes at most 2^40 terms.
pub(crate) struct ExactAdder {
    /// As an [`ExactSum`]'s digits, with no carry made.
    wide: [i128; DIGITS],
    not_finite: f64,
    block: [f64; BLOCK],
}

impl ExactAdder {
    pub(crate) fn new() -> Self {
        ExactAdder {
            wide: [0; DIGITS],
            not_finite: 0.0,
            block: [0.0; BLOCK],
        }
    }

    pub(crate) fn total(&self) -> ExactSum {
        let mut sum = ExactSum::zeroed();
        sum.carry(|digit| self.wide[digit]);
        sum.not_finite = self.not_finite;
        sum
    }

    /// Adds the `term` of each pair of elements. The slices are equally long.
    #[inline]
    pub(crate) fn add_all<T: Copy>(&mut self, a: &[T], b: &[T], term: impl Fn(T, T) -> f64) {
        if a.len() < SHORTEST_BLOCK {
            return a.iter().zip(b).for_each(|(&a, &b)| self.add(term(a, b)));
        }
        widest(
            #[inline(always)]
            || {
                for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
                    // The upper halves of the bits order the magnitudes well enough.
                    let mut largest = 0;
                    for ((slot, &a), &b) in self.block.iter_mut().zip(a).zip(b) {
                        *slot = term(a, b);
                        largest = largest.max((slot.to_bits() >> 32) as i32 & i32::MAX);
                    }
                    self.add_block(
                        a.len(),
                        largest as u64 >> (FRACTION_BITS - 32),
                        #[inline(always)]
                        |first| {
                            for terms in [a, b] {
                                let next = terms.as_ptr().wrapping_add(BLOCK + first);
                                prefetch_all(next, TERMS_PER_PREFETCH);
                            }
                        },
                    );
                }
            },
        );
    }

    /// Adds the first `len` terms of the block, none of whose exponent fields exceeds `largest`.
    /// `load_ahead` hears of the terms that it comes to.
    ///
    /// Adding a term to an *anchor*, a float several times as large, rounds the term to a
    /// multiple of the anchor's last bit. That multiple can be read from the sum's bits and added up
    /// as an integer, and what the rounding has left is again exact. So each anchor takes some fifty
    /// bits off every term, with nothing but vector additions.
    #[inline(always)]
    fn add_block(&mut self, len: usize, largest: u64, load_ahead: impl Fn(usize)) {
        let mut exponent = largest + 2;
        for _ in 0..MOST_PASSES {
            if exponent >= NOT_FINITE - 1 {
                break;
            }
            // The lowest anchor of all takes every bit that a float can have.
            exponent = exponent.max(ANCHOR_BITS + 1);
            let exponents = [exponent, exponent - ANCHOR_BITS];
            // Half-way between two powers of two, so that the sums keep their exponent.
            let [upper, lower] =
                exponents.map(|exponent| f64::from_bits((2 * exponent + 1) << (FRACTION_BITS - 1)));
            let mut upper_bits = 0u64;
            let mut lower_bits = 0u64;
            let mut rest_bits = 0;
            for (number, terms) in self.block[..len].chunks_mut(TERMS_PER_PREFETCH).enumerate() {
                load_ahead(number * TERMS_PER_PREFETCH);
                for term in terms {
                    let upper_sum = *term + upper;
                    let rest = *term - (upper_sum - upper);
                    let lower_sum = rest + lower;
                    *term = rest - (lower_sum - lower);
                    upper_bits = upper_bits.wrapping_add(upper_sum.to_bits());
                    lower_bits = lower_bits.wrapping_add(lower_sum.to_bits());
                    rest_bits |= term.to_bits();
                }
            }
            let multiples = |bits: u64, anchor: f64| {
                bits.wrapping_sub(anchor.to_bits().wrapping_mul(len as u64))
                    .cast_signed()
            };
            self.add_multiple(multiples(upper_bits, upper), exponents[0] - 1);
            self.add_multiple(multiples(lower_bits, lower), exponents[1] - 1);
            let has_only_zeros = rest_bits << 1 == 0;
            if has_only_zeros {
                return;
            }
            exponent = exponent.saturating_sub(2 * ANCHOR_BITS);
        }
        for place in 0..len {
            self.add(self.block[place]);
        }
    }

    #[inline(always)]
    fn add(&mut self, term: f64) {
        let bits = term.to_bits();
        let exponent = (bits >> FRACTION_BITS) & NOT_FINITE;
        if exponent == NOT_FINITE {
            self.not_finite += term;
            return;
        }
        let is_normal = u64::from(exponent != 0);
        let magnitude =
            (bits & ((1 << FRACTION_BITS) - 1) | is_normal << FRACTION_BITS).cast_signed();
        let sign = bits.cast_signed() >> 63;
        self.add_multiple((magnitude ^ sign) - sign, exponent - is_normal);
    }

    /// Adds `count` times 2^(`shift` - 1074).
    #[inline(always)]
    fn add_multiple(&mut self, count: i64, shift: u64) {
        let shift = shift as usize;
        self.wide[shift / DIGIT_BITS] +=
            i128::from(count) * i128::from(1i64 << (shift % DIGIT_BITS));
    }
}

impl ExactSum {
    #[cfg(test)]
    fn of(terms: impl Iterator<Item = f64>) -> Self {
        let terms = Vec::from_iter(terms);
        let mut adder = ExactAdder::new();
        adder.add_all(&terms, &terms, |term, _| term);
        adder.total()
    }

    pub(crate) fn join(mut self, other: Self) -> Self {
        let ours = self.digits;
        self.carry(|digit| i128::from(ours[digit] + other.digits[digit]));
        self.not_finite += other.not_finite;
        self
    }

    /// Sets the digits to `wide` with all carries made. Only the last digit keeps a sign.
    fn carry(&mut self, wide: impl Fn(usize) -> i128) {
        let mut carry = 0;
        for digit in 0..DIGITS {
            carry += wide(digit);
            self.digits[digit] = if digit + 1 < DIGITS {
                i64::from(carry as u32)
            } else {
                carry as i64
            };
            carry >>= DIGIT_BITS;
        }
    }

    pub(crate) fn round(mut self, rounding: Rounding) -> f64 {
        if self.not_finite != 0.0 {
            return if self.not_finite.is_nan() {
                f64::NAN
            } else {
                self.not_finite
            };
        }
        let signed = self.digits;
        let is_negative = signed[DIGITS - 1] < 0;
        if is_negative {
            self.carry(|digit| -i128::from(signed[digit]));
        }
        let Some(top) = self.digits.iter().rposition(|&digit| digit != 0) else {
            return 0.0;
        };
        let bit = |n: usize| (self.digits[n / DIGIT_BITS] >> (n % DIGIT_BITS)).cast_unsigned() & 1;
        let highest = top * DIGIT_BITS + self.digits[top].ilog2() as usize;
        let lost = highest.saturating_sub(FRACTION_BITS);
        let kept = (lost..=highest).rev().fold(0, |kept, n| kept << 1 | bit(n));
        let half = lost.checked_sub(1).map_or(0, bit);
        let below_half = (0..lost.saturating_sub(1)).fold(0, |any, n| any | bit(n));
        let rounded = match rounding {
            Rounding::NearestEven => kept + (half & (below_half | kept & 1)),
            Rounding::Odd => kept | half | below_half,
        };
        // The leading bit of the significand adds 1 to the exponent field, and a carry out of it
        // adds another.
        let magnitude = f64::from_bits(
            (((lost as u64) << FRACTION_BITS) + rounded).min(f64::INFINITY.to_bits()),
        );
        if is_negative { -magnitude } else { magnitude }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sum(terms: &[f64]) -> f64 {
        ExactSum::of(terms.iter().copied()).round(Rounding::NearestEven)
    }

    #[test]
    fn extremes_neither_overflow_nor_vanish() {
        assert_eq!(
            sum(&[f64::MAX, f64::MAX, 5e-324, -f64::MAX, -f64::MAX]),
            5e-324
        );
        assert_eq!(sum(&[-f64::MAX, -f64::MAX]), f64::NEG_INFINITY);
        assert_eq!(sum(&[1.0, f64::INFINITY]), f64::INFINITY);
        assert_eq!(
            sum(&[f64::NEG_INFINITY, f64::INFINITY]).to_bits(),
            f64::NAN.to_bits()
        );
        assert_eq!(sum(&[]), 0.0);
    }

    #[test]
    fn rounding_to_f32_happens_once() {
        let just_above_a_tie = [1.0, 0.5f64.powi(24), 0.5f64.powi(100)];
        assert_eq!(
            ExactSum::of(just_above_a_tie.into_iter()).round(Rounding::Odd) as f32,
            1.0 + f32::EPSILON
        );
    }

    #[test]
    fn blocks_give_the_digits_of_single_terms() {
        let mut random = fastrand::Rng::with_seed(5);
        for len in (0..40).chain(BLOCK - 9..BLOCK + 9).chain([3 * BLOCK + 1]) {
            for (spread, skipped) in [0, 1, 40, 60, 250, 2047].into_iter().zip(0..) {
                let lowest = [0, 50, 1000, 2046][len % 4].min(2047 - spread);
                let mut draw = || {
                    let fraction =
                        [0, 1, 1 << 51, (1 << 52) - 1, random.u64(..1 << 52)][random.usize(..5)];
                    let sign = u64::from(random.bool()) << 63;
                    f64::from_bits(sign | random.u64(lowest..=lowest + spread) << 52 | fraction)
                };
                let terms = Vec::from_iter((0..skipped + len).map(|_| draw()));
                let terms = &terms[skipped..];
                let mut singly = ExactAdder::new();
                terms.iter().for_each(|&term| singly.add(term));
                let (expected, total) = (singly.total(), ExactSum::of(terms.iter().copied()));
                assert_eq!(
                    total.digits, expected.digits,
                    "{len} terms over {spread} binades"
                );
                assert_eq!(
                    total.round(Rounding::Odd).to_bits(),
                    expected.round(Rounding::Odd).to_bits()
                );
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn two_terms_round_as_the_cpu_does(a: u64, distance in 0u64..1 << 58, negate: bool) {
            let (a, b) = (f64::from_bits(a), f64::from_bits(a.wrapping_add(distance) ^ u64::from(negate) << 63));
            prop_assume!(!(a + b).is_nan());
            prop_assert_eq!(sum(&[a, b]), a + b);
        }

        #[test]
        fn any_grouping_gives_the_rounded_integer_sum(terms in prop::collection::vec((any::<i32>(), 0..80), 1..60)) {
            let exact: i128 = terms.iter().map(|&(m, e)| i128::from(m) << e).sum();
            let floats: Vec<f64> = terms.iter().map(|&(m, e)| f64::from(m) * 2f64.powi(e)).collect();
            let (left, right) = floats.split_at(floats.len() / 2);
            let joined = ExactSum::of(right.iter().copied()).join(ExactSum::of(left.iter().copied()));
            prop_assert_eq!(joined.round(Rounding::NearestEven), exact as f64);
            prop_assert_eq!(joined.round(Rounding::Odd) as f32, exact as f32);
        }
    }
}
