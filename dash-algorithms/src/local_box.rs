//! A unit's elements of a range as a box of its storage, for loops that walk several axes.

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

    /// How many places from `place` on have indices that rise by the step alone.
    #[inline]
    pub(crate) fn run(&self, place: usize) -> usize {
        let (block, skipped) = self.block;
        (self.len - place).min(if self.gap == 0 {
            usize::MAX
        } else {
            block - (place + skipped) % block
        })
    }

    /// The indices from `place` on, without a division for each.
    #[inline]
    pub(crate) fn indices(self, place: usize) -> impl Iterator<Item = usize> {
        let (block, skipped) = self.block;
        let (mut index, mut left) = (
            self.index(place),
            if self.gap == 0 {
                0
            } else {
                block - (place + skipped) % block
            },
        );
        std::iter::repeat_with(move || {
            left = left.wrapping_sub(1);
            let rise = if left == 0 {
                self.step + self.gap
            } else {
                self.step
            };
            left = if left == 0 { block } else { left };
            index = index.wrapping_add(rise);
            index.wrapping_sub(rise)
        })
    }
}

/// A unit's elements of a range, as a strided box of its storage.
#[derive(Clone, Debug)]
pub struct LocalBox {
    /// The storage offset of the first element, if there is one.
    pub offset: usize,
    /// One for each axis of the range.
    pub axes: Vec<LocalAxis>,
}

impl LocalBox {
    /// Fills `indices` with those of the elements from `rank` on, one number for each axis.
    #[inline]
    pub(crate) fn fill_indices<const N: usize>(&self, mut rank: usize, indices: &mut [[usize; N]]) {
        let axes: &[LocalAxis; N] = self.axes[..]
            .try_into()
            .expect("an index has a number for each axis");
        let mut places = [0; N];
        for axis in (0..N).rev() {
            (rank, places[axis]) = (rank / axes[axis].len, rank % axes[axis].len);
        }
        let (mut index, last) = (
            std::array::from_fn(|axis| axes[axis].index(places[axis])),
            axes[N - 1],
        );
        // With short rows, it is faster to go down each column in turn for as long as the other
        // axes stand still.
        if N > 1
            && last.len * 4 <= indices.len()
            && places[N - 1] + indices.len() <= (axes[N - 2].len - places[N - 2]) * last.len
        {
            for (start, column) in (places[N - 1]..places[N - 1] + last.len).enumerate() {
                index[N - 1] = last.index(column % last.len);
                let rows = axes[N - 2].indices(places[N - 2] + column / last.len);
                for (slot, row) in indices[start..].iter_mut().step_by(last.len).zip(rows) {
                    *slot = index;
                    slot[N - 2] = row;
                }
            }
            return;
        }
        let (mut rest, mut along) = (indices, last.indices(places[N - 1]));
        while !rest.is_empty() {
            let row = rest
                .split_off_mut(..rest.len().min(last.len - places[N - 1]))
                .expect("measured");
            for (slot, last) in row.iter_mut().zip(&mut along) {
                *slot = index;
                slot[N - 1] = last;
            }
            (places[N - 1], along) = (0, last.indices(0));
            for axis in (0..N - 1).rev() {
                places[axis] = if places[axis] + 1 < axes[axis].len {
                    places[axis] + 1
                } else {
                    0
                };
                index[axis] = axes[axis].index(places[axis]);
                if places[axis] > 0 {
                    break;
                }
            }
        }
    }
}
