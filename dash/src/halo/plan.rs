//! Which cells an exchange moves, worked out once and without communication.
//!
//! Ownership is a product of one partition an axis. So a unit's places are sorted by their source,
//! axis by axis, and a message is a product of such lists. Sender and receiver walk the same
//! product in the same order.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::ops::Range;

use super::border::Border;
use super::frame::{Cell, Frame, Line};
use crate::pattern::{Pattern, indices};

/// Consecutive places on one axis that come from consecutive local indices of one owner.
#[derive(Clone, Copy)]
struct Span {
    place: usize,
    source: usize,
    len: usize,
    ghost: bool,
}

/// A line's spans by the grid coordinate of their owner, with `None` for those beyond the array.
type Sources = BTreeMap<Option<usize>, Vec<Span>>;

/// The cells that travel between this unit and another, as ranges of the local part or of the ghost
/// buffer.
#[derive(Debug)]
pub(super) struct Transfer {
    pub unit: usize,
    pub ranges: Vec<Range<usize>>,
}

/// A ghost cell that takes its value from the border of `axis`.
pub(super) struct Outside<const N: usize> {
    pub offset: usize,
    pub index: [isize; N],
    pub axis: usize,
}

pub(super) struct Planner<'a, T, const N: usize> {
    pattern: &'a Pattern<N>,
    borders: &'a [Border<T, N>; N],
    frame: &'a Frame<N>,
    corners: bool,
    me: [usize; N],
    sources: [Sources; N],
}

pub(super) fn line_of<const N: usize>(
    pattern: &Pattern<N>,
    axis: usize,
    coordinate: usize,
    width: usize,
) -> Line {
    Line::new(pattern.axes()[axis].runs(coordinate), width)
}

impl<'a, T, const N: usize> Planner<'a, T, N> {
    pub fn new(
        pattern: &'a Pattern<N>,
        me: [usize; N],
        frame: &'a Frame<N>,
        borders: &'a [Border<T, N>; N],
        corners: bool,
    ) -> Self {
        let mut planner = Self {
            pattern,
            borders,
            frame,
            corners,
            me,
            sources: from_fn(|_| Sources::new()),
        };
        planner.sources = from_fn(|axis| planner.sources_of(axis, me[axis]));
        planner
    }

    fn sources_of(&self, axis: usize, coordinate: usize) -> Sources {
        let line = line_of(self.pattern, axis, coordinate, self.frame.lines[axis].width);
        let mut sources = Sources::new();
        if line.own > 0 {
            sources.insert(
                Some(coordinate),
                vec![Span {
                    place: 0,
                    source: 0,
                    len: line.own,
                    ghost: false,
                }],
            );
        }
        for place in line.own..line.own + line.ghosts() {
            let index = self.borders[axis].fold(line.index(place), self.pattern.shape()[axis]);
            let spot = index.map(|index| self.pattern.axes()[axis].locate(index));
            let (owner, source) = (
                spot.map(|spot| spot.part),
                spot.map_or(0, |spot| spot.offset),
            );
            let spans = sources.entry(owner).or_default();
            match spans.last_mut() {
                Some(last)
                    if last.ghost
                        && (last.place + last.len, last.source + last.len) == (place, source) =>
                {
                    last.len += 1
                }
                _ => spans.push(Span {
                    place,
                    source,
                    len: 1,
                    ghost: true,
                }),
            }
        }
        sources
    }

    /// Every combination of one source an axis.
    fn origins(&self) -> impl Iterator<Item = [Option<usize>; N]> {
        let keys: [Vec<_>; N] = from_fn(|axis| self.sources[axis].keys().copied().collect());
        indices(from_fn::<_, N, _>(|axis| keys[axis].len()))
            .map(move |choice| from_fn(|axis| keys[axis][choice[axis]]))
    }

    /// The grid coordinates of the units within reach. Reach is mutual, so they are also all that
    /// need our cells.
    fn neighbours(&self) -> impl Iterator<Item = [usize; N]> {
        self.origins()
            .filter(|origin| !origin.contains(&None))
            .map(|origin| origin.map(Option::unwrap_or_default))
    }

    /// Calls `visit(places, sources, len)` on each row of ghosts in a product of spans.
    fn for_each_row(
        &self,
        spans: [&[Span]; N],
        mut visit: impl FnMut([usize; N], [usize; N], usize),
    ) {
        for choice in indices(spans.map(<[Span]>::len)) {
            let block: [Span; N] = from_fn(|axis| spans[axis][choice[axis]]);
            let ghost_axes = block.iter().filter(|span| span.ghost).count();
            if ghost_axes == 1 || (ghost_axes > 1 && self.corners) {
                for row in indices::<N>(from_fn(
                    |axis| if axis == N - 1 { 1 } else { block[axis].len },
                )) {
                    visit(
                        from_fn(|k| block[k].place + row[k]),
                        from_fn(|k| block[k].source + row[k]),
                        block[N - 1].len,
                    );
                }
            }
        }
    }

    fn transfer(&self, peer: [usize; N], spans: [&[Span]; N], sending: bool) -> Option<Transfer> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        self.for_each_row(spans, |places, sources, len| {
            let (Cell::Own(start) | Cell::Ghost(start)) =
                self.frame.cell(if sending { sources } else { places });
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end += len,
                _ => ranges.push(start..start + len),
            }
        });
        self.pattern
            .unit_at(peer)
            .filter(|_| !ranges.is_empty())
            .map(|unit| Transfer { unit, ranges })
    }

    pub fn receives(&self) -> Vec<Transfer> {
        let from = |peer: [usize; N]| {
            self.transfer(
                peer,
                from_fn(|k| &self.sources[k][&Some(peer[k])][..]),
                false,
            )
        };
        self.neighbours().filter_map(from).collect()
    }

    pub fn sends(&self) -> Vec<Transfer> {
        let wanted: [BTreeMap<usize, Vec<Span>>; N] = from_fn(|axis| {
            let of_ours = |peer| {
                self.sources_of(axis, peer)
                    .remove(&Some(self.me[axis]))
                    .unwrap_or_default()
            };
            self.sources[axis]
                .keys()
                .flatten()
                .map(|&peer| (peer, of_ours(peer)))
                .collect()
        });
        self.neighbours()
            .filter_map(|peer| self.transfer(peer, from_fn(|k| &wanted[k][&peer[k]][..]), true))
            .collect()
    }

    /// Whether other units hold ghosts of the last axis.
    pub fn last_axis_is_split(&self) -> bool {
        self.sources[N - 1]
            .keys()
            .flatten()
            .any(|&owner| owner != self.me[N - 1])
    }

    pub fn for_each_outside(&self, mut visit: impl FnMut(Outside<N>)) {
        for origin in self.origins() {
            let Some(axis) = origin.iter().position(Option::is_none) else {
                continue;
            };
            if (0..N).any(|k| origin[k].is_none() && matches!(self.borders[k], Border::None)) {
                continue;
            }
            self.for_each_row(
                from_fn(|k| &self.sources[k][&origin[k]][..]),
                |mut places, _, len| {
                    for _ in 0..len {
                        let index = from_fn(|k| {
                            let index = self.frame.lines[k].index(places[k]);
                            self.borders[k]
                                .fold(index, self.pattern.shape()[k])
                                .map_or(index, |folded| folded as isize)
                        });
                        let (Cell::Own(offset) | Cell::Ghost(offset)) = self.frame.cell(places);
                        visit(Outside {
                            offset,
                            index,
                            axis,
                        });
                        places[N - 1] += 1;
                    }
                },
            );
        }
    }
}
