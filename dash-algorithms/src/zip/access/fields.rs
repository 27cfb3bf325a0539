//! A number of operands that is known only at run time.
//!
//! A cursor is plain data of a fixed size, so the members' cursors, and the items that the closure
//! sees as a slice, lie in the patch's staging.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::bytes_of;
use dart::Result;

use super::{Access, Fetch, Patch, Staging, sealed, take};
use crate::local::simd::CACHE_LINE;
use crate::operand::Travel;

/// What the closure of a [`zip`](crate::algorithms::zip) gets for a `Vec` of operands: a slice of
/// what each gives. All methods are local.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let array = |id| dash::Array::<f64>::new(ctx.team(), id, 2);
///     let mut species = vec![array("a")?, array("b")?, array("c")?];
///     dash::fill(ctx, &mut species[0], 3.0)?;
///     dash::zip(ctx, Vec::from_iter(&mut species), |mut amounts| {
///         let mean = amounts.iter().map(|it| **it).sum::<f64>() / amounts.len() as f64;
///         for amount in amounts.iter_mut() {
///             **amount = mean;
///         }
///     })?;
///     assert_eq!(species[2].to_vec(ctx)?, [1.0, 1.0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct Fields<'a, I> {
    items: FieldItems<I>,
    /// Keeps it inside the closure.
    call: PhantomData<&'a ()>,
}

enum FieldItems<I> {
    /// In the staging of an open patch. Nothing else touches them until the closure has returned.
    Staged(*mut [I]),
    Owned(Vec<I>),
}

impl<I> Deref for Fields<'_, I> {
    type Target = [I];

    #[inline(always)]
    fn deref(&self) -> &[I] {
        match &self.items {
            // SAFETY: `item` has written them all, and they are this value's alone while it lives.
            FieldItems::Staged(items) => unsafe { &**items },
            FieldItems::Owned(items) => items,
        }
    }
}

impl<I> DerefMut for Fields<'_, I> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [I] {
        match &mut self.items {
            // SAFETY: as in `deref`.
            FieldItems::Staged(items) => unsafe { &mut **items },
            FieldItems::Owned(items) => items,
        }
    }
}

impl<I: fmt::Debug> fmt::Debug for Fields<'_, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

#[derive(Clone, Copy)]
pub struct FieldsCursor<C> {
    len: usize,
    /// The members' cursors at the current row. All copies of this cursor share them.
    members: *mut C,
    /// The places of that row that this copy has skipped.
    skipped: usize,
    items: *mut u8,
}

fn lines_for<T>(len: usize) -> usize {
    const { assert!(align_of::<T>() <= CACHE_LINE) };
    (len * size_of::<T>()).div_ceil(CACHE_LINE)
}

#[inline(always)]
fn room_for<T>(staging: &mut Staging<'_>, len: usize) -> *mut T {
    staging.take(len * size_of::<T>()).as_mut_ptr().cast()
}

impl<A> sealed::Sealed for Vec<A> {}

impl<A: Access> Access for Vec<A> {
    type Item<'a> = Fields<'a, A::Item<'a>>;
    type Cursor = FieldsCursor<A::Cursor>;
    type Copied = Vec<A::Copied>;
    /// The number of members. Their own bytes are counted by the roster.
    const SAVED_BYTES: usize = size_of::<usize>();

    fn save(&mut self, patch: &Patch<'_>, out: &mut Vec<u8>) {
        out.extend_from_slice(bytes_of(&self.len()));
        for access in self {
            access.save(patch, out);
        }
    }

    fn load(bytes: &mut &[u8]) -> Self::Copied {
        let len: usize = take(bytes);
        (0..len).map(|_| A::load(bytes)).collect()
    }

    fn lend(copy: &mut Self::Copied) -> Self::Item<'_> {
        Fields {
            items: FieldItems::Owned(copy.iter_mut().map(A::lend).collect()),
            call: PhantomData,
        }
    }

    fn travels<'s>(&'s self, all: &mut Vec<Travel<'s>>) {
        for access in self {
            access.travels(all);
        }
    }

    fn fetch(&mut self, fetch: &Fetch<'_>) -> Result<()> {
        self.iter_mut().try_for_each(|access| access.fetch(fetch))
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.iter().all(|access| access.has_shape(shape))
    }

    fn runs_on(&self, axis: usize) -> bool {
        self.iter().all(|access| access.runs_on(axis))
    }

    fn is_dense(&self) -> bool {
        self.iter().all(A::is_dense)
    }

    fn staged_lines(&self) -> usize {
        let own = lines_for::<A::Cursor>(self.len()) + lines_for::<A::Item<'_>>(self.len());
        own + self.iter().map(A::staged_lines).sum::<usize>()
    }

    fn longest_patch(&self) -> usize {
        self.iter()
            .map(A::longest_patch)
            .fold(usize::MAX, usize::min)
    }

    fn open(&self, patch: &Patch<'_>, staging: &mut Staging<'_>) -> Self::Cursor {
        let len = self.len();
        let cursor = FieldsCursor::<A::Cursor> {
            len,
            members: room_for(staging, len),
            skipped: 0,
            items: room_for::<A::Item<'_>>(staging, len).cast(),
        };
        for (number, access) in self.iter().enumerate() {
            let member = access.open(patch, staging);
            // SAFETY: the room is aligned, and holds `len` cursors.
            unsafe { cursor.members.add(number).write(member) };
        }
        cursor
    }

    #[inline(always)]
    fn next_row(cursor: &mut Self::Cursor) {
        for number in 0..cursor.len {
            // SAFETY: `open` has written the cursors, and only the loop over an open patch moves on.
            A::next_row(unsafe { &mut *cursor.members.add(number) });
        }
    }

    #[inline(always)]
    fn skip(cursor: &mut Self::Cursor, places: usize) {
        cursor.skipped += places;
    }

    #[inline(always)]
    unsafe fn item<'a, const DENSE: bool>(cursor: &Self::Cursor, place: usize) -> Self::Item<'a> {
        let items = cursor.items.cast::<A::Item<'a>>();
        for number in 0..cursor.len {
            // SAFETY: what the caller guarantees holds for each member. The room holds `len` items,
            // and those of the last place went with the closure's call.
            unsafe {
                let item = A::item::<DENSE>(&*cursor.members.add(number), cursor.skipped + place);
                items.add(number).write(item);
            }
        }
        Fields {
            items: FieldItems::Staged(std::ptr::slice_from_raw_parts_mut(items, cursor.len)),
            call: PhantomData,
        }
    }
}
