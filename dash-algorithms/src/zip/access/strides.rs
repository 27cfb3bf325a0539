//! Where an operand's places lie in its storage.

use crate::local_box::{PerAxis, StridedBox};

/// A box of some storage, in which the offsets rise in row-major order. So no two places share an
/// element, and no element lies between those of a patch that does not belong to it.
pub(super) struct Strides {
    offset: usize,
    pub shape: PerAxis<usize>,
    strides: PerAxis<usize>,
}

impl Strides {
    /// # Panics
    /// Unless the box has a stride for each axis and, moved by each of `shifts`, lies within `len`
    /// elements.
    #[inline]
    pub fn new(
        StridedBox {
            offset,
            shape,
            strides,
        }: StridedBox,
        len: usize,
        shifts: &[isize],
    ) -> Self {
        assert_eq!(shape.len(), strides.len(), "each axis needs one stride");
        let strides = Strides {
            offset,
            shape,
            strides,
        };
        let last = strides.last_offset();
        let fits = |&shift: &isize| {
            let first = strides.offset.checked_add_signed(shift);
            first.is_some()
                && last
                    .and_then(|last| last.checked_add_signed(shift))
                    .is_some_and(|last| last < len)
        };
        assert!(
            strides.shape.contains(&0) || shifts.iter().all(fits),
            "a layout exceeds its storage"
        );
        strides
    }

    /// `None` if there is no element, or the offsets do not rise.
    fn last_offset(&self) -> Option<usize> {
        let mut extent = 0usize;
        for (&len, &stride) in self.shape.iter().zip(&self.strides).rev() {
            if len > 1 && stride <= extent {
                return None;
            }
            extent = extent.checked_add(len.checked_sub(1)?.checked_mul(stride)?)?;
        }
        self.offset.checked_add(extent)
    }

    pub fn runs_on(&self, axis: usize) -> bool {
        let follows = |axis: usize| self.strides[axis - 1] == self.strides[axis] * self.shape[axis];
        (axis + 1..self.shape.len()).all(follows)
    }

    /// How far apart two neighbours in a row are.
    #[inline(always)]
    pub fn step(&self) -> usize {
        self.strides[self.strides.len() - 1]
    }

    /// How far apart two rows are.
    #[inline(always)]
    pub fn row_step(&self) -> usize {
        match self.strides[..] {
            [.., step, _] => step,
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn offset_of(&self, places: &[usize]) -> usize {
        // This runs for each operand of each patch, so the usual ranks get no loop.
        let distance = match (places, &self.strides[..]) {
            ([i], [a]) => i * a,
            ([i, j], [a, b]) => i * a + j * b,
            ([i, j, k], [a, b, c]) => i * a + j * b + k * c,
            (places, strides) => places
                .iter()
                .zip(strides)
                .map(|(place, stride)| place * stride)
                .sum(),
        };
        self.offset + distance
    }

    pub fn contains(&self, places: &[usize]) -> bool {
        places.len() == self.shape.len()
            && places
                .iter()
                .zip(&self.shape)
                .all(|(place, len)| place < len)
    }
}

#[cfg(test)]
#[test]
#[should_panic(expected = "each axis needs one stride")]
fn a_box_with_a_stride_too_many_is_refused() {
    let local = StridedBox {
        offset: 0,
        shape: PerAxis::from_slice(&[4]),
        strides: PerAxis::from_slice(&[1, 1000]),
    };
    Strides::new(local, 4, &[0]);
}
