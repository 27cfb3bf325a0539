//! Inputs: the elements at some distances from each position, from this unit's storage or fetched
//! from other units'.

use std::array::from_fn;
use std::marker::PhantomData;

use bytemuck::bytes_of;
use dart::Result;

use super::strides::Strides;
use super::{Access, Fetch, Patch, Staging, sealed, take};
use crate::layout::Layout;
use crate::local_box::StridedBox;
use crate::operand::Travel;
use crate::range::Element;
use crate::redistribute::by_position::{Addressing, Mover};

/// The form in which the closure gets the elements at `K` taps.
pub trait Form<T: Element, const K: usize>: Sync {
    type Item<'a>;

    fn present<'a>(tap: impl Fn(usize) -> &'a T) -> Self::Item<'a>;
}

/// An array of the values.
pub struct Values;

impl<T: Element, const K: usize> Form<T, K> for Values {
    type Item<'a> = [T; K];

    #[inline(always)]
    fn present<'a>(tap: impl Fn(usize) -> &'a T) -> [T; K] {
        // A loop, as the compiler does not inline `from_fn` here.
        let mut values = [T::zeroed(); K];
        for (k, value) in values.iter_mut().enumerate() {
            *value = *tap(k);
        }
        values
    }
}

/// The one value.
pub struct Single;

impl<T: Element> Form<T, 1> for Single {
    type Item<'a> = T;

    #[inline(always)]
    fn present<'a>(tap: impl Fn(usize) -> &'a T) -> T {
        *tap(0)
    }
}

/// A reference to the one value, which may be too large for the stack.
pub struct Reference;

impl<T: Element> Form<T, 1> for Reference {
    type Item<'a> = &'a T;

    #[inline(always)]
    fn present<'a>(tap: impl Fn(usize) -> &'a T) -> &'a T {
        tap(0)
    }
}

/// Reads the elements at `K` distances from each position.
pub struct ReadTaps<'a, T, const K: usize, F = Values> {
    storage: &'a [T],
    /// In elements of the storage.
    shifts: [isize; K],
    source: InputSource<T>,
    form: PhantomData<F>,
}

enum InputSource<T> {
    Here(Strides),
    Elsewhere(Box<Traveller<T>>),
}

/// An input whose owners are not those who do the work.
struct Traveller<T> {
    layout: Box<dyn Layout + Send>,
    mover: Option<Mover<T>>,
    /// For each tap, the elements of the current batch.
    fetched: Vec<Vec<T>>,
}

impl<'a, T: Element, const K: usize, F> ReadTaps<'a, T, K, F> {
    /// Reads a box of `storage`. Local.
    pub fn of_box(storage: &'a [T], local: impl Into<StridedBox>, shifts: [isize; K]) -> Self {
        let strides = Strides::new(local.into(), storage.len(), &shifts);
        Self {
            storage,
            shifts,
            source: InputSource::Here(strides),
            form: PhantomData,
        }
    }

    /// Reads a range. `home` is the layout whose owners do the work, if some input has another.
    /// Local.
    pub fn new(
        storage: &'a [T],
        layout: &dyn Layout,
        shifts: [isize; K],
        home: Option<&dyn Layout>,
    ) -> Self {
        if home.is_none_or(|home| layout.has_owners_of(home)) {
            return Self::of_box(storage, layout.walked_strides(), shifts);
        }
        let traveller = Traveller {
            layout: layout.boxed(),
            mover: None,
            fetched: vec![Vec::new(); K],
        };
        Self {
            storage,
            shifts,
            source: InputSource::Elsewhere(traveller.into()),
            form: PhantomData,
        }
    }

    fn strides(&self) -> Option<&Strides> {
        match &self.source {
            InputSource::Here(strides) => Some(strides),
            InputSource::Elsewhere(_) => None,
        }
    }
}

pub struct ReadCursor<T, const K: usize> {
    starts: [*const T; K],
    step: usize,
    row_step: usize,
}

impl<T, const K: usize> Clone for ReadCursor<T, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const K: usize> Copy for ReadCursor<T, K> {}

impl<T, const K: usize, F> sealed::Sealed for ReadTaps<'_, T, K, F> {}

impl<T: Element, const K: usize, F: Form<T, K>> Access for ReadTaps<'_, T, K, F> {
    type Item<'a> = F::Item<'a>;
    type Cursor = ReadCursor<T, K>;
    type Copied = [T; K];
    const SAVED_BYTES: usize = K * size_of::<T>();

    fn save(&mut self, patch: &Patch<'_>, out: &mut Vec<u8>) {
        for (k, &shift) in self.shifts.iter().enumerate() {
            let element = match &self.source {
                InputSource::Here(strides) => {
                    &self.storage[strides.offset_of(patch.places).wrapping_add_signed(shift)]
                }
                InputSource::Elsewhere(traveller) => &traveller.fetched[k][patch.slot],
            };
            out.extend_from_slice(bytes_of(element));
        }
    }

    fn load(bytes: &mut &[u8]) -> [T; K] {
        from_fn(|_| take(bytes))
    }

    fn lend(copy: &mut [T; K]) -> F::Item<'_> {
        let copy = &*copy;
        F::present(|k| &copy[k])
    }

    fn travels<'s>(&'s self, all: &mut Vec<Travel<'s>>) {
        if let InputSource::Elsewhere(traveller) = &self.source {
            all.push(Some((&*traveller.layout, K * size_of::<T>())));
        }
    }

    fn fetch(
        &mut self,
        &Fetch {
            ctx,
            call,
            to,
            batch,
        }: &Fetch<'_>,
    ) -> Result<()> {
        let (InputSource::Elsewhere(traveller), Some(round)) = (&mut self.source, batch.round)
        else {
            return Ok(());
        };
        let Traveller {
            layout,
            mover,
            fetched,
        } = &mut **traveller;
        let mover =
            mover.get_or_insert_with(|| Mover::new(ctx, Addressing::Offsets(0), Addressing::Slots));
        for (fetched, &shift) in fetched.iter_mut().zip(&self.shifts) {
            fetched.resize_with(batch.len(), T::zeroed);
            mover.read_with(Addressing::Offsets(shift));
            mover.run(ctx, call, round, (&**layout, self.storage), (to, fetched))?;
        }
        Ok(())
    }

    fn has_shape(&self, shape: &[usize]) -> bool {
        self.strides()
            .is_none_or(|strides| strides.shape[..] == *shape)
    }

    fn runs_on(&self, axis: usize) -> bool {
        self.strides().is_none_or(|strides| strides.runs_on(axis))
    }

    fn is_dense(&self) -> bool {
        self.strides().is_none_or(|strides| strides.step() == 1)
    }

    #[inline(always)]
    fn open(&self, patch: &Patch<'_>, _: &mut Staging<'_>) -> Self::Cursor {
        let mut starts = [self.storage.as_ptr(); K];
        match &self.source {
            InputSource::Here(strides) => {
                let offset = strides.offset_of(patch.places);
                for (start, &shift) in starts.iter_mut().zip(&self.shifts) {
                    *start = start.wrapping_add(offset).wrapping_offset(shift);
                }
                ReadCursor {
                    starts,
                    step: strides.step(),
                    row_step: strides.row_step(),
                }
            }
            InputSource::Elsewhere(traveller) => {
                for (start, fetched) in starts.iter_mut().zip(&traveller.fetched) {
                    *start = fetched[patch.slot..][..patch.rows * patch.len].as_ptr();
                }
                ReadCursor {
                    starts,
                    step: 1,
                    row_step: patch.len,
                }
            }
        }
    }

    #[inline(always)]
    fn next_row(cursor: &mut Self::Cursor) {
        for start in &mut cursor.starts {
            *start = start.wrapping_add(cursor.row_step);
        }
    }

    #[inline(always)]
    fn skip(cursor: &mut Self::Cursor, places: usize) {
        for start in &mut cursor.starts {
            *start = start.wrapping_add(places);
        }
    }

    #[inline(always)]
    unsafe fn item<'a, const DENSE: bool>(cursor: &Self::Cursor, place: usize) -> F::Item<'a> {
        let distance = if DENSE { place } else { place * cursor.step };
        F::present(
            #[inline(always)]
            // SAFETY: the place is in the patch. That lies in the storage with every shift, or in
            // what has been fetched, and nobody writes to either.
            |k| unsafe { &*cursor.starts[k].add(distance) },
        )
    }
}
