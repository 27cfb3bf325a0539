//! Buffers on the kind of pages that DASH gives its arrays.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use dash::Pod;
use dash::bytemuck::{cast_slice, cast_slice_mut};
use memmap2::{Advice, MmapMut};

const HUGE_PAGE: usize = 2 << 20;

/// A slice that starts on a page, and lies on huge pages as far as it fills them.
pub struct Pages<T> {
    mapping: MmapMut,
    bytes: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    /// The values `value(0)` to `value(len - 1)`, with every page touched.
    pub fn new(len: usize, value: impl Fn(usize) -> T) -> Self {
        let size = len * size_of::<T>();
        let mapping = MmapMut::map_anon(size + HUGE_PAGE).expect("memory for a buffer");
        let start = mapping.as_ptr().align_offset(HUGE_PAGE);
        // A system that refuses gives DASH none either.
        let _ = mapping.advise_range(Advice::HugePage, start, size / HUGE_PAGE * HUGE_PAGE);
        let mut pages = Pages {
            mapping,
            bytes: start..start + size,
            element: PhantomData,
        };
        pages
            .iter_mut()
            .enumerate()
            .for_each(|(i, element)| *element = value(i));
        pages
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        cast_slice(&self.mapping[self.bytes.clone()])
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        cast_slice_mut(&mut self.mapping[self.bytes.clone()])
    }
}
