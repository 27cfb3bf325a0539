//! Turns a handle's indices into places, or into errors that name the array.

use std::array::from_fn;
use std::ops::Range;

use dart::internal::Gather;
use dart::{AllocId, Error, ErrorKind, Piece, Pod, Result};

use crate::pattern::{
    Blocks, Bounds, Coordinates, Pattern, Region, flatten, is_within, slice_position, unflatten,
};

/// The pattern is held by value, which saves a load on every access.
pub(crate) struct Locator<const N: usize> {
    pub(crate) pattern: Pattern<N>,
    pub(crate) id: AllocId,
    /// The ghosts that are stored around each block.
    pub(crate) padding: [usize; N],
}

impl<const N: usize> Locator<N> {
    /// For a plain array.
    pub(crate) fn new(pattern: Pattern<N>, id: AllocId) -> Self {
        Locator {
            pattern,
            id,
            padding: [0; N],
        }
    }

    /// The unit and the offset of `index`.
    #[inline(always)]
    pub(crate) fn place(&self, index: impl Coordinates<N>) -> Result<(usize, usize)> {
        if !is_within(index.to_array(), self.pattern.shape()) {
            return Err(self.out_of_bounds(index.to_array()));
        }
        let Piece { unit, offset, .. } = self.piece(index.to_array());
        Ok((unit, offset))
    }

    /// `index` must be in range.
    #[inline(always)]
    pub(super) fn piece(&self, index: [usize; N]) -> Piece {
        self.pattern.piece(index, self.padding)
    }

    /// Where the elements of a box at some of its row-major `positions` are, in order.
    pub(crate) fn pieces_at(
        &self,
        bounds: Bounds<N>,
        mut positions: Range<usize>,
    ) -> impl Iterator<Item = Piece> + Clone {
        // A run goes on from row to row along the axes that every unit stores just as they are
        // selected.
        let is_whole = |n: usize| {
            let axis = &self.pattern.axes()[n];
            axis.parts() == 1 && bounds.shape[n] == axis.len() && self.padding[n] == 0
        };
        let run_axis = (0..N).rfind(|&n| !is_whole(n)).unwrap_or(0);
        std::iter::from_fn(move || {
            if positions.is_empty() {
                return None;
            }
            let within = unflatten(positions.start, bounds.shape);
            let index = from_fn(|n| bounds.origin[n] + within[n]);
            let mut piece = self.piece(index);
            if run_axis < N - 1 {
                piece.len = self.pattern.axes()[run_axis].locate(index[run_axis]).run;
            }
            piece.len = piece.len.min(bounds.shape[run_axis] - within[run_axis]);
            for (extent, place) in bounds.shape.iter().zip(&within).skip(run_axis + 1) {
                piece.len = piece.len * extent - place;
            }
            piece.len = piece.len.min(positions.len());
            positions.start += piece.len;
            Some(piece)
        })
    }

    /// The single element at `index`.
    #[inline]
    pub(super) fn element(&self, index: impl Coordinates<N>) -> Result<Piece> {
        self.place(index).map(|(unit, offset)| Piece {
            unit,
            offset,
            len: 1,
        })
    }

    /// The elements at `indices`. All are checked before the first is returned, so a bad one leaves
    /// no half-done work.
    #[inline]
    pub(super) fn elements<I: Coordinates<N>>(
        &self,
        indices: impl Iterator<Item = I> + Clone,
    ) -> Result<impl Iterator<Item = Piece> + Clone> {
        self.check_all(indices.clone())?;
        Ok(indices.map(|index| Piece {
            len: 1,
            ..self.piece(index.to_array())
        }))
    }

    #[inline]
    fn check_all<I: Coordinates<N>>(&self, mut indices: impl Iterator<Item = I>) -> Result<()> {
        let shape = self.pattern.shape();
        indices
            .find(|index| !is_within(index.to_array(), shape))
            .map_or(Ok(()), |bad| Err(self.out_of_bounds(bad.to_array())))
    }

    /// Adds the elements at `indices` to the end of `output`, once all are checked.
    #[inline]
    pub(crate) fn gather<T: Pod, I: Coordinates<N>, const PLAIN: bool>(
        &self,
        gather: &mut Gather<'_, T, PLAIN>,
        indices: &[I],
        output: &mut [T],
    ) -> Result<()> {
        self.check_all(indices.iter().copied())?;
        // Two loops, so that neither has the other's branch.
        match Blocks::of(&self.pattern) {
            blocks if blocks.is_usable() && self.padding == [0; N] => gather.extend(
                indices,
                move |index| blocks.divide(index.to_array()[0]),
                output,
            ),
            _ => gather.extend(
                indices,
                #[inline(always)]
                |index| {
                    let Piece { unit, offset, .. } = self.piece(index.to_array());
                    (unit, offset)
                },
                output,
            ),
        }
    }

    /// Fills `output` from a `copy` of the whole array, in row-major order.
    #[inline(never)]
    pub(super) fn pick<T: Copy>(
        &self,
        copy: &[T],
        indices: &[impl Coordinates<N>],
        output: &mut [T],
    ) -> Result<()> {
        let shape = self.pattern.shape();
        for (element, index) in output.iter_mut().zip(indices) {
            let index = index.to_array();
            match slice_position(index, shape).and_then(|place| copy.get(place)) {
                Some(found) => *element = *found,
                None => return Err(self.out_of_bounds(index)),
            }
        }
        Ok(())
    }

    pub(super) fn bounds(&self, region: &impl Region<N>) -> Result<Bounds<N>> {
        Bounds::whole(self.pattern.shape()).select(region, &self.id)
    }

    /// The pieces of a region that is to fill, or be filled from, a buffer of `len` elements.
    pub(super) fn pieces(
        &self,
        bounds: Bounds<N>,
        len: usize,
    ) -> Result<impl Iterator<Item = Piece> + Clone> {
        self.expect_len(bounds.len(), len)?;
        Ok(self.pieces_at(bounds, 0..len))
    }

    /// `count` elements that are `stride` row-major positions apart.
    pub(super) fn strided(
        &self,
        start: [usize; N],
        stride: usize,
        count: usize,
    ) -> Result<impl Iterator<Item = Piece> + Clone> {
        let whole = Bounds::whole(self.pattern.shape());
        let mut first = 0;
        if count > 0 {
            self.place(start)?;
            first = flatten(start, whole.shape);
            if first.saturating_add(stride.saturating_mul(count - 1)) >= whole.len() {
                let message = format!(
                    "array {}: {count} elements {stride} apart from index {start:?} pass the end \
                     of the shape {:?}. Use fewer, or a smaller stride.",
                    self.id, whole.shape
                );
                return Err(Error::new(ErrorKind::OutOfBounds, message));
            }
        }
        Ok((0..count).map(move |step| Piece {
            len: 1,
            ..self.piece(unflatten(first + step * stride, whole.shape))
        }))
    }

    pub(super) fn expect_len(&self, selected: usize, buffer: usize) -> Result<()> {
        if selected == buffer {
            return Ok(());
        }
        let message = format!(
            "array {}: {selected} elements are selected, but the buffer holds {buffer}. Make the \
             two equal.",
            self.id
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    #[cold]
    pub(super) fn out_of_bounds(&self, index: [usize; N]) -> Error {
        let id = &self.id;
        let shape = self.pattern.shape();
        let message = match (&index[..], &shape[..]) {
            ([index], [len]) => {
                format!(
                    "array {id}: index {index} is out of bounds. It must be below the length, \
                     {len}."
                )
            }
            _ => format!(
                "array {id}: index {index:?} is out of bounds. It must be within the shape, \
                 {shape:?}."
            ),
        };
        Error::new(ErrorKind::OutOfBounds, message)
    }
}
