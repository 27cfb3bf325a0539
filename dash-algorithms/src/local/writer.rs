//! Writing a unit's elements, span by span, on its threads.

use std::ops::Range;

use dart::Context;

use super::split::Split;
use crate::layout::Layout;
use crate::rounds::Batch;

/// Gets the ranks and the elements of a span.
type Body<'a, T, E> = &'a (dyn Fn(Range<usize>, &mut [T]) -> Result<(), E> + Sync);

/// Calls `body` on each span that this unit holds of `layout`. Returns the earliest error.
pub(crate) fn write_spans<T: Send, E: Send>(
    ctx: &Context,
    layout: &dyn Layout,
    storage: &mut [T],
    body: Body<'_, T, E>,
) -> Result<(), E> {
    let mut writer = Writer::new(layout, storage);
    writer.write(ctx, &Batch::all(layout), body);
    writer.outcome()
}

/// Writes batch by batch. Batches do not come in order of rank, so after an error it goes on with
/// the earlier elements.
pub(crate) struct Writer<'a, T, E> {
    layout: &'a dyn Layout,
    storage: &'a mut [T],
    /// The earliest error so far, with the first rank of its span.
    failure: Option<(usize, E)>,
}

impl<'a, T: Send, E: Send> Writer<'a, T, E> {
    pub(crate) fn new(layout: &'a dyn Layout, storage: &'a mut [T]) -> Self {
        Self {
            layout,
            storage,
            failure: None,
        }
    }

    pub(crate) fn write(&mut self, ctx: &Context, batch: &Batch, body: Body<'_, T, E>) {
        let (layout, failed_at) = (
            self.layout,
            self.failure
                .as_ref()
                .map_or(usize::MAX, |failure| failure.0),
        );
        let split = Split::anywhere(ctx, batch.len(), layout.local_len());
        let outcome = split.write(
            self.storage,
            &|slot| layout.span(batch.rank(slot)).start,
            &|slots, mut part| {
                for ranks in batch
                    .ranks(slots)
                    .take_while(|ranks| ranks.start < failed_at)
                {
                    let mut rank = ranks.start;
                    for span in layout.spans(ranks) {
                        let len = span.len();
                        body(rank..rank + len, part.at(span)).map_err(|error| (rank, error))?;
                        rank += len;
                    }
                }
                Ok(())
            },
        );
        self.failure = outcome.err().or(self.failure.take());
    }

    pub(crate) fn outcome(self) -> Result<(), E> {
        self.failure.map_or(Ok(()), |(_, error)| Err(error))
    }
}
