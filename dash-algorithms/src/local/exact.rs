//! Sums floats without rounding, as one long fixed-point number.
//!
//! Integer addition is associative, so the total cannot depend on how the terms were grouped.

use bytemuck::{Pod, Zeroable};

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

impl ExactSum {
    /// The sum of at most 2^40 terms.
    #[inline]
    pub(crate) fn of(terms: impl Iterator<Item = f64>) -> Self {
        let mut sum = Self::zeroed();
        let mut wide = [0i128; DIGITS];
        terms.for_each(|term| {
            let bits = term.to_bits();
            let exponent = (bits >> FRACTION_BITS) & NOT_FINITE;
            if exponent == NOT_FINITE {
                sum.not_finite += term;
                return;
            }
            let is_normal = u64::from(exponent != 0);
            let magnitude =
                (bits & ((1 << FRACTION_BITS) - 1) | is_normal << FRACTION_BITS).cast_signed();
            let sign = bits.cast_signed() >> 63;
            let shift = (exponent - is_normal) as usize;
            wide[shift / DIGIT_BITS] +=
                i128::from((magnitude ^ sign) - sign) * i128::from(1i64 << (shift % DIGIT_BITS));
        });
        sum.carry(|digit| wide[digit]);
        sum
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
