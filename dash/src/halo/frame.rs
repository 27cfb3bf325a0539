//! Where a unit keeps its own cells and its ghost cells.
//!
//! On each axis a unit holds some runs of indices, and each run has `width` ghosts before it and
//! after it. A *place* numbers the own indices first and then the ghosts, run by run. A cell whose
//! places are all own lives in the array. Any other lives in the slab of its first ghost axis, so
//! every row is two slices: own places and ghost places.

use std::ops::Range;

/// Consecutive indices of one axis that a unit holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub global: usize,
    pub local: usize,
    pub len: usize,
}

/// One unit's places on one axis.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub width: usize,
    pub runs: Vec<Run>,
    /// The number of own places.
    pub own: usize,
}

impl Line {
    pub fn new(held: impl Iterator<Item = Range<usize>>, width: usize) -> Self {
        let (mut runs, mut own) = (Vec::<Run>::new(), 0);
        for range in held.filter(|range| !range.is_empty()) {
            match runs.last_mut() {
                Some(last) if last.global + last.len == range.start => last.len += range.len(),
                _ => runs.push(Run {
                    global: range.start,
                    local: own,
                    len: range.len(),
                }),
            }
            own += range.len();
        }
        Self { width, runs, own }
    }

    pub fn ghosts(&self) -> usize {
        2 * self.width * self.runs.len()
    }

    /// The run that holds an own place.
    #[inline]
    pub fn run_of(&self, place: usize) -> usize {
        self.runs
            .partition_point(|run| run.local + run.len <= place)
    }

    /// The place `step` indices from the start of a run, and at most `width` outside it.
    #[inline]
    pub fn place(&self, run: usize, step: isize) -> usize {
        let Run { local, len, .. } = self.runs[run];
        let after = self.own + (2 * run + 1) * self.width;
        match usize::try_from(step) {
            Err(_) => after - step.unsigned_abs(),
            Ok(step) if step < len => local + step,
            Ok(step) => after + step - len,
        }
    }

    /// The global index of a place.
    pub fn index(&self, place: usize) -> isize {
        let Some(ghost) = place.checked_sub(self.own) else {
            let run = self.runs[self.run_of(place)];
            return (run.global + place - run.local) as isize;
        };
        let run = self.runs[ghost / (2 * self.width)];
        let side = (ghost % (2 * self.width)) as isize - self.width as isize;
        (if side < 0 {
            run.global
        } else {
            run.global + run.len
        }) as isize
            + side
    }

    /// A place for a global index: the own one, if there is one.
    #[inline]
    pub fn find(&self, index: isize) -> Option<usize> {
        let next = self
            .runs
            .partition_point(|run| (run.global + run.len) as isize <= index);
        [next, next.wrapping_sub(1)].into_iter().find_map(|number| {
            let (run, width) = (self.runs.get(number)?, self.width as isize);
            let step = index.checked_sub(run.global as isize)?;
            (-width..run.len as isize + width)
                .contains(&step)
                .then(|| self.place(number, step))
        })
    }
}

/// An offset into the array's local part or into the ghost buffer.
pub(super) enum Cell {
    Own(usize),
    Ghost(usize),
}

/// One unit's places on all axes.
#[derive(Debug)]
pub(super) struct Frame<const N: usize> {
    pub lines: [Line; N],
    /// The offset of each axis's slab in the ghost buffer.
    slabs: [usize; N],
    /// The length of the ghost buffer.
    pub ghosts: usize,
}

impl<const N: usize> Frame<N> {
    /// `None` if the number of ghosts overflows `usize`.
    pub fn new(lines: [Line; N]) -> Option<Self> {
        let mut frame = Self {
            lines,
            slabs: [0; N],
            ghosts: 0,
        };
        for slab in 0..N {
            let cells = (0..N).try_fold(1, |cells, axis| {
                frame.slab_extent(slab, axis).checked_mul(cells)
            })?;
            frame.slabs[slab] = frame.ghosts;
            frame.ghosts = frame.ghosts.checked_add(cells)?;
        }
        Some(frame)
    }

    #[inline]
    fn slab_extent(&self, slab: usize, axis: usize) -> usize {
        let line = &self.lines[axis];
        (if axis == slab { 0 } else { line.own }) + (if axis >= slab { line.ghosts() } else { 0 })
    }

    #[inline]
    pub fn cell(&self, mut places: [usize; N]) -> Cell {
        let slab = (0..N).find(|&axis| places[axis] >= self.lines[axis].own);
        if let Some(slab) = slab {
            places[slab] -= self.lines[slab].own;
        }
        let offset = (0..N).fold(0, |offset, axis| {
            offset * self.slab_extent(slab.unwrap_or(N), axis) + places[axis]
        });
        slab.map_or(Cell::Own(offset), |slab| {
            Cell::Ghost(self.slabs[slab] + offset)
        })
    }

    /// The cells from the own places on, and from the ghost places on, of the row through `places`,
    /// whose last entry is ignored. Each comes with the distance to the next row's.
    #[inline]
    pub fn row<'a, T>(
        &self,
        mut places: [usize; N],
        own: &'a [T],
        ghosts: &'a [T],
    ) -> [(&'a [T], usize); 2] {
        let last = &self.lines[N - 1];
        places[N - 1] = 0;
        match self.cell(places) {
            Cell::Own(offset) => {
                let beside = self.slabs[N - 1] + offset / last.own * last.ghosts();
                [
                    (&own[offset..], last.own),
                    (&ghosts[beside..], last.ghosts()),
                ]
            }
            Cell::Ghost(offset) => [offset, offset + last.own]
                .map(|start| (&ghosts[start..], last.own + last.ghosts())),
        }
    }
}
