//! Cutting messages into frames, and keeping those for which a path has no room yet.

use std::collections::VecDeque;

/// One frame of a message: `len` bytes from offset `start` of the concatenated `parts`.
pub(crate) struct WireFrame<'a> {
    parts: &'a [&'a [u8]],
    start: usize,
    pub len: usize,
    /// The message goes on in the next frame.
    pub more: bool,
}

impl<'a> WireFrame<'a> {
    pub fn slices(&self) -> impl Iterator<Item = &'a [u8]> {
        let (mut skip, mut left) = (self.start, self.len);
        self.parts.iter().filter_map(move |part| {
            let from = skip.min(part.len());
            let slice = &part[from..part.len().min(from + left)];
            (skip, left) = (skip - from, left - slice.len());
            (!slice.is_empty()).then_some(slice)
        })
    }

    pub fn copy_to(&self, mut out: &mut [u8]) {
        for slice in self.slices() {
            out.split_off_mut(..slice.len())
                .expect("the frame fits")
                .copy_from_slice(slice);
        }
    }
}

/// The unsent frames for one peer, oldest first. `emit` sends a frame, or returns false if there is
/// no room.
#[derive(Default)]
pub(crate) struct Backlog(VecDeque<(Vec<u8>, bool)>);

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn send(
        &mut self,
        parts: &[&[u8]],
        max_frame: usize,
        mut emit: impl FnMut(&WireFrame<'_>) -> bool,
    ) {
        let total: usize = parts.iter().map(|part| part.len()).sum();
        for start in (0..total).step_by(max_frame) {
            let frame = WireFrame {
                parts,
                start,
                len: max_frame.min(total - start),
                more: start + max_frame < total,
            };
            self.flush(&mut emit);
            if !(self.is_empty() && emit(&frame)) {
                self.0
                    .push_back((frame.slices().collect::<Vec<_>>().concat(), frame.more));
            }
        }
    }

    /// Returns whether anything was sent.
    pub fn flush(&mut self, mut emit: impl FnMut(&WireFrame<'_>) -> bool) -> bool {
        let before = self.0.len();
        while let Some((bytes, more)) = self.0.front()
            && emit(&WireFrame {
                parts: &[bytes],
                start: 0,
                len: bytes.len(),
                more: *more,
            })
        {
            self.0.pop_front();
        }
        self.0.len() < before
    }
}
