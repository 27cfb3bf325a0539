//! Integer arithmetic that is the same in every build profile.
//!
//! A partial sum may overflow though the whole does not, and which partial sums there are depends on the layout.
//! Wrapping makes that harmless. The public bounds only promise `+` and `*`, so integers are recognised by type.

use std::any::TypeId;
use std::ops::{Add, Mul};

use bytemuck::{Pod, cast};

/// Whether `T` is a primitive integer. Local.
#[inline]
pub fn is_integer<T: 'static>() -> bool {
    macro_rules! any_of {
        ($($integer:ty)*) => { $(TypeId::of::<T>() == TypeId::of::<$integer>())||* };
    }
    any_of!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize)
}

/// Calls `function::<T, W>(..)`, where `W` has the bits of `T` and wraps if `T` is an integer.
#[doc(hidden)]
#[macro_export]
macro_rules! with_wrapping {
    ($type:ty, $function:ident $arguments:tt) => {
        $crate::with_wrapping!($type, $function $arguments, u8 u16 u32 u64 u128)
    };
    ($type:ty, $function:ident $arguments:tt, $($unsigned:ty)*) => {
        $(if const { size_of::<$type>() == size_of::<$unsigned>() } && $crate::is_integer::<$type>() {
            $function::<$type, ::std::num::Wrapping<$unsigned>> $arguments
        } else)* {
            $function::<$type, $type> $arguments
        }
    };
}

/// `a + b`, which wraps if they are integers. Local.
#[inline(always)]
pub fn wrapping_add<T: Pod + Add<Output = T>>(a: T, b: T) -> T {
    #[inline(always)]
    fn add<T: Pod, W: Pod + Add<Output = W>>(a: T, b: T) -> T {
        cast(cast::<T, W>(a) + cast(b))
    }
    with_wrapping!(T, add(a, b))
}

/// `sum + a * b`, which wraps if they are integers. Local.
#[inline(always)]
pub fn wrapping_add_product<T: Pod + Add<Output = T> + Mul<Output = T>>(sum: T, a: T, b: T) -> T {
    #[inline(always)]
    fn multiply<T: Pod, W: Pod + Mul<Output = W>>(a: T, b: T) -> T {
        cast(cast::<T, W>(a) * cast(b))
    }
    wrapping_add(sum, with_wrapping!(T, multiply(a, b)))
}
