//! The handle of a `read` phase.

use std::marker::PhantomData;

use dart::internal::{PendingExt, ReadExt};
use dart::{Pending, ReadAccess, Result};
use dash_algorithms::Element;

use super::gets::impl_gets;
use super::iter::Iter;
use super::locator::Locator;
use crate::pattern::{Coordinates, Pattern, Region};

/// Reads any element of an array during [`read`](crate::NArray::read). Any number of threads may
/// use it at once.
///
/// ```
/// dash::run_in_process(3, |ctx| {
///     let mut a = dash::Array::<u64>::new(ctx.team(), "a", 100)?;
///     dash::generate(ctx, &mut a, |i| 2 * i as u64)?;
///     a.read(ctx, |h| {
///         assert_eq!(h.get(99)?, 198);
///         assert_eq!(h.get_range(33..36)?, [66, 68, 70]);
///         assert_eq!(h.gather(&[50, 1])?, [100, 2]);
///         Ok(())
///     })
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct ReadHandle<'a, T: Element, const N: usize = 1, I = usize> {
    pub(crate) access: ReadAccess<'a, T>,
    pub(crate) locator: Locator<N>,
    index: PhantomData<I>,
}

impl_gets!(ReadHandle);

impl<'a, T: Element, const N: usize, I: Coordinates<N>> ReadHandle<'a, T, N, I> {
    pub(crate) fn new(access: ReadAccess<'a, T>, locator: Locator<N>) -> Self {
        Self {
            access,
            locator,
            index: PhantomData,
        }
    }

    /// All elements in row-major order, fetched a block at a time. One-sided.
    pub fn iter(&self) -> Iter<'_, T, N> {
        self.iter_range(..)
    }

    /// The elements of `region` in row-major order, fetched a block at a time. One-sided.
    pub fn iter_range(&self, region: impl Region<N>) -> Iter<'_, T, N> {
        Iter::new(&self.access, &self.locator, self.locator.bounds(&region))
    }
}
