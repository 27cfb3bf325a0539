//! Sums and products of integers that are exact or an error, in every build profile.
//!
//! A partial sum may overflow though the whole does not, and which partial sums there are depends
//! on the layout. So a loop that adds is written once, for elements `T` and an [`Accumulator`] `W`.
//! For integers `W` is so wide that no partial sum overflows, and only the result must fit `T`. For
//! any other type `W` is `T`.
//!
//! The public bounds only promise `+` and `*`, so integers are recognised by type.

mod exact;
mod kernels;
mod kind;
mod sums;
mod wide;

use std::any::type_name;
use std::fmt::Display;

use dart::{Error, ErrorKind};

pub use self::exact::Exact;
pub(crate) use self::kernels::QUICK_LEN;
pub use self::kernels::magnitude_bits;
pub use self::kind::{can_be_exact, has_integers, is_integer, never_overflows};
pub use self::sums::Sums;
use crate::range::Element;

/// The type in which sums and products of `T` are formed.
pub trait Accumulator<T>: Element + From<T> {
    /// Whether this is another type than `T`.
    const IS_WIDE: bool;

    /// The value as a `T`, if it fits.
    fn narrow(&self) -> Option<T>;

    /// The sum of up to `QUICK_LEN` elements, if a vector loop can give it exactly.
    fn quick_sum(_: &[T]) -> Option<Self> {
        None
    }

    /// As [`Self::quick_sum`], for the products of two equally long slices.
    fn quick_dot(_: &[T], _: &[T]) -> Option<Self> {
        None
    }
}

impl<T: Element> Accumulator<T> for T {
    const IS_WIDE: bool = false;

    #[inline(always)]
    fn narrow(&self) -> Option<T> {
        Some(*self)
    }
}

/// Calls `function::<T, W>(..)`, where `W` is the [`Accumulator`] of `T`. Any further generic
/// arguments follow those.
///
/// An [`Exact`] has room for 2^63 products. The tests of the size keep the arms of other sizes from
/// being compiled.
#[doc(hidden)]
#[macro_export]
macro_rules! with_accumulator {
    ($type:ty, $function:ident $(::<$($more:ident),*>)? ($($argument:expr),*)) => {
        if const { size_of::<$type>() <= 4 } && $crate::internal::is_integer::<$type>() {
            $function::<$type, $crate::internal::Exact<$type, 2, 1> $($(, $more)*)?>($($argument),*)
        } else if const { size_of::<$type>() == 8 } && $crate::internal::is_integer::<$type>() {
            $function::<$type, $crate::internal::Exact<$type, 3, 1> $($(, $more)*)?>($($argument),*)
        } else if const { size_of::<$type>() == 16 } && $crate::internal::is_integer::<$type>() {
            $function::<$type, $crate::internal::Exact<$type, 5, 1> $($(, $more)*)?>($($argument),*)
        } else if const { size_of::<$type>() <= 16 } && $crate::internal::has_integers::<$type>() {
            $function::<$type, $crate::internal::Exact<$type, 3, 2> $($(, $more)*)?>($($argument),*)
        } else if const { size_of::<$type>() == 32 } && $crate::internal::has_integers::<$type>() {
            $function::<$type, $crate::internal::Exact<$type, 5, 2> $($(, $more)*)?>($($argument),*)
        } else {
            $function::<$type, $type $($(, $more)*)?>($($argument),*)
        }
    };
}

/// The error for a `result`, such as "array \"a\": the sum", that does not fit `T`. Local.
#[cold]
pub fn overflow<T>(result: impl Display) -> Error {
    let message = format!(
        "{result} does not fit `{}`. Use a wider element type, or wrap around on purpose with \
         `std::num::Wrapping`.",
        type_name::<T>()
    );
    Error::new(ErrorKind::Overflow, message)
}
