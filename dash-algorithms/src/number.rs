//! The primitive numbers.

use crate::ordered::Ordered;
use crate::range::Element;

/// A primitive integer, `f32` or `f64`. The trait is sealed.
pub trait Number: Element + Ordered + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Number for $type {}
        impl sealed::Sealed for $type {}
    )*};
}

numbers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64);
