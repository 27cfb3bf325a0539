//! What the kernels ask of the CPU: its widest vectors, chosen at run time, and prefetches.

#![allow(unsafe_code)]

pub(crate) use dart::internal::{CACHE_LINE, prefetch};

/// Runs `kernel`, compiled for the widest vectors on offer. Mark the closure `#[inline(always)]`.
///
/// The result does not depend on the width, because Rust neither reorders nor fuses float
/// operations.
#[inline(always)]
pub fn widest<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(all(target_arch = "x86_64", not(target_feature = "avx2")))]
    if std::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: the CPU has AVX2, as checked above.
        return unsafe { avx2(kernel) };
    }
    kernel()
}

/// As [`widest`], for a kernel that writes to `target`. The compiler vectorises a loop over many
/// inputs only if it knows that the output aliases none, as it does of an argument.
#[inline(always)]
pub fn widest_into<T, R>(target: &mut [T], kernel: impl FnOnce(&mut [T]) -> R) -> R {
    #[inline(never)]
    fn portable<T, R>(target: &mut [T], kernel: impl FnOnce(&mut [T]) -> R) -> R {
        kernel(target)
    }
    #[cfg(all(target_arch = "x86_64", not(target_feature = "avx2")))]
    if std::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn avx2<T, R>(target: &mut [T], kernel: impl FnOnce(&mut [T]) -> R) -> R {
            kernel(target)
        }
        // SAFETY: the CPU has AVX2, as checked above.
        return unsafe { avx2(target, kernel) };
    }
    portable(target, kernel)
}

/// Starts to load `len` elements from `start` on, which need not be mapped.
#[inline(always)]
pub(crate) fn prefetch_all<T>(start: *const T, len: usize) {
    // Large elements would push each other out of the cache before they are used.
    if const { size_of::<T>() <= CACHE_LINE } {
        for line in 0..(len * size_of::<T>()).div_ceil(CACHE_LINE) {
            prefetch(start, line * CACHE_LINE);
        }
    }
}
