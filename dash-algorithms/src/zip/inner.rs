//! The inner loop: a closure at each element of one patch.
//!
//! The compiler vectorises a loop over many arrays only if it knows that the outputs alias nothing.
//! It knows that of a `&mut` that a function gets as an argument of its own, but not of one inside
//! a tuple. So the dense loop takes each output's bytes as a separate argument, and points the
//! cursor at them again.
#![allow(unsafe_code)]

use super::access::{Access, each_place};
use super::past_cache;

/// Further outputs are still right, but may keep the loop from being vectorised.
const SEPARATE_OUTPUTS: usize = 12;

/// A shorter row is over before a vector loop has got going.
const SHORTEST_VECTOR_ROW: usize = 4;

/// Which loop suits an access.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loop {
    Strided,
    Dense,
    /// Dense, with outputs that bypass the cache.
    PastCache,
}

impl Loop {
    #[inline]
    pub fn of(access: &impl Access) -> Self {
        if !access.is_dense() || !has_wide_vectors() {
            Loop::Strided
        } else if access.bypasses_cache() {
            Loop::PastCache
        } else {
            Loop::Dense
        }
    }
}

/// Calls `f` at each element, row by row, and stores what it returns in `results`. That has one
/// entry for each element, and rows have `len`.
///
/// # Safety
/// `cursor` is that of an open patch of this size, as [`Access::item`] requires. `kind` is the
/// access's own. After [`Loop::PastCache`] the thread drops a `Fence` before any element is accessed.
#[inline(always)]
pub(super) unsafe fn run<A: Access, U, E>(
    mut cursor: A::Cursor,
    kind: Loop,
    len: usize,
    results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
) -> Result<(), E> {
    if kind == Loop::Strided || len < SHORTEST_VECTOR_ROW {
        // SAFETY: the contract is this function's own.
        return unsafe { strided::<A, U, E>(cursor, len, results, f) };
    }
    let mut outputs: [&mut [u8]; SEPARATE_OUTPUTS] = Default::default();
    let mut unused = outputs.iter_mut();
    A::for_each_output(&mut cursor, &mut |output| {
        if let Some(bytes) = unused.next() {
            // SAFETY: the bytes of a dense patch lie in one storage, and no other patch has an
            // element among them. Elements are plain data, so all bytes are initialised.
            *bytes = unsafe { std::slice::from_raw_parts_mut(*output.start, output.bytes) };
        }
    });
    let [a, b, c, d, e, g, h, i, j, k, l, m] = outputs;
    let bypasses_cache = kind == Loop::PastCache && len >= past_cache::SHORTEST_ROW;
    // An error would lose what the closure has written to a stage. Only x86-64 has the stores.
    let dense = if const {
        A::MAY_BYPASS_CACHE && size_of::<Result<(), E>>() == 0 && cfg!(target_arch = "x86_64")
    } && bypasses_cache
    {
        dense::<A, U, E, true>
    } else {
        dense::<A, U, E, false>
    };
    // SAFETY: the access is dense, these are its outputs, the CPU has the vectors, and the caller
    // fences.
    unsafe { dense(&cursor, len, results, f, a, b, c, d, e, g, h, i, j, k, l, m) }
}

/// Whether the CPU can run [`dense`].
#[inline(always)]
fn has_wide_vectors() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    true
}

#[inline(never)]
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[expect(clippy::too_many_arguments, reason = "that is its purpose")]
#[rustfmt::skip]
unsafe fn dense<A: Access, U, E, const PAST_CACHE: bool>(
    cursor: &A::Cursor,
    len: usize,
    results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
    o0: &mut [u8], o1: &mut [u8], o2: &mut [u8], o3: &mut [u8], o4: &mut [u8], o5: &mut [u8],
    o6: &mut [u8], o7: &mut [u8], o8: &mut [u8], o9: &mut [u8], o10: &mut [u8], o11: &mut [u8],
) -> Result<(), E> {
    let starts: [*mut u8; SEPARATE_OUTPUTS] = [
        o0.as_mut_ptr(), o1.as_mut_ptr(), o2.as_mut_ptr(), o3.as_mut_ptr(),
        o4.as_mut_ptr(), o5.as_mut_ptr(), o6.as_mut_ptr(), o7.as_mut_ptr(),
        o8.as_mut_ptr(), o9.as_mut_ptr(), o10.as_mut_ptr(), o11.as_mut_ptr(),
    ];
    let mut cursor = *cursor;
    let mut number = 0;
    A::for_each_output(&mut cursor, &mut |output| {
        if number < SEPARATE_OUTPUTS {
            *output.start = starts[number];
        }
        number += 1;
    });
    // SAFETY: the cursor points where it did, and the caller guarantees the rest.
    unsafe {
        if PAST_CACHE {
            past_cache::each_row::<A, U, E>(cursor, len, results, f)
        } else {
            each_row::<A, U, E, true>(cursor, len, results, f)
        }
    }
}

#[inline(never)]
unsafe fn strided<A: Access, U, E>(
    cursor: A::Cursor,
    len: usize,
    results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
) -> Result<(), E> {
    // SAFETY: the caller guarantees an open patch.
    unsafe { each_row::<A, U, E, false>(cursor, len, results, f) }
}

#[inline(always)]
unsafe fn each_row<A: Access, U, E, const DENSE: bool>(
    mut cursor: A::Cursor,
    len: usize,
    mut results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> Result<U, E>,
) -> Result<(), E> {
    while let Some(row) = results.split_off_mut(..len) {
        // SAFETY: the row is one of the patch, and is taken once.
        unsafe { each_place::<A, U, E, DENSE>(&cursor, row, f)? };
        A::next_row(&mut cursor);
    }
    Ok(())
}
