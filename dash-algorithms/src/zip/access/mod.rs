//! How the loop over elements reaches each kind of operand.
#![allow(unsafe_code, missing_debug_implementations)]

mod fields;
mod groups;
mod index;
mod read;
mod strides;
mod write;

use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use dart::{Call, Context, Result};
pub use fields::Fields;
pub(crate) use groups::for_tuples;
pub use index::IndexAccess;
pub use read::{ReadTaps, Reference, Single};
pub use write::WriteAccess;

use crate::layout::Layout;
use crate::local::simd::CACHE_LINE;
use crate::operand::Travel;
use crate::redistribute::rounds::RoundBatch;

/// The elements that one call of the inner loop works on: part of a row, or some whole rows of one
/// plane.
pub struct Patch<'a> {
    /// Those of the first element, one for each axis.
    pub(super) places: &'a [usize],
    pub(super) rows: usize,
    /// The elements in each row.
    pub(super) len: usize,
    /// The number of the first element in its batch.
    pub(super) slot: usize,
}

/// One output of a cursor. The inner loop may point it elsewhere.
pub struct DenseOutput<'a> {
    pub(super) start: &'a mut *mut u8,
    /// From the start of the patch to the end of its last element.
    pub(super) bytes: usize,
    /// The size of an element, if the output may bypass the cache.
    pub(super) replaced_size: Option<usize>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine([u8; CACHE_LINE]);

/// Deals out a thread's scratch memory to the operands of one patch.
pub struct Staging<'a>(pub(super) &'a mut [CacheLine]);

impl Staging<'_> {
    /// Room that starts on a cache line, and so is aligned for any cursor or item.
    #[inline]
    fn take(&mut self, bytes: usize) -> &mut [u8] {
        let lines = self.0.split_off_mut(..bytes.div_ceil(CACHE_LINE));
        bytemuck::cast_slice_mut(lines.expect("the operands have stated their needs"))
    }
}

/// The round of a zip whose inputs are to be brought to the owners of the layout `to`.
pub struct Fetch<'a> {
    pub(super) ctx: &'a Context,
    pub(super) call: &'a Call<'a>,
    pub(super) to: &'a dyn Layout,
    pub(super) batch: &'a RoundBatch,
}

mod sealed {
    pub trait Sealed {}
}

/// An operand, ready for the loop. A patch is opened, and then its items are taken.
pub trait Access: Sync + sealed::Sealed {
    /// What the closure gets.
    type Item<'a>;
    /// Where an open patch's current row is.
    type Cursor: Copy;
    /// A copy of what the closure would find at one position.
    type Copied;
    /// How many bytes [`save`](Self::save) writes.
    const SAVED_BYTES: usize;
    /// Whether [`bypasses_cache`](Self::bypasses_cache) can be true. It spares the others' closures
    /// the code for that.
    const MAY_BYPASS_CACHE: bool = false;

    /// Appends what the closure would find at the patch's first element, for another unit to
    /// [`load`](Self::load).
    fn save(&mut self, patch: &Patch<'_>, out: &mut Vec<u8>);

    /// Takes from the front of `bytes` what `save` wrote.
    fn load(bytes: &mut &[u8]) -> Self::Copied;

    /// The item through which the closure sees a copy.
    fn lend(copy: &mut Self::Copied) -> Self::Item<'_>;

    /// Adds the layouts of the inputs that have to travel.
    fn travels<'s>(&'s self, _all: &mut Vec<Travel<'s>>) {}

    /// Gets the batch's elements of those inputs. Collective if there are any.
    fn fetch(&mut self, _fetch: &Fetch<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether this unit has exactly these places.
    fn has_shape(&self, shape: &[usize]) -> bool;

    /// Whether a row may run on into the following rows, along the axes from `axis` on.
    fn runs_on(&self, axis: usize) -> bool;

    /// Whether the elements of a row follow each other at a distance that the compiler knows.
    fn is_dense(&self) -> bool;

    /// Whether some output is replaced, and is too large to stay in the cache.
    fn bypasses_cache(&self) -> bool {
        false
    }

    /// The [`Staging`] that a patch needs, in cache lines.
    fn staged_lines(&self) -> usize {
        0
    }

    /// The most elements that a patch may have.
    fn longest_patch(&self) -> usize {
        usize::MAX
    }

    /// The patch lies within the shape, or runs on where it may, and is no longer than
    /// [`longest_patch`](Self::longest_patch).
    fn open(&self, patch: &Patch<'_>, staging: &mut Staging<'_>) -> Self::Cursor;

    fn next_row(cursor: &mut Self::Cursor);

    /// Moves on along the row of a dense patch, whose places then count from there.
    fn skip(cursor: &mut Self::Cursor, places: usize);

    /// Shows `visit` each output of a dense patch.
    #[inline(always)]
    fn for_each_output(_cursor: &mut Self::Cursor, _visit: &mut impl FnMut(DenseOutput<'_>)) {}

    /// # Safety
    /// `cursor` is at a row of an open patch, which has more than `place` elements. No other thread
    /// has any of the patch's elements open, and its staging is still alive. Each item is taken
    /// once, and is gone before the next is taken. `DENSE` is set only if the access is dense.
    /// The cursor may have skipped places, and a replaced output may point to a stage with room for
    /// those that are taken.
    unsafe fn item<'a, const DENSE: bool>(cursor: &Self::Cursor, place: usize) -> Self::Item<'a>;
}

/// Calls `f` at the first places of the cursor's row, one for each entry of `results`.
///
/// # Safety
/// As for [`Access::item`], at each of these places.
#[inline(always)]
pub(super) unsafe fn each_place<A: Access, U, E, const DENSE: bool>(
    cursor: &A::Cursor,
    results: &mut [U],
    f: &impl Fn(A::Item<'_>) -> std::result::Result<U, E>,
) -> std::result::Result<(), E> {
    // An iterator over results of no size would hide the number of steps from the compiler.
    #[expect(clippy::needless_range_loop)]
    for place in 0..results.len() {
        // SAFETY: each place is taken once. `f` takes items of any lifetime, so it cannot keep one.
        results[place] = f(unsafe { A::item::<DENSE>(cursor, place) })?;
    }
    Ok(())
}

fn take<T: Pod>(bytes: &mut &[u8]) -> T {
    let taken = bytes.split_off(..size_of::<T>());
    pod_read_unaligned(taken.expect("a witness holds all operands"))
}
