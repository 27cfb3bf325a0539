//! A *fastbox*: a few slots of shared memory in which one unit leaves the posts of one context for
//! one near unit. The writer packs its data straight into a slot, and the reader polls there, so a
//! post costs no message.
//!
//! A slot is tagged with the number of its exchange. The reader says which exchanges are over, and
//! so frees their slots, whether or not it has read them. A post that finds no free slot goes as a
//! message.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::memory::arenas::Arenas;
use crate::memory::heap::{Heap, HeapBlock};
use crate::memory::span::Span;
use crate::sync::{Acquire, AtomicU64, Relaxed, Release, SeqCst, fence};
use crate::sys::{CACHE_LINE, prefetch_to_write};

/// Words that are this far apart share no pair of cache lines.
const SPACING: usize = if cfg!(dash_loom) { 4 } else { 16 };

// Words that are seldom written, so both sides find them in their caches.
const STATE: usize = 0;
/// The latest exchange for which the reader has stopped polling.
const ASLEEP_IN: usize = 1;
/// The latest exchange whose post went as a message.
const MAILED_IN: usize = 2;
/// The reader's exchanges with lower numbers are over. It has a cache line to itself.
const OVER_BEFORE: usize = SPACING;
const FIRST_SLOT: usize = 2 * SPACING;

// The values of `STATE` after 0, which only the reader writes.
const OPEN: u64 = 1;
const CLOSED: u64 = 2;

// The words of a slot's head. Its bytes follow, so the first of them share the head's cache line.
const TAG: usize = 0;
const SIGNATURE: usize = 1;
const LEN: usize = 2;
const HEAD_WORDS: usize = 4;

const SMALLEST_BYTES: usize = 4 << 10;
const LARGEST_BYTES: usize = 2 << 20;
/// Up to this size a fastbox has four slots, so that the writer seldom needs to ask which are free.
/// A larger one has two, which stay in the cache longer.
const SMALL_BYTES: usize = 32 << 10;
const MOST_SLOTS: usize = 4;
/// More prefetches at once would hold up the caller.
const PREPARED_BYTES: usize = 1 << 10;

/// Where the slots lie in a fastbox of some size.
#[derive(Clone, Copy)]
struct SlotLayout {
    slots: usize,
    slot_words: usize,
}

impl SlotLayout {
    fn of(bytes: usize) -> Self {
        let slots = if bytes <= SMALL_BYTES { MOST_SLOTS } else { 2 };
        let slot_words = (bytes / 8 - FIRST_SLOT) / slots / SPACING * SPACING;
        SlotLayout { slots, slot_words }
    }

    /// The most bytes in a post.
    fn capacity(self) -> usize {
        8 * (self.slot_words - HEAD_WORDS)
    }

    #[inline]
    fn head(self, slot: usize) -> usize {
        FIRST_SLOT + slot * self.slot_words
    }

    #[inline]
    fn bytes(self, slot: usize, len: usize) -> Range<usize> {
        let start = 8 * (self.head(slot) + HEAD_WORDS);
        start..start + len
    }
}

/// The size of a fastbox for posts of `len` bytes, unless they are too long for any.
pub(crate) fn size_for(len: usize) -> Option<usize> {
    let sizes = std::iter::successors(Some(SMALLEST_BYTES), |bytes| Some(2 * bytes));
    sizes
        .take_while(|&bytes| bytes <= LARGEST_BYTES)
        .find(|&bytes| SlotLayout::of(bytes).capacity() >= len)
}

/// A post in a slot.
#[derive(Clone, Copy)]
pub(crate) struct SlotPost {
    slot: usize,
    pub signature: u64,
    len: usize,
}

/// The protocol, apart from the memory that it runs in.
#[derive(Clone, Copy)]
struct SlotWords<'a> {
    words: &'a [AtomicU64],
    layout: SlotLayout,
}

/// What the writer knows of the slots. Loading it from shared memory would miss the cache.
#[derive(Default)]
struct SlotUse {
    tags: [u64; MOST_SLOTS],
    next: usize,
    over_before: u64,
}

impl SlotWords<'_> {
    /// The next slot, if the reader has left it for good. They are used in turn, so no other is free
    /// before this one.
    #[inline]
    fn claim(self, known: &mut SlotUse) -> Option<usize> {
        let tag = known.tags[known.next];
        if tag != 0 && tag >= known.over_before {
            known.over_before = self.words[OVER_BEFORE].load(Acquire);
        }
        (tag == 0 || tag < known.over_before).then_some(known.next)
    }

    /// Fetches the next slot of a small fastbox, for a post as long as the last. Its reader is most
    /// likely done with it, and polls only the line of its head, which is left alone.
    #[inline]
    fn prepare_next(self, known: &SlotUse, len: usize) {
        if self.layout.slots == MOST_SLOTS {
            let head = &self.words[self.layout.head(known.next)];
            for offset in (CACHE_LINE..8 * HEAD_WORDS + len.min(PREPARED_BYTES)).step_by(CACHE_LINE)
            {
                prefetch_to_write(head, offset);
            }
        }
    }

    /// `seq` is never 0, as a context starts with a header exchange.
    #[inline]
    fn publish(self, known: &mut SlotUse, seq: u64, post: SlotPost) {
        let head = &self.words[self.layout.head(post.slot)..][..HEAD_WORDS];
        head[SIGNATURE].store(post.signature, Relaxed);
        head[LEN].store(post.len as u64, Relaxed);
        head[TAG].store(seq, Release);
        known.tags[post.slot] = seq;
        known.next = (post.slot + 1) % self.layout.slots;
    }

    /// A post that has been released is gone, as the writer may be filling its slot anew under the
    /// old tag.
    #[inline]
    fn find(self, seq: u64) -> Option<SlotPost> {
        let head_of = |slot| &self.words[self.layout.head(slot)..][..HEAD_WORDS];
        let slot = (0..self.layout.slots).find(|&slot| head_of(slot)[TAG].load(Acquire) == seq)?;
        if self.is_over(seq) {
            return None;
        }
        Some(SlotPost {
            slot,
            signature: head_of(slot)[SIGNATURE].load(Relaxed),
            len: head_of(slot)[LEN].load(Relaxed) as usize,
        })
    }

    /// For the reader, which alone writes that word.
    #[inline]
    fn is_over(self, seq: u64) -> bool {
        seq < self.words[OVER_BEFORE].load(Relaxed)
    }

    /// It never takes a release back, on which the writer may have acted.
    #[inline]
    fn release_before(self, seq: u64) {
        if !self.is_over(seq) {
            self.words[OVER_BEFORE].store(seq, Release);
        }
    }

    /// The fence pairs with that in `has_sleeper`: either the reader's next look finds the post, or
    /// the writer sees the mark.
    fn mark_asleep(self, seq: u64) {
        self.words[ASLEEP_IN].fetch_max(seq, Relaxed);
        fence(SeqCst);
    }

    #[inline]
    fn has_sleeper(self, seq: u64) -> bool {
        fence(SeqCst);
        self.words[ASLEEP_IN].load(Relaxed) >= seq
    }
}

/// A fastbox's memory, as either side has mapped it.
#[derive(Clone, Copy)]
struct FastboxMemory {
    span: Span,
    layout: SlotLayout,
}

impl FastboxMemory {
    fn new(span: Span) -> Self {
        let layout = SlotLayout::of(span.len());
        FastboxMemory { span, layout }
    }

    #[inline]
    fn words(&self) -> SlotWords<'_> {
        SlotWords {
            // SAFETY: both holders keep the memory mapped, and the writer frees it only after the
            // reader has closed. The words of the slots' bytes are never used as atomics.
            words: unsafe { self.span.as_words() },
            layout: self.layout,
        }
    }

    #[inline]
    fn bytes(&self, post: SlotPost) -> Span {
        assert!(post.len <= self.layout.capacity());
        let bytes = self.layout.bytes(post.slot, post.len);
        let span = self.span.part(bytes.start, bytes.len());
        span.expect("the slots lie in the fastbox")
    }
}

/// The side that owns the memory.
pub(crate) struct FastboxWriter {
    block: HeapBlock,
    memory: FastboxMemory,
    known: SlotUse,
}

impl FastboxWriter {
    /// `bytes` comes from [`size_for`]. `None` if the heap has no room.
    pub fn new(heap: &Arc<Heap>, bytes: usize) -> Option<Self> {
        let block = if bytes <= SMALL_BYTES {
            heap.allocate_control(bytes)
        } else {
            heap.allocate(bytes)
        };
        block.ok().map(|block| FastboxWriter {
            memory: FastboxMemory::new(block.span),
            block,
            known: SlotUse::default(),
        })
    }

    /// Its place in this unit's heap.
    pub fn offset(&self) -> u64 {
        self.block.offset
    }

    pub fn size(&self) -> usize {
        self.block.span.len()
    }

    #[inline]
    pub fn fits(&self, len: usize) -> bool {
        len <= self.memory.layout.capacity()
    }

    pub fn is_closed(&self) -> bool {
        self.memory.words().words[STATE].load(Acquire) == CLOSED
    }

    /// Lets `pack` fill a post of `len` bytes. Returns false, having done nothing, if it must go as
    /// a message. After a post the caller checks [`has_sleeper`](Self::has_sleeper).
    #[inline]
    pub fn post(
        &mut self,
        seq: u64,
        signature: u64,
        len: usize,
        pack: impl FnOnce(&mut [u8]),
    ) -> bool {
        let words = self.memory.words();
        if words.words[STATE].load(Relaxed) != OPEN {
            return false;
        }
        let Some(slot) = words.claim(&mut self.known) else {
            return false;
        };
        let post = SlotPost {
            slot,
            signature,
            len,
        };
        // SAFETY: the reader has left the slot, and comes back only when it sees the new tag.
        pack(unsafe { self.memory.bytes(post).as_mut_slice() });
        words.publish(&mut self.known, seq, post);
        true
    }

    /// Whether the reader may have missed the post of exchange `seq`, and must be woken.
    #[inline]
    pub fn has_sleeper(&self, seq: u64) -> bool {
        self.memory.words().has_sleeper(seq)
    }

    /// Makes the next post cheaper, if that has about `len` bytes.
    #[inline]
    pub fn prepare_next(&self, len: usize) {
        self.memory.words().prepare_next(&self.known, len);
    }

    /// Saves the reader from polling for a post that goes as a message.
    pub fn note_mailed(&self, seq: u64) {
        self.memory.words().words[MAILED_IN].store(seq, Relaxed);
    }
}

impl Drop for FastboxWriter {
    fn drop(&mut self) {
        self.block.abandoned = !self.is_closed();
    }
}

/// The other side. Dropping it lets the writer free the memory.
pub(crate) struct FastboxReader {
    memory: FastboxMemory,
    _mapped: Arc<Arenas>,
}

impl FastboxReader {
    /// Opens the fastbox that a near unit has announced, once.
    pub fn open(heap: &Arc<Arenas>, offset: u64, bytes: usize) -> io::Result<Self> {
        let memory = FastboxMemory::new(heap.span(offset, bytes)?);
        memory.words().words[STATE].store(OPEN, Relaxed);
        Ok(FastboxReader {
            memory,
            _mapped: heap.clone(),
        })
    }

    #[inline]
    pub fn find(&self, seq: u64) -> Option<SlotPost> {
        self.memory.words().find(seq)
    }

    /// Whether the post of exchange `seq` may have gone as a message.
    #[inline]
    pub fn may_be_mailed(&self, seq: u64) -> bool {
        self.memory.words().words[MAILED_IN].load(Relaxed) >= seq
    }

    /// # Safety
    /// `post` was found here, and its exchange is not released while the bytes are in use.
    #[inline]
    pub unsafe fn bytes(&self, post: SlotPost) -> &[u8] {
        // SAFETY: the writer leaves the slot alone until its exchange is released.
        unsafe { self.memory.bytes(post).as_slice() }
    }

    /// Frees the slots of all exchanges before `seq`, which are over.
    #[inline]
    pub fn release_before(&self, seq: u64) {
        self.memory.words().release_before(seq);
    }

    /// Asks the writer for a wake-up message. The caller must look once more afterwards.
    pub fn mark_asleep(&self, seq: u64) {
        self.memory.words().mark_asleep(seq);
    }
}

impl Drop for FastboxReader {
    fn drop(&mut self) {
        self.memory.words().words[STATE].store(CLOSED, Release);
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn every_post_up_to_almost_a_mebibyte_has_a_size() {
    for len in [0, 1, 864, 865, 8032, 8033, 100_000, 1_000_000] {
        let bytes = size_for(len).unwrap();
        let layout = SlotLayout::of(bytes);
        assert!(layout.bytes(layout.slots - 1, len).end <= bytes);
        assert!(layout.bytes(0, len).end <= 8 * layout.head(1));
    }
    assert_eq!(size_for(1 << 20), None);
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn a_released_post_is_not_found_again() {
    let words = [0; SMALLEST_BYTES / 8].map(AtomicU64::new);
    let fastbox = SlotWords {
        words: &words,
        layout: SlotLayout::of(SMALLEST_BYTES),
    };
    let post = SlotPost {
        slot: 0,
        signature: 7,
        len: 8,
    };
    fastbox.publish(&mut SlotUse::default(), 5, post);
    assert!(fastbox.find(5).is_some());
    fastbox.release_before(6);
    assert!(fastbox.find(5).is_none());
    // A reader that finds nothing releases the earlier exchanges.
    fastbox.release_before(5);
    assert!(fastbox.find(5).is_none());
}

#[cfg(all(test, dash_loom))]
mod models {
    use super::*;
    use crate::sync::Plain;

    const LAYOUT: SlotLayout = SlotLayout {
        slots: 1,
        slot_words: HEAD_WORDS,
    };
    const POST: SlotPost = SlotPost {
        slot: 0,
        signature: 7,
        len: 0,
    };

    /// The plain cell stands in for the slot's bytes.
    struct ModelMemory([AtomicU64; FIRST_SLOT + HEAD_WORDS], Plain);

    impl ModelMemory {
        fn new() -> Arc<Self> {
            Arc::new(ModelMemory([0; _].map(AtomicU64::new), Plain::new(0)))
        }

        fn words(&self) -> SlotWords<'_> {
            SlotWords {
                words: &self.0,
                layout: LAYOUT,
            }
        }
    }

    #[test]
    fn loom_a_fastbox_slot_is_read_between_its_two_fillings() {
        crate::sync::model(3, || {
            let shared = ModelMemory::new();
            let reader = loom::thread::spawn({
                let shared = shared.clone();
                move || {
                    if let Some(post) = shared.words().find(1) {
                        assert_eq!((post.signature, shared.1.get()), (7, 1));
                    }
                    shared.words().release_before(2);
                }
            });
            let mut known = SlotUse::default();
            for seq in 1..3 {
                if shared.words().claim(&mut known).is_some() {
                    shared.1.set(seq);
                    shared.words().publish(&mut known, seq, POST);
                }
            }
            reader.join().unwrap();
        });
    }

    #[test]
    fn loom_a_fastbox_reader_that_sleeps_sees_the_post_or_is_told() {
        crate::sync::model(3, || {
            let shared = ModelMemory::new();
            let writer = loom::thread::spawn({
                let shared = shared.clone();
                move || {
                    shared.words().publish(&mut SlotUse::default(), 1, POST);
                    shared.words().has_sleeper(1)
                }
            });
            shared.words().mark_asleep(1);
            let has_seen = shared.words().find(1).is_some();
            assert!(writer.join().unwrap() || has_seen);
        });
    }
}
