//! Work that the owner of an index does: messages to elements, and batched updates and gathers.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use dart::internal::prefetch;
use dart::internal::{DirectLanes, EnterExt, MailboxExt, ReadExt, SendBuffers, records};
use dart::{Arg, Call, Context, Payload, Pod, Result, fingerprint};
use dash_algorithms::{Element, GlobalRange};

use super::container::NArray;
use crate::handle::Locator;
use crate::pattern::{Blocks, Coordinates, slice_position, unflatten};

/// A local part of more bytes than this does not stay in a core's own cache, so its elements are
/// prefetched.
const CACHED_BYTES: usize = 512 << 10;
/// The longest array whose updates a unit counts in a table of its own, which then takes 1 MiB.
const MOST_COUNTED: usize = 1 << 19;
/// How many messages ahead an element is prefetched.
const LOOK_AHEAD: usize = 32;
/// How many indices a gather takes from its iterator at a time.
const INDICES_AT_ONCE: usize = 2048;

/// Sends messages to the elements of an array during its [`mailbox`](NArray::mailbox) phase, which
/// has an example. Give each further thread a clone.
pub struct IndexMailer<'a, M: ?Sized, const N: usize = 1, I = usize> {
    outgoing: SendBuffers<'a>,
    locator: &'a Locator<N>,
    /// The fast path for locating an index. With `is_wide` it locates none, as `send` writes
    /// four-byte offsets.
    blocks: Blocks,
    /// Offsets travel as eight bytes, not four.
    is_wide: bool,
    message: PhantomData<fn(&M, I)>,
}

/// The fast path of a send. Returns false, having done nothing, if the message must take the slow
/// one.
#[inline(always)]
fn try_send<M: Payload + ?Sized, const N: usize>(
    blocks: Blocks,
    lanes: &mut DirectLanes<'_>,
    index: [usize; N],
    message: &M,
) -> bool {
    blocks.locate(index).is_some_and(|(unit, offset)| {
        lanes.try_push(
            unit,
            M::SIZE.is_some(),
            [&(offset as u32).to_le_bytes(), message.payload_bytes()],
        )
    })
}

impl<M: Payload + ?Sized, const N: usize, I: Coordinates<N>> IndexMailer<'_, M, N, I> {
    /// Adds a message for the element at `index` to its owner's batch. One-sided.
    #[inline(always)]
    pub fn send(&mut self, index: I, message: &M) -> Result<()> {
        let is_done = try_send(
            self.blocks,
            &mut self.outgoing.direct_lanes(),
            index.to_array(),
            message,
        );
        if is_done {
            Ok(())
        } else {
            self.send_slowly(index, message)
        }
    }

    /// Faster than a loop of `send`, which must load the lanes' address anew after each store.
    #[inline(always)]
    fn send_all(&mut self, mut messages: impl Iterator<Item = (I, M)>) -> Result<()>
    where
        M: Sized,
    {
        loop {
            let blocks = self.blocks;
            let mut lanes = self.outgoing.direct_lanes();
            let slow = messages
                .find(|(index, message)| !try_send(blocks, &mut lanes, index.to_array(), message));
            let Some((index, message)) = slow else {
                return Ok(());
            };
            self.send_slowly(index, &message)?;
        }
    }

    #[inline(never)]
    fn send_slowly(&mut self, index: I, message: &M) -> Result<()> {
        let (unit, offset) = self
            .blocks
            .locate(index.to_array())
            .map_or_else(|| self.locator.place(index), Ok)?;
        let is_sized = M::SIZE.is_some();
        let message = message.payload_bytes();
        match self.is_wide {
            false => self
                .outgoing
                .push(unit, is_sized, [&(offset as u32).to_le_bytes(), message]),
            true => self
                .outgoing
                .push(unit, is_sized, [&(offset as u64).to_le_bytes(), message]),
        }
    }

    /// As [`Mailer::flush`](crate::Mailer::flush). One-sided.
    pub fn flush(&mut self) -> Result<()> {
        self.outgoing.flush()
    }
}

impl<M: ?Sized, const N: usize, I> Clone for IndexMailer<'_, M, N, I> {
    fn clone(&self) -> Self {
        Self {
            outgoing: self.outgoing.clone(),
            ..*self
        }
    }
}

impl<M: ?Sized, const N: usize, I> Debug for IndexMailer<'_, M, N, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexMailer")
            .field("id", &format_args!("{}", self.locator.id))
            .finish_non_exhaustive()
    }
}

/// Counts each index at its row-major position, in few bits, so that the table stays in the cache.
/// It stops at an index whose count has wrapped to zero, or that is outside `shape`, and returns it.
#[inline(never)]
fn count_into<const N: usize, I: Coordinates<N>>(
    counts: &mut [u16],
    shape: [usize; N],
    indices: &mut impl Iterator<Item = I>,
) -> Option<I> {
    indices.find(|index| {
        let count = slice_position(index.to_array(), shape).and_then(|place| counts.get_mut(place));
        count.is_none_or(|count| {
            *count = count.wrapping_add(1);
            *count == 0
        })
    })
}

/// Hands `handle` each record of a batch, whose offsets have `WIDTH` bytes.
#[inline(always)]
fn deliver<const WIDTH: usize, T, M: Payload + ?Sized>(
    batch: &[u8],
    part: &mut [T],
    mut handle: impl FnMut(&mut T, usize, &M) -> Result<()>,
) -> Result<()> {
    let offset_of = |record: &[u8]| {
        let mut bytes = [0; 8];
        bytes[..WIDTH].copy_from_slice(&record[..WIDTH]);
        u64::from_le_bytes(bytes) as usize
    };
    let start = part.as_ptr();
    let is_cached = size_of_val(part) <= CACHED_BYTES;
    let mut handle_one = |record: &[u8]| {
        let offset = offset_of(record);
        M::with_payload(&record[WIDTH..], |message| {
            handle(&mut part[offset], offset, message)
        })
    };
    let Some(size) = M::SIZE.map(|size| WIDTH + size) else {
        return records::split(batch, None).try_for_each(handle_one);
    };
    let mut records = batch.chunks_exact(size);
    if !is_cached {
        let ask_for = |record: &[u8]| prefetch(start, offset_of(record) * size_of::<T>());
        let (first, rest) = batch.split_at(batch.len().min(LOOK_AHEAD * size));
        first.chunks_exact(size).for_each(ask_for);
        for (ahead, record) in rest.chunks_exact(size).zip(batch.chunks_exact(size)) {
            ask_for(ahead);
            handle_one(record)?;
        }
        records = batch[rest.len()..].chunks_exact(size);
    }
    records.try_for_each(handle_one)
}

impl<T: Element, const N: usize, I: Coordinates<N>> NArray<T, N, I> {
    /// A [`mailbox`](crate::mailbox) phase whose messages go to elements. Collective.
    ///
    /// The owner calls `handler` with the element, its offset in [`Self::local`], the message and a
    /// mailer.
    ///
    /// ```
    /// dash::run_in_process(3, |ctx| {
    ///     // Marks all that can be reached from 1 by doubling or tripling.
    ///     let mut seen = dash::Array::<u8>::new(ctx.team(), "seen", 10)?;
    ///     let numbers: Vec<usize> = seen.local_indices().collect();
    ///     seen.mailbox(
    ///         ctx,
    ///         |seen, offset, &(), mail| {
    ///             let is_new = std::mem::replace(seen, 1) == 0;
    ///             let next = [2, 3].map(|factor| factor * numbers[offset]);
    ///             next.into_iter()
    ///                 .filter(|&n| is_new && n < 10)
    ///                 .try_for_each(|n| mail.send(n, &()))
    ///         },
    ///         |mail| mail.send(1, &()),
    ///     )?;
    ///     assert_eq!(seen.to_vec(ctx)?, [0, 1, 1, 1, 1, 0, 1, 0, 1, 1]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn mailbox<M: Payload + ?Sized, R>(
        &mut self,
        ctx: &Context,
        handler: impl FnMut(&mut T, usize, &M, &mut IndexMailer<'_, M, N, I>) -> Result<()> + Send,
        body: impl FnOnce(&mut IndexMailer<'_, M, N, I>) -> Result<R>,
    ) -> Result<R> {
        let _entered = ctx.enter("NArray::mailbox");
        self.mailbox_named("mailbox", ctx, handler, body)
    }

    #[track_caller]
    fn mailbox_named<M: Payload + ?Sized, R>(
        &mut self,
        op: &'static str,
        ctx: &Context,
        mut handler: impl FnMut(&mut T, usize, &M, &mut IndexMailer<'_, M, N, I>) -> Result<()> + Send,
        body: impl FnOnce(&mut IndexMailer<'_, M, N, I>) -> Result<R>,
    ) -> Result<R> {
        let valid = self.parts().0.check(ctx);
        let name = std::any::type_name::<M>();
        let range = self.label.describe(&self.selection, None);
        let locator = &self.locator();
        let args = [
            range.arg("array"),
            Arg::shown("message type", fingerprint(&(name, M::SIZE)), &name),
        ];
        let is_long = |len: usize| len > u32::MAX as usize;
        let is_wide = is_long(self.len())
            && (0..self.team().size()).any(|u| is_long(self.pattern().local_len(u)));
        let blocks = if is_wide {
            Blocks::default()
        } else {
            Blocks::of(self.pattern())
        };
        let part = self.segment.local_mut();
        let handle_batch = |batch: &[u8], outgoing: SendBuffers<'_>| {
            let mut mailer = IndexMailer {
                outgoing,
                locator,
                blocks,
                is_wide,
                message: PhantomData,
            };
            let handle = |element: &mut T, offset, message: &M| {
                handler(element, offset, message, &mut mailer)
            };
            if is_wide {
                deliver::<8, T, M>(batch, part, handle)
            } else {
                deliver::<4, T, M>(batch, part, handle)
            }
        };
        let record_size = M::SIZE.map(|size| size + if is_wide { 8 } else { 4 });
        Call::new(op, &args).mailbox(ctx, valid, record_size, handle_batch, |outgoing| {
            body(&mut IndexMailer {
                outgoing,
                locator,
                blocks,
                is_wide,
                message: PhantomData,
            })
        })
    }

    /// Has the owner of each index call `apply` with the element and the value. Collective.
    ///
    /// Each unit brings its own `updates`, of any length, and they take bounded memory on their
    /// way. One unit's updates are applied in order, and those of different units in any. `apply`
    /// needs no atomics, so elements and values may be any plain data. A bad index fails the call
    /// on all units, with some updates applied.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut bins = dash::Array::<u64>::new(ctx.team(), "bins", 3)?;
    ///     let samples = 0..3000 * ctx.team().unit();
    ///     bins.update(ctx, samples.map(|sample| (sample % 3, ())), |bin, ()| {
    ///         *bin += 1
    ///     })?;
    ///     bins.update(ctx, [(2, 5000)], |bin, least| *bin = least.max(*bin))?;
    ///     assert_eq!(bins.to_vec(ctx)?, [1000, 1000, 5000]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn update<V: Pod>(
        &mut self,
        ctx: &Context,
        updates: impl IntoIterator<Item = (I, V)>,
        mut apply: impl FnMut(&mut T, V) + Send,
    ) -> Result<()> {
        let _entered = ctx.enter("NArray::update");
        // If neither the values nor `apply` hold anything, only the number of an element's updates
        // can matter.
        if size_of::<V>() == 0 && size_of_val(&apply) == 0 && self.len() <= MOST_COUNTED {
            let indices = updates.into_iter().map(|(index, _)| index);
            return self.update_by_counts(ctx, indices, move |element| apply(element, V::zeroed()));
        }
        let handler = |element: &mut T, _, value: &V, _: &mut IndexMailer<'_, V, N, I>| {
            apply(element, *value);
            Ok(())
        };
        self.mailbox_named("update", ctx, handler, |mail| {
            mail.send_all(updates.into_iter())
        })
    }

    /// A unit with many updates counts them in a table of its own, and sends only the counts.
    #[track_caller]
    fn update_by_counts(
        &mut self,
        ctx: &Context,
        indices: impl Iterator<Item = I>,
        mut apply: impl FnMut(&mut T) + Send,
    ) -> Result<()> {
        let shape = self.shape();
        let len = self.len();
        let handler = |element: &mut T, _, &count: &u64, _: &mut IndexMailer<'_, u64, N, I>| {
            for _ in 0..count {
                apply(element);
            }
            Ok(())
        };
        self.mailbox_named("update", ctx, handler, |mail| {
            let mut indices = indices.peekable();
            let before_table = if indices.size_hint().0 >= len { 0 } else { len };
            mail.send_all(indices.by_ref().take(before_table).map(|index| (index, 1)))?;
            if indices.peek().is_none() {
                return Ok(());
            }
            let mut counts = vec![0; len];
            while let Some(index) = count_into(&mut counts, shape, &mut indices) {
                // If the index is out of bounds, this gives the error.
                mail.send(index, &(1 << u16::BITS))?;
            }
            let counted = counts
                .into_iter()
                .enumerate()
                .filter(|&(_, count)| count > 0);
            let index_at = |position| I::from_array(unflatten(position, shape));
            mail.send_all(counted.map(|(position, count)| (index_at(position), count.into())))
        })
    }

    /// The elements at `indices`, of which each unit brings any number. Collective.
    ///
    /// It is a [`read`](Self::read) phase of one [`gather`](crate::ReadHandle::gather) that needs
    /// no list of the indices. To fetch the same indices again and again, make a
    /// [`GhostPlan`](crate::GhostPlan).
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut a = dash::Array::<usize>::new(ctx.team(), "a", 10)?;
    ///     dash::generate(ctx, &mut a, |i| i * i)?;
    ///     assert_eq!(a.gather(ctx, (0..10).rev().step_by(4))?, [81, 25, 1]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn gather(&self, ctx: &Context, indices: impl IntoIterator<Item = I>) -> Result<Vec<T>> {
        let _entered = ctx.enter("NArray::gather");
        self.read(ctx, |handle| {
            handle.access.gather(|gather| {
                let mut indices = indices.into_iter().fuse();
                let mut some = Vec::new();
                let mut elements =
                    dash_algorithms::internal::reserved(indices.size_hint().0, self.id())?;
                loop {
                    some.clear();
                    some.extend(indices.by_ref().take(INDICES_AT_ONCE));
                    if some.is_empty() {
                        break;
                    }
                    elements.resize(elements.len() + some.len(), T::zeroed());
                    handle.locator.gather(gather, &some, &mut elements)?;
                }
                gather.finish(&mut elements).map(|()| elements)
            })
        })
    }
}
