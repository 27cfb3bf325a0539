//! A box of some storage, and copies between it and a dense buffer. Elements are just bytes here.

use std::ops::Range;

use super::tiles::Tile;

/// A box of elements in some storage. The methods' `elements` ranges number them in row-major
/// order.
#[derive(Clone, Debug)]
pub(super) struct Strided {
    offset: usize,
    /// The length and the stride of each axis. Axes that follow each other without a gap are one.
    /// There is at least one.
    axes: Vec<(usize, usize)>,
}

impl Strided {
    pub fn new(offset: usize, axes: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut joined = Vec::<(usize, usize)>::new();
        for (len, stride) in axes.into_iter().filter(|&(len, _)| len != 1) {
            match joined.last_mut() {
                Some(outer) if outer.1 == len * stride => *outer = (outer.0 * len, stride),
                _ => joined.push((len, stride)),
            }
        }
        Self {
            offset,
            axes: if joined.is_empty() {
                vec![(1, 1)]
            } else {
                joined
            },
        }
    }

    /// A `tile` of a row-major array of `shape`.
    pub fn of_tile(tile: &Tile, shape: &[usize]) -> Self {
        Self::of_tile_with(tile, &dense_strides(shape), 0)
    }

    /// A `tile` of an array that starts at `offset`.
    pub fn of_tile_with(tile: &Tile, strides: &[usize], offset: usize) -> Self {
        let corner: usize = tile
            .start
            .iter()
            .zip(strides)
            .map(|(start, stride)| start * stride)
            .sum();
        Self::new(
            offset + corner,
            tile.extent.iter().copied().zip(strides.iter().copied()),
        )
    }

    fn step(&self) -> usize {
        self.axes[self.axes.len() - 1].1
    }

    /// The first offset and the length of each row that `elements` touch.
    fn rows(&self, mut elements: Range<usize>) -> impl Iterator<Item = (usize, usize)> + Clone {
        std::iter::from_fn(move || {
            let mut rest = (!elements.is_empty()).then_some(elements.start)?;
            let mut offset = self.offset;
            for &(len, stride) in self.axes.iter().rev() {
                (rest, offset) = (rest / len, offset + rest % len * stride);
            }
            let row_len = self.axes[self.axes.len() - 1].0;
            let len = (row_len - elements.start % row_len).min(elements.len());
            elements.start += len;
            Some((offset, len))
        })
    }

    /// The offsets of `elements`, in ranges without gaps.
    pub fn runs(&self, elements: Range<usize>) -> impl Iterator<Item = Range<usize>> + Clone {
        let step = self.step();
        self.rows(elements).flat_map(move |(offset, len)| {
            let (count, len) = if step == 1 { (1, len) } else { (len, 1) };
            (0..count).map(move |n| offset + n * step..offset + n * step + len)
        })
    }

    /// The bytes of `elements`, if they have no gap.
    pub fn span(&self, elements: Range<usize>, element_bytes: usize) -> Option<Range<usize>> {
        let run = self.runs(elements.clone()).next().unwrap_or_default();
        (run.len() == elements.len()).then_some(run.start * element_bytes..run.end * element_bytes)
    }

    /// Appends `elements` to `dense`.
    pub fn pack(
        &self,
        elements: Range<usize>,
        element_bytes: usize,
        storage: &[u8],
        dense: &mut Vec<u8>,
    ) {
        dense.reserve(elements.len() * element_bytes);
        for (offset, len) in self.rows(elements) {
            let row = &storage[offset * element_bytes..];
            let start = dense.len();
            if self.step() == 1 {
                dense.extend_from_slice(&row[..len * element_bytes]);
            } else {
                dense.resize(start + len * element_bytes, 0);
                copy_with_steps(
                    len,
                    element_bytes,
                    (row, self.step()),
                    (&mut dense[start..], 1),
                );
            }
        }
    }

    /// Sets `elements` from `dense`.
    pub fn unpack(
        &self,
        elements: Range<usize>,
        element_bytes: usize,
        mut dense: &[u8],
        storage: &mut [u8],
    ) {
        for (offset, len) in self.rows(elements) {
            let row = &mut storage[offset * element_bytes..];
            let from = dense.split_off(..len * element_bytes);
            let from = from.expect("`dense` holds the elements");
            match self.step() {
                1 => row[..from.len()].copy_from_slice(from),
                step => copy_with_steps(len, element_bytes, (from, 1), (row, step)),
            }
        }
    }
}

/// The strides of a row-major array.
pub(super) fn dense_strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len())
        .map(|axis| shape[axis..].iter().copied().fold(1, usize::saturating_mul))
        .collect()
}

fn copy_with_steps(len: usize, element_bytes: usize, from: (&[u8], usize), to: (&mut [u8], usize)) {
    #[inline(always)]
    fn copy(
        len: usize,
        bytes: usize,
        (from, from_step): (&[u8], usize),
        (to, to_step): (&mut [u8], usize),
    ) {
        for n in 0..len {
            to[n * to_step * bytes..][..bytes]
                .copy_from_slice(&from[n * from_step * bytes..][..bytes]);
        }
    }
    // With a constant size each copy is one instruction.
    match element_bytes {
        4 => copy(len, 4, from, to),
        8 => copy(len, 8, from, to),
        bytes => copy(len, bytes, from, to),
    }
}

#[cfg(test)]
mod tests {
    use proptest::array::uniform3;
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #[test]
            fn a_tile_packs_and_unpacks_in_row_major_order(
                before in uniform3(0..2usize), extent in uniform3(0..4usize), after in uniform3(0..2usize),
                skipped in 0..5usize, bytes in 1..9usize,
            ) {
                let shape: [usize; 3] = std::array::from_fn(|n| before[n] + extent[n] + after[n]);
                let tile = Tile { start: before.into(), extent: extent.into() };
    let strided = Strided::of_tile(&tile, &shape);
    let elements = skipped.min(tile.len())..tile.len();
                let offset = |position| tile.index(position).iter().zip(shape).fold(0, |sum, (i, len)| sum * len + i);
                let offsets = Vec::from_iter(elements.clone().map(offset));
                prop_assert!(strided.runs(elements.clone()).flatten().eq(offsets.iter().copied()));

                let storage = Vec::from_iter((0..shape.iter().product::<usize>() * bytes).map(|at| (at / bytes) as u8));
    let mut dense = Vec::new();
    let mut again = vec![0; storage.len()];
                strided.pack(elements.clone(), bytes, &storage, &mut dense);
                prop_assert!(dense.iter().step_by(bytes).map(|&byte| byte as usize).eq(offsets.iter().copied()));
                strided.unpack(elements, bytes, &dense, &mut again);
                let kept = |&byte: &u8| if offsets.contains(&byte.into()) { byte } else { 0 };
                prop_assert!(storage.iter().map(kept).eq(again));
            }
        }
}
