//! A total order that covers floats.

use std::cmp::Reverse;

use crate::range::Private;

/// A type with a total order, for sorting and for extremes.
///
/// Floats are ordered `-inf < -0 < 0 < inf`, and all NaNs are equal, whatever their sign. As in
/// NumPy, a sort puts them last, also under [`Reverse`], and a NaN is both the least and the
/// greatest element.
///
/// Arrays and tuples are ordered lexicographically. Give your own element type a key to use it
/// without the `_by_key` forms:
///
/// ```
/// use dash::Ordered;
///
/// struct Particle {
///     energy: f64,
/// }
/// impl Ordered for Particle {
///     type Key = <f64 as Ordered>::Key;
///     fn key(&self) -> Self::Key {
///         self.energy.key()
///     }
/// }
/// assert!(Particle { energy: -0.0 }.key() < Particle { energy: 0.0 }.key());
/// ```
#[diagnostic::on_unimplemented(
    note = "use the `_by_key` form of the algorithm, or implement `Ordered` for `{Self}`"
)]
pub trait Ordered {
    /// What is compared: `Self`, another type's key, or a tuple or an array of keys. The keys of
    /// floats keep the rule for NaNs.
    type Key: Ordered + Ord + Copy + Send + Sync;

    /// This value's place in the order.
    fn key(&self) -> Self::Key;

    /// An integer that orders exactly as the key does, for radix sorts. A type has one for all
    /// values or for none.
    #[inline]
    fn radix(&self) -> Option<u64> {
        None
    }

    /// The key, with its NaNs at one end of the order.
    #[doc(hidden)]
    #[inline]
    fn key_with_nans(&self, end: End) -> Self::Key {
        self.key().move_nans(end)
    }

    /// Moves the NaNs of a value that is itself a key.
    #[doc(hidden)]
    #[inline]
    fn move_nans(self, _: End) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// The value or key with 0 in place of each -0.
    #[doc(hidden)]
    #[inline]
    fn merge_zeros(self, _: Private) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// Whether a value that is itself a key holds that of a float.
    #[doc(hidden)]
    #[inline]
    fn has_floats(&self, _: Private) -> bool {
        false
    }
}

/// An end of an order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    First,
    Last,
}

impl End {
    #[inline]
    fn opposite(self) -> Self {
        if self == End::First {
            End::Last
        } else {
            End::First
        }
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

/// The key of a float. The integer is signed, because AVX2 compares only those, and its two
/// extremes stand for NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FloatKey<T>(T);

macro_rules! float_key {
    ($($float:ty => $signed:ty),*) => {$(
        impl FloatKey<$signed> {
            #[inline]
            fn nan(end: End) -> Self {
                Self(if end == End::First { <$signed>::MIN } else { <$signed>::MAX })
            }
        }

        impl Ordered for FloatKey<$signed> {
            type Key = Self;

            #[inline]
            fn key(&self) -> Self {
                *self
            }

            #[inline]
            fn radix(&self) -> Option<u64> {
                self.0.radix()
            }

            #[inline]
            fn move_nans(self, end: End) -> Self {
                if self == Self::nan(end.opposite()) { Self::nan(end) } else { self }
            }

            #[inline]
            fn merge_zeros(self, _: Private) -> Self {
                // The key of -0 lies just below that of 0.
                if self.0 == -1 { Self(0) } else { self }
            }

            #[inline]
            fn has_floats(&self, _: Private) -> bool {
                true
            }
        }

        impl Ordered for $float {
            type Key = FloatKey<$signed>;

            #[inline]
            fn key(&self) -> Self::Key {
                self.key_with_nans(End::Last)
            }

            #[inline]
            fn radix(&self) -> Option<u64> {
                self.key().radix()
            }

            #[inline]
            fn key_with_nans(&self, end: End) -> Self::Key {
                let bits = self.to_bits().cast_signed();
                // The bits of a negative number rise as it falls, so all but its sign are inverted.
                let inverted = ((bits >> (<$signed>::BITS - 1)).cast_unsigned() >> 1).cast_signed();
                if self.is_nan() { Self::Key::nan(end) } else { FloatKey(bits ^ inverted) }
            }

            #[inline]
            fn merge_zeros(self, _: Private) -> Self {
                if self == 0.0 { 0.0 } else { self }
            }
        }
    )*};
}

float_key!(f32 => i32, f64 => i64);

impl<T: Ordered> Ordered for Reverse<T> {
    type Key = Reverse<T::Key>;

    #[inline]
    fn key(&self) -> Self::Key {
        Reverse(self.0.key_with_nans(End::First))
    }

    #[inline]
    fn radix(&self) -> Option<u64> {
        // Only in a key of one number does a NaN come after all else.
        self.0.key().radix()?;
        let radix = self.0.radix()?;
        let is_nan = self.0.key_with_nans(End::First) != self.0.key_with_nans(End::Last);
        Some(if is_nan { u64::MAX } else { !radix })
    }

    #[inline]
    fn move_nans(self, end: End) -> Self {
        Reverse(self.0.move_nans(end.opposite()))
    }

    #[inline]
    fn merge_zeros(self, _: Private) -> Self {
        Reverse(self.0.merge_zeros(Private))
    }

    #[inline]
    fn has_floats(&self, _: Private) -> bool {
        self.0.has_floats(Private)
    }
}

impl<T: Ordered, const N: usize> Ordered for [T; N] {
    type Key = [T::Key; N];

    #[inline]
    fn key(&self) -> Self::Key {
        std::array::from_fn(|n| self[n].key())
    }

    #[inline]
    fn move_nans(self, end: End) -> Self {
        self.map(|key| key.move_nans(end))
    }

    #[inline]
    fn merge_zeros(self, _: Private) -> Self {
        self.map(|key| key.merge_zeros(Private))
    }

    #[inline]
    fn has_floats(&self, _: Private) -> bool {
        self.iter().any(|key| key.has_floats(Private))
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

            #[inline]
            fn move_nans(self, end: End) -> Self {
                ($(self.$field.move_nans(end),)*)
            }

            #[inline]
            fn merge_zeros(self, _: Private) -> Self {
                ($(self.$field.merge_zeros(Private),)*)
            }

            #[inline]
            fn has_floats(&self, _: Private) -> bool {
                $(self.$field.has_floats(Private))||*
            }
        }
    };
}

tuple_key!(A 0, B 1);
tuple_key!(A 0, B 1, C 2);
tuple_key!(A 0, B 1, C 2, D 3);

/// The lesser of two, or the first of equals. A NaN wins, as in `min`.
#[inline(always)]
pub fn lesser<T: Ordered>(a: T, b: T) -> T {
    if b.key_with_nans(End::First) < a.key_with_nans(End::First) {
        b
    } else {
        a
    }
}

/// The greater of two, or the first of equals. A NaN wins, as in `max`.
#[inline(always)]
pub fn greater<T: Ordered>(a: T, b: T) -> T {
    if b.key_with_nans(End::Last) > a.key_with_nans(End::Last) {
        b
    } else {
        a
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use proptest::prelude::*;

    use super::*;

    /// Any bits, or one of the values at which orders go wrong.
    fn float() -> impl Strategy<Value = f64> {
        let special = vec![
            f64::NAN,
            -f64::NAN,
            f64::from_bits(u64::MAX),
            f64::INFINITY,
            f64::NEG_INFINITY,
            0.0,
            -0.0,
        ];
        prop_oneof![
            any::<u64>().prop_map(f64::from_bits),
            prop::sample::select(special)
        ]
    }

    /// `numbers` is the order of the two if neither is a NaN.
    fn with_nans_last(x: f64, y: f64, numbers: Ordering) -> Ordering {
        if x.is_nan() || y.is_nan() {
            x.is_nan().cmp(&y.is_nan())
        } else {
            numbers
        }
    }

    fn by_key_and_radix<T: Ordered>(x: T, y: T) -> [Ordering; 2] {
        [
            x.key().cmp(&y.key()),
            x.radix().unwrap().cmp(&y.radix().unwrap()),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keys_and_radixes_put_nans_last(x in float(), y in float(), a: i16, b: i16) {
            let rising = with_nans_last(x, y, x.total_cmp(&y));
            let falling = with_nans_last(x, y, y.total_cmp(&x));
            prop_assert_eq!(by_key_and_radix(x, y), [rising; 2]);
            prop_assert_eq!(by_key_and_radix(Reverse(x), Reverse(y)), [falling; 2]);
            prop_assert_eq!(by_key_and_radix(Reverse(Reverse(x)), Reverse(Reverse(y))), [rising; 2]);
            prop_assert_eq!(Reverse((a, [x])).key().cmp(&Reverse((a, [y])).key()), falling);

            let narrow = with_nans_last(x, y, (x as f32).total_cmp(&(y as f32)));
            prop_assert_eq!(by_key_and_radix(x as f32, y as f32), [narrow; 2]);
            prop_assert_eq!(by_key_and_radix(a, b), [a.cmp(&b); 2]);
            prop_assert_eq!(by_key_and_radix(Reverse(a), Reverse(b)), [b.cmp(&a); 2]);
        }
    }
}
