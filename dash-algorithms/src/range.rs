//! What the algorithms ask of an array or a view.

use std::fmt::{self, Debug, Display};

use bytemuck::Pod;
use dart::internal::ContextExt;
use dart::{AllocId, Arg, Context, Error, ErrorKind, Result, Team};

use crate::layout::Layout;

/// What an array can hold: plain data that any thread may touch. Every such type has it already.
///
/// That covers numbers, arrays of them, and `#[repr(C)]` structs without padding that derive
/// [`Pod`]. It leaves out `bool`, `char`, enums and tuples: store an integer, an array or a struct.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data, so it cannot be an element",
    note = "use `u8` for a `bool`, and an array or a struct for a tuple",
    note = "a struct needs `#[repr(C)]`, no padding, and `#[derive(Clone, Copy, Pod, Zeroable)]` \
            from `dash::bytemuck`"
)]
pub trait Element: Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: Pod + Send + Sync> Element for T {}

/// An array's own index: `usize` or `[usize; N]`. The trait is sealed.
pub trait GlobalIndex: Element + Debug + sealed::Numbers {}

impl GlobalIndex for usize {}
impl<const N: usize> GlobalIndex for [usize; N] {}

/// The array's own index of the element at `position`.
pub(crate) fn index_at<I: GlobalIndex>(layout: &dyn Layout, position: usize) -> I {
    I::at(layout, position)
}

mod sealed {
    use crate::layout::Layout;

    pub trait Numbers {
        /// The index of the element at `position`.
        fn at(layout: &dyn Layout, position: usize) -> Self;

        /// The index with another `number` on one axis.
        fn with(self, axis: usize, number: usize) -> Self;
    }

    impl Numbers for usize {
        #[inline]
        fn at(layout: &dyn Layout, position: usize) -> Self {
            layout.origin()[0] + position * layout.steps()[0]
        }

        #[inline(always)]
        fn with(self, _: usize, number: usize) -> Self {
            number
        }
    }

    impl<const N: usize> Numbers for [usize; N] {
        fn at(layout: &dyn Layout, mut position: usize) -> Self {
            let mut index = [0; N];
            for axis in (0..N).rev() {
                let len = layout.shape()[axis];
                index[axis] = layout.origin()[axis] + position % len * layout.steps()[axis];
                position /= len;
            }
            index
        }

        #[inline(always)]
        fn with(mut self, axis: usize, number: usize) -> Self {
            // Without an index that varies, so that it can stay in registers.
            for (n, old) in self.iter_mut().enumerate() {
                *old = if n == axis { number } else { *old };
            }
            self
        }
    }
}

/// An argument that programs cannot name. It keeps them from calling or overriding the methods of
/// an open trait that are for `dash` alone.
#[derive(Clone, Copy, Debug)]
pub struct Private;

/// An array, or a view of one, that the algorithms can read.
///
/// Use it as a bound, to write one function for arrays and views. To implement it, see
/// `dash::plumbing`.
pub trait GlobalRange {
    /// The element type.
    type Item: Element;
    /// What searches return and `generate` receives.
    type Index: GlobalIndex;

    /// The description of the range, and this unit's storage. That may hold more than the range's
    /// elements: [`Descriptor::runs`] picks those out. Local.
    fn parts(&self) -> (Descriptor<'_>, &[Self::Item]);
}

/// An array, or a view of one, that the algorithms can write.
pub trait GlobalRangeMut: GlobalRange {
    /// As [`GlobalRange::parts`], for writing. Local.
    fn parts_mut(&mut self) -> (Descriptor<'_>, &mut [Self::Item]);

    /// Whether [`Self::resize`] works, as for a list. Local.
    #[doc(hidden)]
    fn is_resizable(&self, _: Private) -> bool {
        false
    }

    /// Replaces the elements with `len` zeros, spread evenly. After an error it is as it was.
    /// Collective.
    #[doc(hidden)]
    fn resize(&mut self, _: Private, _: &Context, len: usize) -> Result<()> {
        let message = format!(
            "{} cannot take the length {len}. Use a list.",
            self.parts().0
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}

impl<R: GlobalRange> GlobalRange for &R {
    type Item = R::Item;
    type Index = R::Index;

    fn parts(&self) -> (Descriptor<'_>, &[R::Item]) {
        R::parts(self)
    }
}

impl<R: GlobalRange> GlobalRange for &mut R {
    type Item = R::Item;
    type Index = R::Index;

    fn parts(&self) -> (Descriptor<'_>, &[R::Item]) {
        R::parts(self)
    }
}

impl<R: GlobalRangeMut> GlobalRangeMut for &mut R {
    fn parts_mut(&mut self) -> (Descriptor<'_>, &mut [R::Item]) {
        R::parts_mut(self)
    }

    fn is_resizable(&self, _: Private) -> bool {
        R::is_resizable(self, Private)
    }

    fn resize(&mut self, _: Private, ctx: &Context, len: usize) -> Result<()> {
        R::resize(self, Private, ctx, len)
    }
}

/// Everything about a range but its elements. Its methods are local.
///
/// A *position* counts the elements of the whole range in row-major order, from 0. `dash::plumbing`
/// has examples.
#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    /// The team that holds the array.
    pub(crate) team: &'a Team,
    /// The array's name.
    pub(crate) id: &'a AllocId,
    /// A hash of the allocation and the selection, equal on units that mean the same range.
    pub(crate) fingerprint: u64,
    /// Where the elements are.
    pub(crate) layout: &'a dyn Layout,
    /// Why the selection is unusable. It waits here so that a collective can report it on every
    /// unit.
    pub(crate) error: Option<&'a Error>,
}

impl<'a> Descriptor<'a> {
    /// The team that holds the range.
    pub fn team(&self) -> &'a Team {
        self.team
    }

    /// The name of its array.
    pub fn id(&self) -> &'a AllocId {
        self.id
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// This unit's elements in rising order, as slices of consecutive positions, each with its
    /// first position.
    ///
    /// # Panics
    /// If `storage` is shorter than the one that came with this descriptor.
    pub fn runs<'s, T>(&self, storage: &'s [T]) -> impl Iterator<Item = (usize, &'s [T])> {
        self.layout
            .runs(0..self.layout.local_len())
            .map(|run| (run.position, &storage[run.offset..][..run.len]))
    }

    /// As [`Self::runs`], for writing.
    pub fn runs_mut<'s, T>(
        &self,
        mut storage: &'s mut [T],
    ) -> impl Iterator<Item = (usize, &'s mut [T])> {
        let mut passed = 0;
        self.layout
            .runs(0..self.layout.local_len())
            .map(move |run| {
                let (elements, rest) =
                    std::mem::take(&mut storage)[run.offset - passed..].split_at_mut(run.len);
                (storage, passed) = (rest, run.offset + run.len);
                (run.position, elements)
            })
    }

    /// The range as an argument of a [`Call`](dart::Call), so that units that pass different ones
    /// get an error.
    pub fn arg(&self, name: &'static str) -> Arg<'_> {
        Arg::shown(name, self.fingerprint, self)
    }

    /// The array's own index of the element at `position`. `I` is the range's index type.
    pub fn index<I: GlobalIndex>(&self, position: usize) -> I {
        index_at(self.layout, position)
    }

    /// Whether the range can be used with `ctx`. Hand the result to the collective's first step, so
    /// that all units hear of an error.
    pub fn check(&self, ctx: &Context) -> Result<()> {
        ctx.expect_team(self.team, self.id)?;
        self.error.map_or(Ok(()), |error| Err(error.clone()))
    }

    /// As [`Self::check`] for both ranges, whose shapes must also be equal but for axes of extent
    /// 1.
    pub(crate) fn check_with(&self, ctx: &Context, other: &Descriptor<'_>) -> Result<()> {
        self.check(ctx)?;
        other.check(ctx)?;
        if self.layout.has_shape_of(other.layout) {
            return Ok(());
        }
        let ours = self.shape();
        let theirs = other.shape();
        let message = format!(
            "{self} has shape {ours:?}, but {other} has shape {theirs:?}. Pass ranges of one \
             shape, or slice the larger."
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}

/// What `dash` needs of a [`Descriptor`].
pub trait DescriptorExt<'a> {
    /// `fingerprint` is a hash of the allocation and the selection.
    fn new(team: &'a Team, id: &'a AllocId, fingerprint: u64, layout: &'a dyn Layout) -> Self;

    /// The same range, unusable if there is an `error`. An earlier one is kept.
    fn with_error(self, error: Option<&'a Error>) -> Self;

    /// Where the elements are.
    fn layout(&self) -> &'a dyn Layout;

    /// Equal on units that mean the same range.
    fn fingerprint(&self) -> u64;

    /// Why the range is unusable.
    fn error(&self) -> Option<&'a Error>;
}

impl<'a> DescriptorExt<'a> for Descriptor<'a> {
    #[inline]
    fn new(team: &'a Team, id: &'a AllocId, fingerprint: u64, layout: &'a dyn Layout) -> Self {
        Descriptor {
            team,
            id,
            fingerprint,
            layout,
            error: None,
        }
    }

    #[inline]
    fn with_error(self, error: Option<&'a Error>) -> Self {
        Descriptor {
            error: self.error.or(error),
            ..self
        }
    }

    #[inline]
    fn layout(&self) -> &'a dyn Layout {
        self.layout
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn error(&self) -> Option<&'a Error> {
        self.error
    }
}

impl Display for Descriptor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "array {}{}", self.id, self.layout)
    }
}

impl Debug for Descriptor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
