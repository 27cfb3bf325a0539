//! Which boxes of cells an exchange moves, worked out once and without communication.
//!
//! On each axis a part's places fall into spans, each of which comes from one owner. A box is a
//! product of one span an axis, and both sides list their boxes in the same order.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::Border;
use crate::pattern::{Selection, flatten, indices};

/// Consecutive places of a part, along one axis, that stand for consecutive places of their owner.
#[derive(Clone, Copy)]
struct Span {
    part: usize,
    place: usize,
    len: usize,
    /// The owner and its first place, unless the span lies beyond the array.
    source: Option<(usize, usize)>,
    is_ghost: bool,
}

/// A box of a unit's storage.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cells<const N: usize> {
    pub origin: [usize; N],
    pub shape: [usize; N],
}

impl<const N: usize> Cells<N> {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Visits the offsets of each row, in a storage of the shape `stored`.
    #[inline(always)]
    pub fn for_each_row(&self, stored: [usize; N], mut visit: impl FnMut(Range<usize>)) {
        let (rows, len) = (if N > 1 { self.shape[N - 2] } else { 1 }, self.shape[N - 1]);
        for plane in indices::<N>(from_fn(
            |axis| if axis + 2 < N { self.shape[axis] } else { 1 },
        )) {
            let start = flatten(from_fn(|axis| self.origin[axis] + plane[axis]), stored);
            (0..rows)
                .map(|row| start + row * stored[N - 1])
                .for_each(|start| visit(start..start + len));
        }
    }
}

/// What passes between this unit and one other, which may be itself.
#[derive(Clone, Debug, Default)]
pub(super) struct Link<const N: usize> {
    /// This unit's cells of which the other unit keeps ghosts.
    pub lent: Vec<Cells<N>>,
    /// This unit's ghosts of the other unit's cells.
    pub ghosts: Vec<Cells<N>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Plan<const N: usize> {
    pub links: BTreeMap<usize, Link<N>>,
    /// The ghosts beyond the array, each box with the axis whose border fills it.
    pub outside: Vec<(Cells<N>, usize)>,
}

impl<const N: usize> Plan<N> {
    /// A unit gets ghosts if its part on each axis `wants` them.
    pub fn new<T>(
        selection: &Selection<N>,
        unit: usize,
        borders: &[Border<T, N>; N],
        wants: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let (pattern, mut plan) = (&selection.pattern, Self::default());
        let Some(me) = pattern.coordinates_of(unit) else {
            return plan;
        };
        let spans = |axis: usize, part| {
            if wants(axis, part) {
                spans_of(selection, axis, part, &borders[axis])
            } else {
                Vec::new()
            }
        };
        let unit_at = |parts| pattern.unit_at(parts).expect("the parts are the grid's");

        for spans in ghost_boxes(from_fn(|axis| spans(axis, me[axis]))) {
            let cells = Cells {
                origin: spans.map(|span| span.place),
                shape: spans.map(|span| span.len),
            };
            let mut beyond = (0..N).filter(|&axis| spans[axis].source.is_none());
            match beyond
                .clone()
                .find(|&axis| matches!(borders[axis], Border::None))
                .or_else(|| beyond.next())
            {
                Some(axis) => plan.outside.push((cells, axis)),
                None => plan
                    .links
                    .entry(unit_at(spans.map(|span| span.source.unwrap_or_default().0)))
                    .or_default()
                    .ghosts
                    .push(cells),
            }
        }
        let from_here = |axis: usize| {
            let all = (0..pattern.grid()[axis]).flat_map(|part| spans(axis, part));
            all.filter(|span| span.source.is_some_and(|(owner, _)| owner == me[axis]))
                .collect()
        };
        for spans in ghost_boxes(from_fn(from_here)) {
            let cells = Cells {
                origin: spans.map(|span| span.source.unwrap_or_default().1),
                shape: spans.map(|span| span.len),
            };
            plan.links
                .entry(unit_at(spans.map(|span| span.part)))
                .or_default()
                .lent
                .push(cells);
        }
        plan
    }
}

/// Every product of one span an axis that has ghosts.
fn ghost_boxes<const N: usize>(spans: [Vec<Span>; N]) -> impl Iterator<Item = [Span; N]> {
    let boxes = indices(spans.each_ref().map(Vec::len))
        .map(move |choice| from_fn(|axis| spans[axis][choice[axis]]));
    boxes.filter(|spans: &[Span; N]| spans.iter().any(|span| span.is_ghost))
}

fn spans_of<T, const N: usize>(
    selection: &Selection<N>,
    axis: usize,
    part: usize,
    border: &Border<T, N>,
) -> Vec<Span> {
    let (width, axis) = (selection.padding[axis], &selection.pattern.axes()[axis]);
    let (block, mut spans) = (axis.block_of(part), Vec::new());
    if !block.is_empty() {
        spans.push(Span {
            part,
            place: width,
            len: block.len(),
            source: Some((part, width)),
            is_ghost: false,
        });
    }
    for place in (0..width).chain(width + block.len()..2 * width + block.len()) {
        let index = border.fold((block.start + place) as isize - width as isize, axis.len());
        let source = index
            .map(|index| axis.locate(index))
            .map(|spot| (spot.part, width + spot.offset));
        let goes_on =
            |last: &Span| last.source.map(|(owner, first)| (owner, first + last.len)) == source;
        match spans.last_mut() {
            Some(last) if last.is_ghost && last.place + last.len == place && goes_on(last) => {
                last.len += 1
            }
            _ => spans.push(Span {
                part,
                place,
                len: 1,
                source,
                is_ghost: true,
            }),
        }
    }
    spans
}
