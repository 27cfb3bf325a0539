//! A unit's cells as boxes: those of the rim, which lie near a ghost, and those inside.

use std::array::from_fn;

use dash_algorithms::internal::{LocalAxis, LocalBox};

use crate::padded::places::{OwnCells, PaddedAxis, Steps};
use crate::pattern::indices;

#[derive(Clone, Copy)]
pub(super) struct CellBox<const N: usize>(pub [OwnCells; N]);

impl<const N: usize> CellBox<N> {
    pub fn shape(&self) -> [usize; N] {
        self.0.map(|cells| cells.len)
    }

    /// Where the cells lie in the array's part, which has this shape.
    pub fn in_array(&self, shape: [usize; N]) -> LocalBox {
        self.in_storage(self.0.map(|cells| cells.offsets), shape)
    }

    /// Where they lie in the halo's storage, which has this shape.
    pub fn in_halo(&self, shape: [usize; N]) -> LocalBox {
        self.in_storage(self.0.map(|cells| cells.places), shape)
    }

    fn in_storage(&self, places: [Steps; N], shape: [usize; N]) -> LocalBox {
        let mut local = LocalBox {
            offset: 0,
            axes: Default::default(),
        };
        for (axis, cells) in self.0.iter().enumerate() {
            let distance: usize = shape[axis + 1..].iter().product();
            local.offset += places[axis].first as usize * distance;
            local.axes.push(LocalAxis {
                len: cells.len,
                stride: places[axis].step as usize * distance,
                first: cells.indices.first as usize,
                step: cells.indices.step as usize,
                ..LocalAxis::default()
            });
        }
        local
    }
}

/// The boxes inside, and those of a rim that is `depth` times as wide as the ghosts.
pub(super) fn split<const N: usize>(axes: &[PaddedAxis; N], depth: usize) -> [Vec<CellBox<N>>; 2] {
    let pieces = axes
        .each_ref()
        .map(|axis| split_axis(axis, depth * axis.width));
    let mut inside = Vec::new();
    let mut rim = Vec::new();
    for choice in indices(pieces.each_ref().map(Vec::len)) {
        let chosen: [_; N] = from_fn(|axis| pieces[axis][choice[axis]]);
        let cells = CellBox(chosen.map(|(cells, _)| cells));
        if chosen.iter().all(|&(_, is_inside)| is_inside) {
            inside.push(cells);
        } else {
            rim.push(cells);
        }
    }
    [inside, rim]
}

/// The own cells, each group with whether it lies at least `margin` from any ghost.
fn split_axis(axis: &PaddedAxis, margin: usize) -> Vec<(OwnCells, bool)> {
    let mut pieces = Vec::new();
    for cells in axis.own_cells() {
        let is_run = cells.indices.step == 1;
        // A run this short is copied into the halo whole, and one pass over it there is the fastest.
        let is_short = cells.len <= 4 * axis.width;
        if margin == 0 || !is_run || is_short {
            pieces.push((cells, margin == 0));
            continue;
        }
        let end = cells.len - margin;
        pieces.push((cells.cut(0..margin), false));
        pieces.push((cells.cut(margin..end), true));
        pieces.push((cells.cut(end..cells.len), false));
    }
    pieces
}
