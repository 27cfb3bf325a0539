//! Received bytes.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

/// Buffers that go back and forth between a transport and the packets it lends out.
pub(crate) type Shelf = Arc<Mutex<Vec<Vec<u8>>>>;

/// Bytes that can be consumed from the front. A lent buffer returns to its shelf on drop.
#[derive(Debug, Default)]
pub(crate) struct Packet {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    shelf: Option<Shelf>,
}

impl Packet {
    #[cfg(feature = "mpi")]
    pub fn lent(bytes: Vec<u8>, len: usize, shelf: Shelf) -> Self {
        Packet { bytes, start: 0, end: len, shelf: Some(shelf) }
    }

    /// Drops all but the last `len` bytes.
    pub fn keep_last(&mut self, len: usize) {
        self.start = self.end - len;
    }
}

impl From<Vec<u8>> for Packet {
    fn from(bytes: Vec<u8>) -> Self {
        Packet { start: 0, end: bytes.len(), bytes, shelf: None }
    }
}

impl Deref for Packet {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        if let Some(shelf) = &self.shelf {
            shelf.lock().push(std::mem::take(&mut self.bytes));
        }
    }
}
