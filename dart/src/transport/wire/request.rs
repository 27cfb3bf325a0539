//! One-sided requests. The body is a list of extents, then the data that goes with them.
//! A packed body has a record for each single element: its number in 32 bits, then its data.
//! The answer is an optional error, then the data asked for.

use super::codec::{Buffer, WireField, choice, record};
use crate::memory::pins::LocalPlacement;
use crate::memory::table::SegmentId;
use crate::memory::word::{Action, Class, Op};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    /// 0 if no answer is wanted.
    pub id: u64,
    pub target: Target,
    /// The width of the atomic words to use.
    pub width: u8,
    pub verb: Verb,
    pub pieces: u32,
    /// The size of an element if the body is packed, or else 0.
    pub packed: u16,
}
record!(Request {
    id,
    target,
    width,
    verb,
    pieces,
    packed
});

impl Request {
    /// The bytes of elements that a body with these parts asks for.
    pub fn answer_bytes(
        &self,
        extents: impl Iterator<Item = Extent>,
        packed_bytes: usize,
    ) -> usize {
        match (self.verb, self.packed) {
            (Verb::Read | Verb::Get, 0) => extents.map(Extent::len).sum(),
            (Verb::Read | Verb::Get, size) => packed_bytes / size_of::<u32>() * usize::from(size),
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    /// `None` for a non-collective allocation.
    pub team: Option<u64>,
    pub segment: SegmentId,
}
record!(Target { team, segment });
record!(LocalPlacement {
    offset,
    bytes,
    element_size
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    /// A get in a `read` phase. Nobody writes then, so the owner may copy without atomics.
    Read,
    /// A long `Read`, whose only answer is a direct transfer with this tag.
    ReadDirectly {
        offset: usize,
        len: usize,
        tag: u32,
    },
    Get,
    Put,
    Accumulate(Class, Op),
    Fetch(Action),
    /// Asks for the placement of a non-collective allocation.
    Describe,
    Lock(LockStep),
}

impl Verb {
    pub fn writes(self) -> bool {
        !matches!(
            self,
            Verb::Read
                | Verb::ReadDirectly { .. }
                | Verb::Get
                | Verb::Describe
                | Verb::Fetch(Action::Load)
        )
    }
}

/// A request to a mutex's home, the unit whose memory holds the ticket lock. `Take` and `Await` are
/// answered when the ticket is served, with the value of the lock's `NOW_SERVING` word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LockStep {
    /// Draws a ticket.
    Take,
    /// Waits for a ticket that the sender, a near unit, has drawn with its own atomics.
    Await(u64),
    /// Unlocks, which serves the next ticket.
    End,
    /// The sender has changed `NOW_SERVING` itself, so the home must check whether a queued waiter
    /// can be answered.
    Check,
}
choice!(LockStep { 0 => Take {}, 1 => Await { ticket: 0 }, 2 => End {}, 3 => Check {} });
choice!(Verb {
    0 => Read {}, 1 => Get {}, 2 => Put {}, 3 => Accumulate { class: 0, op: 1 }, 4 => Fetch { action: 0 }, 5 => Describe {},
    6 => Lock { step: 0 }, 7 => ReadDirectly { offset, len, tag },
});
choice!(Action { 0 => Load {}, 1 => Update { class: 0, op: 1, value: 2 }, 2 => CompareExchange { current, new } });
choice!(Class { 0 => Unsigned {}, 1 => Signed {}, 2 => Float {} });

impl WireField for Op {
    fn write(&self, out: &mut Buffer) {
        out.push(*self as u8);
    }
    fn read(input: &mut &[u8]) -> Option<Self> {
        Op::ALL.get(usize::from(u8::read(input)?)).copied()
    }
}

/// A run of bytes in one word: a 48-bit offset and a 16-bit length.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Extent(u64);

impl Extent {
    pub const MAX_BYTES: usize = 1 << 15;

    #[inline]
    pub fn new(offset: usize, len: usize) -> Self {
        Extent((offset as u64) << 16 | len as u64)
    }

    #[inline]
    pub fn offset(self) -> usize {
        (self.0 >> 16) as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0 as u16 as usize
    }
}
