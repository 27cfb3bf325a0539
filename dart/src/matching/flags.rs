//! The fast path of an edge within a node: the sender leaves its step in its own memory, and the peer polls it there.
//!
//! An edge has two slots, for even and odd collectives. A slot may be rewritten once the peer has sent a later step
//! *in order*, that is, with nothing earlier under way: it has then finished reading. If not, the step goes as a message.

use crate::sync::{Acquire, AtomicU64, Relaxed, Release};
use crate::wire::codec::Buffer;

const SLOT_WORDS: usize = if cfg!(loom) { 4 } else { 32 };
pub(super) const EDGE_BYTES: usize = 2 * SLOT_WORDS * 8;

/// A group's partial result in a header exchange.
#[derive(Default)]
pub(crate) struct Step {
    /// 0 once units are found to disagree, or one brings an error.
    pub signature: u64,
    /// The token proposed by the group's first unit.
    pub token: u64,
    pub payload: Buffer,
}

/// The sender's knowledge of its two slots. Only the thread in a blocking call uses it.
#[derive(Default)]
pub(super) struct Turns {
    /// Starting from 0, no slot is used until the peer has finished collective 0, which tells it where they are.
    written: [std::sync::atomic::AtomicU64; 2],
    heard: std::sync::atomic::AtomicU64,
}

#[inline]
fn slot(words: &[AtomicU64], seq: u64) -> &[AtomicU64; SLOT_WORDS] {
    &words.as_chunks().0[seq as usize & 1]
}

impl Turns {
    #[inline]
    pub fn heard_in_order(&self, seq: u64) {
        self.heard.store(seq, Relaxed);
    }

    /// Returns false if the step must go as a message.
    #[inline]
    pub fn write(&self, words: &[AtomicU64], seq: u64, step: &Step) -> bool {
        let ([tag, signature, token, payload @ ..], written) = (slot(words, seq), &self.written[seq as usize & 1]);
        if step.payload.len() > payload.len() * 8 || self.heard.load(Relaxed) <= written.load(Relaxed) {
            return false;
        }
        written.store(seq, Relaxed);
        signature.store(step.signature, Relaxed);
        token.store(step.token, Relaxed);
        for (cell, bytes) in payload.iter().zip(step.payload.chunks(8)) {
            let short = || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            cell.store(bytes.try_into().map_or_else(|_| short(), u64::from_le_bytes), Relaxed);
        }
        tag.store((seq + 1) << 8 | step.payload.len() as u64, Release);
        true
    }
}

/// Fills `step` if the peer has left step `seq`.
#[inline]
pub(super) fn read(words: &[AtomicU64], seq: u64, step: &mut Step) -> bool {
    let [tag, signature, token, payload @ ..] = slot(words, seq);
    let tag = tag.load(Acquire);
    if tag >> 8 != seq + 1 {
        return false;
    }
    let len = usize::from(tag as u8);
    (step.signature, step.token) = (signature.load(Relaxed), token.load(Relaxed));
    step.payload.clear();
    step.payload.resize(len.next_multiple_of(8), 0);
    for (bytes, cell) in step.payload.as_chunks_mut().0.iter_mut().zip(payload) {
        *bytes = cell.load(Relaxed).to_le_bytes();
    }
    step.payload.truncate(len);
    true
}

#[cfg(all(test, loom))]
#[test]
fn loom_a_slot_is_read_whole_before_it_is_rewritten() {
    crate::sync::model(2, || {
        let memory = std::sync::Arc::new([(); 2].map(|()| [0; 2 * SLOT_WORDS].map(AtomicU64::new)));
        let unit = move |me: usize| {
            let (turns, mut theirs) = (Turns::default(), Step::default());
            let step = |seq: u64| Step { signature: seq, token: 0, payload: Buffer::from_slice(&[seq as u8]) };
            assert!(!turns.write(&memory[me], 1, &step(1)));
            turns.heard_in_order(1);
            for seq in 2..5 {
                assert!(turns.write(&memory[me], seq, &step(seq)));
                assert!(!turns.write(&memory[me], seq + 2, &step(seq + 2)));
                while !read(&memory[1 - me], seq, &mut theirs) {
                    loom::thread::yield_now();
                }
                assert_eq!((theirs.signature, &theirs.payload[..]), (seq, &[seq as u8][..]));
                turns.heard_in_order(seq);
            }
        };
        let other = loom::thread::spawn({
            let unit = unit.clone();
            move || unit(1)
        });
        unit(0);
        other.join().unwrap();
    });
}
