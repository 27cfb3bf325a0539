//! The primitive numbers.

use crate::ordered::Ordered;
use crate::range::Element;

/// A primitive integer, `f32` or `f64`. The trait is sealed.
pub trait Number: Element + Ordered + sealed::Sealed {}

mod sealed {
    pub trait Sealed: Sized {
        const IS_INTEGER: bool;
        /// `self + other`, wrapped if it does not fit, and whether it was.
        fn add_and_overflow(self, other: Self) -> (Self, bool);
        /// Whether `self - other` does not fit.
        fn sub_overflows(self, other: Self) -> bool;
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Number for $type {}

        impl sealed::Sealed for $type {
            const IS_INTEGER: bool = true;

            #[inline]
            fn add_and_overflow(self, other: Self) -> (Self, bool) {
                self.overflowing_add(other)
            }

            #[inline]
            fn sub_overflows(self, other: Self) -> bool {
                self.checked_sub(other).is_none()
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl Number for $type {}

        impl sealed::Sealed for $type {
            const IS_INTEGER: bool = false;

            #[inline]
            fn add_and_overflow(self, other: Self) -> (Self, bool) {
                (self + other, false)
            }

            #[inline]
            fn sub_overflows(self, _: Self) -> bool {
                false
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
floats!(f32 f64);
