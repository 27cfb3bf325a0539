//! How a zip's loop reaches each kind of operand.
#![allow(unsafe_code, missing_debug_implementations)]

use std::array::from_fn;
use std::marker::PhantomData;

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::geometry::Geometry;
use crate::local::overwrite::{copy_past_cache, is_uncached};
use crate::local::simd::prefetch_all;
use crate::range::{Element, GlobalIndex};

/// The most elements in a block. A dozen operands' blocks then fit the first-level cache.
pub(super) const BLOCK: usize = 128;

/// The `len` elements along `axis` from `places` on.
pub struct Block<'a> {
    pub(super) places: &'a [usize],
    pub(super) axis: usize,
    pub(super) len: usize,
}

mod sealed {
    pub trait Sealed {}
}

/// An operand, ready for the loop. A block is opened, its items are taken, and it is closed.
pub trait Access: Sync + sealed::Sealed {
    /// What the closure gets.
    type Item<'a>;
    /// Where an open block's inputs are.
    type Cursor;
    /// Holds an open block's outputs. It need not be initialised.
    type Buffer;
    /// A copy of what the closure would find at one position.
    type Copied;
    /// How many bytes [`save`](Self::save) writes.
    const SAVED_BYTES: usize;

    /// Appends what the closure would find at `places`, for another unit to [`load`](Self::load).
    fn save(&mut self, places: &[usize], out: &mut Vec<u8>);

    /// Takes from the front of `bytes` what `save` wrote.
    fn load(bytes: &mut &[u8]) -> Self::Copied;

    /// The item through which the closure sees a copy.
    fn lend(copy: &mut Self::Copied) -> Self::Item<'_>;

    /// Whether this unit has exactly these places.
    fn has_shape(&self, shape: &[usize]) -> bool;

    /// Whether a block along the last axis may run on into the following rows, along the axes from
    /// `axis` on.
    fn runs_on(&self, axis: usize) -> bool;

    /// # Safety
    /// The block lies within the shape, or runs on where it may, and has at most [`BLOCK`]
    /// elements. Nobody else has any of them open, and `buffer` is this block's alone.
    unsafe fn open(&self, block: &Block<'_>, buffer: *mut Self::Buffer) -> Self::Cursor;

    /// # Safety
    /// `cursor` and `buffer` are an open block's, which has more than `place` elements. Each item
    /// is taken once, and is gone before the block is closed.
    unsafe fn item<'a>(
        cursor: &Self::Cursor,
        buffer: *mut Self::Buffer,
        place: usize,
    ) -> Self::Item<'a>;

    /// # Safety
    /// The block is open, with this buffer, and every one of its items has been taken, which
    /// initialises the buffer. The thread drops a `Fence` before others may access the elements.
    #[inline(always)]
    unsafe fn close(&self, _block: &Block<'_>, _buffer: *mut Self::Buffer) {}
}

fn take<T: Pod>(bytes: &mut &[u8]) -> T {
    pod_read_unaligned(
        bytes
            .split_off(..size_of::<T>())
            .expect("a witness holds all operands"),
    )
}

/// A box of some storage, in which no two places share an element.
struct Strides {
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Strides {
    /// # Panics
    /// Unless the box, moved by each of `shifts`, lies within `len` elements.
    fn new(geometry: &Geometry, len: usize, shifts: &[isize]) -> Self {
        let (offset, shape) = (geometry.local.offset, geometry.local_shape());
        let strides = Vec::from_iter(
            geometry
                .walked
                .iter()
                .map(|&axis| geometry.local.axes[axis].stride),
        );
        let reach = shape
            .iter()
            .zip(&strides)
            .rev()
            .try_fold(0usize, |reach, (&len, &stride)| {
                reach
                    .checked_add(len.checked_sub(1)?.checked_mul(stride)?)
                    .filter(|_| len == 1 || stride > reach)
            });
        let fits =
            |&shift: &isize| Some(offset.checked_add_signed(shift)?.checked_add(reach?)? < len);
        assert!(
            shape.is_empty() || shifts.iter().all(|shift| fits(shift) == Some(true)),
            "a layout exceeds its storage"
        );
        Self {
            offset,
            shape,
            strides,
        }
    }

    fn runs_on(&self, axis: usize) -> bool {
        (axis + 1..self.shape.len())
            .all(|axis| self.strides[axis - 1] == self.strides[axis] * self.shape[axis])
    }

    /// # Panics
    /// Unless `places` lie in the box.
    fn offset_of(&self, places: &[usize]) -> usize {
        let is_inside = places
            .iter()
            .zip(&self.shape)
            .all(|(place, len)| place < len);
        assert!(
            is_inside && !places.is_empty() && places.len() == self.shape.len(),
            "a place lies outside its box"
        );
        self.locate(&Block {
            places,
            axis: 0,
            len: 1,
        })
        .0
    }

    /// The offset of the block's first element, and how far apart the others are.
    #[inline(always)]
    fn locate(&self, block: &Block<'_>) -> (usize, usize) {
        // This runs for each operand of each block, so the usual ranks get no loop.
        let steps = match (block.places, &self.strides[..]) {
            ([i], [a]) => i * a,
            ([i, j], [a, b]) => i * a + j * b,
            ([i, j, k], [a, b, c]) => i * a + j * b + k * c,
            (places, strides) => places
                .iter()
                .zip(strides)
                .map(|(place, stride)| place * stride)
                .sum(),
        };
        (self.offset + steps, self.strides[block.axis])
    }
}

/// Reads the elements at `K` distances from each position.
pub struct ReadShifted<'a, T, const K: usize> {
    storage: &'a [T],
    strides: Strides,
    shifts: [isize; K],
}

impl<'a, T, const K: usize> ReadShifted<'a, T, K> {
    /// Local. `shifts` count elements of the storage.
    pub fn new(storage: &'a [T], geometry: &Geometry, shifts: [isize; K]) -> Self {
        Self {
            storage,
            strides: Strides::new(geometry, storage.len(), &shifts),
            shifts,
        }
    }
}

impl<T, const K: usize> sealed::Sealed for ReadShifted<'_, T, K> {}

impl<T: Element, const K: usize> Access for ReadShifted<'_, T, K> {
    type Item<'a> = [T; K];
    type Cursor = ([*const T; K], usize);
    type Buffer = ();
    type Copied = [T; K];
    const SAVED_BYTES: usize = K * size_of::<T>();

    fn save(&mut self, places: &[usize], out: &mut Vec<u8>) {
        let offset = self.strides.offset_of(places);
        for shift in self.shifts {
            out.extend_from_slice(bytes_of(&self.storage[offset.wrapping_add_signed(shift)]));
        }
    }

    fn load(bytes: &mut &[u8]) -> [T; K] {
        from_fn(|_| take(bytes))
    }

    fn lend(copy: &mut [T; K]) -> [T; K] {
        *copy
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.strides.shape == shape
    }

    fn runs_on(&self, axis: usize) -> bool {
        self.strides.runs_on(axis)
    }

    #[inline(always)]
    unsafe fn open(&self, block: &Block<'_>, _: *mut ()) -> Self::Cursor {
        let (offset, stride) = self.strides.locate(block);
        // A loop, as the compiler does not inline `from_fn` here.
        let mut starts = [self.storage.as_ptr().wrapping_add(offset); K];
        for (start, &shift) in starts.iter_mut().zip(&self.shifts) {
            *start = start.wrapping_offset(shift);
        }
        (starts, stride)
    }

    #[inline(always)]
    unsafe fn item<'a>(
        (starts, stride): &Self::Cursor,
        _: *mut (),
        place: usize,
    ) -> Self::Item<'a> {
        let mut values = [T::zeroed(); K];
        for k in 0..K {
            // SAFETY: the place is in the box, which lies in the storage with every shift.
            values[k] = unsafe { *starts[k].add(place * stride) };
        }
        values
    }
}

/// Reads the element at each position.
pub struct Read<'a, T>(ReadShifted<'a, T, 1>);

impl<'a, T> Read<'a, T> {
    pub(super) fn new(storage: &'a [T], geometry: &Geometry) -> Self {
        Self(ReadShifted::new(storage, geometry, [0]))
    }
}

impl<T> sealed::Sealed for Read<'_, T> {}

impl<T: Element> Access for Read<'_, T> {
    type Item<'a> = T;
    type Cursor = ([*const T; 1], usize);
    type Buffer = ();
    type Copied = T;
    const SAVED_BYTES: usize = size_of::<T>();

    fn save(&mut self, places: &[usize], out: &mut Vec<u8>) {
        self.0.save(places, out);
    }

    fn load(bytes: &mut &[u8]) -> T {
        take(bytes)
    }

    fn lend(copy: &mut T) -> T {
        *copy
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.0.has_shape(shape)
    }

    fn runs_on(&self, axis: usize) -> bool {
        self.0.runs_on(axis)
    }

    #[inline(always)]
    unsafe fn open(&self, block: &Block<'_>, buffer: *mut ()) -> Self::Cursor {
        // SAFETY: this only forwards to the inner `ReadShifted`, whose `open` has the same
        // contract.
        unsafe { self.0.open(block, buffer) }
    }

    #[inline(always)]
    unsafe fn item<'a>(cursor: &Self::Cursor, buffer: *mut (), place: usize) -> Self::Item<'a> {
        // SAFETY: the caller guarantees that `place` lies in an open block, whose cursor the inner
        // `open` made.
        unsafe { ReadShifted::item(cursor, buffer, place)[0] }
    }
}

/// Writes the element at each position. Unless it `KEEPS` the old value, the closure starts from
/// zero.
pub struct Write<'a, T, const KEEPS: bool> {
    start: *mut T,
    strides: Strides,
    bypasses_cache: bool,
    storage: PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut [T]`, of which threads open disjoint blocks.
unsafe impl<T: Send, const KEEPS: bool> Sync for Write<'_, T, KEEPS> {}

impl<'a, T, const KEEPS: bool> Write<'a, T, KEEPS> {
    pub(super) fn new(storage: &'a mut [T], geometry: &Geometry) -> Self {
        let strides = Strides::new(geometry, storage.len(), &[0]);
        let bypasses_cache = !KEEPS && is_uncached::<T>(strides.shape.iter().product());
        Self {
            start: storage.as_mut_ptr(),
            strides,
            bypasses_cache,
            storage: PhantomData,
        }
    }
}

impl<T, const KEEPS: bool> sealed::Sealed for Write<'_, T, KEEPS> {}

impl<T: Element, const KEEPS: bool> Access for Write<'_, T, KEEPS> {
    type Item<'a> = &'a mut T;
    type Cursor = ();
    type Buffer = [T; BLOCK];
    type Copied = T;
    const SAVED_BYTES: usize = if KEEPS { size_of::<T>() } else { 0 };

    fn save(&mut self, places: &[usize], out: &mut Vec<u8>) {
        if KEEPS {
            // SAFETY: the offset is one of the box, which lies in the storage, and `&mut self`
            // excludes any writer.
            out.extend_from_slice(bytes_of(unsafe {
                &*self.start.add(self.strides.offset_of(places))
            }));
        }
    }

    fn load(bytes: &mut &[u8]) -> T {
        if KEEPS { take(bytes) } else { T::zeroed() }
    }

    fn lend(copy: &mut T) -> &mut T {
        copy
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.strides.shape == shape
    }

    fn runs_on(&self, axis: usize) -> bool {
        self.strides.runs_on(axis)
    }

    #[inline(always)]
    unsafe fn open(&self, block: &Block<'_>, buffer: *mut Self::Buffer) {
        let ((offset, stride), buffer) = (self.strides.locate(block), buffer.cast::<T>());
        // SAFETY: the block lies in the storage and fits the buffer, and both are the caller's
        // alone.
        unsafe {
            match stride {
                // The lines then arrive while the closure computes, and `close` does not wait for
                // them.
                1 if !KEEPS && !self.bypasses_cache => {
                    prefetch_all(self.start.add(offset), block.len)
                }
                _ if !KEEPS => (),
                1 => buffer.copy_from_nonoverlapping(self.start.add(offset), block.len),
                _ => (0..block.len).for_each(|place| {
                    buffer
                        .add(place)
                        .write(*self.start.add(offset + place * stride))
                }),
            }
        }
    }

    #[inline(always)]
    unsafe fn item<'a>((): &(), buffer: *mut Self::Buffer, place: usize) -> Self::Item<'a> {
        // SAFETY: the element is in the buffer, is lent once, and is initialised by `open` or here.
        unsafe {
            let element = buffer.cast::<T>().add(place);
            if !KEEPS {
                element.write(T::zeroed());
            }
            &mut *element
        }
    }

    #[inline(always)]
    unsafe fn close(&self, block: &Block<'_>, buffer: *mut Self::Buffer) {
        let (offset, stride) = self.strides.locate(block);
        // SAFETY: the block is open, so it lies in the storage and is the caller's alone. Taking
        // the items has initialised the buffer, and the caller fences.
        unsafe {
            let (values, start) = (
                std::slice::from_raw_parts(buffer.cast::<T>(), block.len),
                self.start.add(offset),
            );
            match stride {
                1 if self.bypasses_cache => copy_past_cache(values, start),
                1 => start.copy_from_nonoverlapping(values.as_ptr(), values.len()),
                _ => values
                    .iter()
                    .enumerate()
                    .for_each(|(place, &value)| start.add(place * stride).write(value)),
            }
        }
    }
}

/// Gives each position's index.
pub struct IndexAccess<I>(Geometry, PhantomData<I>);

impl<I> IndexAccess<I> {
    pub(super) fn new(geometry: Geometry) -> Self {
        Self(geometry, PhantomData)
    }
}

impl<I: GlobalIndex> IndexAccess<I> {
    #[inline(always)]
    fn index_at(&self, places: &[usize]) -> I {
        let Geometry { local, walked, .. } = &self.0;
        let mut index = [I::zeroed()];
        let numbers: &mut [usize] = cast_slice_mut(&mut index);
        numbers
            .iter_mut()
            .zip(&local.axes)
            .for_each(|(number, axis)| *number = axis.first);
        walked
            .iter()
            .zip(places)
            .for_each(|(&axis, &place)| numbers[axis] = local.axes[axis].index(place));
        index[0]
    }
}

impl<I> sealed::Sealed for IndexAccess<I> {}

impl<I: GlobalIndex> Access for IndexAccess<I> {
    type Item<'a> = I;
    /// The first index, and which of its numbers changes.
    type Cursor = (I, usize);
    /// That number, for each place.
    type Buffer = [usize; BLOCK];
    type Copied = I;
    const SAVED_BYTES: usize = size_of::<I>();

    fn save(&mut self, places: &[usize], out: &mut Vec<u8>) {
        out.extend_from_slice(bytes_of(&self.index_at(places)));
    }

    fn load(bytes: &mut &[u8]) -> I {
        take(bytes)
    }

    fn lend(copy: &mut I) -> I {
        *copy
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.0.local_shape() == shape
    }

    fn runs_on(&self, _: usize) -> bool {
        false
    }

    #[inline(always)]
    unsafe fn open(&self, block: &Block<'_>, buffer: *mut Self::Buffer) -> Self::Cursor {
        let Geometry { local, walked, .. } = &self.0;
        let first = [self.index_at(block.places)];
        let numbers: &[usize] = cast_slice(&first);
        let (axis, along) = (walked[block.axis], local.axes[walked[block.axis]]);
        // SAFETY: the block fits the buffer, which is the caller's alone.
        let write = |(place, index)| unsafe { buffer.cast::<usize>().add(place).write(index) };
        match along.gap {
            0 => (0..block.len)
                .map(|place| (place, numbers[axis] + place * along.step))
                .for_each(write),
            _ => (0..block.len)
                .zip(along.indices(block.places[block.axis]))
                .for_each(write),
        }
        (first[0], axis)
    }

    #[inline(always)]
    unsafe fn item<'a>(
        &(first, axis): &Self::Cursor,
        buffer: *mut Self::Buffer,
        place: usize,
    ) -> Self::Item<'a> {
        // SAFETY: `open` has written this place.
        first.with(axis, unsafe { buffer.cast::<usize>().add(place).read() })
    }
}

impl<A, const K: usize> sealed::Sealed for [A; K] {}

impl<A: Access, const K: usize> Access for [A; K] {
    type Item<'a> = [A::Item<'a>; K];
    type Cursor = [A::Cursor; K];
    type Buffer = [A::Buffer; K];
    type Copied = [A::Copied; K];
    const SAVED_BYTES: usize = K * A::SAVED_BYTES;

    fn save(&mut self, places: &[usize], out: &mut Vec<u8>) {
        for access in self {
            access.save(places, out);
        }
    }

    fn load(bytes: &mut &[u8]) -> Self::Copied {
        from_fn(|_| A::load(bytes))
    }

    fn lend(copy: &mut Self::Copied) -> Self::Item<'_> {
        copy.each_mut().map(A::lend)
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.iter().all(|access| access.has_shape(shape))
    }

    fn runs_on(&self, axis: usize) -> bool {
        self.iter().all(|access| access.runs_on(axis))
    }

    #[inline(always)]
    unsafe fn open(&self, block: &Block<'_>, buffer: *mut Self::Buffer) -> Self::Cursor {
        // SAFETY: the block is valid for every operand, and each gets its own element of the
        // caller's buffer.
        from_fn(|k| unsafe { self[k].open(block, buffer.cast::<A::Buffer>().add(k)) })
    }

    #[inline(always)]
    unsafe fn item<'a>(
        cursor: &Self::Cursor,
        buffer: *mut Self::Buffer,
        place: usize,
    ) -> Self::Item<'a> {
        // SAFETY: operand `k` gets the cursor and buffer of its own open block, and its item is
        // taken once.
        from_fn(
            #[inline(always)]
            |k| unsafe { A::item(&cursor[k], buffer.cast::<A::Buffer>().add(k), place) },
        )
    }

    #[inline(always)]
    unsafe fn close(&self, block: &Block<'_>, buffer: *mut Self::Buffer) {
        // SAFETY: each operand's block is open with this element of the buffer, and its items have
        // been taken.
        (0..K).for_each(|k| unsafe { self[k].close(block, buffer.cast::<A::Buffer>().add(k)) });
    }
}

macro_rules! tuple_access {
    ($($access:ident $place:tt)+) => {
        impl<$($access),+> sealed::Sealed for ($($access,)+) {}

        impl<$($access: Access),+> Access for ($($access,)+) {
            type Item<'a> = ($($access::Item<'a>,)+);
            type Cursor = ($($access::Cursor,)+);
            type Buffer = ($($access::Buffer,)+);
            type Copied = ($($access::Copied,)+);
            const SAVED_BYTES: usize = 0 $(+ $access::SAVED_BYTES)+;

            fn save(&mut self, places: &[usize], out: &mut Vec<u8>) {
                $(self.$place.save(places, out);)+
            }

            fn load(bytes: &mut &[u8]) -> Self::Copied {
                ($($access::load(bytes),)+)
            }

            fn lend(copy: &mut Self::Copied) -> Self::Item<'_> {
                ($($access::lend(&mut copy.$place),)+)
            }

            fn has_shape(&self, shape: &[usize]) -> bool {
                $(self.$place.has_shape(shape))&&+
            }

            fn runs_on(&self, axis: usize) -> bool {
                $(self.$place.runs_on(axis))&&+
            }

            #[inline(always)]
            unsafe fn open(&self, block: &Block<'_>, buffer: *mut Self::Buffer) -> Self::Cursor {
                // SAFETY: the block is valid for every operand, and each gets its own field of the
                // caller's buffer.
                unsafe { ($(self.$place.open(block, &raw mut (*buffer).$place),)+) }
            }

            #[inline(always)]
            unsafe fn item<'a>(cursor: &Self::Cursor, buffer: *mut Self::Buffer, place: usize) -> Self::Item<'a> {
                // SAFETY: each operand gets the cursor and buffer of its own open block, and its
                // item is taken once.
                unsafe { ($($access::item(&cursor.$place, &raw mut (*buffer).$place, place),)+) }
            }

            #[inline(always)]
            unsafe fn close(&self, block: &Block<'_>, buffer: *mut Self::Buffer) {
                // SAFETY: each operand's block is open with this field of the buffer, and its items
                // have been taken.
                unsafe { $(self.$place.close(block, &raw mut (*buffer).$place);)+ }
            }
        }
    };
}

/// Calls a macro with the types and places of each tuple of 1 to 12.
macro_rules! for_tuples {
    ($callback:ident) => {
        $crate::zip::access::for_tuples!($callback [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
    };
    ($callback:ident [$($done:tt)*]) => {};
    ($callback:ident [$($done:tt)*] $name:ident $place:tt $($rest:tt)*) => {
        $callback!($($done)* $name $place);
        $crate::zip::access::for_tuples!($callback [$($done)* $name $place] $($rest)*);
    };
}

pub(crate) use for_tuples;

for_tuples!(tuple_access);
