//! A box of a pattern as one unit sees it: the layout that the algorithms work on.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::ops::Range;

use dart::internal::ErrorExt;
use dart::{AllocId, Piece, Result};
use dash_algorithms::internal::{AxisOwner, Layout, LocalAxis, LocalBox, Run};
use dash_algorithms::internal::{PerAxis, StridedBox};
use std::any::Any;

use super::axis::invalid;
use super::map::{Pattern, flatten, unflatten};
use super::region::{Bounds, Region};

#[derive(Clone, Debug)]
pub(crate) struct Selection<const N: usize> {
    pub(crate) pattern: Pattern<N>,
    /// The first index, and the number of positions on each axis.
    pub(crate) bounds: Bounds<N>,
    /// How far the index rises from one position to the next. Above 1 only where each part is one
    /// block.
    pub(crate) steps: [usize; N],
    /// The ghosts on both sides of every unit's block.
    pub(crate) padding: [usize; N],
    /// This unit's share is a box of its storage, with the same steps, since each axis keeps its
    /// order.
    pub(crate) local: Bounds<N>,
    /// The shape of this unit's whole storage.
    pub(crate) stored: [usize; N],

    pub(super) unit: usize,
    parts: [usize; N],
    /// The first axis along which a run goes on. On all later ones, every unit stores exactly what
    /// is selected.
    run_axis: usize,
    /// How many elements of `local` follow each other in storage without a gap.
    span_len: usize,
    owners: u64,
}

impl<const N: usize> Selection<N> {
    #[cfg(test)]
    pub(crate) fn new(pattern: Pattern<N>, bounds: Bounds<N>, unit: usize) -> Self {
        Self::with(pattern, bounds, [[1; N], [0; N]], unit)
    }

    /// All elements of a plain array.
    pub(crate) fn whole(pattern: Pattern<N>, unit: usize) -> Self {
        Self::padded(pattern, [0; N], unit)
    }

    /// All elements of an array whose blocks have ghosts around them.
    pub(crate) fn padded(pattern: Pattern<N>, padding: [usize; N], unit: usize) -> Self {
        let bounds = Bounds::whole(pattern.shape());
        Self::with(pattern, bounds, [[1; N], padding], unit)
    }

    pub(super) fn with(
        pattern: Pattern<N>,
        bounds: Bounds<N>,
        [steps, padding]: [[usize; N]; 2],
        unit: usize,
    ) -> Self {
        let steps: [usize; N] = from_fn(|axis| {
            if bounds.shape[axis] > 1 {
                steps[axis]
            } else {
                1
            }
        });
        let parts = pattern.coordinates_of(unit);
        let axes = pattern.axes();
        let mut local = Bounds::whole([0; N]);
        for (n, (axis, &part)) in axes.iter().zip(parts.iter().flatten()).enumerate() {
            let first = bounds.origin[n];
            let len = bounds.shape[n];
            let (start, end) = if steps[n] == 1 {
                (
                    axis.count_below(part, first),
                    axis.count_below(part, first + len),
                )
            } else {
                let block = axis.block_of(part);
                let [from, to] = [block.start, block.end]
                    .map(|index| index.saturating_sub(first).div_ceil(steps[n]).min(len));
                let start = if from < to {
                    first + from * steps[n] - block.start
                } else {
                    0
                };
                (start, start + to - from)
            };
            (local.origin[n], local.shape[n]) = (padding[n] + start, end - start);
        }
        let stored = parts.map_or([0; N], |parts| {
            from_fn(|n| axes[n].len_of(parts[n]) + 2 * padding[n])
        });
        let last_cut = (0..N)
            .rfind(|&axis| local.shape[axis] != stored[axis])
            .unwrap_or(0);
        let is_whole =
            |n: usize| axes[n].parts() == 1 && bounds.shape[n] == axes[n].len() && padding[n] == 0;
        Self {
            owners: dart::fingerprint(&(pattern.fingerprint(), bounds, steps)),
            span_len: local.shape[last_cut + usize::from(steps[last_cut] > 1)..]
                .iter()
                .product(),
            run_axis: (0..N).rfind(|&axis| !is_whole(axis)).unwrap_or(0),
            parts: parts.unwrap_or([0; N]),
            pattern,
            bounds,
            steps,
            padding,
            local,
            stored,
            unit,
        }
    }

    /// The positions in `region`.
    pub(crate) fn narrowed(&self, region: &impl Region<N>, id: &AllocId) -> Result<Self> {
        let Bounds { origin, shape } = Bounds::whole(self.bounds.shape).select(region, id)?;
        let first = |axis: usize| self.bounds.origin[axis] + origin[axis] * self.steps[axis];
        let origin = from_fn(|axis| first(axis).min(self.pattern.axes()[axis].len()));
        Ok(Self::with(
            self.pattern.clone(),
            Bounds { origin, shape },
            [self.steps, self.padding],
            self.unit,
        ))
    }

    /// The first position, and those that are a multiple of `steps` from it.
    pub(crate) fn thinned(&self, steps: [usize; N], id: &AllocId) -> Result<Self> {
        if steps.contains(&0) {
            return Err(invalid(format!(
                "array {id}: a view cannot have the steps {steps:?}. Each must be at least 1."
            )));
        }
        let mut thinned = self
            .pattern
            .axes()
            .iter()
            .zip(steps)
            .filter(|&(_, step)| step > 1);
        thinned
            .try_for_each(|(axis, _)| axis.check_blocks())
            .map_err(|error| error.at(format_args!("a strided view of array {id}")))?;
        let bounds = Bounds {
            shape: from_fn(|axis| self.bounds.shape[axis].div_ceil(steps[axis])),
            ..self.bounds
        };
        let steps = from_fn(|axis| self.steps[axis].saturating_mul(steps[axis]));
        Ok(Self::with(
            self.pattern.clone(),
            bounds,
            [steps, self.padding],
            self.unit,
        ))
    }

    /// No position at all.
    pub(crate) fn emptied(&self) -> Self {
        Self::with(
            self.pattern.clone(),
            Bounds::whole([0; N]),
            [[1; N], self.padding],
            self.unit,
        )
    }

    #[inline]
    fn stored_index(&self, rank: usize) -> [usize; N] {
        let within = unflatten(rank, self.local.shape);
        from_fn(|axis| self.local.origin[axis] + within[axis] * self.steps[axis])
    }

    /// The position along `axis` of an index that is selected.
    #[inline]
    fn position_along(&self, axis: usize, index: usize) -> usize {
        let distance = index - self.bounds.origin[axis];
        if self.steps[axis] == 1 {
            distance
        } else {
            distance / self.steps[axis]
        }
    }

    /// The length of the run at the position `within`, whose unit holds `held` indices from there
    /// on along the run's axis.
    #[inline]
    fn run_len(&self, within: [usize; N], held: usize) -> usize {
        let axis = self.run_axis;
        let shape = self.bounds.shape;
        let slabs = if self.steps[axis] == 1 {
            held.min(shape[axis] - within[axis])
        } else {
            1
        };
        (axis + 1..N).fold(slabs, |len, later| len * shape[later] - within[later])
    }
}

impl<const N: usize> Layout for Selection<N> {
    fn shape(&self) -> &[usize] {
        &self.bounds.shape
    }

    fn origin(&self) -> &[usize] {
        &self.bounds.origin
    }

    fn steps(&self) -> &[usize] {
        &self.steps
    }

    fn local_box(&self) -> LocalBox {
        let axis = |(n, axis): (usize, &super::Axis)| {
            let own = axis.local_axis(
                self.parts[n],
                self.local.origin[n].saturating_sub(self.padding[n]),
                self.local.shape[n],
            );
            let stride = self.steps[n] * self.stored[n + 1..].iter().product::<usize>();
            LocalAxis {
                stride,
                step: own.step * self.steps[n],
                ..own
            }
        };
        LocalBox {
            offset: flatten(self.local.origin, self.stored),
            axes: self.pattern.axes().iter().enumerate().map(axis).collect(),
        }
    }

    fn walked_strides(&self) -> StridedBox {
        let mut walked = StridedBox {
            offset: flatten(self.local.origin, self.stored),
            shape: PerAxis::new(),
            strides: PerAxis::new(),
        };
        // The unit may miss the range along an axis that is not walked.
        let is_empty = self.local.len() == 0;
        let is_one_element = self.bounds.shape == [1; N];
        for axis in 0..N {
            if self.bounds.shape[axis] != 1 || is_one_element && axis == 0 {
                let distance: usize = self.stored[axis + 1..].iter().product();
                walked
                    .shape
                    .push(if is_empty { 0 } else { self.local.shape[axis] });
                walked.strides.push(self.steps[axis] * distance);
            }
        }
        walked
    }

    fn local_len(&self) -> usize {
        self.local.len()
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn local_len_of(&self, unit: usize) -> usize {
        Self::with(
            self.pattern.clone(),
            self.bounds,
            [self.steps, self.padding],
            unit,
        )
        .local_len()
    }

    fn locate(&self, position: usize) -> Piece {
        let within = unflatten(position, self.bounds.shape);
        let mut piece = Piece {
            unit: 0,
            offset: 0,
            len: 0,
        };
        for (n, axis) in self.pattern.axes().iter().enumerate() {
            let spot = axis.locate(self.bounds.origin[n] + within[n] * self.steps[n]);
            let stored = if n > 0 {
                axis.len_of(spot.part) + 2 * self.padding[n]
            } else {
                0
            };
            piece.unit = piece.unit * axis.parts() + spot.part;
            piece.offset = piece.offset * stored + self.padding[n] + spot.offset;
            piece.len = if n == self.run_axis {
                self.run_len(within, spot.run)
            } else {
                piece.len
            };
        }
        piece
    }

    fn run(&self, rank: usize) -> Run {
        let stored = self.stored_index(rank);
        let runs: [_; N] =
            from_fn(|n| self.pattern.axes()[n].run_at(self.parts[n], stored[n] - self.padding[n]));
        let within = from_fn(|axis| self.position_along(axis, runs[axis].start));
        let len = self.run_len(within, runs[self.run_axis].len());
        Run {
            position: flatten(within, self.bounds.shape),
            offset: flatten(stored, self.stored),
            len,
        }
    }

    fn span(&self, rank: usize) -> Range<usize> {
        let offset = flatten(self.stored_index(rank), self.stored);
        let within = if rank < self.span_len {
            rank
        } else {
            rank % self.span_len
        };
        offset..offset + self.span_len - within
    }

    fn rank_of(&self, position: usize) -> usize {
        if position == self.bounds.len() || self.local.len() == 0 {
            return self.local.len();
        }
        let within = unflatten(position, self.bounds.shape);
        // Once an axis has left this unit, the later ones add nothing: whole slabs come before or
        // after.
        let (mut rank, mut is_ours) = (0, true);
        for (n, axis) in self.pattern.axes().iter().enumerate() {
            rank *= self.local.shape[n];
            if is_ours {
                let index = self.bounds.origin[n] + within[n] * self.steps[n];
                let before = (self.padding[n] + axis.count_below(self.parts[n], index))
                    .saturating_sub(self.local.origin[n]);
                rank += if self.steps[n] == 1 {
                    before
                } else {
                    before.div_ceil(self.steps[n])
                };
                is_ours = axis.locate(index).part == self.parts[n];
            }
        }
        rank
    }

    fn is_in_unit_order(&self) -> bool {
        let (Bounds { origin, shape }, axes) = (self.bounds, self.pattern.axes());
        let outer = shape.iter().position(|&len| len > 1).unwrap_or(0);
        self.bounds.len() == 0
            || axes[outer].is_in_order(self.bounds.range(outer))
                && (outer + 1..N).all(|axis| {
                    axes[axis].locate(origin[axis]).run > (shape[axis] - 1) * self.steps[axis]
                })
    }

    fn cycle(&self) -> Option<usize> {
        self.pattern.axes()[N - 1].cycle()
    }

    fn owner_along(&self, axis: usize, position: usize) -> AxisOwner {
        let axes = self.pattern.axes();
        let spot = axes[axis].locate(self.bounds.origin[axis] + position * self.steps[axis]);
        let units_in_part: usize = axes[axis + 1..].iter().map(super::Axis::parts).product();
        AxisOwner {
            term: spot.part * units_in_part,
            run: spot.run.div_ceil(self.steps[axis]),
        }
    }

    fn period_along(&self, axis: usize) -> Option<usize> {
        let axis = &self.pattern.axes()[axis];
        Some(axis.repeated_block()?.saturating_mul(axis.parts()))
    }

    fn most_local_len(&self) -> usize {
        let most_along = |axis: usize| {
            let held = self.pattern.axes()[axis].longest_part();
            held.div_ceil(self.steps[axis]).min(self.bounds.shape[axis])
        };
        (0..N).map(most_along).product()
    }

    fn owners(&self) -> u64 {
        self.owners
    }

    fn boxed(&self) -> Box<dyn Layout + Send> {
        Box::new(self.clone())
    }
}

impl<const N: usize> Display for Selection<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = from_fn(|axis| {
            (self.bounds.shape[axis] * self.steps[axis]).saturating_sub(self.steps[axis] - 1)
        });
        Bounds {
            shape,
            ..self.bounds
        }
        .fmt(f)?;
        if self.steps == [1; N] {
            Ok(())
        } else {
            write!(f, " in steps of {:?}", self.steps)
        }
    }
}
