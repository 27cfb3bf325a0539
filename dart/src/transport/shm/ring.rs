//! A queue of frames from one process to another, in shared memory. Two atomic counts hand the
//! frames over.
//!
//! Each pair of neighbours has its own ring, so a writer that is killed halfway blocks nobody else.
#![allow(unsafe_code)]

use crate::sync::{Acquire, AtomicU64, Relaxed, Release, bulk};
use crate::transport::wire::codec::Buffer;

/// The two counts of words written and read stand a cache-line pair apart.
const SPACING: usize = if cfg!(dash_loom) { 1 } else { 16 };
pub(super) const HEAD_WORDS: usize = 2 * SPACING;

/// The writer's copies of the two counts. The reader touches both originals, so loading either
/// would miss the cache.
#[derive(Default)]
pub(super) struct Writer {
    written: u64,
    read: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Ring<'a> {
    written: &'a AtomicU64,
    read: &'a AtomicU64,
    data: &'a [AtomicU64],
}

impl<'a> Ring<'a> {
    /// `words` start as zero: the head, then a power of two of data words.
    #[inline]
    pub fn new(words: &'a [AtomicU64]) -> Self {
        Ring {
            written: &words[0],
            read: &words[SPACING],
            data: &words[HEAD_WORDS..],
        }
    }

    /// Frames are small enough for the reader to work on one while the writer fills the next.
    pub fn max_frame(&self) -> usize {
        self.data.len() * 2
    }

    fn word(&self, position: u64) -> usize {
        position as usize & (self.data.len() - 1)
    }

    /// Pushes the `len` bytes of `slices` as one frame, or returns false if there is no room yet.
    /// `more` says that the message goes on in the next frame.
    ///
    /// # Safety
    /// Every push to this ring is given the same `writer`, which no other ring is.
    pub unsafe fn push<'s>(
        &self,
        slices: impl Iterator<Item = &'s [u8]>,
        (len, more): (usize, bool),
        writer: &mut Writer,
    ) -> bool {
        let start = writer.written;
        let end = writer.written + 1 + len.div_ceil(8) as u64;
        let fits = |read: u64| end - read <= self.data.len() as u64;
        if !fits(writer.read) {
            writer.read = self.read.load(Acquire);
            if !fits(writer.read) {
                return false;
            }
        }
        self.data[self.word(start)].store((len as u64) << 1 | u64::from(more), Relaxed);
        let mut offset = 8 * self.word(start + 1);
        let mut left = len;
        let bytes = 8 * self.data.len();
        for slice in slices {
            left = left
                .checked_sub(slice.len())
                .expect("the slices have `len` bytes");
            let (first, wrapped) = slice.split_at(slice.len().min(bytes - offset));
            // SAFETY: the frame fits, so the reader has left these words, and it comes back only
            // after `written` has passed them. `writer` is borrowed, so there is no other push.
            unsafe {
                bulk::store(self.data, offset, first);
                if !wrapped.is_empty() {
                    bulk::store(self.data, 0, wrapped);
                }
            }
            offset = (offset + slice.len()) & (bytes - 1);
        }
        assert_eq!(left, 0, "the slices have `len` bytes");
        writer.written = end;
        self.written.store(end, Release);
        true
    }

    /// Appends the next frame to `out`, and returns its `more`.
    ///
    /// # Safety
    /// Pops from one ring do not overlap.
    #[inline]
    pub unsafe fn pop(&self, out: &mut Buffer) -> Option<bool> {
        let start = self.read.load(Relaxed);
        if self.written.load(Acquire) == start {
            return None;
        }
        let head = self.data[self.word(start)].load(Relaxed);
        let len = (head >> 1) as usize;
        let rest = &self.data[self.word(start + 1)..];
        let first = len.min(8 * rest.len());
        // SAFETY: the writer has finished the frame, and leaves it alone until the store below.
        unsafe {
            bulk::append(rest, first, out);
            if first < len {
                bulk::append(self.data, len - first, out);
            }
        }
        self.read.store(start + 1 + len.div_ceil(8) as u64, Release);
        Some(head & 1 == 1)
    }
}

#[cfg(all(test, dash_loom))]
impl Ring<'_> {
    fn push_in_model(&self, frame: &[u8], more: bool, writer: &mut Writer) -> bool {
        // SAFETY: under loom every copy is by atomic words, so no use of a ring can race.
        unsafe { self.push(frame.chunks(5), (frame.len(), more), writer) }
    }

    fn pop_in_model(&self, out: &mut Buffer) -> Option<bool> {
        // SAFETY: as for a push.
        unsafe { self.pop(out) }
    }
}

#[cfg(all(test, dash_loom))]
#[test]
fn loom_frames_arrive_whole_and_in_order_across_the_wrap() {
    const FRAMES: [&[u8]; 3] = [b"eleven byte", b"8 bytes.", b"nine byte"];
    crate::sync::model(3, || {
        let words = std::sync::Arc::new([0; HEAD_WORDS + 4].map(AtomicU64::new));
        assert_eq!(Ring::new(&*words).max_frame(), 8);
        let writer = loom::thread::spawn({
            let words = words.clone();
            move || {
                let ring = Ring::new(&*words);
                let mut writer = Writer::default();
                for frame in FRAMES {
                    while !ring.push_in_model(frame, frame.len() == 8, &mut writer) {
                        loom::thread::yield_now();
                    }
                }
            }
        });
        for frame in FRAMES {
            let mut out = Buffer::new();
            let more = loop {
                match Ring::new(&*words).pop_in_model(&mut out) {
                    Some(more) => break more,
                    None => loom::thread::yield_now(),
                }
            };
            assert_eq!((&out[..], more), (frame, frame.len() == 8));
        }
        writer.join().unwrap();
    });
}

/// Loom never lets a load see a store that comes later in its run, so atomic words cannot show a
/// writer that overtakes the reader. A plain cell stands in for the frame here, and loom reports
/// any access that is not ordered.
#[cfg(all(test, dash_loom))]
#[test]
fn loom_a_frame_is_overwritten_only_after_it_was_read() {
    use crate::sync::Plain;
    crate::sync::model(3, || {
        let shared = std::sync::Arc::new(([0; HEAD_WORDS + 2].map(AtomicU64::new), Plain::new(1)));
        let mut writer = Writer::default();
        let mut push = || Ring::new(&shared.0).push_in_model(b"8 bytes.", false, &mut writer);
        assert!(push());
        let reader = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                assert_eq!(shared.1.get(), 1);
                let popped = Ring::new(&shared.0).pop_in_model(&mut Buffer::new());
                assert!(popped.is_some());
            }
        });
        while !push() {
            loom::thread::yield_now();
        }
        shared.1.set(2);
        reader.join().unwrap();
    });
}
