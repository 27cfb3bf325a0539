//! Cutting a range into slabs of whole lanes, so that the buffers for one stay small.

use std::ops::Range;

use crate::pattern::Selection;

/// About what a unit holds in one buffer.
pub(super) const BUFFER_BYTES: usize = 3 << 20;

/// Some of the positions along one axis.
pub(super) struct AxisSlab {
    pub positions: Range<usize>,
    pub step: usize,
}

pub(super) struct Slabs {
    /// The longest axis that crosses the lanes, if there is any.
    pub axis: Option<usize>,
    len: usize,
    count: usize,
    /// Consecutive positions would all lie on a few units, so each slab takes every `count`th.
    pub is_interleaved: bool,
}

impl Slabs {
    /// For work that takes `bytes` of buffer on a unit, and needs the `whole` axes whole.
    pub fn new<const N: usize>(range: &Selection<N>, whole: [bool; N], bytes: usize) -> Self {
        let shape = range.bounds.shape;
        let axis = (0..N)
            .rev()
            .filter(|&n| !whole[n] && shape[n] > 1)
            .max_by_key(|&n| shape[n]);
        let len = axis.map_or(1, |axis| shape[axis]);
        let has_blocks =
            |axis: usize| range.pattern.axes()[axis].is_contiguous() && range.is_split_along(axis);
        Slabs {
            axis,
            len,
            count: bytes.div_ceil(BUFFER_BYTES).clamp(1, len),
            is_interleaved: axis.is_some_and(has_blocks),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = AxisSlab> {
        let width = self.len.div_ceil(self.count);
        let slab = move |number: usize| match self.is_interleaved {
            true => AxisSlab {
                positions: number..self.len,
                step: self.count,
            },
            false => AxisSlab {
                positions: number * width..self.len.min((number + 1) * width),
                step: 1,
            },
        };
        (0..self.count)
            .map(slab)
            .filter(|slab| !slab.positions.is_empty())
    }

    /// The slabs of the range for which these were made.
    pub fn of<const N: usize>(&self, range: &Selection<N>) -> impl Iterator<Item = Selection<N>> {
        self.iter().map(|slab| slab.of(range, self.axis))
    }
}

impl AxisSlab {
    pub fn of<const N: usize>(&self, range: &Selection<N>, axis: Option<usize>) -> Selection<N> {
        match axis {
            Some(axis) => range.cut(axis, self.positions.clone(), self.step),
            None => range.clone(),
        }
    }
}

/// Cuts `axis` of `range` into consecutive pieces, each of which fits a buffer when its lanes are
/// spread over `units`.
pub(super) fn segments<T, const N: usize>(
    range: &Selection<N>,
    axis: usize,
    whole: [bool; N],
    units: usize,
) -> impl Iterator<Item = Selection<N>> {
    let shape = range.bounds.shape;
    let lanes: usize = (0..N).filter(|&n| !whole[n]).map(|n| shape[n]).product();
    let bytes_of_a_position =
        lanes.div_ceil(units) * (range.bounds.len() / lanes / shape[axis]) * size_of::<T>();
    let width = (BUFFER_BYTES / bytes_of_a_position.max(1)).max(1);
    (0..shape[axis])
        .step_by(width)
        .map(move |start| range.cut(axis, start..shape[axis].min(start + width), 1))
}
