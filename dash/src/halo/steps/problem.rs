//! What a stencil's taps and borders mean for the cells of an array.

use std::array::from_fn;

use super::cuboid::Cuboid;
use crate::padded::taps::is_diagonal;
use crate::{Border, Pattern};

/// Further from the array than any ghost.
const FAR: isize = isize::MAX / 2;

pub(super) struct Problem<'a, T, const N: usize> {
    pub shape: [usize; N],
    pub borders: &'a [Border<T, N>; N],
    pub taps: &'a [[isize; N]],
    /// How far one step reaches.
    pub widths: [usize; N],
    pub has_corners: bool,
    /// The array, and its images along periodic axes.
    pub inside: Cuboid<N>,
    /// The cells of `inside` from which no tap crosses a `Border::None`.
    pub updated: Cuboid<N>,
}

impl<'a, T, const N: usize> Problem<'a, T, N> {
    pub fn new(shape: [usize; N], borders: &'a [Border<T, N>; N], taps: &'a [[isize; N]]) -> Self {
        let mut inside = Cuboid::of(shape.map(|extent| 0..extent));
        let mut updated = inside;
        let mut widths = [0; N];
        for axis in 0..N {
            let steps = taps.iter().map(|tap| tap[axis]);
            let lowest = steps.clone().fold(0, isize::min);
            let highest = steps.fold(0, isize::max);
            widths[axis] = highest.max(-lowest) as usize;
            let reach = [lowest, highest].map(isize::unsigned_abs);
            let centres = borders[axis].centres(shape[axis], reach);
            updated.start[axis] = centres.start as isize;
            updated.end[axis] = centres.end as isize;
            if borders[axis].is_periodic() {
                for cells in [&mut inside, &mut updated] {
                    cells.start[axis] = -FAR;
                    cells.end[axis] = FAR;
                }
            }
        }
        Problem {
            shape,
            borders,
            taps,
            widths,
            has_corners: taps.iter().any(|tap| is_diagonal(tap)),
            inside,
            updated,
        }
    }

    pub fn is_periodic(&self, axis: usize) -> bool {
        self.borders[axis].is_periodic()
    }

    /// The ghosts that `depth` steps need. An axis that no unit shares with another, or with
    /// itself, needs none.
    pub fn ghost_widths(&self, pattern: &Pattern<N>, depth: usize) -> [usize; N] {
        from_fn(|axis| {
            let is_shared = pattern.grid()[axis] > 1 || self.is_periodic(axis);
            if is_shared {
                depth * self.widths[axis]
            } else {
                0
            }
        })
    }

    /// The index inside the array that `index` stands for, or else `index` itself.
    #[inline]
    pub fn fold(&self, axis: usize, index: isize) -> isize {
        let folded = self.borders[axis].fold(index, self.shape[axis]);
        folded.map_or(index, |index| index as isize)
    }

    /// Cuts `cells` where a periodic axis wraps. Each piece comes with what to add to its indices to
    /// bring them into the array.
    pub fn unwrap(&self, cells: Cuboid<N>) -> Vec<(Cuboid<N>, [isize; N])> {
        let mut pieces = vec![(cells, [0; N])];
        for axis in (0..N).filter(|&axis| self.is_periodic(axis)) {
            let period = self.shape[axis] as isize;
            for (piece, mut folding) in std::mem::take(&mut pieces) {
                for start in [-period, 0, period] {
                    folding[axis] = -start;
                    pieces.push((piece.clipped(axis, start..start + period), folding));
                }
            }
        }
        pieces.retain(|(piece, _)| !piece.is_empty());
        pieces
    }
}
