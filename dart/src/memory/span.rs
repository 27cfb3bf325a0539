//! Raw ranges of mapped memory, and their use as plain slices or as control words. Shared elements
//! go through an [`AtomicSpan`](super::atomic_span::AtomicSpan).
#![allow(unsafe_code)]

use bytemuck::Pod;

/// A batched update prefetches its word this many updates ahead.
pub(crate) const PREFETCH_DISTANCE: usize = 32;

/// An address range. It gives no right of access: each access states why it is allowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    base: *mut u8,
    len: usize,
}

// SAFETY: a span is only an address; every access through it is `unsafe`.
unsafe impl Send for Span {}
// SAFETY: a shared span gives only its address and length; every access to the memory is `unsafe`.
unsafe impl Sync for Span {}

/// The width of the atomic words through which a `T` is shared: the widest that tiles it.
pub(crate) const fn word_width<T>() -> usize {
    width_for(size_of::<T>())
}

/// [`word_width`] for elements of `size` bytes.
#[inline(always)]
pub(crate) const fn width_for(size: usize) -> usize {
    let zeros = size.trailing_zeros();
    1 << if zeros < 3 { zeros } else { 3 }
}

impl Span {
    /// No bytes, aligned for any element.
    pub const EMPTY: Span = Span {
        base: std::ptr::without_provenance_mut(4096),
        len: 0,
    };

    #[inline]
    pub fn new(base: *mut u8, len: usize) -> Self {
        Span { base, len }
    }

    #[inline]
    pub fn base(self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Option<Span> {
        (offset <= self.len && len <= self.len - offset).then(|| Span {
            base: self.base.wrapping_add(offset),
            len,
        })
    }

    /// # Safety
    /// The span is aligned for `T`, and stays mapped and unwritten during `'a`.
    #[inline]
    pub unsafe fn as_slice<'a, T: Pod>(self) -> &'a [T] {
        // SAFETY: the caller guarantees that the span is aligned, mapped and unwritten; any bytes
        // are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.base.cast(), self.len / size_of::<T>()) }
    }

    /// # Safety
    /// The span is aligned for `T`, and stays mapped and untouched by others during `'a`.
    #[inline]
    pub unsafe fn as_mut_slice<'a, T: Pod>(self) -> &'a mut [T] {
        // SAFETY: the caller guarantees that the span is aligned, mapped and exclusive; any bytes
        // are a valid `T`.
        unsafe { std::slice::from_raw_parts_mut(self.base.cast(), self.len / size_of::<T>()) }
    }

    /// # Safety
    /// The span is 8-aligned, stays mapped during `'a`, and is only ever used through the words
    /// returned.
    #[inline]
    pub unsafe fn as_words<'a>(self) -> &'a [crate::sync::AtomicU64] {
        if cfg!(dash_loom) {
            unreachable!("a model cannot place its atomics in mapped memory");
        }
        // SAFETY: the caller guarantees that the span is 8-aligned, mapped, and used only through
        // these words.
        unsafe { std::slice::from_raw_parts(self.base.cast(), self.len / 8) }
    }

    /// Asks the CPU to start loading the span's first cache line.
    #[inline]
    pub fn prefetch(self) {
        crate::sys::prefetch(self.base, 0);
    }
}
