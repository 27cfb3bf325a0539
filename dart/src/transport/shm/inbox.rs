//! Messages between the processes of one node, and from a unit to itself, through rings in the
//! receivers' memory.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::region::{SLOT_BYTES, SharedRegion};
use super::ring::Writer;
use crate::memory::arenas::Arenas;
use crate::sync::Relaxed;
use crate::sync::bell::Doorbell;
use crate::transport::frames::{Backlog, WireFrame};
use crate::transport::wire::codec::Buffer;
use crate::transport::wire::packet::Packet;
use crate::transport::{Event, Pack, concatenate_into};

/// From this size a slot's saving of one copy outweighs its upkeep.
const SLOT_FROM: usize = 2 << 10;
/// Starts a message that only names a slot. No other message starts with this byte.
const IN_SLOT: u8 = u8::MAX;

struct NearSender {
    unit: usize,
    region: Arc<SharedRegion>,
    outgoing: Mutex<Outgoing>,
    has_backlog: AtomicBool,
}

struct Outgoing {
    backlog: Backlog,
    ring: OwnRing,
}

/// The ring in a neighbour's region through which this unit reaches it. There is one such value for
/// each ring.
struct OwnRing {
    region: Arc<SharedRegion>,
    /// This unit's place on its node.
    own: usize,
    writer: Writer,
}

impl OwnRing {
    #[inline]
    fn push(&mut self, frame: &WireFrame<'_>) -> bool {
        let ring = self.region.ring(self.own);
        // SAFETY: only this value writes to the ring, and its `writer` serves no other.
        unsafe { ring.push(frame.slices(), (frame.len, frame.more), &mut self.writer) }
    }
}

pub(crate) struct Inbox {
    /// Sorted by unit. This unit is at place `own`.
    neighbours: Vec<NearSender>,
    own: usize,
    /// The message being put together from each neighbour.
    partial: Mutex<Vec<Buffer>>,
    /// Replaces the doorbell in shared memory on systems other than Linux, where a bell is more
    /// than a futex word.
    private_doorbell: Option<Doorbell>,
}

impl Inbox {
    /// `node` lists the units that map each other's heaps, this one included, in order.
    pub fn new(me: usize, node: &[(usize, Arc<Arenas>)]) -> io::Result<Self> {
        let own = node
            .iter()
            .position(|(unit, _)| *unit == me)
            .expect("a unit is on its own node");
        let neighbour = |(unit, arenas): &(usize, _)| {
            let region = SharedRegion::new(arenas, node.len())?;
            let ring = OwnRing {
                region: region.clone(),
                own,
                writer: Writer::default(),
            };
            let backlog = Backlog::default();
            Ok(NearSender {
                unit: *unit,
                region,
                outgoing: Mutex::new(Outgoing { backlog, ring }),
                has_backlog: AtomicBool::new(false),
            })
        };
        assert!(
            cfg!(target_os = "linux") || node.len() == 1,
            "only Linux shares memory"
        );
        Ok(Inbox {
            neighbours: node.iter().map(neighbour).collect::<io::Result<_>>()?,
            own,
            partial: Mutex::new(vec![Buffer::new(); node.len()]),
            private_doorbell: (!cfg!(target_os = "linux")).then(Doorbell::default),
        })
    }

    pub fn doorbell(&self) -> &Doorbell {
        self.doorbell_of(&self.neighbours[self.own])
    }

    fn doorbell_of<'a>(&'a self, neighbour: &'a NearSender) -> &'a Doorbell {
        self.private_doorbell
            .as_ref()
            .unwrap_or_else(|| neighbour.region.doorbell())
    }

    fn find(&self, unit: usize) -> Option<&NearSender> {
        Some(
            &self.neighbours[self
                .neighbours
                .binary_search_by_key(&unit, |neighbour| neighbour.unit)
                .ok()?],
        )
    }

    /// Returns false if `to` is no neighbour.
    pub fn send(&self, to: usize, parts: &[&[u8]], is_urgent: bool) -> bool {
        let Some(neighbour) = self.find(to) else {
            return false;
        };
        let len = parts.iter().map(|part| part.len()).sum();
        let mut pack = |room: &mut [u8]| concatenate_into(parts, room);
        if !self.send_in_slot(neighbour, len, &mut pack, is_urgent) {
            self.send_in_ring(neighbour, parts, is_urgent);
        }
        true
    }

    /// Whether a slot has taken the message, or `None` if `to` is no neighbour.
    pub fn send_packed(&self, to: usize, len: usize, pack: Pack<'_>) -> Option<bool> {
        Some(self.send_in_slot(self.find(to)?, len, pack, false))
    }

    fn send_in_slot(
        &self,
        neighbour: &NearSender,
        len: usize,
        pack: Pack<'_>,
        is_urgent: bool,
    ) -> bool {
        if !(SLOT_FROM..=SLOT_BYTES).contains(&len) {
            return false;
        }
        let Some(slot) = self.neighbours[self.own].region.fill_slot(len, pack) else {
            return false;
        };
        self.send_in_ring(
            neighbour,
            &[&[IN_SLOT, slot as u8], &len.to_ne_bytes()],
            is_urgent,
        );
        true
    }

    fn send_in_ring(&self, neighbour: &NearSender, parts: &[&[u8]], is_urgent: bool) {
        let max_frame = neighbour.region.ring(self.own).max_frame().min(32 << 10);
        let mut outgoing = neighbour.outgoing.lock();
        let Outgoing { backlog, ring } = &mut *outgoing;
        backlog.send(parts, max_frame, |frame| ring.push(frame));
        // Only `poll` clears `has_backlog`, and it then reports progress, which wakes those that
        // wait for room.
        let is_full = !backlog.is_empty();
        if is_full {
            neighbour.has_backlog.store(true, Relaxed);
        }
        drop(outgoing);
        self.doorbell_of(neighbour).ring(is_urgent || is_full);
        if is_full {
            self.doorbell().ring(true);
        }
    }

    fn flush(&self, neighbour: &NearSender) -> bool {
        let mut outgoing = neighbour.outgoing.lock();
        let Outgoing { backlog, ring } = &mut *outgoing;
        let moved = backlog.flush(|frame| ring.push(frame));
        let is_empty = backlog.is_empty();
        neighbour.has_backlog.store(!is_empty, Relaxed);
        drop(outgoing);
        if moved {
            self.doorbell_of(neighbour).ring(true);
        }
        moved || is_empty
    }

    pub fn poll(&self, events: &mut Vec<Event>) -> bool {
        let mut moved = false;
        let own = &self.neighbours[self.own].region;
        for (place, (neighbour, partial)) in self
            .neighbours
            .iter()
            .zip(self.partial.lock().iter_mut())
            .enumerate()
        {
            moved |= neighbour.has_backlog.load(Relaxed) && self.flush(neighbour);
            // Bounded, so that one busy sender cannot hold up the others.
            for _ in 0..64 {
                // SAFETY: only this unit pops from its rings, and `self.partial` is locked.
                let Some(more) = (unsafe { own.ring(place).pop(partial) }) else {
                    break;
                };
                moved = true;
                if more {
                    continue;
                }
                let packet = match partial
                    .split_first_chunk()
                    .map(|(head, len)| (*head, len.try_into()))
                {
                    Some(([IN_SLOT, slot], Ok(len))) => {
                        partial.clear();
                        Packet::lent(Box::new(
                            neighbour
                                .region
                                .borrow_slot(slot.into(), usize::from_ne_bytes(len)),
                        ))
                    }
                    _ => std::mem::take(partial).into(),
                };
                events.push(Event::Message {
                    from: neighbour.unit,
                    packet,
                });
            }
        }
        moved
    }

    /// `None` if `to` is no neighbour.
    pub fn has_room(&self, to: usize) -> Option<bool> {
        Some(!self.find(to)?.has_backlog.load(Relaxed))
    }

    /// Whether a neighbour that is not among `dead` has yet to be sent something.
    pub fn owes(&self, dead: &[usize]) -> bool {
        self.neighbours
            .iter()
            .any(|neighbour| neighbour.has_backlog.load(Relaxed) && !dead.contains(&neighbour.unit))
    }
}
