//! Many steps of a stencil in one call, tiled in time.
//!
//! A *pass* makes up to `depth` steps with one exchange, whose ghosts are that many times as deep.
//! It cuts the unit's block into tiles, and takes each through all the steps while it is in the
//! cache. A tile starts with a margin, which every step uses up a little of. So cells near a tile's
//! edge are computed twice, and no tile waits for another.

mod cuboid;
mod edges;
mod problem;
mod tile;

use std::array::from_fn;

use dart::internal::{EnterExt, Workers};
use dart::{Arg, Call, Context, Result};
use dash_algorithms::algorithms::copy;
use dash_algorithms::internal::widest_into;
use dash_algorithms::{Element, GlobalRange};
use rayon::prelude::*;

use self::cuboid::{Cuboid, Placement, for_each_row};
use self::problem::Problem;
use self::tile::{OldCells, TileRun, TileStep};
use super::{Halo, Stencil};
use crate::padded::margins::Padding;
use crate::padded::swap::{GridSwap, Towards};
use crate::{Border, Coordinates, NArray, Pattern};

/// The widest ghosts that are worth their extra work, with up to two axes and with more.
const WIDEST_GHOSTS: [usize; 2] = [16, 8];
/// By default the ghosts on one side are at most this fraction of a block.
const BLOCK_PER_GHOST: usize = 8;

/// The depth that suits a pattern, for taps that reach `widths` far.
pub(super) fn default_depth<const N: usize>(pattern: &Pattern<N>, widths: [usize; N]) -> usize {
    let widest = WIDEST_GHOSTS[usize::from(N > 2)];
    let depth_along = |(axis, width): (&crate::Axis, usize)| {
        let block = axis.len().div_ceil(axis.parts());
        let ghosts = match axis.parts() {
            1 => widest,
            _ => widest.min(block / BLOCK_PER_GHOST),
        };
        ghosts.checked_div(width)
    };
    let depths = pattern.axes().iter().zip(widths).filter_map(depth_along);
    depths.min().unwrap_or(widest)
}

impl<T: Element, const N: usize, const K: usize> Stencil<T, N, K> {
    /// Makes `steps` steps, in each of which every point of `grid` becomes `update` of the values at
    /// its taps. Collective among neighbours.
    ///
    /// The result has the same bits as a loop of [`apply`](Self::apply) and a swap, but several
    /// steps share one exchange and one trip through memory. Points that a [`Border::None`] leaves
    /// out keep their values. `spare` has the same pattern, and is overwritten; the two arrays may
    /// change places.
    ///
    /// A unit also computes some points of its neighbours. So `update` and a computed or reflected
    /// border must be pure functions, and the same on all units.
    ///
    /// ```
    /// use dash::{Array, Border, Stencil};
    ///
    /// dash::run_in_process(2, |ctx| {
    ///     let mut ring = Array::<u32>::new(ctx.team(), "ring", 64)?;
    ///     let mut spare = Array::<u32>::new(ctx.team(), "spare", 64)?;
    ///     dash::generate(ctx, &mut ring, |i| u32::from(i == 0))?;
    ///     let mut pascal = Stencil::new(ctx, &ring, [[-1], [0]], Border::Periodic)?;
    ///     pascal.advance(ctx, &mut ring, &mut spare, 4, |[left, here]| left + here)?;
    ///     assert_eq!(ring.to_vec(ctx)?[..6], [1, 4, 6, 4, 1, 0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn advance<I: Coordinates<N>>(
        &mut self,
        ctx: &Context,
        grid: &mut NArray<T, N, I>,
        spare: &mut NArray<T, N, I>,
        steps: usize,
        update: impl Fn([T; K]) -> T + Sync,
    ) -> Result<()> {
        let _entered = ctx.enter("Stencil::advance");
        self.advance_indexed(
            ctx,
            grid,
            spare,
            steps,
            #[inline(always)]
            move |_, values| update(values),
        )
    }

    /// As [`Stencil::advance`], and `update` is also given the point's global index. Collective
    /// among neighbours.
    #[track_caller]
    pub fn advance_indexed<I: Coordinates<N>>(
        &mut self,
        ctx: &Context,
        grid: &mut NArray<T, N, I>,
        spare: &mut NArray<T, N, I>,
        steps: usize,
        update: impl Fn([usize; N], [T; K]) -> T + Sync,
    ) -> Result<()> {
        let _entered = ctx.enter("Stencil::advance_indexed");
        if !self.can_be_tiled() {
            return self.advance_singly(ctx, grid, spare, steps, update);
        }
        let kernel = |sweep: &TileStep<'_, T, N>, target: &mut [T]| {
            widest_into(
                target,
                #[inline(always)]
                |target| sweep_rows(sweep, target, &update),
            );
        };
        let mut left = steps;
        while left > 0 {
            let depth = self.depth.min(left);
            self.pass(ctx, grid, spare, (left, depth), &kernel)?;
            std::mem::swap(grid, spare);
            left -= depth;
        }
        Ok(())
    }

    /// How many steps of [`advance`](Self::advance) share one exchange. Local.
    ///
    /// By default that is up to 16, or 8 with three axes or more, but few enough that the ghosts
    /// are at most an eighth of a block wide. It is 1 if a unit has several blocks along an axis,
    /// if a border is made with [`Border::from_inside`], or if a tap wraps round an axis more than
    /// once.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Sets the [`depth`](Self::depth), as far as the ghosts then fit within the array's extents.
    /// Local, but all units must set the same.
    ///
    /// More depth means fewer messages and more points computed twice, which pays on a slow network.
    pub fn set_depth(&mut self, steps: usize) {
        let pattern = self.halo.pattern();
        let widths = self.problem().ghost_widths(pattern, 1);
        let most_along = |(axis, width): (&crate::Axis, usize)| axis.len().checked_div(width);
        let steps = if self.can_be_tiled() { steps } else { 1 };
        let limits = pattern.axes().iter().zip(widths).filter_map(most_along);
        self.depth = limits.fold(steps, usize::min).max(1);
        self.deep_halo = None;
    }

    /// Tiles work out their own borders. What `from_inside` sees depends on where a unit's ghosts
    /// end, so deeper ones could change its values.
    fn can_be_tiled(&self) -> bool {
        let padding = &self.halo.margins.padding;
        let axes = self.halo.pattern().axes();
        (0..N).all(|n| {
            axes[n].is_contiguous()
                && padding.widths()[n] <= axes[n].len().max(1)
                && !padding.borders[n].looks_inside()
        })
    }

    fn problem(&self) -> Problem<'_, T, N> {
        let borders = &self.halo.margins.padding.borders;
        Problem::new(self.halo.pattern().shape(), borders, &self.taps)
    }

    /// For a stencil that cannot be tiled.
    #[track_caller]
    fn advance_singly<I: Coordinates<N>>(
        &mut self,
        ctx: &Context,
        grid: &mut NArray<T, N, I>,
        spare: &mut NArray<T, N, I>,
        steps: usize,
        update: impl Fn([usize; N], [T; K]) -> T + Sync,
    ) -> Result<()> {
        let borders = &self.halo.margins.padding.borders;
        if steps > 0 && borders.iter().any(Border::has_open_face) {
            copy(ctx, grid, spare)?;
        }
        for _ in 0..steps {
            self.apply_indexed(ctx, grid, spare, |index, values, out| {
                *out = update(index, values)
            })?;
            std::mem::swap(grid, spare);
        }
        Ok(())
    }

    /// Sets `new` to `old` after `depth` steps. The call has `left` steps to go.
    #[track_caller]
    fn pass<I: Coordinates<N>>(
        &mut self,
        ctx: &Context,
        old: &NArray<T, N, I>,
        new: &mut NArray<T, N, I>,
        (left, depth): (usize, usize),
        kernel: &(dyn Fn(&TileStep<'_, T, N>, &mut [T]) + Sync),
    ) -> Result<()> {
        let mut halo = match self.deep_halo.take() {
            Some(halo) => halo,
            None => self.make_deep_halo(ctx, old, new)?,
        };
        let exchanged = self.exchange_deep(ctx, &mut halo, old, new, left);
        let halo = self.deep_halo.insert(halo);
        exchanged?;

        let block = Cuboid::of(self.halo.pattern().block_of(ctx.team().unit()));
        if block.is_empty() {
            return Ok(());
        }
        let borders = &self.halo.margins.padding.borders;
        let problem = Problem::new(old.shape(), borders, &self.taps);
        let old = OldCells {
            block,
            own: old.local(),
            window: block.grown(halo.margins.padding.widths(), 1),
            ghosts: &halo.storage,
        };
        let run = |slab: Cuboid<N>, target: &mut [T]| {
            let placement = Placement::dense(slab);
            TileRun::new(&problem, &old, depth, kernel).cover(slab, target, placement);
        };

        let workers = Workers::of(ctx, block.len());
        let is_parallel = workers.is_parallel();
        let target = new.local_mut();
        workers.run(|| {
            if !is_parallel {
                return run(block, target);
            }
            let layers = block.extent(0).div_ceil(rayon::current_num_threads());
            let slabs = target.par_chunks_mut(layers * (block.len() / block.extent(0)));
            slabs.enumerate().for_each(|(number, target)| {
                let first = block.start[0] + (number * layers) as isize;
                run(block.clipped(0, first..first + layers as isize), target);
            });
        });
        Ok(())
    }

    /// Collective. Its ghosts beyond the array stay unused, as each tile works those out itself.
    #[track_caller]
    fn make_deep_halo<I: Coordinates<N>>(
        &self,
        ctx: &Context,
        old: &NArray<T, N, I>,
        new: &NArray<T, N, I>,
    ) -> Result<Halo<T, N>> {
        let call = Call::new("Stencil::advance", &[]);
        call.check(ctx, self.fits_both(ctx, old, new))?;
        let problem = self.problem();
        let border_along = |axis| match problem.is_periodic(axis) {
            true => Border::Periodic,
            false => Border::None,
        };
        let padding = Padding::even(
            problem.ghost_widths(self.halo.pattern(), self.depth),
            from_fn(border_along),
            problem.has_corners || self.depth > 1,
        );
        Halo::agree(ctx, old, padding, &[])
    }

    /// Collective among neighbours.
    #[track_caller]
    fn exchange_deep<I: Coordinates<N>>(
        &self,
        ctx: &Context,
        halo: &mut Halo<T, N>,
        old: &NArray<T, N, I>,
        new: &NArray<T, N, I>,
        steps_left: usize,
    ) -> Result<()> {
        let (from, own) = old.parts();
        let to = new.parts().0;
        let args = [
            from.arg("grid"),
            to.arg("spare array"),
            self.halo.arg(),
            Arg::number("depth", self.depth as u64),
            Arg::number("steps", steps_left as u64),
        ];
        let call = Call::new("Stencil::advance", &args);
        let valid = self.fits_both(ctx, old, new);
        let mut swap = GridSwap::begin(ctx, &call, valid, Towards::Ghosts)?;
        halo.send(ctx, &mut swap, own)?;
        halo.finish(swap)
    }
}

/// The loop that is compiled for each closure.
#[inline(always)]
fn sweep_rows<T: Element, const N: usize, const K: usize>(
    sweep: &TileStep<'_, T, N>,
    target: &mut [T],
    update: &impl Fn([usize; N], [T; K]) -> T,
) {
    let len = sweep.cells.extent(N - 1);
    for_each_row(
        sweep.cells,
        #[inline(always)]
        |first| {
            let centre = sweep.from.offset_of(first);
            // Loops, as the compiler does not inline `from_fn` here.
            let mut taps = [&sweep.source[..0]; K];
            for (tap, &shift) in taps.iter_mut().zip(sweep.shifts) {
                *tap = &sweep.source[centre.wrapping_add_signed(shift)..][..len];
            }
            let row = &mut target[sweep.to.offset_of(first)..][..len];
            let mut index = [0; N];
            for axis in 0..N {
                index[axis] = (first[axis] + sweep.folding[axis]) as usize;
            }
            for place in 0..len {
                let mut values = [T::zeroed(); K];
                for (value, tap) in values.iter_mut().zip(&taps) {
                    *value = tap[place];
                }
                let mut index = index;
                index[N - 1] += place;
                row[place] = update(index, values);
            }
        },
    );
}
