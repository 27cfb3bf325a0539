//! What a border's rule sees of the cells inside the array.

use std::fmt;

use super::margins::Margins;
use crate::pattern::flatten;

/// The cells near one ghost beyond the array, for the rule of a
/// [`Border::from_inside`](crate::Border::from_inside), which has an example. All methods are local.
pub struct Inside<'a, T, const N: usize> {
    pub(super) margins: &'a Margins<T, N>,
    pub(super) storage: &'a [T],
    /// The ghost's index, with no axis folded, and its offset in the storage.
    pub(super) index: [isize; N],
    pub(super) offset: usize,
}

impl<T: Copy, const N: usize> Inside<'_, T, N> {
    /// The cell that a [`Border::Mirror`](crate::Border::Mirror) would show. In a corner, the rules
    /// of later axes have been applied to it.
    pub fn mirror(&self) -> T {
        self.storage[self.offset]
    }

    /// The cell that lies so many `steps` from the ghost.
    ///
    /// There is none beyond a face that is not periodic, nor more than twice the ghosts' width
    /// away. Nor is there one outside this unit's cells and ghosts, as can happen along the face.
    pub fn get(&self, steps: [isize; N]) -> Option<T> {
        let Margins {
            axes,
            padding,
            stored,
            ..
        } = self.margins;
        let mut places = [0; N];
        let mut ghost_axes = 0;
        for (n, own) in axes.iter().enumerate() {
            if steps[n].unsigned_abs() > 2 * own.width {
                return None;
            }
            let index = self.index[n] + steps[n];
            if index as usize >= own.axis.len() && !padding.borders[n].is_periodic() {
                return None;
            }
            let (place, offset) = match own.own_len() {
                0 => (own.find_around_nothing(index)?, None),
                _ => own.find(index)?,
            };
            places[n] = place;
            ghost_axes += usize::from(offset.is_none());
        }
        (ghost_axes < 2 || padding.has_corners).then(|| self.storage[flatten(places, *stored)])
    }
}

impl<T, const N: usize> fmt::Debug for Inside<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inside").field(&self.index).finish()
    }
}
