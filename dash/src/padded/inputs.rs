//! The arrays that a sweep by colour reads beside the one that it updates.

use std::array::from_fn;

use dash_algorithms::{Descriptor, Element, GlobalRange};

use super::Padded;
use crate::pattern::{Pattern, flatten};
use crate::{Coordinates, NArray};

/// What [`Padded::sweep`] reads at each point, beside the taps. The trait is sealed.
///
/// | Input | The closure gets |
/// |---|---|
/// | `()` | `()` |
/// | `&array`, plain or padded, with the pattern of the swept one | the element |
/// | a tuple of up to 6 inputs | a tuple of what each gives |
pub trait SweepInputs<const N: usize>: Rows<N> {}

impl<R: Rows<N>, const N: usize> SweepInputs<N> for R {}

/// What makes a type one of the [`SweepInputs`]. It is not exported, which seals those.
pub trait Rows<const N: usize>: Sync {
    type Item;
    type Row: Copy;

    fn enlist<'s>(&'s self, all: &mut Vec<(Descriptor<'s>, &'s Pattern<N>)>);

    /// `len` cells from these places of the unit's block on.
    fn row(&self, places: [usize; N], len: usize) -> Self::Row;

    fn part(row: Self::Row, start: usize, len: usize) -> Self::Row;

    fn item(row: Self::Row, place: usize) -> Self::Item;
}

impl<'a, T: Element, const N: usize, I: Coordinates<N>> Rows<N> for &'a NArray<T, N, I> {
    type Item = T;
    type Row = &'a [T];

    fn enlist<'s>(&'s self, all: &mut Vec<(Descriptor<'s>, &'s Pattern<N>)>) {
        all.push((self.parts().0, self.pattern()));
    }

    #[inline(always)]
    fn row(&self, places: [usize; N], len: usize) -> &'a [T] {
        let selection = &self.selection;
        let places = from_fn(|axis| places[axis] + selection.padding[axis]);
        &self.local()[flatten(places, selection.stored)..][..len]
    }

    #[inline(always)]
    fn part(row: &'a [T], start: usize, len: usize) -> &'a [T] {
        &row[start..][..len]
    }

    #[inline(always)]
    fn item(row: &[T], place: usize) -> T {
        row[place]
    }
}

impl<'a, T: Element, const N: usize> Rows<N> for &'a Padded<T, N> {
    type Item = T;
    type Row = &'a [T];

    fn enlist<'s>(&'s self, all: &mut Vec<(Descriptor<'s>, &'s Pattern<N>)>) {
        all.push((self.parts().0, self.pattern()));
    }

    #[inline(always)]
    fn row(&self, places: [usize; N], len: usize) -> &'a [T] {
        Rows::row(&&self.array, places, len)
    }

    #[inline(always)]
    fn part(row: &'a [T], start: usize, len: usize) -> &'a [T] {
        &row[start..][..len]
    }

    #[inline(always)]
    fn item(row: &[T], place: usize) -> T {
        row[place]
    }
}

impl<const N: usize> Rows<N> for () {
    type Item = ();
    type Row = ();

    fn enlist<'s>(&'s self, _: &mut Vec<(Descriptor<'s>, &'s Pattern<N>)>) {}

    #[inline(always)]
    fn row(&self, _: [usize; N], _: usize) {}

    #[inline(always)]
    fn part((): (), _: usize, _: usize) {}

    #[inline(always)]
    fn item((): (), _: usize) {}
}

macro_rules! tuple_rows {
    ($($input:ident $place:tt)+) => {
        impl<$($input: Rows<N>,)+ const N: usize> Rows<N> for ($($input,)+) {
            type Item = ($($input::Item,)+);
            type Row = ($($input::Row,)+);

            fn enlist<'s>(&'s self, all: &mut Vec<(Descriptor<'s>, &'s Pattern<N>)>) {
                $(self.$place.enlist(all);)+
            }

            #[inline(always)]
            fn row(&self, places: [usize; N], len: usize) -> Self::Row {
                ($(self.$place.row(places, len),)+)
            }

            #[inline(always)]
            fn part(row: Self::Row, start: usize, len: usize) -> Self::Row {
                ($($input::part(row.$place, start, len),)+)
            }

            #[inline(always)]
            fn item(row: Self::Row, place: usize) -> Self::Item {
                ($($input::item(row.$place, place),)+)
            }
        }
    };
}

tuple_rows!(A 0 B 1);
tuple_rows!(A 0 B 1 C 2);
tuple_rows!(A 0 B 1 C 2 D 3);
tuple_rows!(A 0 B 1 C 2 D 3 E 4);
tuple_rows!(A 0 B 1 C 2 D 3 E 4 F 5);
