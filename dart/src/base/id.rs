//! The names by which collectives are matched.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

/// The name of an allocation or a context: an integer, a string, or a tuple of up to four of them.
///
/// ```
/// use dart::AllocId;
/// assert_eq!(AllocId::from(("row", 3u8)), AllocId::from(("row", 3i64)));
/// assert_ne!(AllocId::from(3), AllocId::from("3"));
/// ```
// The printed form is the identity: quoting and brackets keep it unambiguous.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct AllocId(Arc<str>);

impl AllocId {
    pub(crate) fn from_printed(text: &str) -> Self {
        AllocId(text.into())
    }

    pub(crate) fn printed(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for AllocId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for AllocId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! from_plain {
    ($($type:ty),*) => {$(
        impl From<$type> for AllocId {
            fn from(value: $type) -> Self {
                AllocId(format!("{value:?}").into())
            }
        }
    )*};
}
from_plain!(
    u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, &str, String, &String, &AllocId
);

macro_rules! from_tuple {
    ($($part:ident $index:tt),*) => {
        impl<$($part: Into<AllocId>),*> From<($($part,)*)> for AllocId {
            fn from(parts: ($($part,)*)) -> Self {
                AllocId(format!("({})", [$(parts.$index.into().0),*].join(", ")).into())
            }
        }
    };
}
from_tuple!(A 0);
from_tuple!(A 0, B 1);
from_tuple!(A 0, B 1, C 2);
from_tuple!(A 0, B 1, C 2, D 3);

/// Contexts, allocations and sends have separate name spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Context,
    Allocation,
    Letter,
}

/// Names one stream of collectives in the whole job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StreamKey {
    pub team: u64,
    /// Keeps one work item's names apart from all others. 0 for the names that the whole program
    /// shares.
    pub scope: u64,
    pub space: Space,
    pub id: AllocId,
}

impl StreamKey {
    /// A hash that is the same on all units.
    pub fn key_hash(&self) -> u64 {
        foldhash::quality::FixedState::default().hash_one(self)
    }
}

impl fmt::Display for StreamKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = match self.space {
            Space::Context => "context",
            Space::Allocation => "allocation",
            Space::Letter => "send",
        };
        write!(f, "{space} {}", self.id)
    }
}

/// A stream's header exchanges have the multiples of this as their numbers (`seq`), and its
/// exchanges among neighbours the numbers in between. So a unit that leaves out some of the latter,
/// as after a failure, still meets the others in the next header exchange.
pub(crate) const SEQ_STRIDE: u64 = 1 << 16;

/// Names a message that follows a header exchange. The units agreed on `token` there, and it is
/// never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DataKey {
    pub token: u64,
    pub seq: u64,
    pub tag: u8,
}
