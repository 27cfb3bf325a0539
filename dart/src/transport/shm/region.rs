//! The *shared region*: the part of a unit's shared control area that carries messages within the
//! node. It holds the unit's doorbell, a ring from each neighbour, and the slots in which the unit
//! leaves long messages for them to read.
#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use super::ring::{HEAD_WORDS, Ring};
use super::slots::{SLOTS, STATE_WORDS, SlotStates};
use crate::memory::arenas::Arenas;
use crate::memory::control::WORDS_OFFSET;
use crate::memory::pins::DIRECTORY_BYTES;
use crate::memory::span::Span;
use crate::sync::bell::Doorbell;
use crate::transport::Pack;

/// Room for a block or the payload of a header exchange, plus a message's head.
pub(super) const SLOT_BYTES: usize = 68 << 10;
/// Only the rings in use commit pages.
const ALL_RINGS_BYTES: usize = 8 << 20;
/// From the start of the shared region.
const STATES_OFFSET: usize = 128;
const SLOTS_OFFSET: usize = 4096;
const RINGS_OFFSET: usize = SLOTS_OFFSET + SLOTS * SLOT_BYTES;

pub(super) struct SharedRegion {
    span: Span,
    ring_bytes: usize,
    _mapped: Arc<Arenas>,
}

impl SharedRegion {
    /// With a ring for each of `units`.
    pub fn new(arenas: &Arc<Arenas>, units: usize) -> io::Result<Arc<Self>> {
        let ring_bytes =
            HEAD_WORDS * 8 + (ALL_RINGS_BYTES / units.next_power_of_two()).min(256 << 10);
        let len = RINGS_OFFSET + units * ring_bytes;
        if (DIRECTORY_BYTES + len) as u64 > WORDS_OFFSET {
            return Err(io::Error::other(format!(
                "{units} units are too many for one node. Set DASH_SHARED_MEMORY=off."
            )));
        }
        Ok(Arc::new(SharedRegion {
            span: arenas.span(DIRECTORY_BYTES as u64, len)?,
            ring_bytes,
            _mapped: arenas.clone(),
        }))
    }

    #[inline]
    fn part(&self, offset: usize, len: usize) -> Span {
        self.span
            .part(offset, len)
            .expect("it lies in the shared region")
    }

    /// The ring through which the node's `sender`-th unit reaches this shared region's owner.
    #[inline]
    pub fn ring(&self, sender: usize) -> Ring<'_> {
        // SAFETY: these bytes are only used as a ring, and `self` keeps them mapped.
        Ring::new(unsafe {
            self.part(RINGS_OFFSET + sender * self.ring_bytes, self.ring_bytes)
                .as_words()
        })
    }

    #[inline]
    pub fn doorbell(&self) -> &Doorbell {
        // SAFETY: only Linux shares memory, where a doorbell is two atomic words that start as
        // zero. Elsewhere no other process maps these bytes, and zeroes are not used as one: see
        // `Inbox::new`. `self` keeps them mapped.
        unsafe { &*self.part(0, size_of::<Doorbell>()).base().cast() }
    }

    fn states(&self) -> SlotStates<'_> {
        // SAFETY: these bytes are only used as atomic words, and `self` keeps them mapped.
        SlotStates(unsafe { self.part(STATES_OFFSET, STATE_WORDS * 8).as_words() })
    }

    /// For the owner: lets `pack` fill `len` bytes of a free slot, and returns its number.
    pub fn fill_slot(&self, len: usize, pack: Pack<'_>) -> Option<usize> {
        let slot = self.states().claim()?;
        // SAFETY: nobody else touches a slot between its claim and the frame that names it.
        pack(unsafe { self.slot(slot, len).as_mut_slice() });
        Some(slot)
    }

    /// A message ends where a cache line does, so that a block at its end is aligned.
    fn slot(&self, slot: usize, len: usize) -> Span {
        assert!(slot < SLOTS && len <= SLOT_BYTES);
        self.part(
            SLOTS_OFFSET + slot * SLOT_BYTES + len.next_multiple_of(64) - len,
            len,
        )
    }

    /// The message in a slot, which is freed on drop. Only the unit that the owner sent the slot's
    /// number to may call it, and only once for each message.
    pub fn borrow_slot(self: &Arc<Self>, slot: usize, len: usize) -> BorrowedSlot {
        BorrowedSlot {
            span: self.slot(slot, len),
            region: self.clone(),
            slot,
        }
    }
}

pub(super) struct BorrowedSlot {
    region: Arc<SharedRegion>,
    slot: usize,
    span: Span,
}

impl Deref for BorrowedSlot {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the owner does not write to the slot until this value's drop has freed it.
        unsafe { self.span.as_slice() }
    }
}

impl Drop for BorrowedSlot {
    fn drop(&mut self) {
        self.region.states().free(self.slot);
    }
}
