//! What rides on a header exchange.

use smallvec::SmallVec;

use crate::base::schedule::Edge;
use crate::wire::packet::Packet;

/// The most that a step should carry. Open MPI over TCP sends this much without waiting for the receiver.
pub(crate) const RIDE_BYTES: usize = 60 << 10;

/// Bytes that travel as one payload.
pub(crate) type Parts<'a> = SmallVec<[&'a [u8]; 4]>;

/// It is only loaded and unloaded while all units heard from so far make the same call.
pub(crate) trait Cargo {
    /// What this unit tells the peer of an edge on which it speaks.
    fn load(&mut self, edge: &Edge) -> Parts<'_>;

    /// What the peer has told this unit. With `is_last`, all units have agreed. Returns `None` if it is damaged.
    fn unload(&mut self, edge: &Edge, payload: &mut Packet, is_last: bool) -> Option<()>;

    /// What this unit brings.
    #[cfg(feature = "tracing")]
    fn own_bytes(&self) -> usize {
        0
    }
}

/// The header alone.
impl Cargo for () {
    #[inline]
    fn load(&mut self, _: &Edge) -> Parts<'_> {
        Parts::new()
    }

    #[inline]
    fn unload(&mut self, _: &Edge, _: &mut Packet, _: bool) -> Option<()> {
        Some(())
    }
}
