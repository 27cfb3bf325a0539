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

/// Copies `bytes` to `target`, past the cache where their alignment allows.
///
/// # Safety
///
/// This thread must drop a [`Fence`] before anything else accesses `target`.
#[inline(always)]
pub(crate) unsafe fn copy_past_cache(bytes: &[u8], target: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if let Ok(words) = bytemuck::try_cast_slice::<u8, i64>(bytes)
        && let Ok(target) = bytemuck::try_cast_slice_mut::<u8, i64>(target)
    {
        use std::arch::x86_64::{__m128i, _mm_stream_si64, _mm_stream_si128};

        let (head, pairs, tail) = bytemuck::pod_align_to_mut::<i64, __m128i>(target);
        let (first, rest) = words.split_at(head.len());
        let (middle, last) = rest.split_at(2 * pairs.len());
        // SAFETY: every x86-64 CPU has SSE2, the references are aligned, and the caller fences.
        unsafe {
            for (target, &word) in head.iter_mut().zip(first) {
                _mm_stream_si64(target, word);
            }
            for (target, &pair) in pairs.iter_mut().zip(middle.as_chunks::<2>().0) {
                _mm_stream_si128(target, bytemuck::cast(pair));
            }
            for (target, &word) in tail.iter_mut().zip(last) {
                _mm_stream_si64(target, word);
            }
        }
        return;
    }
    target.copy_from_slice(bytes);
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
    let source: Vec<u64> = (1..=16).map(|word| word * 0x0101_0101_0101_0101).collect();
    for start in 0..24 {
        for len in 0..100 {
            let bytes = &bytemuck::cast_slice(&source)[..len];
            let mut words = [0u64; 16];
            let all: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
            let fence = Fence;
            // SAFETY: the fence is dropped next.
            unsafe { copy_past_cache(bytes, &mut all[start..][..len]) };
            drop(fence);
            assert_eq!(
                all,
                [&vec![0; start], bytes, &vec![0; 128 - start - len]].concat()
            );
        }
    }
}
