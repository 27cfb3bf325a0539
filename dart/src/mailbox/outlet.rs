//! One thread's unfinished batches.

use std::fmt;

use super::office::{Handle, Office};
use super::records::{self, LEN_BYTES, LONGEST_MESSAGE};
use super::routes::Hop;
use crate::base::error::{Result, error};

/// One for each lane. A buffer has no capacity until it is needed.
pub(super) type Buffers = Vec<Vec<u8>>;

/// The untyped form of a [`Mailer`](crate::Mailer).
pub struct Outlet<'a> {
    office: &'a Office<'a>,
    /// The body's outlets wait for credit, and handle arrivals meanwhile. A handler's do neither.
    handle: Option<Handle<'a>>,
    hops: &'a [Hop],
    stage: usize,
    buffers: Buffers,
}

impl<'a> Outlet<'a> {
    pub(super) fn new(office: &'a Office<'a>, stage: usize, handle: Option<Handle<'a>>) -> Self {
        Outlet { office, handle, hops: &office.routes.hops, stage, buffers: office.lend_buffers(stage) }
    }

    /// Sends one record, made of `parts`, to `unit`. `is_sized` says that the phase was given the size of all records.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, unit: usize, is_sized: bool, parts: [&[u8]; N]) -> Result<()> {
        let Some(&hop) = self.hops.get(unit) else { return self.office.refuse_unit(unit) };
        self.push_along(hop, is_sized, parts)
    }

    #[inline(always)]
    pub(super) fn push_along<const N: usize>(&mut self, hop: Hop, is_sized: bool, parts: [&[u8]; N]) -> Result<()> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let most = size_of::<u16>() + if is_sized { 0 } else { LEN_BYTES } + len;
        let mut buffer = &mut self.buffers[hop.lane as usize];
        if buffer.capacity() - buffer.len() < most {
            buffer = self.make_room(hop.lane as usize, len, most)?;
        }
        if let Some(place) = hop.place {
            buffer.extend_from_slice(&place.to_ne_bytes());
        }
        if !is_sized {
            records::write_len(buffer, len);
        }
        for part in parts {
            buffer.extend_from_slice(part);
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, lane: usize, len: usize, most: usize) -> Result<&mut Vec<u8>> {
        if len > LONGEST_MESSAGE {
            let error = error!(InvalidArgument, "a message has {len} bytes, and the limit is 1 MiB. Send it in parts.");
            return Err(self.office.place(error));
        }
        if !self.buffers[lane].is_empty() {
            self.dispatch(lane..lane + 1)?;
        }
        let (buffer, capacity) = (&mut self.buffers[lane], self.office.routes.limits.batch_bytes.max(most));
        if buffer.capacity() != capacity {
            *buffer = Vec::with_capacity(capacity);
        }
        Ok(buffer)
    }

    fn dispatch(&mut self, lanes: std::ops::Range<usize>) -> Result<()> {
        self.office.dispatch(self.stage, lanes.start, &mut self.buffers[lanes], self.handle)
    }

    /// As [`Mailer::flush`](crate::Mailer::flush).
    pub fn flush(&mut self) -> Result<()> {
        self.dispatch(0..self.buffers.len())
    }
}

impl Clone for Outlet<'_> {
    fn clone(&self) -> Self {
        Self::new(self.office, self.stage, self.handle)
    }
}

/// A drop may not wait, so the next outlet goes on with these batches, or the end of the phase sends them.
impl Drop for Outlet<'_> {
    fn drop(&mut self) {
        self.office.return_buffers(self.stage, std::mem::take(&mut self.buffers));
    }
}

impl fmt::Debug for Outlet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held: usize = self.buffers.iter().map(Vec::len).sum();
        f.debug_struct("Outlet").field("context", &self.office.stream.key.id).field("held_bytes", &held).finish()
    }
}
