//! Orders of numbers in which a NaN's sign does not matter.

use crate::ordered::Ordered;
use crate::range::Element;

/// A primitive integer, `f32` or `f64`. The trait is sealed.
pub trait Number: Element + Ordered + sealed::Sealed {}

mod sealed {
    pub trait Sealed: Sized {
        /// For a NaN, the first and the last of all NaNs in the total order. Any other number gives itself twice.
        fn ends(self) -> [Self; 2];
    }
}

macro_rules! numbers {
    ($($type:ty)* => |$x:ident| $ends:expr) => {$(
        impl Number for $type {}

        impl sealed::Sealed for $type {
            #[inline]
            fn ends(self) -> [Self; 2] {
                let $x = self;
                $ends
            }
        }
    )*};
}

numbers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize => |x| [x, x]);
numbers!(f32 => |x| if x.is_nan() { [f32::from_bits(u32::MAX), f32::from_bits(u32::MAX >> 1)] } else { [x, x] });
numbers!(f64 => |x| if x.is_nan() { [f64::from_bits(u64::MAX), f64::from_bits(u64::MAX >> 1)] } else { [x, x] });

#[inline]
pub(crate) fn key_with_nan_first<T: Number>(number: &T) -> T::Key {
    number.ends()[0].key()
}

#[inline]
pub(crate) fn key_with_nan_last<T: Number>(number: &T) -> T::Key {
    number.ends()[1].key()
}

/// A key that puts every NaN, of either sign, after all numbers, as NumPy's sort does. Local.
///
/// The numbers keep the order of [`Ordered`], and the NaNs are equal to each other.
///
/// ```
/// use dash::NanLast;
///
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<f64>::new(ctx.team(), "a", 4)?;
///     dash::generate(ctx, &mut a, |i| [2.0, -f64::NAN, f64::INFINITY, 1.0][i])?;
///     assert_eq!(dash::min_element_by_key(ctx, &a, |&x| NanLast(x))?, Some((3, 1.0)));
///     dash::sort_by_key(ctx, &mut a, |&x| NanLast(x))?;
///     assert_eq!(format!("{:?}", a.to_vec(ctx)?), "[1.0, 2.0, inf, NaN]");
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct NanLast<T>(pub T);

impl<T: Number> Ordered for NanLast<T> {
    type Key = T::Key;

    #[inline]
    fn key(&self) -> T::Key {
        key_with_nan_last(&self.0)
    }

    #[inline]
    fn radix(&self) -> Option<u64> {
        self.0.ends()[1].radix()
    }
}
