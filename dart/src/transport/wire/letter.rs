//! What `send` sends. `work/letters` has the protocol.

use super::codec::record;
use crate::base::id::StreamKey;

#[derive(Clone, Debug)]
pub(crate) struct Envelope {
    pub name: StreamKey,
    /// The sender's failure scope, or 0.
    pub sent_in: u64,
    /// The elements' type, and their size.
    pub type_name: String,
    pub element_size: usize,
    pub bytes: usize,
    /// If the bytes are not the message's body, the token under which the sender waits to hear how
    /// they are to come.
    pub follows: Option<u64>,
}
record!(Envelope {
    name,
    sent_in,
    type_name,
    element_size,
    bytes,
    follows
});
