//! Division by a number known in advance, as one multiplication and a shift.

/// A divisor in `1..=2^63`, for dividends below `2^63` (Granlund and Montgomery's round-up method).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Divisor {
    value: usize,
    magic: u64,
    shift: u32,
}

impl Divisor {
    pub(super) fn new(value: usize) -> Self {
        let shift = value.next_power_of_two().trailing_zeros();
        Self {
            value,
            magic: (1u128 << (63 + shift)).div_ceil(value as u128) as u64,
            shift,
        }
    }

    #[inline]
    pub(super) fn get(self) -> usize {
        self.value
    }

    #[inline]
    pub(super) fn div_rem(self, n: usize) -> (usize, usize) {
        let high = ((u128::from((n as u64) << 1) * u128::from(self.magic)) >> 64) as u64;
        let quotient = (high >> self.shift) as usize;
        (quotient, n - quotient * self.value)
    }
}
