//! Moving the boxes of some grids' plans to and from the neighbours, packed together for each.

use std::ops::Range;

use bytemuck::{bytes_of, cast_slice, pod_read_unaligned};
use dart::internal::{Flow, Swap, SwapLane};
use dart::{Call, Context, Result};
use dash_algorithms::Element;

use super::margins::{Grid, Margins};
use super::plan::Cells;

/// The cells that a unit sends to itself go through a buffer that stays in the cache.
const KEPT_AT_ONCE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Towards {
    Ghosts,
    Owners,
}

impl Towards {
    /// The cells that leave for `peer`, and those for which cells arrive from there.
    fn ends<T, const N: usize>(self, margins: &Margins<T, N>, peer: usize) -> [&[Cells<N>]; 2] {
        match (margins.plan.links.get(&peer), self) {
            (None, _) => [&[], &[]],
            (Some(link), Towards::Ghosts) => [&link.lent, &link.ghosts],
            (Some(link), Towards::Owners) => [&link.ghosts, &link.lent],
        }
    }
}

/// One exchange of some grids, in either direction. Each step must get the same grids.
pub(crate) struct GridSwap<'c> {
    ctx: &'c Context,
    swap: Swap<'c>,
    towards: Towards,
    /// Borrowed from the first grid, from `send` to `finish`.
    lanes: Vec<SwapLane>,
}

impl<'c> GridSwap<'c> {
    /// Collective among neighbours. If `valid` is an error, they get it too.
    pub fn begin(
        ctx: &'c Context,
        call: &Call<'_>,
        valid: Result<()>,
        towards: Towards,
    ) -> Result<Self> {
        let swap = Swap::begin(ctx, call, valid)?;
        Ok(Self {
            ctx,
            swap,
            towards,
            lanes: Vec::new(),
        })
    }

    /// Waits for nobody. Towards the ghosts it also fills those beyond the array.
    pub fn send<T: Element, const N: usize>(&mut self, grids: &mut [Grid<'_, T, N>]) -> Result<()> {
        let me = self.ctx.team().unit();
        self.lanes = std::mem::take(&mut grids[0].margins.lanes);
        self.lanes.clear();
        for grid in &*grids {
            for &unit in grid.margins.plan.links.keys().filter(|&&unit| unit != me) {
                let place = self.lanes.partition_point(|lane| lane.unit < unit);
                if self.lanes.get(place).is_none_or(|lane| lane.unit != unit) {
                    self.lanes.insert(
                        place,
                        SwapLane {
                            unit,
                            sent: 0,
                            received: 0,
                        },
                    );
                }
                let [leaving, arriving] = self.towards.ends(grid.margins, unit);
                self.lanes[place].sent += leaving.iter().map(Cells::len).sum::<usize>();
                self.lanes[place].received += arriving.iter().map(Cells::len).sum::<usize>();
            }
        }
        let mut flow = GridFlow {
            grids,
            towards: self.towards,
            lanes: &self.lanes,
            merge: |ghost: &mut T, cell| *ghost = cell,
        };
        // Owners merge in the order of the units, which starts with their own ghosts in `finish`.
        self.swap.send(&mut flow, self.towards == Towards::Ghosts)?;
        if self.towards == Towards::Ghosts {
            for grid in grids {
                grid.fill_outside(self.ctx);
            }
        }
        Ok(())
    }

    /// For a caller that computes before it finishes.
    pub fn leave_to_service(&self) {
        self.swap.leave_to_service();
    }

    /// Hands `merge` each cell with what has come for it: from this unit itself, and then from the
    /// others in their order.
    pub fn finish<T: Element, const N: usize>(
        self,
        grids: &mut [Grid<'_, T, N>],
        merge: impl Fn(&mut T, T),
    ) -> Result<()> {
        let me = self.ctx.team().unit();
        let mut flow = GridFlow {
            grids,
            towards: self.towards,
            lanes: &self.lanes,
            merge,
        };
        flow.keep(me);
        let outcome = self.swap.finish(&mut flow);
        grids[0].margins.lanes = self.lanes;
        if outcome.is_ok() && self.towards == Towards::Ghosts {
            for grid in grids {
                grid.reflect(self.ctx);
            }
        }
        outcome
    }
}

struct GridFlow<'a, 'g, T, const N: usize, F> {
    grids: &'a mut [Grid<'g, T, N>],
    towards: Towards,
    lanes: &'a [SwapLane],
    merge: F,
}

/// Those of some `elements` that lie in the next box, numbered within that. It moves `elements` on
/// to count from the box after.
#[inline]
fn part_in<const N: usize>(cells: &Cells<N>, elements: &mut Range<usize>) -> Range<usize> {
    let len = cells.len();
    let part = elements.start.min(len)..elements.end.min(len);
    *elements = elements.start.saturating_sub(len)..elements.end.saturating_sub(len);
    part
}

impl<T: Element, const N: usize, F: Fn(&mut T, T)> GridFlow<'_, '_, T, N, F> {
    /// Moves the cells of which this unit keeps ghosts itself.
    fn keep(&mut self, me: usize) {
        let leaving = |grid: &Grid<'_, T, N>| {
            let [leaving, _] = self.towards.ends(grid.margins, me);
            leaving.iter().map(Cells::len).sum::<usize>()
        };
        let len: usize = self.grids.iter().map(leaving).sum();
        let mut packed = std::mem::take(&mut self.grids[0].margins.packed);
        let at_once = (KEPT_AT_ONCE_BYTES / size_of::<T>()).max(1);
        for start in (0..len).step_by(at_once) {
            let elements = start..len.min(start + at_once);
            packed.resize(elements.len() * size_of::<T>(), 0);
            self.gather(me, elements.clone(), &mut packed);
            self.scatter(me, elements, &packed);
        }
        self.grids[0].margins.packed = packed;
    }

    /// Fills `room` with some of the cells that leave for `peer`.
    fn gather(&self, peer: usize, mut elements: Range<usize>, mut room: &mut [u8]) {
        for Grid { margins, storage } in &*self.grids {
            let [leaving, _] = self.towards.ends(margins, peer);
            for cells in leaving {
                cells.for_each_run(margins.stored, part_in(cells, &mut elements), |run| {
                    let room = room.split_off_mut(..run.len * size_of::<T>());
                    let room = room.expect("the boxes were measured");
                    if run.step == 1 {
                        return room.copy_from_slice(cast_slice(&storage[run.span()]));
                    }
                    for (slot, offset) in room.chunks_exact_mut(size_of::<T>()).zip(run.offsets()) {
                        slot.copy_from_slice(bytes_of(&storage[offset]));
                    }
                });
            }
        }
    }

    /// Merges some of what comes from `peer` into the cells.
    fn scatter(&mut self, peer: usize, mut elements: Range<usize>, mut bytes: &[u8]) {
        let merge = &self.merge;
        for Grid { margins, storage } in &mut *self.grids {
            let [_, arriving] = self.towards.ends(margins, peer);
            for cells in arriving {
                cells.for_each_run(margins.stored, part_in(cells, &mut elements), |run| {
                    let bytes = bytes.split_off(..run.len * size_of::<T>());
                    let bytes = bytes.expect("the boxes were measured");
                    if run.step == 1 {
                        return merge_row(&mut storage[run.span()], bytes, merge);
                    }
                    for (value, offset) in bytes.chunks_exact(size_of::<T>()).zip(run.offsets()) {
                        merge(&mut storage[offset], pod_read_unaligned(value));
                    }
                });
            }
        }
    }
}

/// As a function of its own it knows that the slices do not overlap, so a plain copy becomes a
/// `memcpy`.
#[inline(never)]
fn merge_row<T: Element>(row: &mut [T], bytes: &[u8], merge: &impl Fn(&mut T, T)) {
    for (cell, value) in row.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
        merge(cell, pod_read_unaligned(value));
    }
}

impl<T: Element, const N: usize, F: Fn(&mut T, T)> Flow for GridFlow<'_, '_, T, N, F> {
    type Element = T;

    fn lane(&self, number: usize) -> Option<SwapLane> {
        self.lanes.get(number).copied()
    }

    fn pack(&mut self, lane: usize, elements: Range<usize>, room: &mut [u8]) {
        self.gather(self.lanes[lane].unit, elements, room);
    }

    fn unpack(&mut self, lane: usize, elements: Range<usize>, bytes: &[u8]) {
        self.scatter(self.lanes[lane].unit, elements, bytes);
    }
}
