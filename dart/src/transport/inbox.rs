//! Messages between the processes of one node, through rings in the receivers' control areas.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::Event;
use super::frames::{Backlog, Frame};
use super::ring::{HEAD_WORDS, Ring};
use crate::memory::arenas::{Arenas, CONTROL_BYTES};
use crate::memory::pins::DIRECTORY_BYTES;
use crate::memory::span::Span;
use crate::sync::Relaxed;

/// A ring, with what keeps it mapped.
struct Mapped(Span, #[expect(dead_code)] Arc<Arenas>);

impl Mapped {
    fn ring(&self) -> Ring<'_> {
        // SAFETY: this part of a control area is only used as a ring, and `self` keeps it mapped.
        Ring::new(unsafe { self.0.as_words() })
    }
}

struct Neighbour {
    unit: usize,
    outgoing: Mapped,
    incoming: Mapped,
    backlog: Mutex<Backlog>,
    has_backlog: AtomicBool,
}

pub(super) struct Inbox {
    /// Sorted by unit.
    neighbours: Vec<Neighbour>,
    /// The message being put together from each neighbour.
    partial: Mutex<Vec<Vec<u8>>>,
}

fn push(ring: Ring<'_>, frame: &Frame<'_>) -> bool {
    ring.push(frame.slices(), frame.len, frame.more)
}

impl Inbox {
    /// `node` lists the units that map each other's heaps, this one included, in order.
    pub fn new(me: usize, node: &[(usize, Arc<Arenas>)]) -> io::Result<Self> {
        // All rings of an inbox take at most 8 MiB, and only those in use commit pages.
        let data_bytes = (CONTROL_BYTES as usize / 2 / node.len().next_power_of_two()).min(512 << 10);
        let bytes = HEAD_WORDS * 8 + data_bytes;
        let ring = |owner: &Arc<Arenas>, sender: usize| {
            owner.span((DIRECTORY_BYTES + sender * bytes) as u64, bytes).map(|span| Mapped(span, owner.clone()))
        };
        let mine = node.iter().position(|(unit, _)| *unit == me).expect("a unit is on its own node");
        let mut neighbours = Vec::new();
        for (theirs, (unit, arenas)) in node.iter().enumerate().filter(|(place, _)| *place != mine) {
            let (outgoing, incoming) = (ring(arenas, mine)?, ring(&node[mine].1, theirs)?);
            neighbours.push(Neighbour {
                unit: *unit,
                outgoing,
                incoming,
                backlog: Mutex::default(),
                has_backlog: false.into(),
            });
        }
        Ok(Inbox { partial: Mutex::new(vec![Vec::new(); neighbours.len()]), neighbours })
    }

    /// Returns false if `to` is no neighbour.
    pub fn send(&self, to: usize, parts: &[&[u8]]) -> bool {
        let Ok(place) = self.neighbours.binary_search_by_key(&to, |neighbour| neighbour.unit) else { return false };
        let neighbour = &self.neighbours[place];
        let (ring, mut backlog) = (neighbour.outgoing.ring(), neighbour.backlog.lock());
        backlog.send(parts, ring.max_frame().min(32 << 10), |frame| push(ring, frame));
        neighbour.has_backlog.store(!backlog.is_empty(), Relaxed);
        true
    }

    pub fn poll(&self, events: &mut Vec<Event>) -> bool {
        let mut moved = false;
        for (neighbour, partial) in self.neighbours.iter().zip(self.partial.lock().iter_mut()) {
            if neighbour.has_backlog.load(Relaxed) {
                let mut backlog = neighbour.backlog.lock();
                moved |= backlog.flush(|frame| push(neighbour.outgoing.ring(), frame));
                neighbour.has_backlog.store(!backlog.is_empty(), Relaxed);
            }
            // Bounded, so that one busy sender cannot hold up the others.
            for _ in 0..64 {
                let Some(more) = neighbour.incoming.ring().pop(partial) else { break };
                moved = true;
                if !more {
                    events.push(Event::Message { from: neighbour.unit, packet: std::mem::take(partial).into() });
                }
            }
        }
        moved
    }

    pub fn has_backlog(&self) -> bool {
        self.neighbours.iter().any(|neighbour| neighbour.has_backlog.load(Relaxed))
    }

    /// Whether a neighbour that is not among `dead` has yet to be sent something.
    pub fn owes(&self, dead: &[usize]) -> bool {
        self.neighbours.iter().any(|neighbour| neighbour.has_backlog.load(Relaxed) && !dead.contains(&neighbour.unit))
    }
}
