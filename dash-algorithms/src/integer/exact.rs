//! The accumulator of integers.

use std::marker::PhantomData;
use std::ops::{Add, Mul};

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, cast_slice};
use num_traits::Zero;

use super::kind::Kind;
use super::wide::Wide;
use super::{Accumulator, kernels};
use crate::range::Element;

/// A sum or a product of integers `T`, in `WORDS` words. It has two `PARTS` if `T` is complex, and
/// else one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Exact<T, const WORDS: usize, const PARTS: usize>([Wide<WORDS>; PARTS], PhantomData<T>);

impl<T: Element, const WORDS: usize, const PARTS: usize> Exact<T, WORDS, PARTS> {
    #[inline(always)]
    fn kind() -> Kind {
        Kind::of::<T>().expect("only integers are summed exactly")
    }

    fn real(value: i64) -> Self {
        let mut exact = Self::zeroed();
        exact.0[0] = Wide::from_bytes(bytes_of(&value), true);
        exact
    }
}

impl<T: Element, const WORDS: usize, const PARTS: usize> From<T> for Exact<T, WORDS, PARTS> {
    #[inline(always)]
    fn from(value: T) -> Self {
        let Kind {
            bytes, is_signed, ..
        } = Self::kind();
        let mut exact = Self::zeroed();
        for (part, bytes) in exact.0.iter_mut().zip(bytes_of(&value).chunks_exact(bytes)) {
            *part = Wide::from_bytes(bytes, is_signed);
        }
        exact
    }
}

impl<T: Element, const WORDS: usize, const PARTS: usize> Accumulator<T> for Exact<T, WORDS, PARTS> {
    const IS_WIDE: bool = true;

    #[inline(always)]
    fn narrow(&self) -> Option<T> {
        let Kind {
            bytes, is_signed, ..
        } = Self::kind();
        let mut value = T::zeroed();
        let mut parts = self
            .0
            .iter()
            .zip(bytes_of_mut(&mut value).chunks_exact_mut(bytes));
        let fits = parts.all(|(part, bytes)| part.to_bytes(bytes, is_signed));
        fits.then_some(value)
    }

    fn quick_sum(elements: &[T]) -> Option<Self> {
        kernels::sum(Self::kind(), cast_slice(elements)).map(Self::real)
    }

    fn quick_dot(a: &[T], b: &[T]) -> Option<Self> {
        kernels::dot(Self::kind(), cast_slice(a), cast_slice(b)).map(Self::real)
    }
}

impl<T, const WORDS: usize, const PARTS: usize> Add for Exact<T, WORDS, PARTS> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for (part, other) in self.0.iter_mut().zip(other.0) {
            *part = *part + other;
        }
        self
    }
}

impl<T, const WORDS: usize, const PARTS: usize> Mul for Exact<T, WORDS, PARTS> {
    type Output = Self;

    #[inline(always)]
    fn mul(mut self, other: Self) -> Self {
        match (&mut self.0[..], &other.0[..]) {
            ([a], &[b]) => *a = *a * b,
            ([a_re, a_im], &[b_re, b_im]) => {
                (*a_re, *a_im) = (*a_re * b_re - *a_im * b_im, *a_re * b_im + *a_im * b_re)
            }
            _ => unreachable!("a number is real or complex"),
        }
        self
    }
}

impl<T: Element, const WORDS: usize, const PARTS: usize> Zero for Exact<T, WORDS, PARTS> {
    #[inline(always)]
    fn zero() -> Self {
        Self::zeroed()
    }

    fn is_zero(&self) -> bool {
        self.0 == Self::zeroed().0
    }
}

#[cfg(test)]
mod tests {
    use num_complex::Complex;
    use proptest::prelude::*;

    use super::*;
    use crate::with_accumulator;

    fn dot_in<T: Element, W: Accumulator<T> + Zero + Mul<Output = W>>(
        pairs: &[(T, T)],
    ) -> Option<T> {
        pairs
            .iter()
            .fold(W::zero(), |sum, &(a, b)| sum + W::from(a) * W::from(b))
            .narrow()
    }

    fn dot<T: Element + Zero + Mul<Output = T>>(pairs: &[(T, T)]) -> Option<T> {
        with_accumulator!(T, dot_in(pairs))
    }

    #[test]
    fn the_largest_products_cancel() {
        assert_eq!(
            dot(&[(i128::MIN, i128::MAX), (i128::MAX, i128::MAX), (1, 0)]),
            Some(-i128::MAX)
        );
        let huge = [(i64::MIN, i64::MIN); 4];
        assert_eq!(dot(&huge), None, "it is 2^128");
        assert_eq!(
            dot(&[
                &huge[..],
                &[(i64::MIN, i64::MAX); 4],
                &[(i64::MIN, 4), (3, 5)]
            ]
            .concat()),
            Some(15)
        );
        assert_eq!(dot(&[(u128::MAX, 1)]), Some(u128::MAX));
        assert_eq!(dot(&[(u128::MAX, u128::MAX)]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(3), ..Default::default() })]

        /// Shifting by a random count gives numbers of all sizes, so that some results fit and some
        /// do not.
        #[test]
        fn results_are_those_of_checked_arithmetic(bits: [u128; 3], shifts: [u32; 3]) {
            macro_rules! check {
                ($($type:ty)*) => {$(
                    let [a, b, c] = [0, 1, 2].map(|n| (bits[n] as $type) >> (shifts[n] % <$type>::BITS));
                    prop_assert_eq!(dot(&[(a, b)]), a.checked_mul(b));
                    prop_assert_eq!(dot(&[(a, 1), (1, c)]), a.checked_add(c));
                )*};
            }
            check!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
        }

        #[test]
        fn complex_products_are_exact_or_none(a in [-20i8..20, -20i8..20], b in [-20i8..20, -20i8..20]) {
            let wide = |[re, im]: [i8; 2]| Complex::<i128>::new(re.into(), im.into());
            let exact = wide(a) * wide(b);
            let expected = i8::try_from(exact.re).and_then(|re| Ok(Complex::new(re, i8::try_from(exact.im)?)));
            prop_assert_eq!(dot(&[(Complex::new(a[0], a[1]), Complex::new(b[0], b[1]))]), expected.ok());
            prop_assert_eq!(dot(&[(wide(a), wide(b))]), Some(exact));
        }
    }
}
