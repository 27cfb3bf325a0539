//! How users name an element or a box of elements.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use dart::{AllocId, Error, ErrorKind, Result};
use dash_algorithms::GlobalIndex;

/// The index type of an array with `N` axes: `usize` for an [`Array`](crate::Array), else
/// `[usize; N]`. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the index of an array with {N} axes",
    note = "the index type is `usize` for an `Array`, and else `[usize; {N}]`",
    note = "views and handles default to `usize`, so name it, as in `View<'_, T, 2, [usize; 2]>`"
)]
pub trait Coordinates<const N: usize>: GlobalIndex {
    /// One number an axis.
    fn to_array(self) -> [usize; N];

    /// The reverse of [`Self::to_array`].
    fn from_array(index: [usize; N]) -> Self;
}

impl Coordinates<1> for usize {
    #[inline]
    fn to_array(self) -> [usize; 1] {
        [self]
    }

    #[inline]
    fn from_array([index]: [usize; 1]) -> Self {
        index
    }
}

impl<const N: usize> Coordinates<N> for [usize; N] {
    #[inline]
    fn to_array(self) -> Self {
        self
    }

    #[inline]
    fn from_array(index: Self) -> Self {
        index
    }
}

/// A box of indices: a range such as `5..` for one axis, and `[0..2, 4..8]` or `(.., 4..8)` for
/// more. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a region of an array with {N} axes",
    note = "give a range of `usize` for each axis, such as `5..`, `[0..2, 4..8]` or `(.., 3..=3)`"
)]
pub trait Region<const N: usize>: sealed::Sealed {
    /// The range on each axis, with open ends taken from `shape`. It may be out of bounds.
    #[doc(hidden)]
    fn ranges(&self, shape: [usize; N]) -> [Range<usize>; N];
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for std::ops::RangeFull {}
    impl<R, const N: usize> Sealed for [R; N] {}
}

fn resolve(range: &impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    match range.end_bound() {
        Bound::Included(&end) => start..end.saturating_add(1),
        Bound::Excluded(&end) => start..end,
        Bound::Unbounded => start..len,
    }
}

macro_rules! range_regions {
    ($($range:ty),*) => {$(
        impl sealed::Sealed for $range {}

        impl Region<1> for $range {
            fn ranges(&self, [len]: [usize; 1]) -> [Range<usize>; 1] {
                [resolve(self, len)]
            }
        }
    )*};
}

range_regions!(
    Range<usize>,
    RangeFrom<usize>,
    RangeInclusive<usize>,
    RangeTo<usize>,
    RangeToInclusive<usize>
);

impl<const N: usize> Region<N> for RangeFull {
    fn ranges(&self, shape: [usize; N]) -> [Range<usize>; N] {
        shape.map(|len| 0..len)
    }
}

impl<R: RangeBounds<usize>, const N: usize> Region<N> for [R; N] {
    fn ranges(&self, shape: [usize; N]) -> [Range<usize>; N] {
        from_fn(|axis| resolve(&self[axis], shape[axis]))
    }
}

macro_rules! tuple_region {
    ($n:literal: $($range:ident $axis:tt),*) => {
        impl<$($range),*> sealed::Sealed for ($($range,)*) {}

        impl<$($range: RangeBounds<usize>),*> Region<$n> for ($($range,)*) {
            fn ranges(&self, shape: [usize; $n]) -> [Range<usize>; $n] {
                [$(resolve(&self.$axis, shape[$axis])),*]
            }
        }
    };
}

tuple_region!(2: A 0, B 1);
tuple_region!(3: A 0, B 1, C 2);
tuple_region!(4: A 0, B 1, C 2, D 3);

/// A box that is known to lie inside its array.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Bounds<const N: usize> {
    pub(crate) origin: [usize; N],
    pub(crate) shape: [usize; N],
}

impl<const N: usize> Bounds<N> {
    pub(crate) fn whole(shape: [usize; N]) -> Self {
        Self {
            origin: [0; N],
            shape,
        }
    }

    /// The part of this box that `region` names, counting from this box's origin.
    pub(crate) fn select(&self, region: &impl Region<N>, id: &AllocId) -> Result<Self> {
        let ranges = region.ranges(self.shape);
        if ranges
            .iter()
            .zip(self.shape)
            .any(|(range, len)| range.start > range.end || range.end > len)
        {
            let message = format!(
                "array {id}: the range {ranges:?} is out of bounds for the shape {:?}. Each axis \
                 needs start <= end <= extent.",
                self.shape
            );
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
        Ok(Self {
            origin: from_fn(|axis| self.origin[axis] + ranges[axis].start),
            shape: ranges.map(|r| r.len()),
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn range(&self, axis: usize) -> Range<usize> {
        self.origin[axis]..self.origin[axis] + self.shape[axis]
    }
}

impl<const N: usize> Display for Bounds<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", from_fn::<_, N, _>(|axis| self.range(axis)))
    }
}
