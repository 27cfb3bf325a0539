//! Reading a halo and its array by global index.

use std::array::from_fn;
use std::fmt;

use dash_algorithms::Element;

use super::Halo;
use crate::Border;
use crate::pattern::{flatten, is_within};

/// A unit's own cells and its freshly exchanged [`Halo`], by global index. See there for an
/// example.
pub struct HaloView<'a, T, const N: usize> {
    halo: &'a Halo<T, N>,
    own: &'a [T],
    /// The first index and the shape of this unit's cells, if they are one block. Otherwise the
    /// shape has a zero.
    first: [isize; N],
    shape: [usize; N],
}

impl<'a, T: Element, const N: usize> HaloView<'a, T, N> {
    pub(super) fn new(halo: &'a Halo<T, N>, own: &'a [T]) -> Self {
        let block = halo.margins.axes.each_ref().map(|own| {
            let first_run = own.axis.runs(own.part).next();
            first_run
                .filter(|run| run.len() == own.own_len())
                .unwrap_or_default()
        });
        Self {
            halo,
            own,
            first: block.each_ref().map(|run| run.start as isize),
            shape: block.map(|run| run.len()),
        }
    }
}

impl<T: Element, const N: usize> HaloView<'_, T, N> {
    /// The cell at `index`, which may lie beyond the array, or `None` if it is neither this unit's
    /// nor in its halo. Local.
    #[inline(always)]
    pub fn get(&self, index: [isize; N]) -> Option<T> {
        let places = from_fn(|axis| index[axis].wrapping_sub(self.first[axis]) as usize);
        if is_within(places, self.shape) {
            Some(self.own[flatten(places, self.shape)])
        } else {
            self.find(from_fn(|axis| index[axis]))
        }
    }

    #[inline(never)]
    fn find(&self, index: [isize; N]) -> Option<T> {
        let margins = &self.halo.margins;
        let mut places = [0; N];
        let mut offsets = [0; N];
        let mut ghost_axes = 0;
        for (n, own) in margins.axes.iter().enumerate() {
            let is_beyond = !(0..own.axis.len() as isize).contains(&index[n]);
            if is_beyond && matches!(margins.padding.borders[n].beyond(index[n]), Border::None) {
                return None;
            }
            let (place, offset) = own.find(index[n])?;
            places[n] = place;
            match offset {
                Some(offset) => offsets[n] = offset,
                None => ghost_axes += 1,
            }
        }
        match ghost_axes {
            0 => Some(self.own[flatten(offsets, self.halo.local_shape())]),
            2.. if !margins.padding.has_corners => None,
            _ => Some(self.halo.storage[flatten(places, margins.stored)]),
        }
    }
}

impl<T, const N: usize> fmt::Debug for HaloView<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HaloView").field(self.halo).finish()
    }
}
