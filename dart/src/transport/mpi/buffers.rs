//! The few buffers that MPI ever sees, so that a network's registration cache stays small.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::staging::StagingBuffers;
use crate::transport::wire::codec::Buffer;
use crate::transport::wire::packet::Packet;

/// Buffers for each direction. More are made only to replace those that stalled peers or failed
/// operations hold.
const BUFFERS: usize = 7;
/// A packet of this size keeps its buffer, if others are left; a smaller one is copied out.
const LEND_FROM: usize = 8 << 10;

pub(super) struct Shelf {
    /// Those that were returned. The last is still in cache.
    used: Arc<Mutex<Vec<StagingBuffers>>>,
    /// Buffers yet to be allocated. All are made before any is reused, so the set that MPI sees is
    /// independent of timing.
    unmade: usize,
    pub made: usize,
    buffer_bytes: usize,
}

impl Shelf {
    pub fn new(buffer_bytes: usize) -> Self {
        Shelf {
            used: Arc::default(),
            unmade: BUFFERS,
            made: 0,
            buffer_bytes,
        }
    }

    pub fn len(&self) -> usize {
        self.unmade + self.used.lock().len()
    }

    pub fn take(&mut self) -> Option<StagingBuffers> {
        if self.unmade == 0 {
            return self.used.lock().pop();
        }
        (self.unmade, self.made) = (self.unmade - 1, self.made + 1);
        Some(StagingBuffers::new(self.buffer_bytes))
    }

    pub fn give(&self, buffer: StagingBuffers) {
        let mut used = self.used.lock();
        if used.len() < BUFFERS {
            used.push(buffer);
        }
    }

    /// Allows `count` new buffers, in place of ones lost to failed or stalled operations.
    pub fn replace(&mut self, count: usize) {
        self.unmade += count;
    }

    /// Makes a packet of the buffer's first `len` bytes. A long one borrows the buffer, if `spare`
    /// others remain.
    pub fn packet(&self, buffer: StagingBuffers, len: usize, spare: usize) -> Packet {
        if len >= LEND_FROM && self.len() >= spare {
            return Packet::lent(Box::new(Lent {
                buffer,
                len,
                used: self.used.clone(),
            }));
        }
        let copy = Buffer::from_slice(&buffer[..len]);
        self.give(buffer);
        copy.into()
    }
}

struct Lent {
    buffer: StagingBuffers,
    len: usize,
    used: Arc<Mutex<Vec<StagingBuffers>>>,
}

impl Deref for Lent {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.used.lock().push(std::mem::take(&mut self.buffer));
    }
}
