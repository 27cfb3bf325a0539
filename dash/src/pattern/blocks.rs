//! The short way to locate an index, for the commonest pattern: one axis, with one block of one
//! length for each unit.

use super::Pattern;

/// Small enough for a loop to keep in registers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Blocks {
    /// 0 if the pattern is of another kind.
    len: usize,
    block: usize,
    /// 2^64 / `block`, rounded up. Its error is below `block`, so quotients are exact while
    /// `len * block` fits 64 bits.
    inverse: u64,
}

impl Blocks {
    #[inline]
    pub(crate) fn of<const N: usize>(pattern: &Pattern<N>) -> Self {
        let (len, block) = (pattern.len(), pattern.axes()[0].only_block());
        match block.filter(|&block| N == 1 && block > 1 && len.checked_mul(block).is_some()) {
            Some(block) => Self {
                len,
                block,
                inverse: u64::MAX / block as u64 + 1,
            },
            None => Self::default(),
        }
    }

    /// The unit and the offset. `None` leaves the index to [`Pattern::locate`].
    #[inline(always)]
    pub(crate) fn locate<const N: usize>(self, index: [usize; N]) -> Option<(usize, usize)> {
        (N == 1 && index[0] < self.len).then(|| self.divide(index[0]))
    }

    #[inline(always)]
    pub(crate) fn is_usable(self) -> bool {
        self.len > 0
    }

    /// The unit and the offset of an index that is known to be in range.
    #[inline(always)]
    pub(crate) fn divide(self, index: usize) -> (usize, usize) {
        let unit = ((index as u128 * u128::from(self.inverse)) >> 64) as usize;
        (unit, index - unit * self.block)
    }
}

#[cfg(test)]
#[test]
fn blocks_agree_with_the_pattern_at_every_border() {
    let mut located = 0;
    // The short way takes the first of these, and just fails to take the second.
    let around_the_limit = [(135_818_000_001, 1000), (135_819_000_001, 1000)];
    for (len, units) in [
        (2, 1),
        (7, 3),
        (1 << 20, 4),
        (1 << 32, 2),
        (3 << 32, 7),
        (1 << 50, 3),
    ]
    .into_iter()
    .chain(around_the_limit)
    {
        let pattern = Pattern::new([len], super::Distribution::Blocked, units).unwrap();
        let borders = (0..=units)
            .map(|unit| unit * len.div_ceil(units))
            .chain([len]);
        for index in borders.flat_map(|border| [border.saturating_sub(1), border]) {
            let short = Blocks::of(&pattern).locate([index]);
            assert!(
                short.is_none() || short == pattern.locate([index]),
                "{index} of {len} on {units}"
            );
            located += usize::from(short.is_some());
        }
    }
    assert!(located > 2000);
}
