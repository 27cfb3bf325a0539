//! Where a unit stores its own cells and its ghosts along one axis.
//!
//! Each run of consecutive indices that it holds has `width` ghosts before it and after it. A
//! *place* counts own cells and ghosts alike, and an *offset* only the own ones.
//!
//! Many short runs, as on a cyclic axis, are *interleaved*: first comes the outermost ghost of every
//! run, then the next cell of every run, and so on. Loops across the runs then find their cells side
//! by side.

use std::ops::Range;

use crate::pattern::Axis;

/// The numbers `first`, `first + step`, and so on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Steps {
    pub first: isize,
    pub step: isize,
}

impl Steps {
    pub fn new(first: usize, step: usize) -> Self {
        Steps {
            first: first as isize,
            step: step as isize,
        }
    }

    pub fn at(self, n: usize) -> isize {
        self.first + n as isize * self.step
    }

    fn skip(self, n: usize) -> Self {
        Steps {
            first: self.at(n),
            ..self
        }
    }
}

/// Own cells whose offsets, places and indices all rise evenly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OwnCells {
    pub len: usize,
    pub offsets: Steps,
    pub places: Steps,
    pub indices: Steps,
}

impl OwnCells {
    pub fn cut(self, cells: Range<usize>) -> Self {
        OwnCells {
            len: cells.len(),
            offsets: self.offsets.skip(cells.start),
            places: self.places.skip(cells.start),
            indices: self.indices.skip(cells.start),
        }
    }

    /// Those whose indices lie in the range.
    pub fn within(self, indices: &Range<usize>) -> Self {
        let [start, end] = [indices.start, indices.end].map(|index| {
            let distance = index.saturating_sub(self.indices.first as usize);
            distance.div_ceil(self.indices.step as usize).min(self.len)
        });
        self.cut(start..end.max(start))
    }
}

/// One part of an axis, with its ghosts.
#[derive(Clone, Debug)]
pub(crate) struct PaddedAxis {
    pub axis: Axis,
    pub part: usize,
    /// The room on each side of a run.
    pub width: usize,
    /// How much of it holds ghosts, before the run and after it.
    pub sides: [usize; 2],
}

impl PaddedAxis {
    pub fn own_len(&self) -> usize {
        self.axis.len_of(self.part)
    }

    /// A part that is one block has it even if it is empty.
    fn runs(&self) -> usize {
        self.axis
            .repeated_block()
            .map_or(1, |block| self.own_len().div_ceil(block))
    }

    /// The length of a run and the most runs in any part, if they are interleaved.
    fn interleaving(&self) -> Option<(usize, usize)> {
        let block = self.axis.repeated_block()?;
        let runs = self.axis.longest_part().div_ceil(block);
        (block < runs).then_some((block, runs))
    }

    /// How far apart the places of two consecutive indices of a run are.
    pub fn pitch(&self) -> usize {
        self.interleaving().map_or(1, |(_, runs)| runs)
    }

    /// The number of places. It saturates.
    pub fn len(&self) -> usize {
        let (own_len, runs) = match self.interleaving() {
            Some((block, runs)) => (block * runs, runs),
            None => (self.own_len(), self.runs()),
        };
        self.width.saturating_mul(2 * runs).saturating_add(own_len)
    }

    /// The place of the own cell at `offset`, in any part.
    pub fn place_of(&self, offset: usize) -> usize {
        if let Some((block, runs)) = self.interleaving() {
            return (self.width + offset % block) * runs + offset / block;
        }
        let earlier_runs = self.axis.repeated_block().map_or(0, |block| offset / block);
        offset + (2 * earlier_runs + 1) * self.width
    }

    /// The place and the indices of a run.
    fn run(&self, number: usize) -> (usize, Range<usize>) {
        match self.axis.repeated_block() {
            Some(block) => (
                self.place_of(number * block),
                self.axis.run_at(self.part, number * block),
            ),
            None => (self.width, self.axis.block_of(self.part)),
        }
    }

    /// All own cells, in as few groups as can be: run by run, or across the runs if they are short.
    pub fn own_cells(&self) -> Vec<OwnCells> {
        let own_len = self.own_len();
        let block = self.axis.repeated_block().unwrap_or(own_len);
        if self.interleaving().is_some() {
            let (_, first_run) = self.run(0);
            let across = |offset: usize| OwnCells {
                len: (own_len - offset).div_ceil(block),
                offsets: Steps::new(offset, block),
                places: Steps::new(self.place_of(offset), 1),
                indices: Steps::new(first_run.start + offset, block * self.axis.parts()),
            };
            // A unit beyond the grid has no cell.
            return (0..block.min(own_len)).map(across).collect();
        }
        let along = |number: usize| {
            let (place, indices) = self.run(number);
            OwnCells {
                len: indices.len(),
                offsets: Steps::new(number * block, 1),
                places: Steps::new(place, 1),
                indices: Steps::new(indices.start, 1),
            }
        };
        (0..self.runs())
            .map(along)
            .filter(|cells| cells.len > 0)
            .collect()
    }

    /// The place and the index of each ghost. Those at the same distance from their runs come
    /// together, so that their places and their owners' rise evenly.
    pub fn ghosts(&self) -> impl Iterator<Item = (usize, isize)> {
        let pitch = self.pitch();
        let [before, after] = self.sides;
        (self.width - before..self.width + after).flat_map(move |depth| {
            (0..self.runs()).map(move |number| {
                let (place, indices) = self.run(number);
                let passed = if depth < self.width {
                    depth
                } else {
                    depth + indices.len()
                };
                (
                    place - self.width * pitch + passed * pitch,
                    (indices.start + passed) as isize - self.width as isize,
                )
            })
        })
    }

    /// The place of `index` around an empty block, which gets ghosts for a prolongation.
    pub fn find_around_nothing(&self, index: isize) -> Option<usize> {
        let [before, after] = self.sides.map(|width| width as isize);
        let distance = index - self.axis.block_of(self.part).start as isize;
        (-before..after)
            .contains(&distance)
            .then(|| self.width.wrapping_add_signed(distance))
    }

    /// A place for `index`, with its offset if it is an own cell.
    pub fn find(&self, index: isize) -> Option<(usize, Option<usize>)> {
        let own_len = self.own_len();
        let [before, after] = self.sides.map(|width| width as isize);
        if own_len == 0 {
            return None;
        }
        let inside = index.clamp(0, self.axis.len() as isize) as usize;
        let next = self.axis.count_below(self.part, inside);
        // The own cells on both sides of the index.
        let mut nearby = [next, next.wrapping_sub(1)]
            .into_iter()
            .filter(|&offset| offset < own_len);
        nearby.find_map(|offset| {
            let distance = index.checked_sub(self.axis.run_at(self.part, offset).start as isize)?;
            (-before..=after).contains(&distance).then(|| {
                let place = self
                    .place_of(offset)
                    .wrapping_add_signed(distance * self.pitch() as isize);
                (place, (distance == 0).then_some(offset))
            })
        })
    }
}
