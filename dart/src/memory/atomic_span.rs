//! Memory that is only touched by atomic words of one width.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::slice::from_raw_parts;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::span::Span;

/// A span that any thread may load from and store to during `'a`.
///
/// Its methods are always inlined, so that a width that the compiler knows selects one loop.
#[derive(Clone, Copy)]
pub(crate) struct AtomicSpan<'a> {
    span: Span,
    width: usize,
    period: PhantomData<&'a ()>,
}

/// An [`AtomicSpan`] as a slice.
pub(super) enum AtomicSlice<'a> {
    U8(&'a [AtomicU8]),
    U16(&'a [AtomicU16]),
    U32(&'a [AtomicU32]),
    U64(&'a [AtomicU64]),
}

impl<'a> AtomicSpan<'a> {
    /// # Safety
    /// `width` is 1, 2, 4 or 8, and `span` is aligned to it. During `'a` the span stays mapped, and
    /// every access that could race with one through the result is by atomic words of that width.
    #[inline(always)]
    pub unsafe fn new(span: Span, width: usize) -> Self {
        AtomicSpan {
            span,
            width,
            period: PhantomData,
        }
    }

    /// Where it lies.
    #[inline(always)]
    pub fn span(self) -> Span {
        self.span
    }

    /// In bytes.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.span.len()
    }

    #[inline(always)]
    pub fn width(self) -> usize {
        self.width
    }

    /// `None` unless those bytes are whole words of this span.
    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Option<Self> {
        if (offset | len) & (self.width - 1) != 0 {
            return None;
        }
        let span = self.span.part(offset, len)?;
        Some(AtomicSpan { span, ..self })
    }

    #[inline(always)]
    pub(super) fn cells(self) -> AtomicSlice<'a> {
        let base = self.span.base();
        let len = self.span.len();
        // SAFETY: by the contract of `new` the span is mapped, aligned, and shared as atomics of
        // this width. `part` keeps the alignment.
        unsafe {
            match self.width {
                8 => AtomicSlice::U64(from_raw_parts(base.cast(), len / 8)),
                4 => AtomicSlice::U32(from_raw_parts(base.cast(), len / 4)),
                2 => AtomicSlice::U16(from_raw_parts(base.cast(), len / 2)),
                _ => AtomicSlice::U8(from_raw_parts(base.cast(), len)),
            }
        }
    }

    /// Copies the span's start into `out` with relaxed loads.
    #[inline(always)]
    pub fn load(self, out: &mut [u8]) {
        assert!(out.len() <= self.len());
        match self.cells() {
            AtomicSlice::U8(cells) => load_all(cells, out),
            AtomicSlice::U16(cells) => load_all(cells, out),
            AtomicSlice::U32(cells) => load_all(cells, out),
            AtomicSlice::U64(cells) => load_all(cells, out),
        }
    }

    /// Copies `data` to the span's start with relaxed stores.
    #[inline(always)]
    pub fn store(self, data: &[u8]) {
        assert!(data.len() <= self.len());
        match self.cells() {
            AtomicSlice::U8(cells) => store_all(cells, data),
            AtomicSlice::U16(cells) => store_all(cells, data),
            AtomicSlice::U32(cells) => store_all(cells, data),
            AtomicSlice::U64(cells) => store_all(cells, data),
        }
    }

    /// [`store`](Self::store) for a run of any length. The loop is compiled here, not in every
    /// caller.
    #[inline(never)]
    pub fn store_run(self, data: &[u8]) {
        self.store(data);
    }
}

/// An atomic word of `N` bytes.
trait Cell<const N: usize> {
    fn load_bytes(&self) -> [u8; N];
    fn store_bytes(&self, bytes: [u8; N]);
}

macro_rules! cells {
    ($($atomic:ty: $width:literal),*) => {$(
        impl Cell<$width> for $atomic {
            #[inline(always)]
            fn load_bytes(&self) -> [u8; $width] {
                self.load(Relaxed).to_ne_bytes()
            }

            #[inline(always)]
            fn store_bytes(&self, bytes: [u8; $width]) {
                self.store(bytemuck::cast(bytes), Relaxed);
            }
        }
    )*};
}

cells!(AtomicU8: 1, AtomicU16: 2, AtomicU32: 4, AtomicU64: 8);

#[inline]
fn load_all<const N: usize>(cells: &[impl Cell<N>], out: &mut [u8]) {
    for (bytes, cell) in out.as_chunks_mut::<N>().0.iter_mut().zip(cells) {
        *bytes = cell.load_bytes();
    }
}

#[inline]
fn store_all<const N: usize>(cells: &[impl Cell<N>], data: &[u8]) {
    for (bytes, cell) in data.as_chunks::<N>().0.iter().zip(cells) {
        cell.store_bytes(*bytes);
    }
}
