//! Telling integers, and complex numbers of them, from other element types.

use std::any::TypeId;

use num_complex::Complex;

/// What an integer type is made of.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    /// Of the number, or of each part of a complex one.
    pub(super) bytes: usize,
    pub(super) is_signed: bool,
    pub(super) is_complex: bool,
}

impl Kind {
    /// An optimised build makes a constant of this. The tests of the size leave any other little to
    /// compare.
    #[inline(always)]
    pub(super) fn of<T: 'static>() -> Option<Self> {
        macro_rules! find {
            ($($integer:ty)*) => {$(
                let is_signed = <$integer>::MIN != 0;
                if const { size_of::<T>() == size_of::<$integer>() } && TypeId::of::<T>() == TypeId::of::<$integer>() {
                    return Some(Self { bytes: size_of::<$integer>(), is_signed, is_complex: false });
                }
                if const { size_of::<T>() == 2 * size_of::<$integer>() }
                    && TypeId::of::<T>() == TypeId::of::<Complex<$integer>>()
                {
                    return Some(Self { bytes: size_of::<$integer>(), is_signed, is_complex: true });
                }
            )*};
        }
        find!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
        None
    }

    fn bits(self) -> u32 {
        8 * self.bytes as u32
    }
}

/// Whether `T` is a primitive integer. Local.
#[inline]
pub fn is_integer<T: 'static>() -> bool {
    Kind::of::<T>().is_some_and(|kind| !kind.is_complex)
}

/// Whether `T` is a primitive integer or a `Complex` of one, and so can overflow. Local.
#[inline]
pub fn has_integers<T: 'static>() -> bool {
    Kind::of::<T>().is_some()
}

/// Whether sums and products whose magnitudes stay below 2^`bits` may be formed in `T` itself.
/// Local.
#[inline]
pub fn never_overflows<T: 'static>(bits: u32) -> bool {
    // A complex product subtracts, which can overflow unsigned parts of any size.
    Kind::of::<T>()
        .is_none_or(|kind| !kind.is_complex && bits <= kind.bits() - u32::from(kind.is_signed))
}

/// Whether the accumulator of `T` holds the sum of an element and another that is scaled by less
/// than 2^`bits`. Local.
#[inline]
pub fn can_be_exact<T: 'static>(bits: u32) -> bool {
    Kind::of::<T>().is_none_or(|kind| bits <= kind.bits() + 60)
}
