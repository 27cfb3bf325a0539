//! Iteration over a distributed array in blocks.

use std::fmt::{self, Debug};
use std::iter::FusedIterator;
use std::ops::Range;

use dart::{Error, ReadAccess, Result};
use dash_algorithms::Element;

use super::locator::Locator;
use crate::pattern::Bounds;

const BLOCK_BYTES: usize = 64 << 10;

/// The iterator of [`ReadHandle::iter`](crate::ReadHandle::iter). It ends after the first error.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<u64>::new(ctx.team(), "a", 100)?;
///     dash::fill(ctx, &mut a, 2)?;
///     assert_eq!(a.read(ctx, |h| h.iter().sum::<dash::Result<u64>>())?, 200);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[must_use = "iterators are lazy and fetch nothing unless consumed"]
pub struct Iter<'a, T: Element, const N: usize = 1> {
    access: &'a ReadAccess<'a, T>,
    locator: &'a Locator<N>,
    bounds: Bounds<N>,
    unfetched: Range<usize>,
    block: Vec<T>,
    next: usize,
    bad_range: Option<Error>,
}

impl<'a, T: Element, const N: usize> Iter<'a, T, N> {
    pub(super) fn new(
        access: &'a ReadAccess<'a, T>,
        locator: &'a Locator<N>,
        bounds: Result<Bounds<N>>,
    ) -> Self {
        let bad_range = bounds.as_ref().err().cloned();
        let bounds = bounds.unwrap_or(Bounds::whole([0; N]));
        Self {
            access,
            locator,
            bounds,
            unfetched: 0..bounds.len(),
            block: Vec::new(),
            next: 0,
            bad_range,
        }
    }

    /// Fetches the next block and returns its first element.
    #[cold]
    fn fetch(&mut self) -> Option<Result<T>> {
        if self.unfetched.is_empty() {
            return self.bad_range.take().map(Err);
        }
        let start = self.unfetched.start;
        let len = self
            .unfetched
            .len()
            .min(BLOCK_BYTES.div_ceil(size_of::<T>()));
        self.block.resize(len, T::zeroed());
        if let Err(error) = self.access.get_pieces(
            self.locator.pieces_at(self.bounds, start..start + len),
            &mut self.block,
        ) {
            self.unfetched = 0..0;
            self.block.clear();
            return Some(Err(error));
        }
        self.unfetched.start += len;
        self.next = 1;
        Some(Ok(self.block[0]))
    }
}

impl<T: Element, const N: usize> Iterator for Iter<'_, T, N> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        let Some(&element) = self.block.get(self.next) else {
            return self.fetch();
        };
        self.next += 1;
        Some(Ok(element))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let fetched = self.block.len().saturating_sub(self.next);
        (
            fetched,
            Some(fetched + self.unfetched.len() + usize::from(self.bad_range.is_some())),
        )
    }
}

impl<T: Element, const N: usize> FusedIterator for Iter<'_, T, N> {}

impl<T: Element, const N: usize> Debug for Iter<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter")
            .field("bounds", &self.bounds)
            .field("unfetched", &self.unfetched)
            .finish_non_exhaustive()
    }
}
