//! The fast path of an edge within a node: both units leave their steps in memory of the lower one, and poll there.
//!
//! Each has two slots, for even and odd collectives. A slot may be rewritten once the peer has sent a later step
//! *in order*, that is, with nothing earlier under way: it has then finished reading. If not, the step goes as a message.
//!
//! The heads of the two units' slots share a cache line, so the unit that writes second has the other's step at once.

use crate::sync::{Acquire, AtomicU64, Relaxed, Release};
use crate::wire::codec::Buffer;

/// A slot's head: its tag, the signature, and the start of the payload. The rest of that is the slot's tail.
const HEAD_WORDS: usize = if cfg!(loom) { 2 } else { 4 };
const TAIL_WORDS: usize = if cfg!(loom) { 1 } else { 28 };
const SLOT_WORDS: usize = HEAD_WORDS + TAIL_WORDS;
const PAYLOAD_BYTES: usize = (SLOT_WORDS - 2) * 8;
pub(super) const EDGE_BYTES: usize = 4 * SLOT_WORDS * 8;

/// A group's partial result in a header exchange.
#[derive(Default)]
pub(crate) struct Step {
    /// 0 once units are found to disagree, or one brings an error.
    pub signature: u64,
    /// The token proposed by the group's first unit. Flags do not carry it: collective 0 has settled it.
    pub token: u64,
    pub payload: Buffer,
}

/// One unit's slot for one collective.
pub(super) struct Slot<'a> {
    head: &'a [AtomicU64; HEAD_WORDS],
    tail: &'a [AtomicU64; TAIL_WORDS],
    seq: u64,
}

impl<'a> Slot<'a> {
    #[inline]
    pub fn new(words: &'a [AtomicU64], is_upper: bool, seq: u64) -> Self {
        let (heads, tails) = words.as_chunks::<{ 2 * SLOT_WORDS }>().0[seq as usize & 1].split_at(2 * HEAD_WORDS);
        let side = usize::from(is_upper);
        Slot { head: &heads.as_chunks().0[side], tail: &tails.as_chunks().0[side], seq }
    }

    #[inline]
    fn payload(&self) -> impl Iterator<Item = &AtomicU64> {
        self.head[2..].iter().chain(self.tail)
    }

    #[inline]
    pub fn is_written(&self) -> bool {
        self.head[0].load(Relaxed) >> 8 == self.seq + 1
    }

    /// Fills `step` if its sender has left it.
    #[inline]
    pub fn read(&self, step: &mut Step) -> bool {
        let tag = self.head[0].load(Acquire);
        if tag >> 8 != self.seq + 1 {
            return false;
        }
        let len = usize::from(tag as u8);
        step.signature = self.head[1].load(Relaxed);
        step.payload.clear();
        for cell in self.payload().take(len.div_ceil(8)) {
            step.payload.extend_from_slice(&cell.load(Relaxed).to_le_bytes());
        }
        step.payload.truncate(len);
        true
    }
}

/// The sender's knowledge of its two slots. Only the thread in a blocking call uses it.
#[derive(Default)]
pub(super) struct Turns {
    /// Starting from 0, no slot is used until the peer has finished collective 0, which tells it where they are.
    written: [std::sync::atomic::AtomicU64; 2],
    heard: std::sync::atomic::AtomicU64,
}

impl Turns {
    #[inline]
    pub fn heard_in_order(&self, seq: u64) {
        self.heard.store(seq, Relaxed);
    }

    /// Returns false if the step must go as a message.
    #[inline]
    pub fn write(&self, slot: Slot<'_>, step: &Step) -> bool {
        let written = &self.written[slot.seq as usize & 1];
        if step.payload.len() > PAYLOAD_BYTES || self.heard.load(Relaxed) <= written.load(Relaxed) {
            return false;
        }
        written.store(slot.seq, Relaxed);
        for (bytes, cell) in step.payload.chunks(8).zip(slot.payload()) {
            let short = || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            cell.store(bytes.try_into().map_or_else(|_| short(), u64::from_le_bytes), Relaxed);
        }
        slot.head[1].store(step.signature, Relaxed);
        slot.head[0].store((slot.seq + 1) << 8 | step.payload.len() as u64, Release);
        true
    }
}

#[cfg(all(test, loom))]
#[test]
fn loom_a_slot_is_read_whole_before_it_is_rewritten() {
    crate::sync::model(2, || {
        let memory = std::sync::Arc::new([0; EDGE_BYTES / 8].map(AtomicU64::new));
        let unit = move |is_upper: bool| {
            let (turns, mut theirs) = (Turns::default(), Step::default());
            let step = |is_upper: bool, seq: u64| Step {
                signature: seq,
                token: 0,
                payload: Buffer::from_slice(&[is_upper.into(), seq as u8]),
            };
            let write = |seq| turns.write(Slot::new(&*memory, is_upper, seq), &step(is_upper, seq));
            assert!(!write(1));
            turns.heard_in_order(1);
            for seq in 2..5 {
                assert!(write(seq) && !write(seq + 2));
                while !Slot::new(&*memory, !is_upper, seq).read(&mut theirs) {
                    loom::thread::yield_now();
                }
                assert_eq!((theirs.signature, &theirs.payload), (seq, &step(!is_upper, seq).payload));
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
