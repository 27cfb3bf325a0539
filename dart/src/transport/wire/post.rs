//! The head of a message in an exchange among neighbours.

use super::codec::record;
use crate::base::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct Post {
    pub key_hash: u64,
    pub token: u64,
    pub seq: u64,
    pub signature: u64,
    /// The sender's. It may be why the signatures differ, or why this is a refusal.
    pub setback: Option<Setback>,
    /// It carries no data, and is only there to be refused if the receiver makes another call.
    pub is_knock: bool,
}
record!(Post {
    key_hash,
    token,
    seq,
    signature,
    setback,
    is_knock
});

impl Post {
    /// In place of a signature: the sender has nothing more for the receiver in this exchange.
    pub const REFUSAL: u64 = 0;
    /// Likewise, and the sender has ended the stream.
    pub const ENDED: u64 = u64::MAX;
    /// Likewise, as the sender has left the exchange out, and waits in the next header exchange.
    pub const IN_HEADER: u64 = u64::MAX - 1;

    pub fn is_refusal(&self) -> bool {
        matches!(
            self.signature,
            Self::REFUSAL | Self::ENDED | Self::IN_HEADER
        )
    }
}

/// The calls that have failed on a unit since the stream's last header exchange, without all units
/// knowing.
#[derive(Clone, Debug)]
pub(crate) struct Setback {
    /// A hash of their places.
    pub digest: u64,
    pub count: u64,
    /// Of the latest.
    pub cause: Error,
}
record!(Setback {
    digest,
    count,
    cause
});

impl Setback {
    /// For a failure outside these exchanges, because of which a unit leaves them out. It outranks
    /// any other.
    pub fn beyond_exchanges(cause: Error) -> Self {
        Setback {
            digest: 0,
            count: u64::MAX,
            cause,
        }
    }

    /// The failure that sets two units apart. `None` if they have failed alike, or not at all.
    pub fn between<'a>(
        mine: Option<&'a Setback>,
        theirs: Option<&'a Setback>,
    ) -> Option<&'a Setback> {
        let are_alike = mine.map(|setback| setback.digest) == theirs.map(|setback| setback.digest);
        mine.into_iter()
            .chain(theirs)
            .max_by_key(|setback| setback.count)
            .filter(|_| !are_alike)
    }
}
