//! The pairs of particles that were within reach of each other when a plan was made.

use super::cells::LANES;
use super::cuts::Corners;
use super::{CellList, Shell, is_deep_in};

/// For each of a unit's particles, the particles and images that were nearer than the reach when
/// the [`ImagePlan`](crate::ImagePlan) was made, which has an example. All methods are local.
///
/// They are numbered as the [`positions`](crate::Images::positions) are. With a [`Shell::Half`] each
/// pair comes once in the whole job, and with a [`Shell::Full`] once for each of its two particles.
#[derive(Clone, Debug)]
pub struct Neighbours {
    starts: Vec<usize>,
    numbers: Vec<u32>,
    /// The offsets of the particles that have no image for a neighbour, and of the others.
    inner: Vec<u32>,
    outer: Vec<u32>,
}

impl Neighbours {
    /// `corners` are those of the unit's box.
    pub(super) fn new<const N: usize>(
        [own, images]: [&[[f64; N]]; 2],
        corners: Corners<N>,
        reach: f64,
        shell: Shell,
    ) -> Self {
        let own_cells = CellList::of_finite(own, reach);
        let image_cells = CellList::of_finite(images, reach);
        let mut room = vec![0; own.len().max(images.len()) + LANES];
        let mut starts = Vec::with_capacity(own.len() + 1);
        starts.push(0);
        let mut numbers = Vec::new();
        let mut inner = Vec::new();
        let mut outer = Vec::new();
        for ((&position, slot), offset) in own.iter().zip(own_cells.slots()).zip(0..) {
            if shell == Shell::Half {
                numbers.extend(own_cells.collect_near(position, slot as usize + 1, &mut room));
            } else {
                let near = own_cells.collect_near(position, 0, &mut room);
                numbers.extend(near.filter(|&other| other != offset));
            }
            let own_end = numbers.len();
            if !is_deep_in(corners, position, reach) {
                let near = image_cells.collect_near(position, 0, &mut room);
                numbers.extend(near.map(|image| image + own.len() as u32));
            }
            if numbers.len() == own_end {
                inner.push(offset);
            } else {
                outer.push(offset);
            }
            starts.push(numbers.len());
        }
        Self {
            starts,
            numbers,
            inner,
            outer,
        }
    }

    /// The neighbours of this unit's particle at `offset`.
    ///
    /// # Panics
    /// If the unit has no more than `offset` particles.
    #[inline(always)]
    pub fn of(&self, offset: usize) -> &[u32] {
        &self.numbers[self.starts[offset]..self.starts[offset + 1]]
    }

    /// The offsets of the particles none of whose neighbours is an image. Their forces can be worked
    /// out while the images travel.
    pub fn inner(&self) -> &[u32] {
        &self.inner
    }

    /// The offsets of the other particles.
    pub fn outer(&self) -> &[u32] {
        &self.outer
    }

    /// The neighbours of each of this unit's particles.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        self.starts
            .windows(2)
            .map(|ends| &self.numbers[ends[0]..ends[1]])
    }
}
