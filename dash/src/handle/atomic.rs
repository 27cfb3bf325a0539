//! Atomic operations on arrays of one-word numbers.

use dart::internal::AtomicExt;
use dart::{Atomic, Integer, Op, Result};
use dash_algorithms::Element;

use super::share::ShareHandle;
use crate::pattern::{Coordinates, Region};

impl<T: Element + Atomic, const N: usize, I: Coordinates<N>> ShareHandle<'_, T, N, I> {
    /// Reads the element at `index` atomically. One-sided.
    #[inline]
    #[track_caller]
    pub fn load(&self, index: I) -> Result<T> {
        let (unit, offset) = self.locator.place(index)?;
        self.access.load(unit, offset)
    }

    /// Writes the element at `index` atomically. One-sided.
    #[inline]
    #[track_caller]
    pub fn store(&self, index: I, value: T) -> Result<()> {
        self.swap(index, value).map(drop)
    }

    /// Applies `op` with `value` to the element at `index` atomically, and returns what it held.
    /// One-sided.
    #[inline(always)]
    #[track_caller]
    pub fn fetch(&self, index: I, op: Op, value: T) -> Result<T> {
        let (unit, offset) = self.locator.place(index)?;
        self.access.fetch(unit, offset, op, value)
    }

    /// Writes `value` and returns what the element held. One-sided and atomic.
    #[inline]
    #[track_caller]
    pub fn swap(&self, index: I, value: T) -> Result<T> {
        self.fetch(index, Op::Replace, value)
    }

    /// Adds `value`, and returns what the element held. One-sided and atomic. Integers wrap around,
    /// as in `std`.
    #[inline]
    #[track_caller]
    pub fn fetch_add(&self, index: I, value: T) -> Result<T> {
        self.fetch(index, Op::Add, value)
    }

    /// Lowers the element to `value` if it is greater, and returns what it held. One-sided and
    /// atomic. A NaN on either side leaves a NaN.
    #[inline]
    #[track_caller]
    pub fn fetch_min(&self, index: I, value: T) -> Result<T> {
        self.fetch(index, Op::Min, value)
    }

    /// Raises the element to `value` if it is less, and returns what it held. One-sided and atomic.
    /// A NaN on either side leaves a NaN.
    #[inline]
    #[track_caller]
    pub fn fetch_max(&self, index: I, value: T) -> Result<T> {
        self.fetch(index, Op::Max, value)
    }

    /// Writes `new` if the element has the bits of `current`. One-sided and atomic.
    ///
    /// The inner result holds the old value, and is `Ok` if it was replaced.
    ///
    /// ```
    /// let winners = dash::run_in_process(4, |ctx| {
    ///     let mut flag = dash::Array::<u32>::new(ctx.team(), "flag", 1)?;
    ///     flag.share(ctx, |h| Ok(h.compare_exchange(0, 0, 1)?.is_ok()))
    /// })?;
    /// assert_eq!(winners.iter().filter(|&&won| won).count(), 1);
    /// # dash::Result::Ok(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn compare_exchange(
        &self,
        index: I,
        current: T,
        new: T,
    ) -> Result<std::result::Result<T, T>> {
        let (unit, offset) = self.locator.place(index)?;
        self.access.compare_exchange(unit, offset, current, new)
    }

    /// Applies `op` with each of `values` to its element of `region`. One-sided; atomic for each
    /// element.
    ///
    /// It fails on overflow, as [`Self::update`] does.
    #[track_caller]
    pub fn accumulate(&self, region: impl Region<N>, op: Op, values: &[T]) -> Result<()> {
        self.access.accumulate(
            self.locator
                .pieces(self.locator.bounds(&region)?, values.len())?,
            op,
            values,
        )
    }

    /// Applies `op` with each value to the element at its index, in one batch to each owner.
    /// One-sided; atomic for each element, and indices may repeat.
    ///
    /// If an addition wraps an integer around, the call fails with
    /// [`Overflow`](crate::ErrorKind::Overflow). The element keeps the wrapped sum, and other
    /// updates may be missing.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut counts = dash::Array::<u32>::new(ctx.team(), "counts", 3)?;
    ///     counts.share(ctx, |h| h.update(dash::Op::Add, &[(2, 1), (0, 5), (2, 1)]))?;
    ///     assert_eq!(counts.to_vec(ctx)?, [10, 0, 4]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn update(&self, op: Op, updates: &[(I, T)]) -> Result<()> {
        let pieces = self
            .locator
            .elements(updates.iter().map(|&(index, _)| index))?;
        self.access.update(
            op,
            pieces
                .zip(updates)
                .map(|(piece, &(_, value))| (piece.unit, piece.offset, value)),
        )
    }

    /// Waits until the element at `index` satisfies `condition`, and returns that value. One-sided.
    #[track_caller]
    pub fn wait_until(&self, index: I, condition: impl FnMut(T) -> bool) -> Result<T> {
        let (unit, offset) = self.locator.place(index)?;
        self.access.wait_until(unit, offset, condition)
    }
}

impl<T: Element + Integer, const N: usize, I: Coordinates<N>> ShareHandle<'_, T, N, I> {
    /// Applies a bitwise AND and returns what the element held. One-sided and atomic.
    #[inline]
    #[track_caller]
    pub fn fetch_and(&self, index: I, value: T) -> Result<T> {
        self.fetch(index, Op::And, value)
    }

    /// Applies a bitwise OR and returns what the element held. One-sided and atomic.
    #[inline]
    #[track_caller]
    pub fn fetch_or(&self, index: I, value: T) -> Result<T> {
        self.fetch(index, Op::Or, value)
    }

    /// Applies a bitwise XOR and returns what the element held. One-sided and atomic.
    #[inline]
    #[track_caller]
    pub fn fetch_xor(&self, index: I, value: T) -> Result<T> {
        self.fetch(index, Op::Xor, value)
    }
}
