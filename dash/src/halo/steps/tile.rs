//! Taking a tile through the steps of one pass.
//!
//! *Level* 0 is the tile with its whole margin, before the first step. Each further level is one
//! step later and a little smaller, and the last is the tile itself, in the output.
//!
//! A small tile is worked on whole, level after level. A large one is *streamed* along the first
//! axis: each level keeps just the few layers that the next needs, in a ring, and runs a little
//! ahead of that.

use std::array::from_fn;

use dart::internal::CACHE_LINE;
use dash_algorithms::Element;
use dash_algorithms::internal::AlignedBuffer;
use smallvec::SmallVec;

use super::cuboid::{Cuboid, Placement};
use super::edges::{Beyond, copy_cells};
use super::problem::Problem;
use crate::Border;
use crate::pattern::indices;

/// Shorter layers do not pay for the work of starting each.
const STREAMED_FROM_BYTES: usize = 4 << 10;
/// What the rings of all levels may take: a thread's share of the last cache.
const RINGS_BYTES: usize = 4 << 20;
/// A tile that is worked on whole stays in a core's own cache, twice.
const WHOLE_TILE_BYTES: usize = 192 << 10;
const LONGEST_ROW_BYTES: usize = 16 << 10;
/// Shorter rows would grow by too much if they were aligned.
const ALIGNED_FROM_BYTES: usize = 8 * CACHE_LINE;
/// A tile is not cut any thinner than this many of its margins.
const MARGINS_PER_TILE: usize = 4;

/// The cells before the pass.
pub(super) struct OldCells<'a, T, const N: usize> {
    pub block: Cuboid<N>,
    pub own: &'a [T],
    /// What `ghosts` has room for: the block and the ghosts around it.
    pub window: Cuboid<N>,
    pub ghosts: &'a [T],
}

/// One step on a box of cells.
pub(super) struct TileStep<'a, T, const N: usize> {
    pub cells: Cuboid<N>,
    /// What brings their indices into the array.
    pub folding: [isize; N],
    pub source: &'a [T],
    pub from: Placement<N>,
    /// How far from a cell each tap lies in `source`.
    pub shifts: &'a [isize],
    pub to: Placement<N>,
}

type Kernel<'a, T, const N: usize> = &'a (dyn Fn(&TileStep<'_, T, N>, &mut [T]) + Sync);

/// The work on one level of a tile.
struct Level<const N: usize> {
    region: Cuboid<N>,
    updated: Vec<(Cuboid<N>, [isize; N])>,
    frozen: Vec<Cuboid<N>>,
    beyond: Vec<Beyond<N>>,
}

/// Where the levels of one tile are kept.
#[derive(Clone, Copy)]
struct LevelStorage<const N: usize> {
    placement: Placement<N>,
    first_layer: isize,
    /// The layers in a ring, if the tile is streamed.
    ring: Option<isize>,
}

impl<const N: usize> LevelStorage<N> {
    /// The placement that holds for `layer`, or for all layers of a whole tile.
    #[inline]
    fn around(&self, layer: isize) -> Placement<N> {
        let number = layer - self.first_layer;
        let place = self.ring.map_or(number, |ring| number.rem_euclid(ring));
        self.placement.moved(place - number)
    }

    /// Whole levels take turns in two buffers.
    fn buffer_of(&self, level: usize) -> usize {
        if self.ring.is_some() {
            level
        } else {
            level % 2
        }
    }
}

/// One thread's part of a pass.
pub(super) struct TileRun<'a, T, const N: usize> {
    problem: &'a Problem<'a, T, N>,
    old: &'a OldCells<'a, T, N>,
    depth: usize,
    kernel: Kernel<'a, T, N>,
    buffers: Vec<AlignedBuffer<T>>,
}

impl<'a, T: Element, const N: usize> TileRun<'a, T, N> {
    pub fn new(
        problem: &'a Problem<'a, T, N>,
        old: &'a OldCells<'a, T, N>,
        depth: usize,
        kernel: Kernel<'a, T, N>,
    ) -> Self {
        TileRun {
            problem,
            old,
            depth,
            kernel,
            buffers: Vec::new(),
        }
    }

    /// Computes all of `slab` into `target`.
    pub fn cover(mut self, slab: Cuboid<N>, target: &mut [T], to: Placement<N>) {
        let layer_bytes = slab.len() / slab.extent(0) * size_of::<T>();
        // In a stream, the first layers of a reflection would be due before their originals.
        let is_streamed =
            N > 1 && layer_bytes >= STREAMED_FROM_BYTES && !self.problem.borders[0].has_rule();
        let shape = self.tile_shape(slab, is_streamed);
        for numbers in indices::<N>(from_fn(|axis| slab.extent(axis).div_ceil(shape[axis]))) {
            let start = from_fn(|axis| slab.start[axis] + (numbers[axis] * shape[axis]) as isize);
            let end = from_fn(|axis| start[axis] + shape[axis] as isize);
            let tile = Cuboid { start, end }.within(slab);
            self.run(tile, is_streamed, target, to);
        }
    }

    fn ring_layers(&self) -> usize {
        2 * self.problem.widths[0] + 1
    }

    /// Halves the slab, earlier axes first, until its levels fit the cache.
    fn tile_shape(&self, slab: Cuboid<N>, is_streamed: bool) -> [usize; N] {
        let margins = self.problem.widths.map(|width| width * self.depth);
        let first_axis = usize::from(is_streamed);
        let most_bytes = match is_streamed {
            true => RINGS_BYTES / (self.depth * self.ring_layers()),
            false => WHOLE_TILE_BYTES,
        };
        let mut shape: [usize; N] = from_fn(|axis| slab.extent(axis));
        loop {
            let can_halve =
                |axis: &usize| shape[*axis] / 2 >= (MARGINS_PER_TILE * margins[*axis]).max(1);
            let extents = (first_axis..N).map(|axis| shape[axis] + 2 * margins[axis]);
            let axis = if is_streamed && shape[N - 1] * size_of::<T>() > LONGEST_ROW_BYTES {
                Some(N - 1).filter(can_halve)
            } else if extents.product::<usize>() * size_of::<T>() > most_bytes {
                (first_axis..N).find(can_halve)
            } else {
                None
            };
            let Some(axis) = axis else {
                return shape;
            };
            shape[axis] = shape[axis].div_ceil(2);
        }
    }

    fn level(&self, tile: Cuboid<N>, number: usize) -> Level<N> {
        let problem = self.problem;
        let reach = problem.inside.grown(problem.widths, 1);
        let region = tile
            .grown(problem.widths, self.depth - number)
            .within(reach);
        Level {
            region,
            updated: problem.unwrap(region.within(problem.updated)),
            frozen: problem.frozen_in(region),
            beyond: problem.beyond_in(region),
        }
    }

    fn run(&mut self, tile: Cuboid<N>, is_streamed: bool, target: &mut [T], to: Placement<N>) {
        let levels = Vec::from_iter((0..=self.depth).map(|number| self.level(tile, number)));
        let frame = on_cache_lines::<T, N>(levels[0].region);
        let layers = if is_streamed {
            self.ring_layers()
        } else {
            frame.extent(0)
        };
        let storage = LevelStorage {
            placement: Placement::dense(frame),
            first_layer: frame.start[0],
            ring: is_streamed.then_some(layers as isize),
        };
        let buffers = if is_streamed {
            self.depth
        } else {
            self.depth.min(2)
        };
        self.buffers.resize_with(buffers, AlignedBuffer::default);
        for buffer in &mut self.buffers {
            buffer.make_room(layers * (frame.len() / frame.extent(0)));
        }

        if !is_streamed {
            for (number, level) in levels.iter().enumerate() {
                self.make(number, level, level.region, storage, (target, to));
            }
            return;
        }
        let lag = self.problem.widths[0] as isize;
        for front in frame.start[0]..tile.end[0] + self.depth as isize * lag {
            for (number, level) in levels.iter().enumerate() {
                let layer = front - number as isize * lag;
                let part = level.region.clipped(0, layer..layer + 1);
                if !part.is_empty() {
                    self.make(number, level, part, storage, (target, to));
                }
            }
        }
    }

    /// Makes `part` of a level: one of its layers, or all of it.
    fn make(
        &mut self,
        number: usize,
        level: &Level<N>,
        part: Cuboid<N>,
        storage: LevelStorage<N>,
        output: (&mut [T], Placement<N>),
    ) {
        let problem = self.problem;
        let layers = part.range(0);
        let here = storage.around(layers.start);
        let (source, target, to): (&[T], &mut [T], _) = if number == 0 {
            (&[], &mut self.buffers[0], here)
        } else if number == self.depth {
            (
                &self.buffers[storage.buffer_of(number - 1)],
                output.0,
                output.1,
            )
        } else {
            let places = [number - 1, number].map(|level| storage.buffer_of(level));
            let [source, target] = self.buffers.get_disjoint_mut(places).expect("they differ");
            (&source[..], &mut target[..], here)
        };

        if number == 0 {
            self.old.load(part.within(problem.inside), target, to);
        } else {
            let shifts = shifts_around(problem, storage, layers.start);
            for &(cells, folding) in &level.updated {
                let sweep = TileStep {
                    cells: cells.clipped(0, layers.clone()),
                    folding,
                    source,
                    from: here,
                    shifts: &shifts,
                    to,
                };
                (self.kernel)(&sweep, target);
            }
            for cells in &level.frozen {
                copy_cells(
                    cells.clipped(0, layers.clone()),
                    (source, here),
                    (target, to),
                );
            }
        }
        for &Beyond { cells, axis } in &level.beyond {
            if !(axis == 0 && is_mirrored_by_taps(problem, storage, cells.start[0])) {
                let cells = cells.clipped(0, layers.clone());
                problem.fill(Beyond { cells, axis }, target, to);
            }
        }
    }
}

/// Widens long rows to whole cache lines, so that fewer vectors straddle two.
fn on_cache_lines<T, const N: usize>(mut cells: Cuboid<N>) -> Cuboid<N> {
    let per_line = (CACHE_LINE / size_of::<T>().max(1)).max(1) as isize;
    if cells.extent(N - 1) * size_of::<T>() >= ALIGNED_FROM_BYTES {
        cells.start[N - 1] -= cells.start[N - 1].rem_euclid(per_line);
        cells.end[N - 1] += (-cells.end[N - 1]).rem_euclid(per_line);
    }
    cells
}

/// In a stream, a mirror's first layers would be due before their originals. So the taps read the
/// originals. This tells whether they do so for `layer`.
fn is_mirrored_by_taps<T, const N: usize>(
    problem: &Problem<'_, T, N>,
    storage: LevelStorage<N>,
    layer: isize,
) -> bool {
    storage.ring.is_some() && matches!(problem.borders[0].beyond(layer), Border::Mirror)
}

/// How far each tap lies from a cell of `layer`.
#[inline]
fn shifts_around<T, const N: usize>(
    problem: &Problem<'_, T, N>,
    storage: LevelStorage<N>,
    layer: isize,
) -> SmallVec<[isize; 32]> {
    let mut centre = [0; N];
    centre[0] = layer;
    let start = storage.around(layer).offset_of(centre);
    let shift_of = |&tap: &[isize; N]| {
        let mut index = tap;
        index[0] += layer;
        if is_mirrored_by_taps(problem, storage, index[0]) {
            index[0] = problem.fold(0, index[0]);
        }
        let offset = storage.around(index[0]).offset_of(index);
        offset.wrapping_sub(start) as isize
    };
    problem.taps.iter().map(shift_of).collect()
}

impl<T: Copy, const N: usize> OldCells<'_, T, N> {
    /// Copies `cells` from the block and from its ghosts.
    fn load(&self, cells: Cuboid<N>, target: &mut [T], to: Placement<N>) {
        let ghosts = (self.ghosts, Placement::dense(self.window));
        let mut rest = cells;
        for axis in 0..N {
            let own = self.block.range(axis);
            for side in [isize::MIN..own.start, own.end..isize::MAX] {
                copy_cells(rest.clipped(axis, side), ghosts, (target, to));
            }
            rest = rest.clipped(axis, own);
        }
        copy_cells(rest, (self.own, Placement::dense(self.block)), (target, to));
    }
}
