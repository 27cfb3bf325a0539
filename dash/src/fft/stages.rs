//! The patterns that a complex transform goes through, and its work on each.

use std::array::from_fn;
use std::ops::Range;

use dart::internal::ContextExt;
use dart::{Call, Context, Error, ErrorKind, Result, Team};
use dash_algorithms::internal::{Workspace, reserved};
use dash_algorithms::{Element, GlobalRange};
use num_complex::Complex;
use rustfft::FftPlanner;

use super::FftFloat;
use super::lines::{Kernel, Scratch, for_slabs, transform_first_axis};
use crate::NArray;
use crate::pattern::{Distribution, Pattern, Selection};
use dash_algorithms::internal::redistribute;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FftDirection {
    Forward,
    Inverse,
}

struct FftStage<const N: usize> {
    pattern: Pattern<N>,
    /// The axes that are transformed in this pattern.
    axes: Range<usize>,
}

/// Fills a stretch of slabs, which starts at an element with this offset, just before it is
/// transformed.
pub(super) type Load<'a, T> = &'a (dyn Fn(&mut Scratch<T>, usize, &mut [Complex<T>]) + Sync);

pub(super) struct Stages<T, const N: usize> {
    team: Team,
    /// In the order of a forward transform.
    stages: Vec<FftStage<N>>,
    /// For each direction and axis.
    kernels: [[Kernel<T>; N]; 2],
    /// Consecutive stages alternate between these two.
    buffers: [Workspace<Complex<T>>; 2],
}

/// Slabs if each unit gets one at both ends of the transform. Otherwise the grid over one axis or
/// two neighbouring ones that leaves the least to the busiest unit of any stage.
pub(super) fn default_grid<const N: usize>(shape: [usize; N], units: usize) -> [usize; N] {
    let grid_of = |axis: usize, first: usize| {
        from_fn(|n| {
            if n == axis {
                first
            } else if n == axis + 1 {
                units / first
            } else {
                1
            }
        })
    };
    if units <= shape[0].min(shape[1]) {
        return grid_of(0, units);
    }
    let most_elements = |mut grid: [usize; N]| {
        let elements = |grid: [usize; N]| {
            (0..N)
                .map(|n| shape[n].div_ceil(grid[n]))
                .fold(1, usize::saturating_mul)
        };
        let mut most = elements(grid);
        for axis in (0..N - 1).rev() {
            if grid[axis] > 1 {
                grid.swap(axis, axis + 1);
                most = most.max(elements(grid));
            }
        }
        most
    };
    let factors = (1..=units)
        .rev()
        .filter(|&first| units.is_multiple_of(first));
    let grids = (0..N - 1).flat_map(|axis| factors.clone().map(move |first| grid_of(axis, first)));
    // Of equal ones, a slab needs one move less than a pencil, and a square pencil has the fewest
    // partners.
    let cost = |grid: &[usize; N]| {
        let split_axes = grid.iter().filter(|&&parts| parts > 1).count();
        (most_elements(*grid), split_axes, grid.iter().sum::<usize>())
    };
    let usable = grids.filter(|grid: &[usize; N]| grid[N - 1] == 1);
    usable.min_by_key(cost).unwrap_or_else(|| grid_of(0, units))
}

/// The pattern of an array that is to be transformed.
pub(super) fn first_pattern<const N: usize>(
    team: &Team,
    shape: [usize; N],
    grid: [usize; N],
) -> Result<Pattern<N>> {
    const { assert!(N >= 2, "a distributed transform needs at least two axes") };
    let pattern = Pattern::with_grid(shape, Distribution::Balanced, grid)?;
    // The planners abort if their tables, of a few numbers for each point of an axis, find no room.
    std::hint::black_box(reserved::<[f64; 8]>(
        shape.into_iter().max().unwrap_or(0),
        &"FFT tables".into(),
    )?);
    let flaw = match () {
        () if pattern.is_empty() => format!("the shape {shape:?} has no element to transform."),
        () if grid[N - 1] > 1 => {
            format!("the unit grid {grid:?} splits the last axis. Give that one unit.")
        }
        () if pattern.units() > team.size() => {
            format!(
                "the unit grid {grid:?} needs more than the team's {}.",
                team.size()
            )
        }
        () => return Ok(pattern),
    };
    Err(Error::new(ErrorKind::InvalidArgument, flaw))
}

impl<T: FftFloat, const N: usize> Stages<T, N> {
    /// Plans to transform the first `axes` axes.
    pub fn new(team: &Team, first: Pattern<N>, axes: usize) -> Result<Self> {
        let shape = first.shape();
        let mut grid = first.grid();
        let mut planner = FftPlanner::new();
        let mut stages = vec![FftStage {
            pattern: first,
            axes: axes..axes,
        }];
        for axis in (0..axes).rev() {
            if grid[axis] > 1 {
                grid.swap(axis, axis + 1);
                stages.push(FftStage {
                    pattern: Pattern::with_grid(shape, Distribution::Balanced, grid)?,
                    axes: axis..axis + 1,
                });
            }
            stages.last_mut().expect("there is a first").axes.start = axis;
        }
        let kernels = [
            shape.map(|len| planner.plan_fft_forward(len)),
            shape.map(|len| planner.plan_fft_inverse(len)),
        ];
        Ok(Self {
            team: team.clone(),
            stages,
            kernels,
            buffers: Default::default(),
        })
    }

    pub fn first(&self) -> &Pattern<N> {
        &self.stages[0].pattern
    }

    pub fn last(&self) -> &Pattern<N> {
        &self.stages[self.stages.len() - 1].pattern
    }

    /// Checks on all units that the arrays have these patterns, and sizes the buffers. The last
    /// stage works in the caller's output, so it needs a buffer only with `buffers_last`.
    /// Collective.
    #[track_caller]
    pub fn agree<A: Element, B: Element>(
        &mut self,
        op: &'static str,
        ctx: &Context,
        (input, output): (&NArray<A, N>, &NArray<B, N>),
        patterns: [Pattern<N>; 2],
        (direction, buffers_last): (FftDirection, bool),
    ) -> Result<()> {
        let from = input.parts().0;
        let to = output.parts().0;
        let mut valid = from
            .check(ctx)
            .and(to.check(ctx))
            .and(ctx.expect_team(&self.team, &"the transform".into()));
        let mut cures = ["pattern", "spectrum_pattern"];
        cures.rotate_left(usize::from(direction == FftDirection::Inverse));
        for (((id, has), needs), cure) in
            [(from.id(), input.pattern()), (to.id(), output.pattern())]
                .into_iter()
                .zip(patterns)
                .zip(cures)
        {
            let message = || {
                format!(
                    "array {id} is {:?}, {has}, but must be {:?}, {needs}. Allocate it with the \
                     transform's `{cure}`.",
                    has.shape(),
                    needs.shape()
                )
            };
            valid = valid.and_then(|()| {
                if *has == needs {
                    Ok(())
                } else {
                    Err(Error::new(ErrorKind::InvalidArgument, message()))
                }
            });
        }
        let order = self.order(direction);
        for (turn, &stage) in order[..order.len() - usize::from(!buffers_last)]
            .iter()
            .enumerate()
        {
            let len = self.stages[stage].pattern.local_len(self.team.unit());
            let buffer = &mut self.buffers[turn % 2];
            if buffer.as_mut_slice().len() < len {
                valid = valid
                    .and_then(|()| Workspace::new(len, from.id()).map(|longer| *buffer = longer));
            }
        }
        Call::new(op, &[from.arg("input"), to.arg("output")]).check(ctx, valid)
    }

    fn order(&self, direction: FftDirection) -> Vec<usize> {
        let stages = 0..self.stages.len();
        if direction == FftDirection::Forward {
            stages.collect()
        } else {
            stages.rev().collect()
        }
    }

    /// Transforms what `load` gives. The result is in `output` or, without one, in the buffer that
    /// is returned. Collective.
    #[track_caller]
    pub fn run<'a>(
        &'a mut self,
        op: &'static str,
        ctx: &Context,
        direction: FftDirection,
        load: Load<'_, T>,
        mut output: Option<&'a mut [Complex<T>]>,
    ) -> Result<&'a mut [Complex<T>]> {
        let order = self.order(direction);
        let unit = self.team.unit();
        let call = Call::new(op, &[]);
        let (kernels, [mut next, mut other]) = (
            &self.kernels[direction as usize],
            self.buffers.each_mut().map(Workspace::as_mut_slice),
        );
        let mut previous: Option<&Pattern<N>> = None;
        for (turn, stage) in order.iter().map(|&stage| &self.stages[stage]).enumerate() {
            next = output.take_if(|_| turn + 1 == order.len()).unwrap_or(next);
            let data = &mut next[..stage.pattern.local_len(unit)];
            if let Some(from) = previous {
                let [from, to] =
                    [from, &stage.pattern].map(|pattern| Selection::whole(pattern.clone(), unit));
                redistribute(ctx, &call, &from, other, &to, data)?;
            }
            stage.transform(ctx, kernels, data, previous.is_none().then_some(load));
            (previous, next, other) = (Some(&stage.pattern), other, next);
        }
        Ok(&mut other[..previous.map_or(0, |pattern| pattern.local_len(unit))])
    }
}

impl<const N: usize> FftStage<N> {
    /// All axes but the very first are done slab by slab, while each is in the cache.
    fn transform<T: FftFloat>(
        &self,
        ctx: &Context,
        kernels: &[Kernel<T>; N],
        data: &mut [Complex<T>],
        load: Option<Load<'_, T>>,
    ) {
        let shape = self.pattern.local_shape(ctx.team().unit());
        let inner = self.axes.start.max(1)..self.axes.end;
        let slab_len = shape[inner.start.min(N - 1)..].iter().product();
        if load.is_some() || !inner.is_empty() {
            for_slabs(ctx, data, slab_len, |scratch, first, slabs| {
                load.inspect(|load| load(scratch, first * slab_len, slabs));
                inner.clone().rev().for_each(|axis| {
                    scratch.transform(&kernels[axis], slabs, shape[axis + 1..].iter().product())
                });
            });
        }
        if self.axes.contains(&0) {
            transform_first_axis(ctx, &kernels[0], data);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::default_grid;

    #[test]
    fn a_short_first_axis_leaves_no_unit_idle() {
        assert_eq!(default_grid([512, 512, 512], 3), [3, 1, 1]);
        assert_eq!(default_grid([1, 512, 512], 3), [1, 3, 1]);
        assert_eq!(default_grid([4, 4, 4], 16), [4, 4, 1]);
    }
}
