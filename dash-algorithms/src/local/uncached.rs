//! Replacing elements without reading them.
//!
//! An ordinary store first loads its cache line, which is a quarter of the traffic of `c = a + b`.
//! A non-temporal one does not, but it leaves nothing in the cache, so it pays only for an output
//! that would not stay there anyway.

#![allow(unsafe_code)]

/// A unit's output of this size exceeds its share of any cache.
const UNCACHED_BYTES: usize = 32 << 20;

/// Whether a unit that replaces `len` elements should bypass the cache.
pub(crate) fn is_uncached<T>(len: usize) -> bool {
    cfg!(target_arch = "x86_64") && len.saturating_mul(size_of::<T>()) >= UNCACHED_BYTES
}

/// Copies `bytes` bytes, past the cache if they fill whole vectors of `target`.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`]. On x86-64 the CPU has AVX. This thread must drop a
/// [`Fence`] before anything else accesses `target`.
#[inline(always)]
pub(crate) unsafe fn store_past_cache(source: *const u8, target: *mut u8, bytes: usize) {
    // SAFETY: the caller guarantees the memory, the instructions and the fence. Each vector's
    // alignment is checked.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{__m128i, __m256i, _mm_stream_si128, _mm256_stream_si256};

            if bytes.is_multiple_of(32) && target.addr().is_multiple_of(32) {
                for offset in (0..bytes / 32).map(|number| 32 * number) {
                    let vector = source.add(offset).cast::<__m256i>().read_unaligned();
                    _mm256_stream_si256(target.add(offset).cast(), vector);
                }
                return;
            }
            if bytes % 32 == 16 && target.addr().is_multiple_of(16) {
                for offset in (0..bytes / 16).map(|number| 16 * number) {
                    let vector = source.add(offset).cast::<__m128i>().read_unaligned();
                    _mm_stream_si128(target.add(offset).cast(), vector);
                }
                return;
            }
        }
        source.copy_to_nonoverlapping(target, bytes);
    }
}

/// Orders this thread's non-temporal stores before all that follows its drop.
pub(crate) struct Fence;

impl Drop for Fence {
    #[inline]
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}

#[cfg(test)]
#[test]
fn any_length_and_alignment_is_copied_exactly() {
    #[cfg(target_arch = "x86_64")]
    if !std::is_x86_feature_detected!("avx") {
        return;
    }
    let source = Vec::from_iter(1..=160u8);
    for start in 0..64 {
        for len in 0..=source.len() {
            let mut all = vec![0; 256];
            let fence = Fence;
            // SAFETY: both have `len` bytes, the CPU has AVX, and the fence is dropped next.
            unsafe { store_past_cache(source.as_ptr(), all[start..].as_mut_ptr(), len) };
            drop(fence);
            let after = vec![0; 256 - start - len];
            assert_eq!(all, [&vec![0; start], &source[..len], &after].concat());
        }
    }
}
