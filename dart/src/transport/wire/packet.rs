//! Received bytes.

use std::ops::Deref;

use super::codec::Buffer;

/// Bytes in a transport's own buffer, which goes back to it on drop.
pub(crate) type Loan = Box<dyn Deref<Target = [u8]> + Send + Sync>;

enum Store {
    Owned(Buffer),
    #[cfg_attr(not(has_mpi), expect(dead_code))]
    Lent(Loan),
}

/// Bytes that can be consumed from the front.
pub(crate) struct Packet {
    store: Store,
    start: usize,
}

impl Packet {
    #[cfg(has_mpi)]
    pub fn lent(loan: Loan) -> Self {
        Packet {
            store: Store::Lent(loan),
            start: 0,
        }
    }

    /// Drops all but the last `len` bytes.
    #[inline]
    pub fn keep_last(&mut self, len: usize) {
        self.start += self.len() - len;
    }
}

impl Default for Packet {
    #[inline]
    fn default() -> Self {
        Buffer::new().into()
    }
}

impl From<Buffer> for Packet {
    #[inline]
    fn from(bytes: Buffer) -> Self {
        Packet {
            store: Store::Owned(bytes),
            start: 0,
        }
    }
}

impl From<Vec<u8>> for Packet {
    fn from(bytes: Vec<u8>) -> Self {
        Buffer::from_vec(bytes).into()
    }
}

impl Deref for Packet {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.store {
            Store::Owned(bytes) => &bytes[self.start..],
            Store::Lent(loan) => &loan[self.start..],
        }
    }
}
