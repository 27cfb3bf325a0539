//! Vector loops over integers.
//!
//! A sum or a dot product wraps in its lanes, and notes the magnitudes of its elements on the way.
//! If those show that nothing has wrapped, the result stands. The loops take bytes, so that they
//! are compiled once, here.

use bytemuck::cast_slice;

use super::kind::Kind;
use crate::local::simd::widest;
use crate::range::Element;

/// The most elements in one sum. So many 16-bit terms fit a 32-bit lane, and so many 51-bit terms a
/// 64-bit one.
pub(crate) const QUICK_LEN: usize = 1 << LEN_BITS;
const LEN_BITS: u32 = 12;

/// Evaluates `$body` with `$integer` as the type of a `$kind`, and `$lane` as the type in which it
/// is added.
macro_rules! by_kind {
    ($kind:expr, |$integer:ident, $lane:ident| $body:expr) => {
        by_kind!($kind, $integer, $lane, $body;
            i8 i32, i16 i64, i32 i64, i64 i64, i128 i64, u8 i32, u16 i64, u32 i64, u64 i64, u128 i64)
    };
    ($kind:expr, $integer:ident, $lane:ident, $body:expr; $($type:ident $lane_type:ident),*) => {
        $(if $kind.bytes == size_of::<$type>() && $kind.is_signed == ($type::MIN != 0) {
            type $integer = $type;
            #[allow(dead_code)]
            type $lane = $lane_type;
            widest(#[inline(always)] || $body)
        } else)* {
            unreachable!("every kind is listed")
        }
    };
}

/// The least `bits` for which a union of magnitudes is below 2^`bits`.
#[inline(always)]
fn bits_of(magnitudes: impl Into<u128>) -> u32 {
    u128::BITS - magnitudes.into().leading_zeros()
}

/// The sum of at most [`QUICK_LEN`] elements, unless they are too large for this loop, or complex.
#[allow(
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    reason = "the code serves all integer types"
)]
pub(super) fn sum(kind: Kind, elements: &[u8]) -> Option<i64> {
    if kind.is_complex {
        return None;
    }
    by_kind!(kind, |Integer, Lane| {
        let mut sum: Lane = 0;
        let mut magnitudes = 0;
        for &x in cast_slice::<u8, Integer>(elements) {
            sum = sum.wrapping_add(x as Lane);
            magnitudes |= x.abs_diff(0);
        }
        let is_exact =
            Integer::BITS + LEN_BITS < Lane::BITS || bits_of(magnitudes) + LEN_BITS < Lane::BITS;
        is_exact.then_some(i64::from(sum))
    })
}

/// As [`sum`], for the products of two equally long slices.
#[allow(
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    reason = "the code serves all integer types"
)]
pub(super) fn dot(kind: Kind, a: &[u8], b: &[u8]) -> Option<i64> {
    if kind.is_complex {
        return None;
    }
    by_kind!(kind, |Integer, Lane| {
        let mut sum: Lane = 0;
        let mut a_magnitudes = 0;
        let mut b_magnitudes = 0;
        for (&a, &b) in cast_slice::<u8, Integer>(a)
            .iter()
            .zip(cast_slice::<u8, Integer>(b))
        {
            sum = sum.wrapping_add((a as Lane).wrapping_mul(b as Lane));
            a_magnitudes |= a.abs_diff(0);
            b_magnitudes |= b.abs_diff(0);
        }
        let is_exact = 2 * Integer::BITS + LEN_BITS < Lane::BITS
            || bits_of(a_magnitudes) + bits_of(b_magnitudes) + LEN_BITS < Lane::BITS;
        is_exact.then_some(i64::from(sum))
    })
}

/// A number `bits` for which all magnitudes are below 2^`bits`. It is 0, at no cost, unless `T` has
/// integers. Local.
#[inline]
pub fn magnitude_bits<T: Element>(elements: &[T]) -> u32 {
    Kind::of::<T>().map_or(0, |kind| {
        bits_of_parts(kind, cast_slice(elements)) + u32::from(kind.is_complex)
    })
}

fn bits_of_parts(kind: Kind, parts: &[u8]) -> u32 {
    by_kind!(kind, |Integer, Lane| {
        let parts = cast_slice::<u8, Integer>(parts);
        bits_of(
            parts
                .iter()
                .fold(0, |magnitudes, x| magnitudes | x.abs_diff(0)),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A full slice of one value is the worst case for its number of bits.
    #[test]
    fn a_quick_result_is_exact_and_small_numbers_get_one() {
        macro_rules! check {
            ($($type:ty)*) => {$(
                let kind = Kind::of::<$type>().unwrap();
                for shift in 0..<$type>::BITS {
                    for value in [<$type>::MAX >> shift, <$type>::MIN >> shift] {
                        let elements = vec![value; QUICK_LEN];
                        let bytes = cast_slice(&elements);
                        let exact_sum = i128::from(value).checked_mul(QUICK_LEN as i128);
                        let exact_dot = exact_sum.and_then(|sum| sum.checked_mul(value.into()));
                        let bits = magnitude_bits(&elements);
                        assert_eq!(bits, value.abs_diff(0).checked_ilog2().map_or(0, |log| log + 1));
                        assert_eq!(sum(kind, bytes).map(i128::from), exact_sum.filter(|_| bits <= 51));
                        assert_eq!(dot(kind, bytes, bytes).map(i128::from), exact_dot.filter(|_| bits <= 25));
                    }
                }
            )*};
        }
        check!(i8 i16 i32 i64 i128 u8 u16 u32 u64);
    }
}
