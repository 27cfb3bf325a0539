//! The fast path of a header exchange between two units of a node. Both write their steps to
//! *flags*, which are slots in the lower unit's memory, and poll there instead of sending messages.
//!
//! Each unit has two slots, for even and odd exchanges. A slot may be rewritten once the peer has
//! sent a later step *in order*, that is, with no earlier call under way: the peer has then
//! finished reading the slot. Until then, steps go as messages.
//!
//! The heads of the two units' slots share a cache line, so the unit that writes second has the
//! other's step at once. A reader that stops polling says so in another line, which is seldom
//! written, and the writer then sends it a message.
#![allow(unsafe_code)]

use crate::sync::{Acquire, AtomicU64, Relaxed, Release, SeqCst, bulk, fence};
use crate::sys::prefetch;
use crate::transport::wire::codec::Buffer;

/// A slot's head: its tag, the signature, and the start of the payload. The rest of that is the
/// slot's tail.
const HEAD_WORDS: usize = if cfg!(dash_loom) { 2 } else { 4 };
const TAIL_WORDS: usize = if cfg!(dash_loom) { 1 } else { 248 };
const SLOT_WORDS: usize = HEAD_WORDS + TAIL_WORDS;
const FRONT_BYTES: usize = (HEAD_WORDS - 2) * 8;
const PAYLOAD_BYTES: usize = (SLOT_WORDS - 2) * 8;
/// For even or for odd collectives: the two heads, the two tails, and a line for the readers'
/// marks.
const PAIR_WORDS: usize = 2 * (HEAD_WORDS + SLOT_WORDS);
pub(super) const EDGE_BYTES: usize = 2 * PAIR_WORDS * 8;
/// Polling more lines than this would keep taking them from their writer.
const PREFETCHED_BYTES: usize = 128;
/// A tag holds the payload's length, and above that the collective's number plus one.
const SEQ_SHIFT: u32 = 12;

/// One unit's slot for one collective.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    head: &'a [AtomicU64; HEAD_WORDS],
    tail: &'a [AtomicU64; TAIL_WORDS],
    /// The number, plus one, of the latest collective for which the reader has stopped polling.
    asleep: &'a AtomicU64,
    /// Here only header exchanges are numbered, as by `Turn::count`.
    seq: u64,
}

impl<'a> Slot<'a> {
    #[inline]
    pub fn new(words: &'a [AtomicU64], is_upper: bool, seq: u64) -> Self {
        let (heads, tails) =
            words.as_chunks::<PAIR_WORDS>().0[seq as usize & 1].split_at(2 * HEAD_WORDS);
        let side = usize::from(is_upper);
        let asleep = &tails[2 * TAIL_WORDS + side];
        Slot {
            head: &heads.as_chunks().0[side],
            tail: &tails.as_chunks().0[side],
            asleep,
            seq,
        }
    }

    #[inline]
    pub fn is_written(&self) -> bool {
        self.head[0].load(Relaxed) >> SEQ_SHIFT == self.seq + 1
    }

    /// Starts to load the first `len` bytes of the payload, beyond those in the head. A reader that
    /// does so while it polls gets them together with the head, and not one trip later.
    #[inline]
    pub fn prefetch(&self, len: usize) {
        let late = len.saturating_sub(FRONT_BYTES).min(PREFETCHED_BYTES);
        for offset in (0..late).step_by(64) {
            prefetch(self.tail.as_ptr(), offset);
        }
    }

    /// Asks the writer for a wake-up message. The reader must read the slot once more afterwards.
    /// The fence pairs with that in `has_sleeper`, so either the reader sees the step or the writer
    /// sees the mark.
    pub fn mark_asleep(&self) {
        self.asleep.fetch_max(self.seq + 1, Relaxed);
        fence(SeqCst);
    }

    /// For the writer: whether the reader may have missed the step, and must be told.
    #[inline]
    pub fn has_sleeper(&self) -> bool {
        fence(SeqCst);
        self.asleep.load(Relaxed) > self.seq
    }

    /// The signature and the payload, if the sender has left them.
    #[inline]
    pub fn read(&self) -> Option<(u64, Buffer)> {
        let tag = self.head[0].load(Acquire);
        if tag >> SEQ_SHIFT != self.seq + 1 {
            return None;
        }
        let len = (tag % (1 << SEQ_SHIFT)) as usize;
        let mut front = [0; 96];
        let words = front.as_chunks_mut().0.iter_mut().zip(&self.head[2..]);
        words.for_each(|(word, cell)| *word = cell.load(Relaxed).to_ne_bytes());
        let mut payload = Buffer::from_buf_and_len(front, len.min(FRONT_BYTES));
        if len > FRONT_BYTES {
            payload.reserve_exact(len - FRONT_BYTES);
            // SAFETY: the tag shows that the writer is done, and it waits for a later step before
            // it writes here again.
            unsafe { bulk::append(self.tail, len - FRONT_BYTES, &mut payload) };
        }
        Some((self.head[1].load(Relaxed), payload))
    }

    /// Writes the payload, but not the tag that publishes it. The tail goes first: a polling reader
    /// takes the head's cache line away after each store to it.
    ///
    /// # Safety
    /// The reader has finished with the slot's last step.
    #[inline]
    unsafe fn fill(&self, parts: &[&[u8]]) {
        // The usual payload is one word, which needs no call of `memcpy`.
        if let ([part], [cell, ..]) = (parts, &self.head[2..])
            && let Ok(word) = <[u8; 8]>::try_from(*part)
        {
            return cell.store(u64::from_ne_bytes(word), Relaxed);
        }
        let (mut front, mut done) = ([0; FRONT_BYTES], 0);
        for part in parts {
            let (early, late) = part.split_at(part.len().min(FRONT_BYTES.saturating_sub(done)));
            front[done.min(FRONT_BYTES)..][..early.len()].copy_from_slice(early);
            done += part.len();
            if !late.is_empty() {
                // SAFETY: the caller guarantees that the reader has finished with the last step,
                // and the reader leaves the tail alone until it sees the new tag.
                unsafe { bulk::store(self.tail, done - late.len() - FRONT_BYTES, late) };
            }
        }
        let words = front.as_chunks().0.iter().zip(&self.head[2..]);
        words.for_each(|(word, cell)| cell.store(u64::from_ne_bytes(*word), Relaxed));
    }
}

/// Tracks when this unit may reuse its two slots on one edge. Only the thread in a blocking call
/// uses it.
#[derive(Default)]
pub(super) struct Turns {
    /// The last collective written to each slot. Both start at 0, so no slot is used until the peer
    /// has finished collective 0, which tells it where the slots are.
    written: [std::sync::atomic::AtomicU64; 2],
    /// The latest collective whose step the peer sent in order. A slot is free if this exceeds its
    /// `written`.
    heard: std::sync::atomic::AtomicU64,
}

impl Turns {
    #[inline]
    pub fn heard_in_order(&self, seq: u64) {
        self.heard.store(seq, Relaxed);
    }

    /// Writes a step to the slot, or returns false if it must go as a message. After a write the
    /// caller must check `has_sleeper`, and wake the reader if so.
    #[inline]
    pub fn write(&self, slot: Slot<'_>, signature: u64, parts: &[&[u8]]) -> bool {
        let written = &self.written[slot.seq as usize & 1];
        let len = parts.iter().map(|part| part.len()).sum::<usize>();
        if len > PAYLOAD_BYTES || self.heard.load(Relaxed) <= written.load(Relaxed) {
            return false;
        }
        written.store(slot.seq, Relaxed);
        if len > 0 {
            // SAFETY: `heard` exceeds `written`, so the peer has sent a later step in order, and
            // has therefore finished reading this slot.
            unsafe { slot.fill(parts) };
        }
        slot.head[1].store(signature, Relaxed);
        slot.head[0].store((slot.seq + 1) << SEQ_SHIFT | len as u64, Release);
        true
    }
}

#[cfg(all(test, dash_loom))]
mod models {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn loom_a_slot_is_read_whole_before_it_is_rewritten() {
        crate::sync::model(2, || {
            let memory = Arc::new([0; EDGE_BYTES / 8].map(AtomicU64::new));
            let unit = move |is_upper: bool| {
                let (turns, payload) = (Turns::default(), |is_upper: bool, seq: u64| {
                    [is_upper.into(), seq as u8]
                });
                let write = |seq| {
                    turns.write(
                        Slot::new(&*memory, is_upper, seq),
                        seq,
                        &[&payload(is_upper, seq)],
                    )
                };
                assert!(!write(1));
                turns.heard_in_order(1);
                for seq in 2..5 {
                    assert_eq!([write(seq), write(seq + 2)], [true, false]);
                    let theirs = loop {
                        match Slot::new(&*memory, !is_upper, seq).read() {
                            Some(step) => break step,
                            None => loom::thread::yield_now(),
                        }
                    };
                    assert_eq!(theirs, (seq, Buffer::from_slice(&payload(!is_upper, seq))));
                    turns.heard_in_order(seq);
                }
            };
            let other = loom::thread::spawn({
                let unit = unit.clone();
                move || unit(true)
            });
            unit(false);
            other.join().unwrap();
        });
    }

    #[test]
    fn loom_a_reader_that_goes_to_sleep_sees_the_step_or_is_told() {
        crate::sync::model(3, || {
            let memory = Arc::new([0; EDGE_BYTES / 8].map(AtomicU64::new));
            let writer = loom::thread::spawn({
                let memory = memory.clone();
                let turns = Turns::default();
                turns.heard_in_order(1);
                move || {
                    let slot = Slot::new(&*memory, true, 2);
                    turns.write(slot, 7, &[]) && slot.has_sleeper()
                }
            });
            let slot = Slot::new(&*memory, true, 2);
            slot.mark_asleep();
            let has_seen = slot.read().is_some();
            assert!(writer.join().unwrap() || has_seen);
        });
    }
}
