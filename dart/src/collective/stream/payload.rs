//! The payload that a collective sends in the steps of its header exchange.

use smallvec::SmallVec;

use crate::base::schedule::Edge;
use crate::transport::wire::packet::Packet;

/// The most that a step should carry. Open MPI over TCP sends this much without waiting for the
/// receiver.
pub(crate) const RIDE_BYTES: usize = 60 << 10;

/// Bytes that travel as one payload.
pub(crate) type Parts<'a> = SmallVec<[&'a [u8]; 4]>;

/// A collective's payload. Its methods are called only while all units heard from so far make the
/// same call.
pub(crate) trait StepPayload {
    /// The bytes to send along `edge`.
    fn load(&mut self, edge: &Edge) -> Parts<'_>;

    /// Takes in the bytes received along `edge`. `is_last` marks the last step that this unit
    /// listens to, by which all units have agreed on the call. Returns `None` if the payload is
    /// malformed.
    fn unload(&mut self, edge: &Edge, payload: &mut Packet, is_last: bool) -> Option<()>;

    /// The size of this unit's contribution, for tracing.
    #[cfg(feature = "tracing")]
    fn own_bytes(&self) -> usize {
        0
    }
}

/// The header alone.
impl StepPayload for () {
    #[inline]
    fn load(&mut self, _: &Edge) -> Parts<'_> {
        Parts::new()
    }

    #[inline]
    fn unload(&mut self, _: &Edge, _: &mut Packet, _: bool) -> Option<()> {
        Some(())
    }
}
