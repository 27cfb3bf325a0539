//! Arrays and tuples of operands, which pass each step on to their members.

use std::array::from_fn;

use dart::Result;

use super::{Access, DenseOutput, Fetch, Patch, Staging, sealed};
use crate::operand::Travel;

impl<A, const K: usize> sealed::Sealed for [A; K] {}

impl<A: Access, const K: usize> Access for [A; K] {
    type Item<'a> = [A::Item<'a>; K];
    type Cursor = [A::Cursor; K];
    type Copied = [A::Copied; K];
    const SAVED_BYTES: usize = K * A::SAVED_BYTES;
    const MAY_BYPASS_CACHE: bool = A::MAY_BYPASS_CACHE;

    fn save(&mut self, patch: &Patch<'_>, out: &mut Vec<u8>) {
        for access in self {
            access.save(patch, out);
        }
    }

    fn load(bytes: &mut &[u8]) -> Self::Copied {
        from_fn(|_| A::load(bytes))
    }

    fn lend(copy: &mut Self::Copied) -> Self::Item<'_> {
        copy.each_mut().map(A::lend)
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

    fn bypasses_cache(&self) -> bool {
        self.iter().any(A::bypasses_cache)
    }

    fn staged_lines(&self) -> usize {
        self.iter().map(A::staged_lines).sum()
    }

    fn longest_patch(&self) -> usize {
        self.iter()
            .map(A::longest_patch)
            .fold(usize::MAX, usize::min)
    }

    #[inline(always)]
    fn open(&self, patch: &Patch<'_>, staging: &mut Staging<'_>) -> Self::Cursor {
        from_fn(|k| self[k].open(patch, staging))
    }

    #[inline(always)]
    fn next_row(cursor: &mut Self::Cursor) {
        for cursor in cursor {
            A::next_row(cursor);
        }
    }

    #[inline(always)]
    fn skip(cursor: &mut Self::Cursor, places: usize) {
        for cursor in cursor {
            A::skip(cursor, places);
        }
    }

    #[inline(always)]
    fn for_each_output(cursor: &mut Self::Cursor, visit: &mut impl FnMut(DenseOutput<'_>)) {
        for cursor in cursor {
            A::for_each_output(cursor, visit);
        }
    }

    #[inline(always)]
    unsafe fn item<'a, const DENSE: bool>(cursor: &Self::Cursor, place: usize) -> Self::Item<'a> {
        from_fn(
            #[inline(always)]
            // SAFETY: what the caller guarantees of the array holds for each member.
            |k| unsafe { A::item::<DENSE>(&cursor[k], place) },
        )
    }
}

macro_rules! tuple_access {
    ($($access:ident $place:tt)+) => {
        impl<$($access),+> sealed::Sealed for ($($access,)+) {}

        impl<$($access: Access),+> Access for ($($access,)+) {
            type Item<'a> = ($($access::Item<'a>,)+);
            type Cursor = ($($access::Cursor,)+);
            type Copied = ($($access::Copied,)+);
            const SAVED_BYTES: usize = 0 $(+ $access::SAVED_BYTES)+;
            const MAY_BYPASS_CACHE: bool = $($access::MAY_BYPASS_CACHE)||+;

            fn save(&mut self, patch: &Patch<'_>, out: &mut Vec<u8>) {
                $(self.$place.save(patch, out);)+
            }

            fn load(bytes: &mut &[u8]) -> Self::Copied {
                ($($access::load(bytes),)+)
            }

            fn lend(copy: &mut Self::Copied) -> Self::Item<'_> {
                ($($access::lend(&mut copy.$place),)+)
            }

            fn travels<'s>(&'s self, all: &mut Vec<Travel<'s>>) {
                $(self.$place.travels(all);)+
            }

            fn fetch(&mut self, fetch: &Fetch<'_>) -> Result<()> {
                $(self.$place.fetch(fetch)?;)+
                Ok(())
            }

            fn has_shape(&self, shape: &[usize]) -> bool {
                $(self.$place.has_shape(shape))&&+
            }

            fn runs_on(&self, axis: usize) -> bool {
                $(self.$place.runs_on(axis))&&+
            }

            fn is_dense(&self) -> bool {
                $(self.$place.is_dense())&&+
            }

            fn bypasses_cache(&self) -> bool {
                $(self.$place.bypasses_cache())||+
            }

            fn staged_lines(&self) -> usize {
                0 $(+ self.$place.staged_lines())+
            }

            fn longest_patch(&self) -> usize {
                usize::MAX $(.min(self.$place.longest_patch()))+
            }

            #[inline(always)]
            fn open(&self, patch: &Patch<'_>, staging: &mut Staging<'_>) -> Self::Cursor {
                ($(self.$place.open(patch, staging),)+)
            }

            #[inline(always)]
            fn next_row(cursor: &mut Self::Cursor) {
                $($access::next_row(&mut cursor.$place);)+
            }

            #[inline(always)]
            fn skip(cursor: &mut Self::Cursor, places: usize) {
                $($access::skip(&mut cursor.$place, places);)+
            }

            #[inline(always)]
            fn for_each_output(
                cursor: &mut Self::Cursor,
                visit: &mut impl FnMut(DenseOutput<'_>),
            ) {
                $($access::for_each_output(&mut cursor.$place, visit);)+
            }

            #[inline(always)]
            unsafe fn item<'a, const DENSE: bool>(
                cursor: &Self::Cursor,
                place: usize,
            ) -> Self::Item<'a> {
                // SAFETY: what the caller guarantees of the tuple holds for each member.
                unsafe { ($($access::item::<DENSE>(&cursor.$place, place),)+) }
            }
        }
    };
}

/// Calls a macro with the types and places of each tuple of 1 to 12.
macro_rules! for_tuples {
    ($callback:ident) => {
        $crate::zip::access::for_tuples!(
            $callback [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11
        );
    };
    ($callback:ident [$($done:tt)*]) => {};
    ($callback:ident [$($done:tt)*] $name:ident $place:tt $($rest:tt)*) => {
        $callback!($($done)* $name $place);
        $crate::zip::access::for_tuples!($callback [$($done)* $name $place] $($rest)*);
    };
}

pub(crate) use for_tuples;

for_tuples!(tuple_access);
