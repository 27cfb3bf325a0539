//! Replacing elements without reading them.
//!
//! An ordinary store first loads its cache line, which is a quarter of the traffic of `c = a + b`.
//! A non-temporal one does not, but it leaves nothing in the cache, so it pays only for an output
//! that would not stay there anyway.

#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::simd::{CACHE_LINE, widest};

/// A unit's output of this size exceeds its share of any cache.
const UNCACHED_BYTES: usize = 32 << 20;
/// A shorter slice is not worth the fence after it.
const FEWEST_LINES: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; CACHE_LINE]);

/// Whether a unit that replaces `len` elements should bypass the cache.
pub(crate) fn is_uncached<T>(len: usize) -> bool {
    len.saturating_mul(size_of::<T>()) >= UNCACHED_BYTES
}

/// Calls `fill` on the pieces of `out` in order, with the offset of each. Mark the closure
/// `#[inline(always)]`.
///
/// With `bypass_cache` a piece may be a temporary without the old values, which is discarded if
/// `fill` fails.
#[inline]
pub(crate) fn overwrite<T: Pod, E>(
    out: &mut [T],
    bypass_cache: bool,
    fill: impl Fn(usize, &mut [T]) -> Result<(), E>,
) -> Result<(), E> {
    let plainly = |offset, piece: &mut [T]| {
        widest(
            #[inline(always)]
            || fill(offset, piece),
        )
    };
    if const { !cfg!(target_arch = "x86_64") || !CACHE_LINE.is_multiple_of(size_of::<T>()) } {
        return plainly(0, out);
    }
    let (each, start) = (
        CACHE_LINE / size_of::<T>(),
        out.as_ptr().align_offset(CACHE_LINE),
    );
    let lines = out.len().saturating_sub(start) / each;
    if !bypass_cache || lines < FEWEST_LINES {
        return plainly(0, out);
    }
    let (head, rest) = out.split_at_mut(start);
    let (middle, tail) = rest.split_at_mut(lines * each);
    plainly(0, head)?;
    widest(
        #[inline(always)]
        || {
            let _fence = Fence;
            for (number, target) in cast_slice_mut::<T, Line>(middle).iter_mut().enumerate() {
                let mut line = [Line::zeroed()];
                fill(
                    start + number * (CACHE_LINE / size_of::<T>()),
                    cast_slice_mut(&mut line),
                )?;
                // SAFETY: the loop visits each line once, and `fill` cannot reach it. The fence
                // ends the loop on every path.
                unsafe { store_past_cache(target, line[0]) };
            }
            Ok(())
        },
    )?;
    plainly(start + lines * each, tail)
}

/// # Safety
///
/// This thread must drop a [`Fence`] before anything else accesses `target`.
#[inline(always)]
unsafe fn store_past_cache(target: &mut Line, line: Line) {
    #[cfg(target_arch = "x86_64")]
    for (target, part) in cast_slice_mut(&mut target.0)
        .iter_mut()
        .zip(bytemuck::cast::<_, [_; 4]>(line))
    {
        // SAFETY: every x86-64 CPU has SSE2, the reference is aligned, and the caller fences.
        unsafe { std::arch::x86_64::_mm_stream_si128(target, part) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        *target = line;
    }
}

/// Copies `values` to `target`, past the cache where their alignment allows.
///
/// # Safety
///
/// `target` is aligned, valid for writing `values.len()` elements, and does not overlap `values`.
/// This thread must drop a `Fence` before anything else accesses those elements.
#[inline(always)]
pub(crate) unsafe fn copy_past_cache<T: Pod>(values: &[T], target: *mut T) {
    // SAFETY: the caller guarantees that `target` has room, and fences afterwards. Every x86-64 CPU
    // has SSE2. The words are 8-aligned as the elements are, and `head` brings the pairs to a
    // 16-byte boundary.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if const { align_of::<T>() >= 8 } {
            use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si64, _mm_stream_si128};
            let (words, target) = (bytemuck::cast_slice::<T, i64>(values), target.cast::<i64>());
            let (head, rest) = words.split_at((target.addr() / 8 % 2).min(words.len()));
            let (pairs, tail) = rest.as_chunks::<2>();
            head.iter().for_each(|&word| _mm_stream_si64(target, word));
            for (n, pair) in pairs.iter().enumerate() {
                _mm_stream_si128(
                    target.add(head.len()).cast::<__m128i>().add(n),
                    _mm_loadu_si128(pair.as_ptr().cast()),
                );
            }
            return tail
                .iter()
                .for_each(|&word| _mm_stream_si64(target.add(words.len() - 1), word));
        }
        target.copy_from_nonoverlapping(values.as_ptr(), values.len());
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
mod tests {
    use super::*;

    fn fills_exactly<T: Pod + PartialEq>(value: fn(usize) -> T) {
        for (skip, len) in [(0, 0), (1, 100), (0, 40_000), (1, 40_001), (7, 39_990)] {
            let mut all = vec![T::zeroed(); skip + len + 9];
            let fill = |offset, piece: &mut [T]| {
                piece
                    .iter_mut()
                    .zip(offset..)
                    .for_each(|(element, i)| *element = value(i));
                Ok::<_, ()>(())
            };
            assert_eq!(overwrite(&mut all[skip..][..len], true, fill), Ok(()));
            let expected = |i: usize| {
                if (skip..skip + len).contains(&i) {
                    value(i - skip)
                } else {
                    T::zeroed()
                }
            };
            assert!(
                all.iter()
                    .enumerate()
                    .all(|(i, element)| *element == expected(i))
            );
        }
    }

    #[test]
    fn any_size_and_alignment_is_filled_exactly() {
        fills_exactly(|i| (i % 251) as u8 + 1);
        fills_exactly(|i| i as f64 + 1.0);
        fills_exactly(|i| [i as u32 + 1; 3]);
        fills_exactly(|i| [i as u16 + 1; 16]);
        fills_exactly(|i| [i + 1; 8]);
        fills_exactly(|i| [i + 1; 16]);
    }
}
