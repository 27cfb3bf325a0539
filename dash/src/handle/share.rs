//! The handle of a `share` phase.

use std::marker::PhantomData;

use dart::internal::{PendingExt, ShareExt};
use dart::{Pending, Result, ShareAccess};
use dash_algorithms::Element;

use super::gets::impl_gets;
use super::locator::Locator;
use crate::pattern::{Coordinates, Pattern, Region};

/// Reads, writes and updates any element of an array during [`share`](crate::NArray::share). Any
/// number of threads may use it at once.
///
/// Each element is read and written whole, whatever its size, so a get returns a value that was
/// put. A call that waits is complete on return: every unit can see its writes before the thread's
/// next call begins. The elements of one call change in no fixed order. A call with a bad index
/// changes nothing.
///
/// ```
/// dash::run_in_process(3, |ctx| {
///     let unit = ctx.team().unit();
///     let mut a = dash::Array::<u64>::new(ctx.team(), "a", 4)?;
///     a.share(ctx, |h| {
///         h.put(2 - unit, 10 * unit as u64)?;
///         h.fetch_add(3, 1)
///     })?;
///     assert_eq!(a.to_vec(ctx)?, [20, 10, 0, 3]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct ShareHandle<'a, T: Element, const N: usize = 1, I = usize> {
    pub(crate) access: ShareAccess<'a, T>,
    pub(crate) locator: Locator<N>,
    index: PhantomData<I>,
}

impl_gets!(ShareHandle);

impl<'a, T: Element, const N: usize, I: Coordinates<N>> ShareHandle<'a, T, N, I> {
    pub(crate) fn new(access: ShareAccess<'a, T>, locator: Locator<N>) -> Self {
        Self {
            access,
            locator,
            index: PhantomData,
        }
    }

    /// Writes the element at `index`. One-sided; complete on return.
    #[inline]
    #[track_caller]
    pub fn put(&self, index: I, value: T) -> Result<()> {
        let (unit, offset) = self.locator.place(index)?;
        self.access.put(unit, offset, value)
    }

    /// Writes `region` in row-major order from `values`, which must be exactly as long. One-sided;
    /// complete on return.
    #[track_caller]
    pub fn put_range(&self, region: impl Region<N>, values: &[T]) -> Result<()> {
        self.access.put_pieces(
            self.locator
                .pieces(self.locator.bounds(&region)?, values.len())?,
            values,
        )
    }

    /// Writes `values` to every `stride`th element from `start` on, in row-major order. One-sided;
    /// complete on return.
    #[track_caller]
    pub fn put_strided(&self, start: I, stride: usize, values: &[T]) -> Result<()> {
        self.access.put_pieces(
            self.locator
                .strided(start.to_array(), stride, values.len())?,
            values,
        )
    }

    /// Writes each of `values` to its entry of `indices`, in one batch to each owner. One-sided;
    /// complete on return.
    #[track_caller]
    pub fn scatter(&self, indices: &[I], values: &[T]) -> Result<()> {
        self.locator.expect_len(indices.len(), values.len())?;
        self.access
            .put_pieces(self.locator.elements(indices.iter().copied())?, values)
    }

    /// Starts [`Self::put`] and returns at once. One-sided; complete after a wait, a flush or the
    /// end of the phase.
    #[track_caller]
    pub fn put_async(&self, index: I, value: T) -> Pending<()> {
        match self.locator.element(index) {
            Ok(piece) => self.access.put_pieces_async([piece], &[value]),
            Err(error) => Pending::ready(Err(error)),
        }
    }

    /// Starts [`Self::put_range`] on a copy of `values` and returns at once. One-sided; completes
    /// as [`Self::put_async`] does.
    #[track_caller]
    pub fn put_range_async(&self, region: impl Region<N>, values: &[T]) -> Pending<()> {
        match self
            .locator
            .bounds(&region)
            .and_then(|bounds| self.locator.pieces(bounds, values.len()))
        {
            Ok(pieces) => self.access.put_pieces_async(pieces, values),
            Err(error) => Pending::ready(Err(error)),
        }
    }

    /// Completes the writes started so far, and orders them before whatever this thread writes
    /// next. One-sided.
    #[track_caller]
    pub fn flush(&self) -> Result<()> {
        self.access.flush()
    }
}
