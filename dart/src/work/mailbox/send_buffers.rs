//! One thread's unfinished batches.
#![allow(unsafe_code)]

use std::fmt;

use super::records::{self, LEN_BYTES, LONGEST_MESSAGE};
use super::routes::Hop;
use super::state::{Handle, MailboxState};
use crate::base::error::{Result, error};
use crate::sync::Relaxed;

/// One for each lane. A buffer has no capacity until it is needed.
pub(super) type Buffers = Vec<Vec<u8>>;

/// The untyped form of a [`Mailer`](crate::Mailer).
pub struct SendBuffers<'a> {
    state: &'a MailboxState<'a>,
    /// The body's send buffers wait for credit, and handle arrivals meanwhile. A handler's do
    /// neither.
    handle: Option<Handle<'a>>,
    hops: &'a [Hop],
    /// `unit` is its own lane, with no relay, if it is below this. A copy of
    /// `Routes::direct_units`.
    direct_units: usize,
    stage: usize,
    buffers: Buffers,
}

/// # Safety
/// `buffer` has room for the parts.
#[inline(always)]
unsafe fn append<const N: usize>(buffer: &mut Vec<u8>, parts: [&[u8]; N]) {
    let start = buffer.as_mut_ptr();
    let mut len = buffer.len();
    // SAFETY: the caller guarantees the capacity, and every byte up to the new length is written
    // before `set_len`.
    unsafe {
        for part in parts {
            start
                .add(len)
                .copy_from_nonoverlapping(part.as_ptr(), part.len());
            len += part.len();
        }
        buffer.set_len(len);
    }
}

/// The buffers of the units that have the lane of their own number.
#[derive(Debug)]
pub struct DirectLanes<'a>(&'a mut [Vec<u8>]);

impl DirectLanes<'_> {
    /// The fast path of [`SendBuffers::push`], short enough to inline in the program's loop.
    /// Returns false, having done nothing, if the caller must use `push`.
    #[inline(always)]
    pub fn try_push<const N: usize>(
        &mut self,
        unit: usize,
        is_sized: bool,
        parts: [&[u8]; N],
    ) -> bool {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let Some(buffer) = self
            .0
            .get_mut(unit)
            .filter(|_| is_sized && len <= LONGEST_MESSAGE)
        else {
            return false;
        };
        let has_room = buffer.capacity() - buffer.len() >= len;
        if has_room {
            // SAFETY: `has_room` says that the spare capacity holds all the parts.
            unsafe { append(buffer, parts) };
        }
        has_room
    }
}

impl<'a> SendBuffers<'a> {
    pub(super) fn new(
        state: &'a MailboxState<'a>,
        stage: usize,
        handle: Option<Handle<'a>>,
    ) -> Self {
        let hops = &state.routes.hops;
        let direct_units = state.routes.direct_units;
        SendBuffers {
            state,
            handle,
            hops,
            direct_units,
            stage,
            buffers: state.lend_buffers(stage),
        }
    }

    /// The lanes that [`DirectLanes::try_push`] fills. A loop that holds on to them keeps their
    /// address in a register.
    #[inline(always)]
    pub fn direct_lanes(&mut self) -> DirectLanes<'_> {
        // SAFETY: send buffers has a buffer for each lane, and there are no fewer lanes than direct
        // units.
        DirectLanes(unsafe { self.buffers.get_unchecked_mut(..self.direct_units) })
    }

    /// Sends one record, made of `parts`, to `unit`. `is_sized` says that the phase was given the
    /// size of all records.
    #[inline(always)]
    pub fn push<const N: usize>(
        &mut self,
        unit: usize,
        is_sized: bool,
        parts: [&[u8]; N],
    ) -> Result<()> {
        let Some(&hop) = self.hops.get(unit) else {
            return self.state.refuse_unit(unit);
        };
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let most = size_of::<u16>() + if is_sized { 0 } else { LEN_BYTES } + len;
        let mut buffer = &mut self.buffers[hop.lane as usize];
        if buffer.capacity() - buffer.len() < most || len > LONGEST_MESSAGE {
            buffer = self.make_room(hop.lane as usize, len, most)?;
        }
        // Always write the receiver's place, to avoid a branch. On a lane with no relay the record
        // overwrites it.
        let start = buffer.len();
        // SAFETY: there is room for `most` bytes, and no more are added.
        unsafe {
            append(buffer, [&hop.place.to_ne_bytes()]);
            buffer.set_len(start + usize::from(hop.place_bytes));
            if !is_sized {
                records::encode_len(len, |digit| append(buffer, [&[digit]]));
            }
            append(buffer, parts);
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, lane: usize, len: usize, most: usize) -> Result<&mut Vec<u8>> {
        if len > LONGEST_MESSAGE {
            let error = error!(
                InvalidArgument,
                "a message has {len} bytes, and the limit is 1 MiB. Send it in parts."
            );
            return Err(self.state.place(error));
        }
        if !self.buffers[lane].is_empty() {
            if self.handle.is_some() {
                self.state.full_batches.fetch_add(1, Relaxed);
            }
            self.dispatch(lane..lane + 1)?;
        }
        let buffer = &mut self.buffers[lane];
        let capacity = self.state.routes.limits.batch_bytes.max(most);
        if buffer.capacity() != capacity {
            *buffer = Vec::with_capacity(capacity);
        }
        Ok(buffer)
    }

    fn dispatch(&mut self, lanes: std::ops::Range<usize>) -> Result<()> {
        self.state.dispatch(
            self.stage,
            lanes.start,
            &mut self.buffers[lanes],
            self.handle,
        )
    }

    /// As [`Mailer::flush`](crate::Mailer::flush).
    pub fn flush(&mut self) -> Result<()> {
        self.dispatch(0..self.buffers.len())
    }
}

impl Clone for SendBuffers<'_> {
    fn clone(&self) -> Self {
        Self::new(self.state, self.stage, self.handle)
    }
}

/// A drop may not wait, so the next send buffers goes on with these batches, or the end of the
/// phase sends them.
impl Drop for SendBuffers<'_> {
    fn drop(&mut self) {
        self.state
            .return_buffers(self.stage, std::mem::take(&mut self.buffers));
    }
}

impl fmt::Debug for SendBuffers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held: usize = self.buffers.iter().map(Vec::len).sum();
        f.debug_struct("SendBuffers")
            .field("context", &self.state.stream.key.id)
            .field("held_bytes", &held)
            .finish()
    }
}
