//! Signed integers of several words.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};

/// An integer in two's complement, with the least significant word first. Its arithmetic wraps, so
/// give it enough.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Wide<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Wide<WORDS> {
    /// The value of a primitive integer with these native `bytes`.
    #[inline(always)]
    pub(super) fn from_bytes(bytes: &[u8], is_signed: bool) -> Self {
        let unused = 128 - 8 * bytes.len() as u32;
        let mut padded = [0; 16];
        padded[low_bytes(bytes.len())].copy_from_slice(bytes);
        let unsigned = u128::from_ne_bytes(padded);
        let signed = (unsigned << unused).cast_signed() >> unused;

        let low = if is_signed {
            signed.cast_unsigned()
        } else {
            unsigned
        };
        let sign = if is_signed { (signed >> 127) as u64 } else { 0 };
        let mut words = [sign; WORDS];
        words[0] = low as u64;
        words[1] = (low >> 64) as u64;
        Self(words)
    }

    /// Writes the value as a primitive integer of as many native `bytes`, and returns whether it
    /// fits.
    #[inline(always)]
    pub(super) fn to_bytes(self, bytes: &mut [u8], is_signed: bool) -> bool {
        let low = u128::from(self.0[1]) << 64 | u128::from(self.0[0]);
        bytes.copy_from_slice(&low.to_ne_bytes()[low_bytes(bytes.len())]);
        Self::from_bytes(bytes, is_signed) == self
    }

    #[inline(always)]
    fn add_with_carry(mut self, other: Self, mut carry: bool) -> Self {
        for place in 0..WORDS {
            let sum = u128::from(self.0[place]) + u128::from(other.0[place]) + u128::from(carry);
            self.0[place] = sum as u64;
            carry = sum >> 64 != 0;
        }
        self
    }
}

/// Where the `len` least significant bytes of a `u128` lie.
#[inline(always)]
fn low_bytes(len: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "little") {
        0..len
    } else {
        16 - len..16
    }
}

impl<const WORDS: usize> Add for Wide<WORDS> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.add_with_carry(other, false)
    }
}

impl<const WORDS: usize> Sub for Wide<WORDS> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.add_with_carry(Self(other.0.map(|word| !word)), true)
    }
}

impl<const WORDS: usize> Mul for Wide<WORDS> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut product = [0; WORDS];
        for i in 0..WORDS {
            let mut carry = 0;
            for j in 0..WORDS - i {
                let sum = u128::from(self.0[i]) * u128::from(other.0[j])
                    + u128::from(product[i + j])
                    + carry;
                product[i + j] = sum as u64;
                carry = sum >> 64;
            }
        }
        Self(product)
    }
}
