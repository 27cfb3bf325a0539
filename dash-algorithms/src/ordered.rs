//! A total order that covers floats.

use std::cmp::Reverse;

/// A type with a total order, for sorting and for extremes.
///
/// Floats are ordered as by [`f64::total_cmp`]: `-NaN < -inf < -0 < 0 < inf < NaN`. The sign of a computed NaN
/// depends on the CPU, so it may land at either end; [`NanLast`](crate::NanLast) puts them all at one.
///
/// Arrays and tuples are ordered lexicographically. Give your own element type a key to use it without the `_by_key`
/// forms:
///
/// ```
/// use dash::Ordered;
///
/// struct Particle { energy: f64 }
/// impl Ordered for Particle {
///     type Key = <f64 as Ordered>::Key;
///     fn key(&self) -> Self::Key { self.energy.key() }
/// }
/// assert!(Particle { energy: -0.0 }.key() < Particle { energy: 0.0 }.key());
/// ```
#[diagnostic::on_unimplemented(note = "use the `_by_key` form of the algorithm, or implement `Ordered` for `{Self}`")]
pub trait Ordered {
    /// What is compared.
    type Key: Ord + Copy + Send + Sync;

    /// This value's place in the order.
    fn key(&self) -> Self::Key;

    /// An integer that orders exactly as the key does, for radix sorts. A type has one for all values or for none.
    #[inline]
    fn radix(&self) -> Option<u64> {
        None
    }
}

macro_rules! own_key {
    ($($type:ty),* => |$x:ident| $radix:expr) => {$(
        impl Ordered for $type {
            type Key = Self;

            #[inline]
            fn key(&self) -> Self {
                *self
            }

            #[inline]
            fn radix(&self) -> Option<u64> {
                let $x = *self;
                $radix
            }
        }
    )*};
}

own_key!(bool, char, u8, u16, u32, u64, usize => |x| Some(x as u64));
own_key!(i8, i16, i32 => |x| Some(x.abs_diff(Self::MIN).into()));
own_key!(i64 => |x| Some(x.abs_diff(Self::MIN)));
own_key!(isize => |x| (x as i64).radix());
own_key!(u128, i128 => |_x| None);

macro_rules! float_key {
    ($($float:ty => $signed:ty),*) => {$(
        impl Ordered for $float {
            // Signed, because AVX2 compares only signed integers.
            type Key = $signed;

            #[inline]
            fn key(&self) -> $signed {
                let bits = self.to_bits().cast_signed();
                bits ^ ((bits >> (<$signed>::BITS - 1)).cast_unsigned() >> 1).cast_signed()
            }

            #[inline]
            fn radix(&self) -> Option<u64> {
                self.key().radix()
            }
        }
    )*};
}

float_key!(f32 => i32, f64 => i64);

impl<T: Ordered> Ordered for Reverse<T> {
    type Key = Reverse<T::Key>;

    #[inline]
    fn key(&self) -> Self::Key {
        Reverse(self.0.key())
    }

    #[inline]
    fn radix(&self) -> Option<u64> {
        self.0.radix().map(|radix| !radix)
    }
}

impl<T: Ordered, const N: usize> Ordered for [T; N] {
    type Key = [T::Key; N];

    #[inline]
    fn key(&self) -> Self::Key {
        std::array::from_fn(|n| self[n].key())
    }
}

macro_rules! tuple_key {
    ($($name:ident $field:tt),*) => {
        impl<$($name: Ordered),*> Ordered for ($($name,)*) {
            type Key = ($($name::Key,)*);

            #[inline]
            fn key(&self) -> Self::Key {
                ($(self.$field.key(),)*)
            }
        }
    };
}

tuple_key!(A 0, B 1);
tuple_key!(A 0, B 1, C 2);
tuple_key!(A 0, B 1, C 2, D 3);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keys_and_radixes_follow_the_total_order(a: u64, b: u64) {
            let (x, y) = (f64::from_bits(a), f64::from_bits(b));
            prop_assert_eq!(x.key().cmp(&y.key()), x.total_cmp(&y));
            prop_assert_eq!(x.radix().cmp(&y.radix()), x.total_cmp(&y));
            prop_assert_eq!(Reverse(x).radix().cmp(&Reverse(y).radix()), y.total_cmp(&x));
            let (x, y) = (f32::from_bits(a as u32), f32::from_bits(b as u32));
            prop_assert_eq!(x.radix().cmp(&y.radix()), x.total_cmp(&y));
            prop_assert_eq!((a as i16).radix().cmp(&(b as i16).radix()), (a as i16).cmp(&(b as i16)));
        }
    }
}
