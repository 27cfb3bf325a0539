//! Outputs. The closure writes them in place, unless they bypass the cache.

use std::marker::PhantomData;

use bytemuck::bytes_of;

use super::strides::Strides;
use super::{Access, DenseOutput, Patch, Staging, sealed, take};
use crate::local::simd::CACHE_LINE;
use crate::local::uncached::is_uncached;
use crate::local_box::StridedBox;
use crate::range::Element;

/// Writes the element at each position. Unless it `KEEPS` the old value, the closure starts from
/// zero.
pub struct WriteAccess<'a, T, const KEEPS: bool> {
    start: *mut T,
    strides: Strides,
    storage: PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut [T]`, of which threads open disjoint patches.
unsafe impl<T: Send, const KEEPS: bool> Sync for WriteAccess<'_, T, KEEPS> {}

impl<'a, T, const KEEPS: bool> WriteAccess<'a, T, KEEPS> {
    /// Writes a box of `storage`. Local.
    pub fn of_box(storage: &'a mut [T], local: impl Into<StridedBox>) -> Self {
        Self {
            strides: Strides::new(local.into(), storage.len(), &[0]),
            start: storage.as_mut_ptr(),
            storage: PhantomData,
        }
    }
}

#[derive(Clone, Copy)]
pub struct WriteCursor {
    start: *mut u8,
    /// In elements.
    step: usize,
    row_step: usize,
    /// From `start` to the end of the patch's last element, if the patch is dense.
    bytes: usize,
}

impl<T, const KEEPS: bool> sealed::Sealed for WriteAccess<'_, T, KEEPS> {}

impl<T: Element, const KEEPS: bool> Access for WriteAccess<'_, T, KEEPS> {
    type Item<'a> = &'a mut T;
    type Cursor = WriteCursor;
    type Copied = T;
    const SAVED_BYTES: usize = if KEEPS { size_of::<T>() } else { 0 };
    const MAY_BYPASS_CACHE: bool = !KEEPS && size_of::<T>() > 0 && size_of::<T>() <= CACHE_LINE;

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

    fn bypasses_cache(&self) -> bool {
        Self::MAY_BYPASS_CACHE && is_uncached::<T>(self.strides.shape.iter().product())
    }

    #[inline(always)]
    fn open(&self, patch: &Patch<'_>, _: &mut Staging<'_>) -> WriteCursor {
        let offset = self.strides.offset_of(patch.places);
        let row_step = self.strides.row_step();
        WriteCursor {
            start: self.start.wrapping_add(offset).cast(),
            step: self.strides.step(),
            row_step,
            bytes: ((patch.rows - 1) * row_step + patch.len) * size_of::<T>(),
        }
    }

    #[inline(always)]
    fn next_row(cursor: &mut WriteCursor) {
        cursor.start = cursor.start.wrapping_add(cursor.row_step * size_of::<T>());
    }

    #[inline(always)]
    fn skip(cursor: &mut WriteCursor, places: usize) {
        cursor.start = cursor.start.wrapping_add(places * size_of::<T>());
    }

    #[inline(always)]
    fn for_each_output(cursor: &mut WriteCursor, visit: &mut impl FnMut(DenseOutput<'_>)) {
        visit(DenseOutput {
            start: &mut cursor.start,
            bytes: cursor.bytes,
            replaced_size: Self::MAY_BYPASS_CACHE.then_some(size_of::<T>()),
        });
    }

    #[inline(always)]
    unsafe fn item<'a, const DENSE: bool>(cursor: &WriteCursor, place: usize) -> Self::Item<'a> {
        let distance = if DENSE { place } else { place * cursor.step };
        // SAFETY: the element lies in the storage, or in a stage that is aligned for it. Only one
        // that is not kept can be in a stage, and it is initialised here. It is this thread's alone,
        // and is lent once.
        unsafe {
            let element = cursor.start.cast::<T>().add(distance);
            if !KEEPS {
                element.write(T::zeroed());
            }
            &mut *element
        }
    }
}
