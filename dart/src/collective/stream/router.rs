//! Payloads that a header exchange forwards unchanged. A *routed message* is one unit's bytes for
//! another, or for all.
//!
//! A message crosses only the edges that lead to its receiver, so the O(log P) steps of a
//! header exchange carry them all. Of a long one only the label travels this way, to tell the
//! receiver what will follow the exchange.

use std::ops::Range;

use smallvec::SmallVec;

use super::payload::{Parts, RIDE_BYTES, StepPayload};
use super::rendezvous::RENDEZVOUS_FROM;
use crate::base::members::Members;
use crate::base::schedule::Edge;
use crate::transport::wire::packet::Packet;

/// The receiver of a message for all units. A label has 24 bits for a unit.
pub(crate) const EVERYONE: usize = (1 << 24) - 1;
/// In a label's length field: the bytes follow the exchange, and the real length is in the label's
/// second word.
const FOLLOWS: u64 = 0xffff;
/// A message of up to this many bytes travels in the steps, however large the team.
const ALWAYS_RIDES: usize = 256;

enum Content<'a> {
    Own(&'a [u8]),
    /// A range of the received step with this index in `Router::held`.
    Held(usize, Range<usize>),
    Follows,
}

struct RoutedMessage<'a> {
    /// The sender, the receiver and the length or `FOLLOWS`, in 24, 24 and 16 bits; then the full
    /// length.
    label: [u64; 2],
    content: Content<'a>,
    has_left: bool,
}

impl RoutedMessage<'_> {
    fn from(&self) -> usize {
        (self.label[0] >> 40) as usize
    }

    fn to(&self) -> usize {
        (self.label[0] >> 16) as usize & EVERYONE
    }

    fn rides(&self) -> bool {
        self.label[0] & FOLLOWS != FOLLOWS
    }

    fn len(&self) -> usize {
        self.label[1] as usize
    }

    fn bytes<'b>(&'b self, held: &'b [Packet]) -> Option<&'b [u8]> {
        match &self.content {
            Content::Own(bytes) => Some(bytes),
            Content::Held(step, range) => Some(&held[*step][range.clone()]),
            Content::Follows => None,
        }
    }
}

/// A message for this unit.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub from: usize,
    pub len: usize,
    /// `None` if the bytes follow the exchange. Those that this unit sent to itself are always
    /// here.
    pub bytes: Option<&'a [u8]>,
    pub rides: bool,
}

pub(crate) struct Router<'a> {
    team: &'a Members,
    most_riding: usize,
    messages: SmallVec<[RoutedMessage<'a>; 4]>,
    held: SmallVec<[Packet; 1]>,
}

impl<'a> Router<'a> {
    /// Up to `sharers` messages may have to share a step.
    #[inline]
    pub fn new(team: &'a Members, sharers: usize) -> Self {
        let room = if team.topology.node_count() == 1 {
            RENDEZVOUS_FROM - 1
        } else {
            RIDE_BYTES
        };
        let most_riding = (room / sharers.max(1)).max(ALWAYS_RIDES);
        Router {
            team,
            most_riding,
            messages: SmallVec::new(),
            held: SmallVec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, to: usize, bytes: &'a [u8]) {
        let short_len = if bytes.len() <= self.most_riding {
            bytes.len() as u64
        } else {
            FOLLOWS
        };
        let label = [
            (self.team.me as u64) << 40 | (to as u64) << 16 | short_len,
            bytes.len() as u64,
        ];
        self.messages.push(RoutedMessage {
            label,
            content: Content::Own(bytes),
            has_left: false,
        });
    }

    /// After the exchange: by sender, and each sender's in the order in which it added them.
    pub fn arrivals(&self) -> SmallVec<[Arrival<'_>; 4]> {
        let is_here =
            |message: &&RoutedMessage<'_>| [self.team.me, EVERYONE].contains(&message.to());
        let mut arrivals = SmallVec::<[_; 4]>::new();
        for message in self.messages.iter().filter(is_here) {
            let from = message.from();
            let len = message.len();
            let rides = message.rides();
            arrivals.push(Arrival {
                from,
                len,
                bytes: message.bytes(&self.held),
                rides,
            });
        }
        arrivals.sort_by_key(|arrival| arrival.from);
        arrivals
    }

    /// What this unit has sent or passed on, or will.
    pub fn sent_bytes(&self) -> usize {
        self.messages
            .iter()
            .filter(|message| message.to() != self.team.me)
            .map(RoutedMessage::len)
            .sum()
    }

    /// This unit's messages that others have yet to get, with their receivers.
    pub fn following(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        self.messages
            .iter()
            .filter(|own| !own.rides() && own.to() != self.team.me)
            .filter_map(|own| match own.content {
                Content::Own(bytes) => Some((own.to(), bytes)),
                _ => None,
            })
    }
}

impl StepPayload for Router<'_> {
    #[cfg(feature = "tracing")]
    fn own_bytes(&self) -> usize {
        self.messages.iter().map(RoutedMessage::len).sum()
    }

    fn load(&mut self, edge: &Edge) -> Parts<'_> {
        let topology = &self.team.topology;
        let mut parts = Parts::new();
        for message in self.messages.iter_mut().filter(|message| !message.has_left) {
            let crosses = match message.to() {
                EVERYONE => edge.spreads(message.from(), topology).0,
                to => {
                    message.has_left = edge.leads_to(to, topology);
                    message.has_left
                }
            };
            let message = &*message;
            match message.bytes(&self.held).filter(|_| message.rides()) {
                _ if !crosses => (),
                Some(bytes) => parts.extend([bytemuck::bytes_of(&message.label[0]), bytes]),
                None => parts.push(bytemuck::bytes_of(&message.label)),
            }
        }
        parts
    }

    fn unload(&mut self, _: &Edge, payload: &mut Packet, _: bool) -> Option<()> {
        let mut rest = &payload[..];
        while !rest.is_empty() {
            let first: u64 = bytemuck::pod_read_unaligned(rest.split_off(..8)?);
            let (len, content) = match first & FOLLOWS {
                FOLLOWS => (
                    bytemuck::pod_read_unaligned(rest.split_off(..8)?),
                    Content::Follows,
                ),
                len => {
                    let start = payload.len() - rest.len();
                    (
                        len,
                        Content::Held(
                            self.held.len(),
                            start..start + rest.split_off(..len as usize)?.len(),
                        ),
                    )
                }
            };
            self.messages.push(RoutedMessage {
                label: [first, len],
                content,
                has_left: false,
            });
        }
        self.held.push(std::mem::take(payload));
        Some(())
    }
}
