//! The cells of a tile that no step computes: those that a `Border::None` leaves out, and those
//! beyond the array.

use std::array::from_fn;

use super::cuboid::{Cuboid, Placement, for_each_row};
use super::problem::Problem;
use crate::Border;
use crate::padded::Rule;

/// Cells beyond one face of the array along `axis`, and inside it along all earlier axes.
#[derive(Clone, Copy)]
pub(super) struct Beyond<const N: usize> {
    pub cells: Cuboid<N>,
    pub axis: usize,
}

impl<T: Copy, const N: usize> Problem<'_, T, N> {
    /// The cells of `region` that keep their values.
    pub fn frozen_in(&self, region: Cuboid<N>) -> Vec<Cuboid<N>> {
        let mut rest = region.within(self.inside);
        let mut strips = Vec::new();
        for axis in 0..N {
            let updated = self.updated.range(axis);
            strips.push(rest.clipped(axis, isize::MIN..updated.start));
            strips.push(rest.clipped(axis, updated.end.max(updated.start)..isize::MAX));
            rest = rest.clipped(axis, updated);
        }
        strips.retain(|strip| !strip.is_empty());
        strips
    }

    /// The cells of `region` beyond the array that a tap can reach. The last axis comes first, so
    /// that a mirror finds the corners that it copies.
    pub fn beyond_in(&self, region: Cuboid<N>) -> Vec<Beyond<N>> {
        let mut reached = region.within(self.inside);
        let mut strips = Vec::new();
        for axis in (0..N).rev() {
            if self.is_periodic(axis) {
                continue;
            }
            let extent = self.shape[axis] as isize;
            let width = self.widths[axis] as isize;
            let open_faces = self.borders[axis].open_faces();
            let [before, after] = open_faces.map(|is_open| if is_open { 0 } else { width });
            let mut wider = reached;
            wider.start[axis] = region.start[axis].max(-before);
            wider.end[axis] = region.end[axis].min(extent + after);
            for side in [-before..0, extent..extent + after] {
                let cells = wider.clipped(axis, side);
                strips.push(Beyond { cells, axis });
            }
            if self.has_corners {
                reached = wider;
            }
        }
        strips.retain(|strip| !strip.cells.is_empty());
        strips
    }

    /// A mirror copies from the same storage, under the same placement.
    #[inline]
    pub fn fill(&self, Beyond { cells, axis }: Beyond<N>, storage: &mut [T], place: Placement<N>) {
        let face = self.borders[axis].beyond(cells.start[axis]);
        let row = cells.range(N - 1);
        for_each_row(cells, |mut index| {
            for last in row.clone() {
                index[N - 1] = last;
                let folded = || -> [isize; N] { from_fn(|n| self.fold(n, index[n])) };
                let mirror = || {
                    let mut image = index;
                    image[axis] = self.fold(axis, index[axis]);
                    storage[place.offset_of(image)]
                };
                storage[place.offset_of(index)] = match face {
                    Border::Fixed(value) => *value,
                    Border::Computed(value) => value(folded()),
                    Border::Reflected(Rule::OfMirror(rule)) if self.has_original(folded()) => {
                        let mut ghost = folded();
                        ghost[axis] = index[axis];
                        rule(ghost, mirror())
                    }
                    _ => mirror(),
                };
            }
        });
    }

    /// Whether a `folded` index lies in the array. If not, it is a corner whose value a fixed or
    /// computed face gives, and no rule applies.
    fn has_original(&self, folded: [isize; N]) -> bool {
        (0..N).all(|axis| (0..self.shape[axis] as isize).contains(&folded[axis]))
    }
}

/// Copies `cells` between two storages.
#[inline]
pub(super) fn copy_cells<T: Copy, const N: usize>(
    cells: Cuboid<N>,
    (source, from): (&[T], Placement<N>),
    (target, to): (&mut [T], Placement<N>),
) {
    let len = cells.extent(N - 1);
    for_each_row(cells, |first| {
        let values = &source[from.offset_of(first)..][..len];
        match (values, &mut target[to.offset_of(first)..][..len]) {
            ([value], [cell]) => *cell = *value,
            (values, row) => row.copy_from_slice(values),
        }
    });
}
