//! Which unit holds which element of an N-dimensional array, and where.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::ops::Range;

use dart::{Piece, Result};

use super::axis::{Axis, Distribution, MAX_LEN, invalid};
use super::grid;

/// The map from an array's indices to units and offsets. All methods are local.
///
/// The units form a grid, numbered in row-major order, and each axis of the array is split along
/// the same axis of the grid. A unit stores its elements as one row-major block. Units beyond the
/// grid hold nothing.
///
/// ```
/// use dash::Pattern;
///
/// let pattern = Pattern::tiled([7, 5], [3, 2], 4)?;
/// assert_eq!(pattern.grid(), [2, 2]);
/// assert_eq!(
///     format!("{:?}", pattern.axes()[0]),
///     "Axis { len: 7, split: BlockCyclic(3) over 2 }"
/// );
/// assert_eq!(pattern.local_shape(1), [4, 2]);
/// assert_eq!(pattern.locate([6, 2]), Some((1, 6)));
/// assert_eq!(pattern.global_index(1, 6), Some([6, 2]));
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern<const N: usize> {
    axes: [Axis; N],
    fingerprint: u64,
}

impl<const N: usize> Pattern<N> {
    /// Spreads `shape` over `units`, which form a balanced grid along the axes that are not
    /// `Whole`.
    pub fn new(
        shape: [usize; N],
        distribution: impl Into<[Distribution; N]>,
        units: usize,
    ) -> Result<Self> {
        let distribution = distribution.into();
        let is_split = distribution.map(|axis| axis != Distribution::Whole);
        let mut factors =
            grid::balanced(units, is_split.iter().filter(|&&split| split).count()).into_iter();
        Self::with_grid(
            shape,
            distribution,
            is_split.map(|split| split.then(|| factors.next()).flatten().unwrap_or(1)),
        )
    }

    /// Spreads `shape` over `units` in [`Balanced`](Distribution::Balanced) blocks, on the unit
    /// grid that suits it.
    ///
    /// That grid leaves the fewest units idle. Then it has the least work for the busiest one,
    /// where each cell at a cut counts twice. Of equal grids it takes the one that keeps the rows
    /// longest.
    ///
    /// ```
    /// use dash::Pattern;
    ///
    /// assert_eq!(Pattern::balanced([3, 1_000_000], 7)?.grid(), [1, 7]);
    /// assert_eq!(Pattern::balanced([1 << 20, 3], 4)?.grid(), [4, 1]);
    /// assert_eq!(Pattern::balanced([512; 3], 12)?.grid(), [3, 2, 2]);
    /// # dash::Result::Ok(())
    /// ```
    pub fn balanced(shape: [usize; N], units: usize) -> Result<Self> {
        Self::with_grid(shape, Distribution::Balanced, grid::for_shape(shape, units))
    }

    /// The pattern of the next coarser grid, with each axis [`coarsened`](Axis::coarsened).
    ///
    /// So each coarse point stays with the fine point at its place, as
    /// [`restrict`](crate::restrict) needs. An axis of one point stays as it is while another is
    /// longer. After the grid of one point comes an empty one.
    ///
    /// ```
    /// let mut pattern = dash::Pattern::balanced([8, 2], 2)?;
    /// let mut shapes = Vec::new();
    /// while !pattern.is_empty() {
    ///     shapes.push(pattern.shape());
    ///     pattern = pattern.coarsened()?;
    /// }
    /// assert_eq!(shapes, [[8, 2], [4, 1], [2, 1], [1, 1]]);
    /// # dash::Result::Ok(())
    /// ```
    pub fn coarsened(&self) -> Result<Self> {
        Self::try_from_axes(self.axes.each_ref().map(|axis| {
            if axis.len() == 1 && self.len() > 1 {
                Ok(axis.clone())
            } else {
                axis.coarsened()
            }
        }))
    }

    /// The pattern of a grid with `ratios[axis]` times fewer cells, for
    /// [`restrict`](crate::restrict) and [`prolong`](crate::prolong). Each ratio must divide its
    /// extent. A coarse cell stays with the middle one of its fine cells.
    ///
    /// Three cells cannot be joined into one, as that is how [`coarsened`](Self::coarsened) leaves
    /// three points.
    ///
    /// ```
    /// let fine = dash::Pattern::balanced([9, 8], 2)?;
    /// assert_eq!(fine.coarsened_by([3, 1])?.shape(), [3, 8]);
    /// # dash::Result::Ok(())
    /// ```
    pub fn coarsened_by(&self, ratios: [usize; N]) -> Result<Self> {
        Self::try_from_axes(from_fn(|n| {
            let axis = &self.axes[n];
            let ratio = ratios[n];
            axis.check_blocks()?;
            if ratio == 0 || !axis.len().is_multiple_of(ratio) {
                return Err(invalid(format!(
                    "axis {n} has {} cells, which cannot be joined {ratio} at a time. Choose a \
                     ratio that divides the extent.",
                    axis.len()
                )));
            }
            if ratio == 3 && axis.len() == 3 {
                return Err(invalid(format!(
                    "axis {n} has 3 cells, and a level of 1 would be taken for half of it. Stop \
                     coarsening there."
                )));
            }
            let blocks = (0..axis.parts()).map(|part| axis.block_of(part));
            Axis::irregular(&Vec::from_iter(blocks.map(|block| {
                coarse_below(block.end, ratio) - coarse_below(block.start, ratio)
            })))
        }))
    }

    /// The pattern of the faces between this grid's cells along `axis`, the outer two included. It
    /// has one more index there, and each face stays with the cell after it. So a zip over cells
    /// and faces moves no element, on any number of units.
    ///
    /// A periodic axis has as many faces as cells, and needs no other pattern.
    ///
    /// ```
    /// let cells = dash::Pattern::balanced([6], 3)?;
    /// assert_eq!(cells.staggered(0)?.picture(), "0 0 1 1 2 2 2\n");
    /// # dash::Result::Ok(())
    /// ```
    pub fn staggered(&self, axis: usize) -> Result<Self> {
        let Some(cells) = self.axes.get(axis) else {
            return Err(invalid(format!(
                "a pattern of {N} axes has no axis {axis}. They are numbered from 0."
            )));
        };
        cells.check_blocks()?;
        let mut sizes = Vec::from_iter((0..cells.parts()).map(|part| cells.len_of(part)));
        let last = sizes.iter().rposition(|&size| size > 0).unwrap_or(0);
        sizes[last] += 1;
        let mut axes = self.axes.clone();
        axes[axis] = Axis::irregular(&sizes)?;
        Self::from_axes(axes)
    }

    /// Whether both patterns of blocks are one, or staggered forms of one.
    #[inline]
    pub(crate) fn lines_up_with(&self, other: &Self) -> bool {
        let lines_up = |(a, b): (&Axis, &Axis)| {
            let shared = a.len().min(b.len());
            let end = |axis: &Axis, part| axis.block_of(part).end.min(shared);
            a.parts() == b.parts()
                && a.len().abs_diff(b.len()) <= 1
                && (0..a.parts()).all(|part| end(a, part) == end(b, part))
        };
        self == other || self.axes.iter().zip(&other.axes).all(lines_up)
    }

    /// The pattern of a finer grid of `shape`, with each axis [`refined`](Axis::refined). An axis
    /// of one point may stay so.
    pub fn refined(&self, shape: [usize; N]) -> Result<Self> {
        Self::try_from_axes(from_fn(|n| {
            let axis = &self.axes[n];
            if axis.len() == 1 && shape[n] == 1 {
                Ok(axis.clone())
            } else {
                axis.refined(shape[n])
            }
        }))
    }

    /// Spreads `shape` over a given grid of units.
    pub fn with_grid(
        shape: [usize; N],
        distribution: impl Into<[Distribution; N]>,
        grid: [usize; N],
    ) -> Result<Self> {
        let distribution = distribution.into();
        Self::try_from_axes(from_fn(|axis| {
            Axis::new(shape[axis], distribution[axis], grid[axis])
        }))
    }

    fn try_from_axes(axes: [Result<Axis>; N]) -> Result<Self> {
        match axes.iter().find_map(|axis| axis.as_ref().err()) {
            Some(error) => Err(error.clone()),
            None => Self::from_axes(axes.map(|axis| axis.expect("checked above"))),
        }
    }

    /// Deals tiles of shape `tile` to a balanced grid of `units`, in turn along every axis.
    pub fn tiled(shape: [usize; N], tile: [usize; N], units: usize) -> Result<Self> {
        Self::new(shape, tile.map(Distribution::BlockCyclic), units)
    }

    /// Combines any axes, regular or irregular.
    pub fn from_axes(axes: [Axis; N]) -> Result<Self> {
        const { assert!(N > 0, "an array needs at least one axis") };
        // Empty axes count as 1, so that no product of some of the extents can overflow either.
        let fits = |extents: [usize; N]| {
            extents
                .iter()
                .fold(1usize, |n, &m| n.saturating_mul(m.max(1)))
                <= MAX_LEN
        };
        let pattern = Self {
            fingerprint: dart::fingerprint(&axes),
            axes,
        };
        let shape = pattern.shape();
        let grid = pattern.grid();
        if !fits(shape) {
            return Err(invalid(format!(
                "the shape {shape:?} overflows the address space. Ask for fewer elements."
            )));
        }
        if !fits(grid) {
            return Err(invalid(format!(
                "the unit grid {grid:?} overflows. Its product must be the number of units."
            )));
        }
        Ok(pattern)
    }

    /// The axes.
    pub fn axes(&self) -> &[Axis; N] {
        &self.axes
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; N] {
        from_fn(|axis| self.axes[axis].len())
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The extent of the unit grid along each axis.
    pub fn grid(&self) -> [usize; N] {
        from_fn(|axis| self.axes[axis].parts())
    }

    /// The number of units in the grid.
    pub fn units(&self) -> usize {
        self.grid().iter().product()
    }

    /// Where `unit` stands in the grid, if it does.
    pub fn coordinates_of(&self, unit: usize) -> Option<[usize; N]> {
        (unit < self.units()).then(|| unflatten(unit, self.grid()))
    }

    /// As `coordinates_of`, but a unit beyond the grid stands past the end of every axis, where a
    /// part holds nothing.
    pub(crate) fn parts_of(&self, unit: usize) -> [usize; N] {
        self.coordinates_of(unit).unwrap_or(self.grid())
    }

    /// The unit at `coordinates` of the grid, if there is one.
    pub fn unit_at(&self, coordinates: [usize; N]) -> Option<usize> {
        is_within(coordinates, self.grid()).then(|| flatten(coordinates, self.grid()))
    }

    /// The shape of the block that `unit` stores.
    pub fn local_shape(&self, unit: usize) -> [usize; N] {
        self.coordinates_of(unit).map_or([0; N], |parts| {
            from_fn(|axis| self.axes[axis].len_of(parts[axis]))
        })
    }

    /// The indices that `unit` holds, in a pattern whose parts are one block each.
    pub(crate) fn block_of(&self, unit: usize) -> [Range<usize>; N] {
        let parts = self.parts_of(unit);
        from_fn(|axis| self.axes[axis].block_of(parts[axis]))
    }

    /// How many elements `unit` stores.
    pub fn local_len(&self, unit: usize) -> usize {
        self.local_shape(unit).iter().product()
    }

    /// The unit that holds `index` and the offset there, or `None` if it is out of range.
    #[inline(always)]
    pub fn locate(&self, index: [usize; N]) -> Option<(usize, usize)> {
        if !is_within(index, self.shape()) {
            return None;
        }
        let piece = self.piece(index, [0; N]);
        Some((piece.unit, piece.offset))
    }

    /// The index of the element at `offset` on `unit`, if there is one.
    pub fn global_index(&self, unit: usize, offset: usize) -> Option<[usize; N]> {
        let parts = self
            .coordinates_of(unit)
            .filter(|_| offset < self.local_len(unit))?;
        let local = unflatten(offset, self.local_shape(unit));
        Some(from_fn(|axis| {
            self.axes[axis].run_at(parts[axis], local[axis]).start
        }))
    }

    /// The indices of the elements of `unit`, in the order in which it stores them.
    pub(crate) fn into_indices(
        self,
        unit: usize,
    ) -> impl ExactSizeIterator<Item = [usize; N]> + Clone + use<N> {
        let parts = self.coordinates_of(unit).unwrap_or([0; N]);
        let shape = self.local_shape(unit);
        (0..self.local_len(unit)).map(move |offset| {
            let local = unflatten(offset, shape);
            from_fn(|axis| self.axes[axis].run_at(parts[axis], local[axis]).start)
        })
    }

    /// The elements from `index` on, which must be in range, that share its row, its unit and its
    /// run. Each block is stored with `padding` around it.
    #[inline(always)]
    pub(crate) fn piece(&self, index: [usize; N], padding: [usize; N]) -> Piece {
        let first = self.axes[0].locate(index[0]);
        let mut piece = Piece {
            unit: first.part,
            offset: padding[0] + first.offset,
            len: first.run,
        };
        for (n, axis) in self.axes.iter().enumerate().skip(1) {
            let spot = axis.locate(index[n]);
            let stored = axis.len_of(spot.part) + 2 * padding[n];
            piece.unit = piece.unit * axis.parts() + spot.part;
            piece.offset = piece.offset * stored + padding[n] + spot.offset;
            piece.len = spot.run;
        }
        piece
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

impl<const N: usize> fmt::Debug for Pattern<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").field(&self.axes).finish()
    }
}

impl<const N: usize> Display for Pattern<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.axes
            .iter()
            .enumerate()
            .try_for_each(|(n, axis)| write!(f, "{}{axis}", if n > 0 { " x " } else { "" }))
    }
}

/// How many coarse points lie before a fine `index`. Coarse point `j` lies at `ratio j + ratio / 2`.
pub(crate) fn coarse_below(index: usize, ratio: usize) -> usize {
    (index + (ratio - 1) / 2) / ratio
}

#[inline]
pub(crate) fn is_within<const N: usize>(index: [usize; N], shape: [usize; N]) -> bool {
    (0..N).all(|axis| index[axis] < shape[axis])
}

/// The row-major position of `index`.
#[inline]
pub(crate) fn flatten<const N: usize>(index: [usize; N], shape: [usize; N]) -> usize {
    (0..N).fold(0, |position, axis| position * shape[axis] + index[axis])
}

/// Where a row-major slice of all elements of `shape` has `index`. An index outside gives `None`, or
/// a position beyond the slice: with one axis, the slice's own check is the only one needed.
#[inline(always)]
pub(crate) fn slice_position<const N: usize>(
    index: [usize; N],
    shape: [usize; N],
) -> Option<usize> {
    (N == 1 || is_within(index, shape)).then(|| flatten(index, shape))
}

/// The index at a row-major `position` of a shape that is not empty.
#[inline]
pub(crate) fn unflatten<const N: usize>(mut position: usize, shape: [usize; N]) -> [usize; N] {
    let mut index = [0; N];
    for axis in (1..N).rev() {
        (position, index[axis]) = (position / shape[axis], position % shape[axis]);
    }
    index[0] = position;
    index
}

/// Every index below `shape`, in row-major order.
#[inline]
pub(crate) fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..shape.iter().product()).map(move |position| unflatten(position, shape))
}
