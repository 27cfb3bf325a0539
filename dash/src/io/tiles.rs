//! Cutting an array into boxes that fit a buffer.

/// A box of an array.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tile<const N: usize> {
    pub start: [usize; N],
    pub extent: [usize; N],
}

impl<const N: usize> Tile<N> {
    pub fn len(&self) -> usize {
        self.extent.iter().product()
    }

    /// The same box of the transposed array.
    pub fn reversed(self) -> Self {
        Self { start: reversed(self.start), extent: reversed(self.extent) }
    }

    /// The box as `(position, length)` runs of a row-major array of `shape`, in order, and as long as can be.
    pub fn runs(self, shape: [usize; N]) -> impl Iterator<Item = (usize, usize)> {
        let split = (0..N).rev().find(|&axis| self.extent[axis] != shape[axis]).unwrap_or(0);
        let len: usize = self.extent[split..].iter().product();
        (0..self.extent[..split].iter().product()).map(move |mut run: usize| {
            let (mut position, mut stride) = (0, 1);
            for axis in (0..N).rev() {
                let mut index = self.start[axis];
                if axis < split {
                    index += run % self.extent[axis];
                    run /= self.extent[axis];
                }
                position += index * stride;
                stride *= shape[axis];
            }
            (position, len)
        })
    }
}

pub(super) fn reversed<const N: usize>(mut axes: [usize; N]) -> [usize; N] {
    axes.reverse();
    axes
}

/// Equal tiles that cover an array, smaller at its far edges.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling<const N: usize> {
    shape: [usize; N],
    extent: [usize; N],
}

impl<const N: usize> Tiling<N> {
    /// Tiles of whole `grain`s with long rows, of at most `budget` elements unless one grain is larger.
    pub fn of_grains(shape: [usize; N], grain: [usize; N], budget: usize) -> Self {
        let mut tiling = Self { shape, extent: std::array::from_fn(|axis| grain[axis].min(shape[axis]).max(1)) };
        while tiling.grow((0..N).rev(), budget) {}
        tiling
    }

    /// Tiles that are long both in column-major and in row-major order, so that neither side of a transposition
    /// moves single elements.
    pub fn for_transposing(shape: [usize; N], budget: usize) -> Self {
        let mut tiling = Self { shape, extent: [1; N] };
        while tiling.grow(0..N, budget) | tiling.grow((0..N).rev(), budget) {}
        tiling
    }

    /// Doubles the first of `axes` that the tile does not span, if the budget allows.
    fn grow(&mut self, mut axes: impl Iterator<Item = usize>, budget: usize) -> bool {
        let Some(axis) = axes.find(|&axis| self.extent[axis] < self.shape[axis]) else { return false };
        let mut grown = self.extent;
        grown[axis] = (2 * grown[axis]).min(self.shape[axis]);
        let fits = grown.iter().product::<usize>() <= budget;
        if fits {
            self.extent = grown;
        }
        fits
    }

    /// The tiles that `unit` of `units` handles: neighbours in row-major order, so a blocked array's are mostly local.
    pub fn share(self, unit: usize, units: usize) -> impl Iterator<Item = Tile<N>> {
        let counts: [usize; N] = std::array::from_fn(|axis| self.shape[axis].div_ceil(self.extent[axis]));
        let total = if counts.contains(&0) { 0 } else { counts.iter().product() };
        (total * unit / units..total * (unit + 1) / units).map(move |mut number| {
            let mut tile = Tile { start: [0; N], extent: self.extent };
            for axis in (0..N).rev() {
                tile.start[axis] = number % counts[axis] * self.extent[axis];
                tile.extent[axis] = self.extent[axis].min(self.shape[axis] - tile.start[axis]);
                number /= counts[axis];
            }
            tile
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::array::uniform3;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn tiles_cover_each_element_once_within_the_budget(
            shape in uniform3(0..9usize), grain in uniform3(1..4usize), budget in 27..200usize, units in 1..6usize,
        ) {
            for tiling in [Tiling::of_grains(shape, grain, budget), Tiling::for_transposing(shape, budget)] {
                let mut positions = Vec::new();
                for tile in (0..units).flat_map(|unit| tiling.share(unit, units)) {
                    prop_assert!(tile.len() <= budget);
                    positions.extend(tile.runs(shape).flat_map(|(start, len)| start..start + len));
                }
                positions.sort_unstable();
                prop_assert!(positions.into_iter().eq(0..shape.iter().product()));
            }
        }
    }
}
