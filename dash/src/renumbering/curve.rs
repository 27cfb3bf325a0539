//! Hilbert's curve, which visits the cells of a grid so that each is beside the last.

/// The curve through a cube.
pub(super) struct Curve<const N: usize> {
    lower: [f64; N],
    /// Half of the side, as the whole may overflow.
    half_side: f64,
}

impl<const N: usize> Curve<N> {
    /// For each axis.
    const BITS: u32 = if N == 1 { 63 } else { 64 / N as u32 };

    /// Through the least cube around a box. A cube keeps the pieces of a long mesh compact.
    pub fn around([lower, upper]: [[f64; N]; 2]) -> Self {
        const { assert!(N > 0 && N <= 64, "a curve has 1 to 64 axes") };
        let halves = (0..N).map(|axis| upper[axis] / 2.0 - lower[axis] / 2.0);
        Curve {
            lower,
            half_side: halves.fold(f64::MIN_POSITIVE, f64::max),
        }
    }

    /// How far along the curve `point` lies.
    pub fn key_of(&self, point: [f64; N]) -> u64 {
        let cells = 1u64 << Self::BITS;
        let cell = std::array::from_fn::<_, N, _>(|axis| {
            let fraction = (point[axis] / 2.0 - self.lower[axis] / 2.0) / self.half_side;
            ((fraction * cells as f64) as u64).min(cells - 1)
        });
        position_of(cell, Self::BITS)
    }
}

/// The number of a cell whose coordinates have so many `bits`, by Skilling's method.
fn position_of<const N: usize>(mut cell: [u64; N], bits: u32) -> u64 {
    // Undoes each level's reflection or exchange of axes in the levels below it.
    for level in (1..bits).rev() {
        let below = (1 << level) - 1;
        for axis in 0..N {
            if cell[axis] >> level & 1 == 1 {
                cell[0] ^= below;
            } else {
                let differing = (cell[0] ^ cell[axis]) & below;
                cell[0] ^= differing;
                cell[axis] ^= differing;
            }
        }
    }
    // The interleaved bits are now the position's Gray code.
    let mut position = 0;
    for level in (0..bits).rev() {
        for coordinate in cell {
            position = position << 1 | (coordinate >> level ^ position) & 1;
        }
    }
    position
}

#[cfg(test)]
mod tests {
    use super::position_of;
    use crate::pattern::indices;

    fn check<const N: usize>(bits: u32) {
        let key = |cell: &[usize; N]| position_of(cell.map(|it| it as u64), bits);
        let mut cells = Vec::from_iter(indices([1 << bits; N]));
        cells.sort_by_key(key);
        assert!(cells.iter().map(key).eq(0..cells.len() as u64));
        for pair in cells.windows(2) {
            let steps = (0..N).map(|axis| pair[0][axis].abs_diff(pair[1][axis]));
            assert_eq!(steps.sum::<usize>(), 1, "{pair:?}");
        }
    }

    #[test]
    fn each_cell_comes_once_and_beside_the_last() {
        check::<1>(5);
        check::<2>(4);
        check::<3>(3);
        check::<4>(2);
    }
}
