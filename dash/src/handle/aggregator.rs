//! Turns one thread's stream of small updates into batches.

use std::fmt::{self, Debug};

use dart::internal::AtomicExt;
use dart::{Atomic, Error, Op, Pending, Result};
use dash_algorithms::Element;

use super::combiner::Combiner;
use super::share::ShareHandle;
use crate::pattern::{Coordinates, flatten, is_within, unflatten};

/// Enough to pay for a message, and few enough to stay in the first-level cache.
const DEFAULT_LIMIT: usize = 1024;

/// Holds back one thread's updates and applies them in batches. See [`ShareHandle::aggregate`].
pub struct Aggregator<'a, T: Element, const N: usize = 1, I = usize> {
    handle: &'a ShareHandle<'a, T, N, I>,
    op: Op,
    combiner: Combiner<T>,
    /// Unit, offset and value.
    held: Vec<(usize, usize, T)>,
    limit: usize,
    /// The batch that is on its way to other nodes while the next one fills.
    sent: Option<Pending<()>>,
}

impl<T: Element + Atomic, const N: usize, I: Coordinates<N>> ShareHandle<'_, T, N, I> {
    /// Runs `body` with an aggregator that applies `op`. One-sided; each thread makes its own.
    ///
    /// Every update that was pushed is complete on return, even if `body` returns an error. In a
    /// long stream, updates of one element are combined first, so floats add up in no fixed order.
    /// Where all units take part, [`update`](crate::NArray::update) needs no atomics. A sum of
    /// integers that wraps around is an error, as in [`ShareHandle::update`].
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut counts = dash::Array::<u64>::new(ctx.team(), "counts", 3)?;
    ///     counts.share(ctx, |h| {
    ///         h.aggregate(dash::Op::Add, |ones| {
    ///             (0..3000).try_for_each(|i| ones.push(i % 3, 1))
    ///         })
    ///     })?;
    ///     assert_eq!(counts.to_vec(ctx)?, [2000; 3]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<R, E: From<Error>>(
        &self,
        op: Op,
        body: impl FnOnce(&mut Aggregator<'_, T, N, I>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        // A closure, because a guard's `Drop` could neither wait for the last batch nor report its
        // failure.
        let mut combiner = Combiner::new(self.len());
        if op == Op::Replace || self.access.check(op).is_err() {
            combiner.pause(usize::MAX);
        }
        let mut aggregator = Aggregator {
            handle: self,
            op,
            combiner,
            held: Vec::new(),
            limit: DEFAULT_LIMIT,
            sent: None,
        };
        let result = body(&mut aggregator);
        let flushed = aggregator.flush();
        let value = result?;
        flushed?;
        Ok(value)
    }
}

impl<T: Element + Atomic, const N: usize, I: Coordinates<N>> Aggregator<'_, T, N, I> {
    /// Applies `value` to the element at `index`, now or later. One-sided; atomic for each element.
    ///
    /// A bad index is reported at once, and leaves the other updates in place.
    #[inline(always)]
    #[track_caller]
    pub fn push(&mut self, index: I, value: T) -> Result<()> {
        let index = index.to_array();
        let shape = self.handle.shape();
        if !is_within(index, shape) {
            return Err(self.handle.locator.out_of_bounds(index));
        }
        if self.combiner.is_due() {
            self.review();
        }
        let Some(update) = self.combiner.add(self.op, flatten(index, shape), value) else {
            return Ok(());
        };
        self.hold(update);
        if self.held.len() < self.limit {
            Ok(())
        } else {
            self.send()
        }
    }

    #[inline(always)]
    fn hold(&mut self, (position, value): (usize, T)) {
        let piece = self
            .handle
            .locator
            .piece(unflatten(position, self.handle.shape()));
        self.held.push((piece.unit, piece.offset, value));
    }

    #[cold]
    fn review(&mut self) {
        self.combiner
            .review()
            .into_iter()
            .for_each(|update| self.hold(update));
    }

    #[inline(never)]
    fn send(&mut self) -> Result<()> {
        // Batches in flight could overtake each other, and `Replace` must apply in order, so wait
        // for each.
        if self.op == Op::Replace {
            return self.flush();
        }
        let batch = self
            .handle
            .access
            .update_async(self.op, self.held.drain(..));
        self.sent.replace(batch).map_or(Ok(()), Pending::wait)
    }

    /// Applies the updates that are held back. One-sided; complete on return.
    #[track_caller]
    pub fn flush(&mut self) -> Result<()> {
        self.combiner
            .drain()
            .into_iter()
            .for_each(|update| self.hold(update));
        let last = self.handle.access.update(self.op, self.held.drain(..));
        self.sent.take().map_or(Ok(()), Pending::wait).and(last)
    }

    /// Sets how many updates make a batch; the default is 1,024. Local. With many nodes, more is
    /// faster. From then on no update is held back beyond its batch, so none are combined.
    pub fn set_batch_len(&mut self, updates: usize) {
        self.combiner
            .pause(usize::MAX)
            .into_iter()
            .for_each(|update| self.hold(update));
        self.limit = updates;
    }
}

impl<T: Element, const N: usize, I> Debug for Aggregator<'_, T, N, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Aggregator")
            .field("op", &self.op)
            .field("held", &self.held.len())
            .finish_non_exhaustive()
    }
}
