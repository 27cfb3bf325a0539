//! Cutting an array into boxes that fit a buffer.

use std::ops::Range;

/// A box of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    pub start: Vec<usize>,
    pub extent: Vec<usize>,
}

impl Tile {
    pub fn whole(shape: &[usize]) -> Self {
        Self {
            start: vec![0; shape.len()],
            extent: shape.to_vec(),
        }
    }

    pub fn of(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let (start, extent) = ranges
            .into_iter()
            .map(|range| (range.start, range.len()))
            .unzip();
        Self { start, extent }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.start
            .iter()
            .zip(&self.extent)
            .map(|(&start, &len)| start..start + len)
    }

    pub fn len(&self) -> usize {
        if self.extent.contains(&0) {
            0
        } else {
            self.extent.iter().product()
        }
    }

    /// The same box of the transposed array.
    pub fn reversed(&self) -> Self {
        Self {
            start: reversed(&self.start),
            extent: reversed(&self.extent),
        }
    }

    /// The array's index of the box's element at the row-major `position`.
    pub fn index(&self, mut position: usize) -> Vec<usize> {
        let mut index = self.start.clone();
        for (index, extent) in index.iter_mut().zip(&self.extent).rev() {
            (*index, position) = (*index + position % extent, position / extent);
        }
        index
    }

    /// This box, which lies in `outer`, relative to the corner of `outer`. The result has the axes
    /// of `shape`, which is the extent of `outer` with axes of extent 1 added or removed.
    pub fn within(&self, outer: &Tile, shape: &[usize]) -> Self {
        let mut long = self
            .ranges()
            .zip(outer.ranges())
            .filter(|(_, outer)| outer.len() != 1);
        let mut next = || {
            long.next().map_or(0..1, |(own, outer)| {
                own.start - outer.start..own.end - outer.start
            })
        };
        Self::of(
            shape
                .iter()
                .map(|&extent| if extent == 1 { 0..1 } else { next() }),
        )
    }
}

pub(super) fn reversed(axes: &[usize]) -> Vec<usize> {
    axes.iter().rev().copied().collect()
}

/// Equal tiles that cover a box, smaller at its edges.
#[derive(Clone, Debug)]
pub(super) struct Tiling {
    /// `region`, extended so that it starts at a multiple of the grain.
    frame: Tile,
    region: Tile,
    extent: Vec<usize>,
}

impl Tiling {
    /// A `grain` is the shape of a box that must not be split, such as an HDF5 chunk. Tiles are
    /// made of whole grains, grow along the last axis first, and have at most `budget` elements
    /// unless one grain is larger.
    pub fn of_grains(region: &Tile, grain: &[usize], budget: usize) -> Self {
        let frame = Tile::of(
            region
                .ranges()
                .zip(grain)
                .map(|(it, &grain)| it.start - it.start % grain.max(1)..it.end),
        );
        let extent = frame
            .extent
            .iter()
            .zip(grain)
            .map(|(&extent, &grain)| grain.min(extent).max(1))
            .collect();
        let mut tiling = Self {
            frame,
            region: region.clone(),
            extent,
        };
        while tiling.grow((0..grain.len()).rev(), budget) {}
        tiling
    }

    /// Tiles that follow each other in row-major order.
    pub fn of_rows(region: &Tile, budget: usize) -> Self {
        Self::of_grains(region, &vec![1; region.extent.len()], budget)
    }

    /// Tiles that are long both in column-major and in row-major order, so that neither side of a
    /// transposition moves single elements.
    pub fn for_transposing(region: &Tile, budget: usize) -> Self {
        let mut tiling = Self::of_rows(region, 1);
        let axes = 0..region.extent.len();
        while tiling.grow(axes.clone(), budget) | tiling.grow(axes.clone().rev(), budget) {}
        tiling
    }

    /// Doubles the first of `axes` that the tile does not span, if the budget allows.
    fn grow(&mut self, mut axes: impl Iterator<Item = usize>, budget: usize) -> bool {
        let Some(axis) = axes.find(|&axis| self.extent[axis] < self.frame.extent[axis]) else {
            return false;
        };
        let mut grown = self.extent.clone();
        grown[axis] = grown[axis].saturating_mul(2).min(self.frame.extent[axis]);
        let fits = grown.iter().copied().fold(1, usize::saturating_mul) <= budget;
        if fits {
            self.extent = grown;
        }
        fits
    }

    /// The tiles that `unit` of `units` handles: neighbours in row-major order, so a blocked
    /// array's are mostly local.
    pub fn share(&self, unit: usize, units: usize) -> impl Iterator<Item = Tile> {
        let counts = self
            .frame
            .extent
            .iter()
            .zip(&self.extent)
            .map(|(all, one)| all.div_ceil(*one));
        let grid = Tile::whole(&Vec::from_iter(counts));
        let total = if self.region.len() == 0 {
            0
        } else {
            grid.len()
        };
        (total * unit / units..total * (unit + 1) / units).map(move |number| {
            Tile::of(
                grid.index(number)
                    .into_iter()
                    .zip(self.region.ranges())
                    .enumerate()
                    .map(|(axis, (n, region))| {
                        let start = self.frame.start[axis] + n * self.extent[axis];
                        start.max(region.start)
                            ..region.end.min(start.saturating_add(self.extent[axis]))
                    }),
            )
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
        fn tiles_cover_each_element_once_within_the_budget_and_split_no_grain(
            start in uniform3(0..7usize), shape in uniform3(0..9usize), grain in uniform3(1..4usize),
            budget in 27..200usize, units in 1..6usize,
        ) {
            let region = Tile { start: start.into(), extent: shape.into() };
            let indices = |tile: Tile| (0..tile.len()).map(move |position| tile.index(position));
            let of_grains = Tiling::of_grains(&region, &grain, budget);
            for tile in of_grains.share(0, 1) {
                prop_assert!((0..3).all(|n| tile.start[n] == start[n] || tile.start[n].is_multiple_of(grain[n])));
            }
            for tiling in [of_grains, Tiling::for_transposing(&region, budget)] {
                let tiles = Vec::from_iter((0..units).flat_map(|unit| tiling.share(unit, units)));
                prop_assert!(tiles.iter().all(|tile| (1..=budget).contains(&tile.len())));
                let mut covered = Vec::from_iter(tiles.into_iter().flat_map(indices));
                covered.sort_unstable();
                prop_assert!(covered.into_iter().eq(indices(region.clone())));
            }
            prop_assert!(Tiling::of_rows(&region, budget).share(0, 1).flat_map(indices).eq(indices(region.clone())));
        }
    }
}
