//! Outputs. The closure writes them in place, unless they bypass the cache.

use std::marker::PhantomData;

use bytemuck::bytes_of;

use super::strides::Strides;
use super::{Access, Patch, STAGED_LEN, Staging, sealed, take};
use crate::local::simd::CACHE_LINE;
use crate::local::uncached::{copy_past_cache, is_uncached};
use crate::local_box::StridedBox;
use crate::range::Element;

/// Shorter rows would leave most cache lines half written.
const LONG_ROW_BYTES: usize = 4 * CACHE_LINE;
/// The CPU holds about this much in its queue of stores, and goes on with the next patch's loads
/// while they drain. After a longer burst it would wait.
const STAGED_BYTES: usize = 8 * CACHE_LINE;
/// Shorter patches would not pay for their set-up.
const FEWEST_STAGED: usize = 32;

/// Writes the element at each position. Unless it `KEEPS` the old value, the closure starts from
/// zero.
pub struct WriteAccess<'a, T, const KEEPS: bool> {
    start: *mut T,
    strides: Strides,
    /// The closure writes to a stage, from which non-temporal stores take the elements.
    bypasses_cache: bool,
    storage: PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut [T]`, of which threads open disjoint patches.
unsafe impl<T: Send, const KEEPS: bool> Sync for WriteAccess<'_, T, KEEPS> {}

impl<'a, T, const KEEPS: bool> WriteAccess<'a, T, KEEPS> {
    /// Writes a box of `storage`. Local.
    pub fn of_box(storage: &'a mut [T], local: impl Into<StridedBox>) -> Self {
        let strides = Strides::new(local.into(), storage.len(), &[0]);
        let bypasses_cache = !KEEPS
            && size_of::<T>() <= CACHE_LINE
            && strides.step() == 1
            && is_uncached::<T>(strides.shape.iter().product());
        Self {
            start: storage.as_mut_ptr(),
            strides,
            bypasses_cache,
            storage: PhantomData,
        }
    }
}

#[derive(Clone, Copy)]
pub struct WriteCursor {
    /// Where the closure writes.
    start: *mut u8,
    /// In elements.
    step: usize,
    row_step: usize,
    /// From `start` to the end of the patch's last element, if the patch is dense.
    bytes: usize,
    /// The place in the storage, if `start` is a stage; or null.
    target: *mut u8,
}

impl<T, const KEEPS: bool> sealed::Sealed for WriteAccess<'_, T, KEEPS> {}

impl<T: Element, const KEEPS: bool> Access for WriteAccess<'_, T, KEEPS> {
    type Item<'a> = &'a mut T;
    type Cursor = WriteCursor;
    type Copied = T;
    const SAVED_BYTES: usize = if KEEPS { size_of::<T>() } else { 0 };

    fn save(&mut self, patch: &Patch<'_>, out: &mut Vec<u8>) {
        if KEEPS {
            assert!(self.strides.contains(patch.places));
            // SAFETY: the offset is one of the box, which lies in the storage, and `&mut self`
            // excludes any writer.
            let element = unsafe { &*self.start.add(self.strides.offset_of(patch.places)) };
            out.extend_from_slice(bytes_of(element));
        }
    }

    fn load(bytes: &mut &[u8]) -> T {
        if KEEPS { take(bytes) } else { T::zeroed() }
    }

    fn lend(copy: &mut T) -> &mut T {
        copy
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.strides.shape[..] == *shape
    }

    fn runs_on(&self, axis: usize) -> bool {
        self.strides.runs_on(axis)
    }

    fn is_dense(&self) -> bool {
        self.strides.step() == 1
    }

    fn staged_lines(&self) -> usize {
        if self.bypasses_cache {
            (self.longest_patch() * size_of::<T>()).div_ceil(CACHE_LINE)
        } else {
            0
        }
    }

    fn longest_patch(&self) -> usize {
        if self.bypasses_cache {
            (STAGED_BYTES / size_of::<T>().max(1)).clamp(FEWEST_STAGED, STAGED_LEN)
        } else {
            usize::MAX
        }
    }

    #[inline(always)]
    fn open(&self, patch: &Patch<'_>, staging: &mut Staging<'_>) -> WriteCursor {
        let row_step = self.strides.row_step();
        let mut cursor = WriteCursor {
            start: self
                .start
                .wrapping_add(self.strides.offset_of(patch.places))
                .cast(),
            step: self.strides.step(),
            row_step,
            bytes: ((patch.rows - 1) * row_step + patch.len) * size_of::<T>(),
            target: std::ptr::null_mut(),
        };
        if !KEEPS && self.bypasses_cache && patch.rows == 1 && cursor.bytes >= LONG_ROW_BYTES {
            cursor.target = cursor.start;
            cursor.start = staging.take(cursor.bytes).as_mut_ptr();
        }
        cursor
    }

    #[inline(always)]
    fn next_row(cursor: &mut WriteCursor) {
        cursor.start = cursor.start.wrapping_add(cursor.row_step * size_of::<T>());
    }

    #[inline(always)]
    fn for_each_output(cursor: &mut WriteCursor, visit: &mut impl FnMut(&mut *mut u8, usize)) {
        visit(&mut cursor.start, cursor.bytes);
    }

    #[inline(always)]
    unsafe fn item<'a, const DENSE: bool>(cursor: &WriteCursor, place: usize) -> Self::Item<'a> {
        let distance = if DENSE { place } else { place * cursor.step };
        // SAFETY: the element lies in the storage or in a stage, which is aligned for it and holds
        // initialised bytes. It is this thread's alone, and is lent once.
        let element = unsafe { &mut *cursor.start.cast::<T>().add(distance) };
        if !KEEPS {
            *element = T::zeroed();
        }
        element
    }

    #[inline(always)]
    unsafe fn close(cursor: &WriteCursor) {
        if !KEEPS && !cursor.target.is_null() {
            // SAFETY: the stage and the patch's one row both have this many bytes, and are this
            // thread's alone. The caller fences.
            unsafe {
                let staged = std::slice::from_raw_parts(cursor.start, cursor.bytes);
                copy_past_cache(
                    staged,
                    std::slice::from_raw_parts_mut(cursor.target, cursor.bytes),
                );
            }
        }
    }
}
