//! Moving the boxes of some grids' plans to and from the neighbours, packed together for each.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use dart::internal::{Flow, Swap, SwapLane};
use dart::{Call, Context, Result};
use dash_algorithms::Element;

use super::margins::{Grid, Margins};
use super::plan::Cells;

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
        let mut flow = GridFlow::new(grids, self.towards, &self.lanes, |_: &mut T, _: T| ());
        // No early unpacking: it would overwrite `packed` while that is being sent.
        self.swap.send(&mut flow, false)?;
        drop(flow);
        if self.towards == Towards::Ghosts {
            for grid in grids {
                grid.fill_outside(self.ctx);
            }
        }
        Ok(())
    }

    /// Hands `merge` each cell with what has come for it: from this unit itself, and then from the
    /// others in their order.
    pub fn finish<T: Element, const N: usize>(
        self,
        grids: &mut [Grid<'_, T, N>],
        merge: impl Fn(&mut T, T),
    ) -> Result<()> {
        let me = self.ctx.team().unit();
        let mut flow = GridFlow::new(grids, self.towards, &self.lanes, merge);
        flow.gather(me);
        flow.scatter(me);
        self.swap.finish(&mut flow)
    }
}

/// All that passes to or from one peer goes through `packed` at once.
struct GridFlow<'a, 'g, T, const N: usize, F> {
    grids: &'a mut [Grid<'g, T, N>],
    towards: Towards,
    lanes: &'a [SwapLane],
    merge: F,
    /// Borrowed from the first grid.
    packed: Vec<T>,
}

impl<'a, 'g, T: Element, const N: usize, F: Fn(&mut T, T)> GridFlow<'a, 'g, T, N, F> {
    fn new(
        grids: &'a mut [Grid<'g, T, N>],
        towards: Towards,
        lanes: &'a [SwapLane],
        merge: F,
    ) -> Self {
        let packed = std::mem::take(&mut grids[0].margins.packed);
        Self {
            grids,
            towards,
            lanes,
            merge,
            packed,
        }
    }

    fn gather(&mut self, peer: usize) {
        let packed = &mut self.packed;
        packed.clear();
        for Grid { margins, storage } in &*self.grids {
            let [leaving, _] = self.towards.ends(margins, peer);
            for cells in leaving {
                let step = cells.step();
                cells.for_each_row(margins.stored, |row| match &storage[row] {
                    [one] => packed.push(*one),
                    row if step == 1 => packed.extend_from_slice(row),
                    row => packed.extend(row.chunks(step).map(|chunk| chunk[0])),
                });
            }
        }
    }

    fn scatter(&mut self, peer: usize) {
        let merge = &self.merge;
        let mut rest = &self.packed[..];
        for Grid { margins, storage } in &mut *self.grids {
            let [_, arriving] = self.towards.ends(margins, peer);
            for cells in arriving {
                let step = cells.step();
                cells.for_each_row(margins.stored, |row| {
                    let values = rest
                        .split_off(..cells.shape[N - 1])
                        .expect("the boxes were measured");
                    match (&mut storage[row], values) {
                        ([cell], [value]) => merge(cell, *value),
                        (row, _) if step == 1 => {
                            for (cell, &value) in row.iter_mut().zip(values) {
                                merge(cell, value);
                            }
                        }
                        (row, _) => {
                            for (n, &value) in values.iter().enumerate() {
                                merge(&mut row[n * step], value);
                            }
                        }
                    }
                });
            }
        }
    }
}

impl<T: Element, const N: usize, F: Fn(&mut T, T)> Flow for GridFlow<'_, '_, T, N, F> {
    type Element = T;

    fn lane(&self, number: usize) -> Option<SwapLane> {
        self.lanes.get(number).copied()
    }

    fn pack(&mut self, lane: usize, elements: Range<usize>) -> &[T] {
        if elements.start == 0 {
            self.gather(self.lanes[lane].unit);
        }
        &self.packed[elements]
    }

    fn unpack(&mut self, lane: usize, elements: Range<usize>, bytes: &[u8]) {
        let SwapLane { unit, received, .. } = self.lanes[lane];
        self.packed.resize(received, T::zeroed());
        cast_slice_mut(&mut self.packed[elements.clone()]).copy_from_slice(bytes);
        if elements.end == received {
            self.scatter(unit);
        }
    }
}

impl<T, const N: usize, F> Drop for GridFlow<'_, '_, T, N, F> {
    fn drop(&mut self) {
        self.grids[0].margins.packed = std::mem::take(&mut self.packed);
    }
}
