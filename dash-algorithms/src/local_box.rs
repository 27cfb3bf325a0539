//! A unit's elements of a range as a box of its storage, for loops that walk several axes.

use smallvec::SmallVec;

/// One value for each axis. The usual ranks need no allocation.
pub type PerAxis<T> = SmallVec<[T; 4]>;

/// One axis of a [`LocalBox`]. A *place* counts this unit's elements along it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LocalAxis {
    /// The number of places.
    pub len: usize,
    /// How far apart two places are in the storage.
    pub stride: usize,
    /// The array's own index at place 0.
    pub first: usize,
    /// How far the index rises from one place to the next.
    pub step: usize,
    /// The extra rise of the index after each block of a block-cyclic axis; 0 if there is none.
    pub gap: usize,
    /// With a gap: the places in a block, and how many the first one lacks.
    pub block: (usize, usize),
}

impl LocalAxis {
    /// The array's own index at `place`.
    #[inline]
    pub fn index(&self, place: usize) -> usize {
        let (block, skipped) = self.block;
        self.first
            + place * self.step
            + if self.gap == 0 {
                0
            } else {
                (place + skipped) / block * self.gap
            }
    }

    /// How many places have an index below `index`.
    #[inline]
    pub fn places_below(&self, index: usize) -> usize {
        let distance = index.saturating_sub(self.first);
        if self.gap == 0 {
            return distance.div_ceil(self.step).min(self.len);
        }
        let (block, skipped) = self.block;
        let cycle = block + self.gap;
        let from_block_start = distance + skipped;
        let places = from_block_start / cycle * block + (from_block_start % cycle).min(block);
        (places - skipped).min(self.len)
    }

    /// The indices from `place` on, without a division for each.
    #[inline]
    pub(crate) fn indices(self, place: usize) -> impl Iterator<Item = usize> {
        let (block, skipped) = self.block;
        let mut next = self.index(place);
        let mut left_in_block = match self.gap {
            0 => usize::MAX,
            _ => block - (place + skipped) % block,
        };
        std::iter::repeat_with(move || {
            let index = next;
            next = next.wrapping_add(self.step);
            left_in_block -= 1;
            if left_in_block == 0 {
                next = next.wrapping_add(self.gap);
                left_in_block = block;
            }
            index
        })
    }
}

/// A unit's elements of a range, as a strided box of its storage.
#[derive(Clone, Debug)]
pub struct LocalBox {
    /// The storage offset of the first element, if there is one.
    pub offset: usize,
    /// One for each axis of the range.
    pub axes: PerAxis<LocalAxis>,
}

/// The same without the indices, which is all that a loop over the elements needs.
#[derive(Clone, Debug)]
pub struct StridedBox {
    /// The storage offset of the first element, if there is one.
    pub offset: usize,
    /// The number of places along each axis.
    pub shape: PerAxis<usize>,
    /// How far apart two places are in the storage, along each axis.
    pub strides: PerAxis<usize>,
}

impl From<&LocalBox> for StridedBox {
    fn from(local: &LocalBox) -> Self {
        StridedBox {
            offset: local.offset,
            shape: local.axes.iter().map(|axis| axis.len).collect(),
            strides: local.axes.iter().map(|axis| axis.stride).collect(),
        }
    }
}
