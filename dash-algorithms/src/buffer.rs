//! Local buffers whose size the user decides.

use std::ops::{Deref, DerefMut};

use dart::{AllocId, Error, ErrorKind, Result};

use crate::local::simd::CACHE_LINE;
use crate::range::Element;

/// `len` zeroed elements for work on the array `id`, or an error where `vec!` would abort. Local.
pub fn zeroed<T: Element>(len: usize, id: &AllocId) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| no_room::<T>(len, id))
}

/// An empty buffer with room for `len` elements, or an error as for [`zeroed`]. Local.
pub fn reserved<T>(len: usize, id: &AllocId) -> Result<Vec<T>> {
    let mut buffer = Vec::new();
    buffer
        .try_reserve_exact(len)
        .map(|()| buffer)
        .map_err(|_| no_room::<T>(len, id))
}

/// Elements that start on a cache line, as those of arrays do, if their size allows it.
///
/// A long `Vec` starts 16 bytes into a page. On some AMD processors `memcpy` is ten times slower if
/// its target lies so little further into a page than its source.
#[derive(Debug)]
pub struct AlignedBuffer<T> {
    elements: Vec<T>,
    start: usize,
}

impl<T: Element> AlignedBuffer<T> {
    /// The most elements that are skipped to reach a cache line.
    const SLACK: usize = match CACHE_LINE.checked_div(size_of::<T>()) {
        Some(slack) => slack,
        None => 0,
    };

    /// As [`zeroed`]. Local.
    pub fn new(len: usize, id: &AllocId) -> Result<Self> {
        zeroed(len + Self::SLACK, id).map(Self::within)
    }

    /// Makes it at least `len` long. If it has to grow, its elements are lost. Local.
    pub fn make_room(&mut self, len: usize) {
        if self.len() < len {
            *self = Self::within(bytemuck::zeroed_vec(len + Self::SLACK));
        }
    }

    fn within(mut elements: Vec<T>) -> Self {
        let skipped = elements.as_ptr().align_offset(CACHE_LINE);
        let start = if skipped <= Self::SLACK { skipped } else { 0 };
        elements.truncate(elements.len() - Self::SLACK + start);
        AlignedBuffer { elements, start }
    }
}

impl<T> Default for AlignedBuffer<T> {
    fn default() -> Self {
        AlignedBuffer {
            elements: Vec::new(),
            start: 0,
        }
    }
}

impl<T> Deref for AlignedBuffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.elements[self.start..]
    }
}

impl<T> DerefMut for AlignedBuffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements[self.start..]
    }
}

#[cold]
pub(crate) fn no_room<T>(len: usize, id: &AllocId) -> Error {
    let message = format!(
        "array {id}: there is no memory for a local buffer of {len} elements of {} bytes. Work on \
         less at a time or on more units, or raise `ulimit -v` or `ulimit -d` if they are set.",
        size_of::<T>()
    );
    Error::new(ErrorKind::OutOfMemory, message)
}

#[cfg(test)]
#[test]
fn an_aligned_buffer_has_its_length_at_any_element_size() {
    fn start_of<T: Element>(len: usize) -> usize {
        let mut buffer = AlignedBuffer::<T>::default();
        buffer.make_room(len);
        assert_eq!(buffer.len(), len);
        buffer.as_ptr().addr()
    }
    for len in [1, 7, 64, 100_000] {
        assert_eq!(start_of::<u8>(len) % CACHE_LINE, 0);
        assert_eq!(start_of::<f64>(len) % CACHE_LINE, 0);
        start_of::<[u8; 24]>(len);
        start_of::<[u64; 32]>(len.min(64));
        start_of::<()>(len);
    }
}
