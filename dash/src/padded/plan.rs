//! Which boxes of cells an exchange moves, worked out once and without communication.
//!
//! On each axis a part's places fall into spans, each of which comes from one owner. A box is a
//! product of one span an axis, and both sides list their boxes in the same order.

use std::array::from_fn;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Border;
use super::places::{OwnCells, PaddedAxis, Steps};
use crate::pattern::{flatten, indices, unflatten};

/// Evenly spaced places of a part, along one axis, that stand for evenly spaced places of their
/// owner.
#[derive(Clone, Copy)]
struct AxisSpan {
    part: usize,
    len: usize,
    places: Steps,
    indices: Steps,
    /// `None` if the span lies beyond the array.
    owner: Option<usize>,
    /// The owner's places.
    sources: Steps,
    is_ghost: bool,
    /// The face of the array beyond which it lies, unless the axis is periodic.
    face: Option<usize>,
}

impl AxisSpan {
    /// Takes in the one cell `next`, if it goes on evenly. Unless the span `may_stride`, that is by
    /// single steps.
    fn extend(&mut self, next: &AxisSpan, may_stride: bool) -> bool {
        let continued = |steps: Steps, next: Steps| {
            let step = if self.len == 1 && may_stride {
                next.first - steps.first
            } else {
                steps.step
            };
            let steps = Steps { step, ..steps };
            (step > 0 && steps.at(self.len) == next.first).then_some(steps)
        };
        let sources = match self.owner {
            Some(_) => continued(self.sources, next.sources),
            None => Some(self.sources),
        };
        if self.owner == next.owner
            && self.face == next.face
            && let Some(places) = continued(self.places, next.places)
            && let Some(indices) = continued(self.indices, next.indices)
            && let Some(sources) = sources
        {
            *self = AxisSpan {
                len: self.len + 1,
                places,
                indices,
                sources,
                ..*self
            };
            return true;
        }
        false
    }
}

/// A box of a unit's storage.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cells<const N: usize> {
    pub places: [Steps; N],
    pub shape: [usize; N],
}

impl<const N: usize> Cells<N> {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The offset of one of the cells, in a storage of the shape `stored`.
    #[inline(always)]
    pub fn offset_of(&self, within: [usize; N], stored: [usize; N]) -> usize {
        flatten(
            from_fn(|axis| self.places[axis].at(within[axis]) as usize),
            stored,
        )
    }

    /// Visits some of the cells, which are numbered row by row, in runs of evenly spaced ones. A box
    /// that is one cell thick runs along an earlier axis.
    #[inline(always)]
    pub fn for_each_run(
        &self,
        stored: [usize; N],
        cells: Range<usize>,
        mut visit: impl FnMut(CellRun),
    ) {
        let run_axis = (0..N).rfind(|&axis| self.shape[axis] > 1).unwrap_or(N - 1);
        let distance: usize = stored[run_axis + 1..].iter().product();
        let step = self.places[run_axis].step as usize * distance;
        let mut within = match cells.start {
            0 => [0; N],
            start => unflatten(start, self.shape),
        };
        let mut left = cells.len();
        while left > 0 {
            let len = left.min(self.shape[run_axis] - within[run_axis]);
            visit(CellRun {
                start: self.offset_of(within, stored),
                len,
                step,
            });
            left -= len;
            within[run_axis] = 0;
            for axis in (0..run_axis).rev() {
                within[axis] += 1;
                if within[axis] < self.shape[axis] {
                    break;
                }
                within[axis] = 0;
            }
        }
    }

    pub fn fill<T: Copy>(&self, storage: &mut [T], stored: [usize; N], value: T) {
        self.for_each_run(stored, 0..self.len(), |run| match run.step {
            1 => storage[run.span()].fill(value),
            _ => run.offsets().for_each(|offset| storage[offset] = value),
        });
    }
}

/// Evenly spaced cells of a storage.
#[derive(Clone, Copy)]
pub(super) struct CellRun {
    pub start: usize,
    pub len: usize,
    pub step: usize,
}

impl CellRun {
    /// From its first cell to its last.
    #[inline(always)]
    pub fn span(self) -> Range<usize> {
        self.start..self.start + (self.len - 1) * self.step + 1
    }

    #[inline(always)]
    pub fn offsets(self) -> impl Iterator<Item = usize> {
        (0..self.len).map(move |n| self.start + n * self.step)
    }
}

/// What passes between this unit and one other, which may be itself.
#[derive(Clone, Debug, Default)]
pub(super) struct GridLink<const N: usize> {
    /// This unit's cells of which the other unit keeps ghosts.
    pub lent: Vec<Cells<N>>,
    /// This unit's ghosts of the other unit's cells.
    pub ghosts: Vec<Cells<N>>,
}

/// Ghosts beyond the array.
#[derive(Clone, Debug)]
pub(super) struct Outside<const N: usize> {
    pub cells: Cells<N>,
    pub indices: [Steps; N],
    /// The axis whose border fills them.
    pub axis: usize,
}

impl<const N: usize> Outside<N> {
    /// The border that fills them.
    pub fn face<'a, T>(&self, borders: &'a [Border<T, N>; N]) -> &'a Border<T, N> {
        borders[self.axis].beyond(self.indices[self.axis].first)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct GridPlan<const N: usize> {
    pub links: BTreeMap<usize, GridLink<N>>,
    pub outside: Vec<Outside<N>>,
    /// Ghosts that come as mirror images, once for each rule that then applies, in order.
    pub reflected: Vec<Outside<N>>,
}

impl<const N: usize> GridPlan<N> {
    /// A unit gets ghosts if its part on each axis `wants` them.
    pub fn new<T>(
        axes: &[PaddedAxis; N],
        borders: &[Border<T, N>; N],
        has_corners: bool,
        wants: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let mut plan = Self::default();
        if axes.iter().any(|own| own.part >= own.axis.parts()) {
            return plan;
        }
        let grid = axes.each_ref().map(|own| own.axis.parts());
        let spans_of_part = |axis: usize, part| {
            if !wants(axis, part) {
                return Vec::new();
            }
            spans_of(
                &PaddedAxis {
                    part,
                    ..axes[axis].clone()
                },
                &borders[axis],
            )
        };

        let own_spans: [_; N] = from_fn(|axis| spans_of_part(axis, axes[axis].part));
        for spans in ghost_boxes(&own_spans, has_corners) {
            let cells = Cells {
                places: spans.map(|span| span.places),
                shape: spans.map(|span| span.len),
            };
            let mut beyond = (0..N).filter(|&axis| spans[axis].owner.is_none());
            let face = |axis: usize| spans[axis].face.map(|side| borders[axis].face(side));
            let is_void = |axis: &usize| matches!(face(*axis), Some(Border::None));
            let outside = |axis| Outside {
                cells,
                indices: spans.map(|span| span.indices),
                axis,
            };
            if let Some(axis) = beyond.clone().find(is_void).or_else(|| beyond.next()) {
                plan.outside.push(outside(axis));
            } else {
                let has_rule = |axis: &usize| matches!(face(*axis), Some(Border::Reflected(_)));
                plan.reflected
                    .extend((0..N).rev().filter(has_rule).map(outside));
                let owner = flatten(spans.map(|span| span.owner.unwrap_or_default()), grid);
                plan.links.entry(owner).or_default().ghosts.push(cells);
            }
        }

        let lent_spans = from_fn(|axis| {
            let PaddedAxis {
                axis: whole, part, ..
            } = &axes[axis];
            // Listing a part's ghosts takes long if it has many blocks. But no such part is empty,
            // so only those whose cells this one needs can need its own.
            let borrowers: BTreeSet<_> = match whole.repeated_block() {
                Some(_) => own_spans[axis]
                    .iter()
                    .filter_map(|span| span.owner)
                    .collect(),
                None => (0..whole.parts()).collect(),
            };
            let spans = borrowers
                .into_iter()
                .flat_map(|borrower| spans_of_part(axis, borrower));
            spans.filter(|span| span.owner == Some(*part)).collect()
        });
        for spans in ghost_boxes(&lent_spans, has_corners) {
            let cells = Cells {
                places: spans.map(|span| span.sources),
                shape: spans.map(|span| span.len),
            };
            let borrower = flatten(spans.map(|span| span.part), grid);
            plan.links.entry(borrower).or_default().lent.push(cells);
        }
        plan
    }
}

/// Every product of one span an axis that has ghosts.
fn ghost_boxes<const N: usize>(
    spans: &[Vec<AxisSpan>; N],
    has_corners: bool,
) -> impl Iterator<Item = [AxisSpan; N]> {
    let choices = indices(spans.each_ref().map(Vec::len));
    let boxes = choices.map(move |choice| from_fn(|axis| spans[axis][choice[axis]]));
    boxes.filter(move |spans: &[AxisSpan; N]| {
        let ghost_axes = spans.iter().filter(|span| span.is_ghost).count();
        ghost_axes == 1 || ghost_axes > 1 && has_corners
    })
}

fn spans_of<T, const N: usize>(padded: &PaddedAxis, border: &Border<T, N>) -> Vec<AxisSpan> {
    let PaddedAxis { axis, part, .. } = padded;
    let own_span = |cells: OwnCells| AxisSpan {
        part: *part,
        len: cells.len,
        places: cells.places,
        indices: cells.indices,
        owner: Some(*part),
        sources: cells.places,
        is_ghost: false,
        face: None,
    };
    let mut spans: Vec<_> = padded.own_cells().into_iter().map(own_span).collect();
    let may_stride = axis.repeated_block().is_some();
    for (place, index) in padded.ghosts() {
        let spot = border
            .fold(index, axis.len())
            .map(|index| axis.locate(index));
        let is_beyond = !border.is_periodic() && !(0..axis.len() as isize).contains(&index);
        let ghost = AxisSpan {
            part: *part,
            len: 1,
            places: Steps::new(place, 1),
            indices: Steps {
                first: index,
                step: 1,
            },
            owner: spot.map(|spot| spot.part),
            sources: Steps::new(spot.map_or(0, |spot| padded.place_of(spot.offset)), 1),
            is_ghost: true,
            face: is_beyond.then_some(usize::from(index >= 0)),
        };
        let last = spans.last_mut().filter(|last| last.is_ghost);
        if !last.is_some_and(|last| last.extend(&ghost, may_stride)) {
            spans.push(ghost);
        }
    }
    spans
}
