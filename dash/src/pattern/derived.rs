//! Selections that are made from others, for work along axes and for copies between teams.

use std::array::from_fn;
use std::ops::Range;

use dart::{Call, Context, Result};
use dash_algorithms::internal::Layout;

use super::axis::{Axis, Distribution};
use super::map::Pattern;
use super::region::Bounds;
use super::selection::Selection;

impl<const N: usize> Selection<N> {
    /// The layout of any range with `N` axes. Collective for a list.
    pub(crate) fn of(ctx: &Context, call: &Call<'_>, layout: &dyn Layout) -> Result<Self> {
        if let Some(selection) = layout.as_any().downcast_ref::<Self>() {
            return Ok(selection.clone());
        }
        layout.learn_owners(ctx, call)?;
        let lens = Vec::from_iter((0..ctx.team().size()).map(|unit| layout.local_len_of(unit)));
        let axis = Axis::irregular(&lens)?;
        Ok(Self::whole(
            Pattern::from_axes(from_fn(|_| axis.clone()))?,
            ctx.team().unit(),
        ))
    }

    /// All of `shape`, with each lane along the `whole` axes on one of `units`.
    pub(crate) fn in_lanes(
        shape: [usize; N],
        whole: [bool; N],
        units: usize,
        unit: usize,
    ) -> Result<Self> {
        let lanes = from_fn(|n| if whole[n] { 1 } else { shape[n] });
        let grid: [usize; N] = Pattern::balanced(lanes, units)?.grid();
        let grid = from_fn(|n| if whole[n] { 1 } else { grid[n] });
        Ok(Self::whole(
            Pattern::with_grid(shape, Distribution::Balanced, grid)?,
            unit,
        ))
    }

    /// The same positions, as another unit sees them.
    pub(crate) fn seen_by(&self, unit: usize) -> Self {
        Self::with(
            self.pattern.clone(),
            self.bounds,
            [self.steps, self.padding],
            unit,
        )
    }

    /// Every `step`th of the `positions` along `axis`. A step above 1 needs an axis of blocks.
    pub(crate) fn cut(&self, axis: usize, positions: Range<usize>, step: usize) -> Self {
        let mut bounds = self.bounds;
        let mut steps = self.steps;
        bounds.origin[axis] += positions.start * steps[axis];
        bounds.shape[axis] = positions.len().div_ceil(step);
        steps[axis] *= step;
        Self::with(
            self.pattern.clone(),
            bounds,
            [steps, self.padding],
            self.unit,
        )
    }

    /// For each part of `axis`, 1 if it holds a selected index, and else 0.
    fn holders_along(&self, axis: usize) -> Vec<usize> {
        let split = &self.pattern.axes()[axis];
        let first = self.bounds.origin[axis];
        let len = self.bounds.shape[axis];
        let selected_below = |part: usize, end: usize| match self.steps[axis] {
            1 => split.count_below(part, end.clamp(first, first + len)),
            step => end
                .min(split.block_of(part).end)
                .max(split.block_of(part).start)
                .saturating_sub(first)
                .div_ceil(step)
                .min(len),
        };
        let holds = |part| selected_below(part, 0) < selected_below(part, split.len());
        (0..split.parts()).map(|part| holds(part).into()).collect()
    }

    /// Whether a lane along `axis` has more than one owner.
    pub(crate) fn is_split_along(&self, axis: usize) -> bool {
        self.holders_along(axis).into_iter().sum::<usize>() > 1
    }

    /// Whether each owner's elements of a lane along `axis` come before those of the next.
    pub(crate) fn is_in_order_along(&self, axis: usize) -> bool {
        self.pattern.axes()[axis].is_in_order(self.bounds.range(axis)) || !self.is_split_along(axis)
    }

    /// The layout of the units' partial results over the `reduced` axes: along each, one index for
    /// every owner. It says nothing of storage until it is [`packed`](Self::packed).
    pub(crate) fn partials(&self, reduced: [bool; N]) -> Result<Self> {
        let mut axes = self.pattern.axes().clone();
        let mut bounds = self.bounds;
        let mut steps = self.steps;
        for n in (0..N).filter(|&n| reduced[n]) {
            axes[n] = Axis::irregular(&self.holders_along(n))?;
            bounds.origin[n] = 0;
            bounds.shape[n] = axes[n].len();
            steps[n] = 1;
        }
        Ok(Self::with(
            Pattern::from_axes(axes)?,
            bounds,
            [steps, [0; N]],
            self.unit,
        ))
    }

    /// The selection whose axis `k` is this one's `order[k]`. It says nothing of storage either.
    pub(crate) fn permuted(&self, order: [usize; N]) -> Result<Self> {
        let pattern = Pattern::from_axes(order.map(|n| self.pattern.axes()[n].clone()))?;
        let bounds = Bounds {
            origin: order.map(|n| self.bounds.origin[n]),
            shape: order.map(|n| self.bounds.shape[n]),
        };
        Ok(Self::with(
            pattern,
            bounds,
            [order.map(|n| self.steps[n]), [0; N]],
            self.unit,
        ))
    }

    /// What a unit of another team needs to know who owns each position.
    pub(crate) fn to_words(&self) -> Vec<usize> {
        let mut words = Vec::new();
        for (n, axis) in self.pattern.axes().iter().enumerate() {
            let block = axis.repeated_block();
            words.extend([self.bounds.origin[n], self.bounds.shape[n], self.steps[n]]);
            words.extend([axis.len(), axis.parts(), block.unwrap_or(0)]);
            if block.is_none() {
                words.extend((0..axis.parts()).map(|part| axis.len_of(part)));
            }
        }
        words
    }

    /// The reverse of [`Self::to_words`], as seen by a unit that holds nothing.
    pub(crate) fn from_words(mut words: &[usize]) -> Result<Self> {
        let mut take = |count: usize| words.split_off(..count).expect("they come from `to_words`");
        let mut bounds = Bounds::whole([0; N]);
        let mut steps = [1; N];
        let mut axes = Vec::new();
        for (n, own_step) in steps.iter_mut().enumerate() {
            let [origin, extent, step, len, parts, block] = from_fn(|_| take(1)[0]);
            bounds.origin[n] = origin;
            bounds.shape[n] = extent;
            *own_step = step;
            axes.push(match block {
                0 => Axis::irregular(take(parts))?,
                _ => Axis::new(len, Distribution::BlockCyclic(block), parts)?,
            });
        }
        let pattern = Pattern::from_axes(from_fn(|n| axes[n].clone()))?;
        Ok(Self::with(pattern, bounds, [steps, [0; N]], usize::MAX))
    }
}
