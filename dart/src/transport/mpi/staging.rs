//! A buffer that MPI sends from or receives into.

use std::ops::{Deref, DerefMut};

const PAGE: usize = 4096;

#[derive(Default)]
pub(crate) struct StagingBuffers {
    bytes: Vec<u8>,
    start: usize,
}

impl StagingBuffers {
    /// Zeroes that start in the middle of a page. Many arrays start at a page's beginning, and on
    /// some AMD processors `memcpy` is several times slower if its target lies a few bytes further
    /// into a page than its source.
    pub fn new(len: usize) -> Self {
        let mut bytes = vec![0; len + PAGE];
        let start = (PAGE / 2).wrapping_sub(bytes.as_ptr().addr()) % PAGE;
        bytes.truncate(start + len);
        StagingBuffers { bytes, start }
    }
}

impl From<Vec<u8>> for StagingBuffers {
    fn from(bytes: Vec<u8>) -> Self {
        StagingBuffers { bytes, start: 0 }
    }
}

impl Deref for StagingBuffers {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for StagingBuffers {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}
