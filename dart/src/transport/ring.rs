//! A queue of frames from one process to another, in shared atomic words.
//!
//! Each pair of neighbours has its own ring, so a writer that is killed halfway blocks nobody else.

use crate::sync::{Acquire, AtomicU64, Relaxed, Release};

/// The two counts of words written and read stand a cache-line pair apart.
const SPACING: usize = if cfg!(dash_loom) { 1 } else { 16 };
pub(super) const HEAD_WORDS: usize = 2 * SPACING;

/// One thread at a time may push, and one may pop.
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
        Ring { written: &words[0], read: &words[SPACING], data: &words[HEAD_WORDS..] }
    }

    /// Frames are small enough for the reader to work on one while the writer fills the next.
    pub fn max_frame(&self) -> usize {
        self.data.len() * 2
    }

    /// The `count` words from `position`, before and after the wrap.
    fn stretch(&self, position: u64, count: usize) -> [&'a [AtomicU64]; 2] {
        let (front, back) = self.data.split_at(position as usize & (self.data.len() - 1));
        let first = count.min(back.len());
        [&back[..first], &front[..count - first]]
    }

    /// Writes whole words from `position` on, and returns the position after them.
    fn write(&self, position: u64, mut words: &[[u8; 8]]) -> u64 {
        let end = position + words.len() as u64;
        for cells in self.stretch(position, words.len()) {
            cells.iter().zip(words).for_each(|(cell, bytes)| cell.store(u64::from_ne_bytes(*bytes), Relaxed));
            words = &words[cells.len()..];
        }
        end
    }

    /// Pushes the `len` bytes of `slices` as one frame, or returns false if there is no room yet. `more` says that the
    /// message goes on in the next frame. `read` is the writer's copy of the reader's count, which spares it a cache miss.
    pub fn push<'s>(&self, slices: impl Iterator<Item = &'s [u8]>, len: usize, more: bool, read: &mut u64) -> bool {
        let start = self.written.load(Relaxed);
        let fits = |read: u64| start + 1 + len.div_ceil(8) as u64 - read <= self.data.len() as u64;
        if !fits(*read) {
            *read = self.read.load(Acquire);
            if !fits(*read) {
                return false;
            }
        }
        let mut position = self.write(start, &[((len as u64) << 1 | u64::from(more)).to_ne_bytes()]);
        // The word in which one slice ends and the next begins.
        let (mut seam, mut filled) = ([0; 8], 0);
        for slice in slices {
            let (front, rest) = slice.split_at(slice.len().min(8 - filled));
            seam[filled..][..front.len()].copy_from_slice(front);
            filled += front.len();
            if filled == 8 {
                let (whole, tail) = rest.as_chunks();
                position = self.write(self.write(position, &[seam]), whole);
                seam[..tail.len()].copy_from_slice(tail);
                filled = tail.len();
            }
        }
        if filled > 0 {
            position = self.write(position, &[seam]);
        }
        self.written.store(position, Release);
        true
    }

    /// Appends the next frame to `out`, and returns its `more`.
    #[inline]
    pub fn pop(&self, out: &mut Vec<u8>) -> Option<bool> {
        let start = self.read.load(Relaxed);
        if self.written.load(Acquire) == start {
            return None;
        }
        let head = self.stretch(start, 1)[0][0].load(Relaxed);
        let (len, before) = ((head >> 1) as usize, out.len());
        out.reserve(len.next_multiple_of(8));
        for cells in self.stretch(start + 1, len.div_ceil(8)) {
            out.extend(cells.iter().flat_map(|cell| cell.load(Relaxed).to_ne_bytes()));
        }
        out.truncate(before + len);
        self.read.store(start + 1 + len.div_ceil(8) as u64, Release);
        Some(head & 1 == 1)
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
                let mut read = 0;
                for frame in FRAMES {
                    while !Ring::new(&*words).push(frame.chunks(5), frame.len(), frame.len() == 8, &mut read) {
                        loom::thread::yield_now();
                    }
                }
            }
        });
        for frame in FRAMES {
            let mut out = Vec::new();
            let more = loop {
                match Ring::new(&*words).pop(&mut out) {
                    Some(more) => break more,
                    None => loom::thread::yield_now(),
                }
            };
            assert_eq!((&out[..], more), (frame, frame.len() == 8));
        }
        writer.join().unwrap();
    });
}

/// Loom never lets a load see a store that comes later in its run, so atomic words cannot show a writer that overtakes
/// the reader. A plain cell stands in for the frame here, and loom reports any access that is not ordered.
#[cfg(all(test, dash_loom))]
#[test]
fn loom_a_frame_is_overwritten_only_after_it_was_read() {
    use crate::sync::Plain;
    crate::sync::model(3, || {
        let shared = std::sync::Arc::new(([0; HEAD_WORDS + 2].map(AtomicU64::new), Plain::new(1)));
        let mut read = 0;
        let mut push = || Ring::new(&shared.0).push([&b"8 bytes."[..]].into_iter(), 8, false, &mut read);
        assert!(push());
        let reader = loom::thread::spawn({
            let shared = shared.clone();
            move || {
                assert_eq!(shared.1.get(), 1);
                assert!(Ring::new(&shared.0).pop(&mut Vec::new()).is_some());
            }
        });
        while !push() {
            loom::thread::yield_now();
        }
        shared.1.set(2);
        reader.join().unwrap();
    });
}
