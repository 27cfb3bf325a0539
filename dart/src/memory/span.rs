//! Raw ranges of mapped memory, and the three ways to touch them: plain, by atomic words, and as
//! control words.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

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

macro_rules! by_width {
    ($width:expr, $body:ident) => {
        match $width {
            8 => $body!(AtomicU64, u64),
            4 => $body!(AtomicU32, u32),
            2 => $body!(AtomicU16, u16),
            _ => $body!(AtomicU8, u8),
        }
    };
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

    /// Copies the span's start into `out` with relaxed atomic loads.
    ///
    /// # Safety
    /// The span is mapped and aligned to `width`, and concurrent writers use atomic words of that
    /// width.
    #[inline]
    pub unsafe fn load_words(self, width: usize, out: &mut [u8]) {
        assert!(out.len() <= self.len);
        macro_rules! load {
            ($atomic:ty, $int:ty) => {
                for (i, word) in out.chunks_exact_mut(size_of::<$int>()).enumerate() {
                    // SAFETY: in bounds by the assertion. The caller guarantees alignment, and
                    // atomic writers.
                    let cell = unsafe { &*self.base.cast::<$atomic>().add(i) };
                    word.copy_from_slice(&cell.load(Relaxed).to_ne_bytes());
                }
            };
        }
        by_width!(width, load)
    }

    /// Copies `data` to the span's start with relaxed atomic stores.
    ///
    /// # Safety
    /// The span is mapped and aligned to `width`, and all concurrent accesses use atomic words of
    /// that width.
    #[inline]
    pub unsafe fn store_words(self, width: usize, data: &[u8]) {
        assert!(data.len() <= self.len);
        macro_rules! store {
            ($atomic:ty, $int:ty) => {
                for (i, word) in data.chunks_exact(size_of::<$int>()).enumerate() {
                    // SAFETY: in bounds by the assertion. The caller guarantees alignment, and
                    // atomic access.
                    let cell = unsafe { &*self.base.cast::<$atomic>().add(i) };
                    cell.store(bytemuck::pod_read_unaligned(word), Relaxed);
                }
            };
        }
        by_width!(width, store)
    }

    /// [`store_words`](Self::store_words) for a run of any length. The loop is compiled here, not
    /// in every caller.
    ///
    /// # Safety
    /// The span is mapped and aligned to `width`, and all concurrent accesses use atomic words of
    /// that width.
    #[inline(never)]
    pub unsafe fn store_run(self, width: usize, data: &[u8]) {
        // SAFETY: `store_words` has the same contract as this function.
        unsafe { self.store_words(width, data) }
    }

    /// Asks the CPU to start loading the span's first cache line.
    #[inline]
    pub fn prefetch(self) {
        crate::sys::prefetch(self.base, 0);
    }
}
