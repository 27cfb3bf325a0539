//! How users name an element or a box of elements.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use dart::{AllocId, Error, ErrorKind, Result};
use dash_algorithms::GlobalIndex;

use self::sealed::AlongAxis;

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
///
/// In a tuple a single index picks a plane, as in `(.., 3, 1..)`. That axis stays, with extent 1.
/// [`IndexBox`] holds any region as a value that is `Copy`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a region of an array with {N} axes",
    note = "give a range of `usize` for each axis, such as `5..`, `[0..2, 4..8]` or `(.., 3)`"
)]
pub trait Region<const N: usize>: sealed::Sealed {
    /// The range on each axis, with open ends taken from `shape`. It may be out of bounds. Local.
    fn ranges(&self, shape: [usize; N]) -> [Range<usize>; N];
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for std::ops::RangeFull {}
    impl<R, const N: usize> Sealed for [R; N] {}
    impl<const N: usize> Sealed for super::IndexBox<N> {}

    /// What a tuple may have for one axis.
    #[diagnostic::on_unimplemented(message = "`{Self}` is neither a `usize` nor a range of them")]
    pub trait AlongAxis {
        fn along(&self, len: usize) -> std::ops::Range<usize>;
    }
}

/// A [`Region`] that is `Copy`, which Rust's ranges are not.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<u8>::new(ctx.team(), "m", [3, 3])?;
///     let last_row_but_its_first = dash::IndexBox::new((2, 1..));
///     dash::fill(ctx, &mut m.slice_mut(last_row_but_its_first), 4)?;
///     assert_eq!(dash::sum(ctx, &m.slice(last_row_but_its_first))?, 8);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IndexBox<const N: usize> {
    starts: [usize; N],
    /// `None` for an open end, which is that of whichever array it meets.
    ends: [Option<usize>; N],
}

impl<const N: usize> IndexBox<N> {
    /// The same indices as `region`, in an array of any shape. Local.
    pub fn new(region: impl Region<N>) -> Self {
        let in_empty = region.ranges([0; N]);
        let in_longer = region.ranges([1; N]);
        let is_closed = |axis: usize| in_empty[axis].end == in_longer[axis].end;
        IndexBox {
            starts: from_fn(|axis| in_empty[axis].start),
            ends: from_fn(|axis| is_closed(axis).then_some(in_empty[axis].end)),
        }
    }
}

impl<const N: usize> Region<N> for IndexBox<N> {
    fn ranges(&self, shape: [usize; N]) -> [Range<usize>; N] {
        from_fn(|axis| self.starts[axis]..self.ends[axis].unwrap_or(shape[axis]))
    }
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

macro_rules! ranges_along_an_axis {
    ($($range:ty),*) => {$(
        impl AlongAxis for $range {
            fn along(&self, len: usize) -> Range<usize> {
                resolve(self, len)
            }
        }
    )*};
}

ranges_along_an_axis!(
    Range<usize>,
    RangeFrom<usize>,
    RangeFull,
    RangeInclusive<usize>,
    RangeTo<usize>,
    RangeToInclusive<usize>,
    (Bound<usize>, Bound<usize>)
);

impl AlongAxis for usize {
    fn along(&self, _: usize) -> Range<usize> {
        *self..self.saturating_add(1)
    }
}

macro_rules! tuple_region {
    ($n:literal: $($range:ident $axis:tt),*) => {
        impl<$($range),*> sealed::Sealed for ($($range,)*) {}

        impl<$($range: AlongAxis),*> Region<$n> for ($($range,)*) {
            fn ranges(&self, shape: [usize; $n]) -> [Range<usize>; $n] {
                [$(self.$axis.along(shape[$axis])),*]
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
