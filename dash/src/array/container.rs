//! The array type: its local part and its phases.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use dart::internal::EnterExt;
use dart::{AllocId, Context, Error, Result, Segment, Team};
use dash_algorithms::{Descriptor, Element, GlobalRange, GlobalRangeMut};
use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, IntoDimension};

use super::label::Label;
use crate::handle::{Locator, ReadHandle, ShareHandle};
use crate::pattern::{Coordinates, Pattern, Selection};

/// A distributed array with one axis, indexed by `usize`. Its methods are those of [`NArray`].
///
/// ```
/// use dash::{Array, Distribution};
///
/// dash::run_in_process(3, |ctx| {
///     let mut a = Array::<u64>::with_distribution(ctx.team(), "a", 10, Distribution::Cyclic)?;
///     dash::generate(ctx, &mut a, |i| i as u64)?;
///     assert_eq!(a.local()[0], ctx.team().unit() as u64);
///     assert_eq!(a.read(ctx, |h| h.get(7))?, 7);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub type Array<T> = NArray<T, 1, usize>;

/// A distributed array with two axes, indexed by `[row, column]`. Its methods are those of
/// [`NArray`].
///
/// ```
/// dash::run_in_process(4, |ctx| {
///     let mut m = dash::Matrix::<f64>::new(ctx.team(), "m", [6, 4])?;
///     dash::fill(ctx, &mut m.row_mut(2), 1.5)?;
///     assert_eq!(dash::sum(ctx, &m.column(3))?, 1.5);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub type Matrix<T> = NArray<T, 2>;

/// A distributed array with `N` axes and index type `I`.
///
/// Outside a phase each unit touches only its own part, as a plain slice. The phases
/// [`read`](Self::read) and [`share`](Self::share) open the whole array to every unit. Any thread
/// may use an array, and dropping one waits for nobody.
///
/// ```
/// use dash::NArray;
///
/// dash::run_in_process(2, |ctx| {
///     let mut cube = NArray::<u32, 3>::new(ctx.team(), "cube", [4, 3, 2])?;
///     dash::generate(ctx, &mut cube, |[i, j, k]| (100 * i + 10 * j + k) as u32)?;
///     assert_eq!(cube.local_view().shape(), [2, 3, 2]);
///     assert_eq!(dash::find(ctx, &cube, 321)?, Some([3, 2, 1]));
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct NArray<T: Element, const N: usize, I = [usize; N]> {
    pub(crate) segment: Segment<T>,
    pub(super) label: Label,
    pub(crate) selection: Selection<N>,
    index: PhantomData<I>,
}

impl<T: Element, const N: usize, I: Coordinates<N>> NArray<T, N, I> {
    pub(super) fn assemble(segment: Segment<T>, pattern: Pattern<N>) -> Self {
        Self::assemble_padded(segment, pattern, [0; N])
    }

    /// With padding, only for the inside of a [`Padded`](crate::Padded) array.
    pub(crate) fn assemble_padded(
        segment: Segment<T>,
        pattern: Pattern<N>,
        padding: [usize; N],
    ) -> Self {
        let selection = Selection::padded(pattern, padding, segment.team().unit());
        Self {
            label: Label::of(&segment),
            segment,
            selection,
            index: PhantomData,
        }
    }

    /// The team that holds the array. Local.
    pub fn team(&self) -> &Team {
        &self.label.team
    }

    /// The array's name. Local.
    pub fn id(&self) -> &AllocId {
        &self.label.id
    }

    /// Who owns what. Local.
    pub fn pattern(&self) -> &Pattern<N> {
        &self.selection.pattern
    }

    /// The extent of each axis. Local.
    pub fn shape(&self) -> [usize; N] {
        self.selection.bounds.shape
    }

    /// The number of elements on all units. Local.
    pub fn len(&self) -> usize {
        self.selection.bounds.len()
    }

    /// Whether no unit has an element. Local.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The unit that holds `index`, or `None` if it is out of range. Local.
    pub fn owner(&self, index: I) -> Option<usize> {
        self.pattern()
            .locate(index.to_array())
            .map(|(unit, _)| unit)
    }

    /// This unit's elements, in row-major order. Local.
    #[inline]
    pub fn local(&self) -> &[T] {
        self.segment.local()
    }

    /// This unit's elements, for writing. Local.
    #[inline]
    pub fn local_mut(&mut self) -> &mut [T] {
        self.segment.local_mut()
    }

    /// The shape of this unit's part. Local.
    pub fn local_shape(&self) -> [usize; N] {
        self.selection.stored
    }

    /// The global index of `self.local()[offset]`, or `None` if there is no such element. Local.
    pub fn global_index(&self, offset: usize) -> Option<I> {
        self.pattern()
            .global_index(self.team().unit(), offset)
            .map(I::from_array)
    }

    /// Where `index` is in [`Self::local`], or `None` if this unit does not hold it. Local.
    pub fn local_offset(&self, index: I) -> Option<usize> {
        let (unit, offset) = self.pattern().locate(index.to_array())?;
        (unit == self.team().unit()).then_some(offset)
    }

    /// The global index of each element of [`Self::local`]. Local. The iterator does not borrow the
    /// array.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut a = dash::Array::<usize>::new(ctx.team(), "a", 4)?;
    ///     for (i, x) in a.local_indices().zip(a.local_mut()) {
    ///         *x = i * i;
    ///     }
    ///     assert_eq!(dash::collect(ctx, &a)?, [0, 1, 4, 9]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    pub fn local_indices(&self) -> impl ExactSizeIterator<Item = I> + Clone + use<T, N, I> {
        self.pattern()
            .clone()
            .into_indices(self.team().unit())
            .map(I::from_array)
    }

    /// Runs `body` while every unit may read the whole array and none may write it. Collective.
    ///
    /// Entering and leaving synchronise the team. If `body` fails on one unit, the call fails on
    /// all. See [`ReadHandle`] for an example.
    #[track_caller]
    pub fn read<R, E: From<Error> + Debug>(
        &self,
        ctx: &Context,
        body: impl FnOnce(&ReadHandle<'_, T, N, I>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        self.segment
            .read(ctx, |access| body(&ReadHandle::new(access, self.locator())))
    }

    /// Runs `body` while every unit may read, write and update the whole array. Collective.
    ///
    /// Entering and leaving synchronise the team, and leaving completes all operations. If `body`
    /// fails on one unit, the call fails on all. See [`ShareHandle`] for an example.
    #[track_caller]
    pub fn share<R, E: From<Error> + Debug>(
        &mut self,
        ctx: &Context,
        body: impl FnOnce(&ShareHandle<'_, T, N, I>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        let locator = self.locator();
        self.segment
            .share(ctx, |access| body(&ShareHandle::new(access, locator)))
    }

    pub(super) fn locator(&self) -> Locator<N> {
        Locator {
            pattern: self.pattern().clone(),
            id: self.id().clone(),
            padding: self.selection.padding,
        }
    }

    /// The whole array in row-major order, on every unit. Collective; the same as
    /// [`collect`](crate::collect).
    #[track_caller]
    pub fn to_vec(&self, ctx: &Context) -> Result<Vec<T>> {
        let _entered = ctx.enter("NArray::to_vec");
        dash_algorithms::algorithms::collect(ctx, self)
    }
}

impl<T: Element, const N: usize, I: Coordinates<N>> NArray<T, N, I>
where
    [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
    Dim<[usize; N]>: Dimension,
{
    /// This unit's part as an `ndarray` view, for up to six axes. Local.
    pub fn local_view(&self) -> ArrayView<'_, T, Dim<[usize; N]>> {
        ArrayView::from_shape(self.local_shape(), self.local())
            .expect("the pattern sized the storage")
    }

    /// This unit's part as a mutable `ndarray` view, for up to six axes. Local.
    pub fn local_view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; N]>> {
        ArrayViewMut::from_shape(self.local_shape(), self.local_mut())
            .expect("the pattern sized the storage")
    }
}

impl<T: Element, const N: usize, I: Coordinates<N>> GlobalRange for NArray<T, N, I> {
    type Item = T;
    type Index = I;

    fn parts(&self) -> (Descriptor<'_>, &[T]) {
        (
            self.label.describe(&self.selection, None),
            self.segment.local(),
        )
    }
}

impl<T: Element, const N: usize, I: Coordinates<N>> GlobalRangeMut for NArray<T, N, I> {
    fn parts_mut(&mut self) -> (Descriptor<'_>, &mut [T]) {
        (
            self.label.describe(&self.selection, None),
            self.segment.local_mut(),
        )
    }
}

impl<T: Element, const N: usize, I: Coordinates<N>> Debug for NArray<T, N, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NArray")
            .field("id", &format_args!("{}", self.id()))
            .field("shape", &self.shape())
            .field("pattern", &format_args!("{}", self.pattern()))
            .finish_non_exhaustive()
    }
}
