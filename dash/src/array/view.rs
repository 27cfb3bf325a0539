//! Boxes of an array that the algorithms accept in its place.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use dart::{AllocId, Error, Team};
use dash_algorithms::{Descriptor, Element, GlobalRange, GlobalRangeMut};
use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, IntoDimension, Slice};

use super::container::{Matrix, NArray};
use super::label::Label;
use crate::pattern::{Coordinates, Region, Selection};

/// A box of an array, for reading.
///
/// Making a view is local and cannot fail: one that is out of bounds is empty, and the algorithm
/// that gets it returns the error on every unit. Algorithms report the array's own indices, not
/// ones counted from the view's start.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<u32>::new(ctx.team(), "a", 10)?;
///     dash::generate(ctx, &mut a, |i| i as u32 % 5)?;
///     assert_eq!(dash::find(ctx, &a.slice(5..), 2)?, Some(7));
///     assert_eq!(
///         dash::sum(ctx, &a.slice(5..11)).unwrap_err().kind(),
///         dash::ErrorKind::OutOfBounds
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use = "a view does nothing until it is passed to an algorithm"]
pub struct View<'a, T, const N: usize = 1, I = usize> {
    cutout: Cutout<'a, N>,
    storage: &'a [T],
    index: PhantomData<I>,
}

/// A box of an array, for writing. See [`View`].
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<u8>::new(ctx.team(), "m", [3, 3])?;
///     dash::fill(ctx, &mut m.slice_mut((1.., ..2)), 1)?;
///     assert_eq!(m.to_vec(ctx)?, [0, 0, 0, 1, 1, 0, 1, 1, 0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[must_use = "a view does nothing until it is passed to an algorithm"]
pub struct ViewMut<'a, T, const N: usize = 1, I = usize> {
    cutout: Cutout<'a, N>,
    storage: &'a mut [T],
    index: PhantomData<I>,
}

#[derive(Clone)]
struct Cutout<'a, const N: usize> {
    label: &'a Label,
    selection: Selection<N>,
    error: Option<Error>,
}

impl<'a, const N: usize> Cutout<'a, N> {
    fn new(label: &'a Label, outer: &Selection<N>, region: &impl Region<N>) -> Self {
        Self::of(label, outer, outer.narrowed(region, &label.id))
    }

    fn of(label: &'a Label, outer: &Selection<N>, selection: Result<Selection<N>, Error>) -> Self {
        match selection {
            Ok(selection) => Self {
                label,
                selection,
                error: None,
            },
            Err(error) => Self {
                label,
                selection: outer.emptied(),
                error: Some(error),
            },
        }
    }

    fn narrow(&self, region: &impl Region<N>) -> Self {
        if self.error.is_some() {
            self.clone()
        } else {
            Self::new(self.label, &self.selection, region)
        }
    }

    fn thin(&self, steps: [usize; N]) -> Self {
        let selection = self
            .error
            .clone()
            .map_or_else(|| self.selection.thinned(steps, &self.label.id), Err);
        Self::of(self.label, &self.selection, selection)
    }

    fn describe(&self) -> Descriptor<'_> {
        self.label.describe(&self.selection, self.error.as_ref())
    }

    fn local_slice(&self, axis: ndarray::AxisDescription) -> Slice {
        let places = self.selection.local.range(axis.axis.index());
        let step = self.selection.steps[axis.axis.index()];
        Slice::from(places.start..places.start + (places.len() * step).saturating_sub(step - 1))
            .step_by(step as isize)
    }
}

impl<T: Element, const N: usize, I: Coordinates<N>> NArray<T, N, I> {
    /// A view of `region`, such as `5..` or `(0..2, 4..)`. Local.
    pub fn slice(&self, region: impl Region<N>) -> View<'_, T, N, I> {
        View {
            cutout: Cutout::new(&self.label, &self.selection, &region),
            storage: self.local(),
            index: PhantomData,
        }
    }

    /// A mutable view of `region`. Local.
    pub fn slice_mut(&mut self, region: impl Region<N>) -> ViewMut<'_, T, N, I> {
        let cutout = Cutout::new(&self.label, &self.selection, &region);
        ViewMut {
            cutout,
            storage: self.segment.local_mut(),
            index: PhantomData,
        }
    }
}

impl<T: Element> Matrix<T> {
    /// A view of one row. Local. Algorithms pair it with any other row, column or `Array` of its
    /// length.
    pub fn row(&self, row: usize) -> View<'_, T, 2, [usize; 2]> {
        self.slice((row, ..))
    }

    /// A mutable view of one row. Local.
    pub fn row_mut(&mut self, row: usize) -> ViewMut<'_, T, 2, [usize; 2]> {
        self.slice_mut((row, ..))
    }

    /// A view of one column. Local. Algorithms pair it with any other row, column or `Array` of its
    /// length.
    pub fn column(&self, column: usize) -> View<'_, T, 2, [usize; 2]> {
        self.slice((.., column))
    }

    /// A mutable view of one column. Local.
    pub fn column_mut(&mut self, column: usize) -> ViewMut<'_, T, 2, [usize; 2]> {
        self.slice_mut((.., column))
    }
}

impl<'a, T: Element, const N: usize, I: Coordinates<N>> View<'a, T, N, I> {
    /// A view of `region`, which counts from this view's start. Local.
    pub fn slice(&self, region: impl Region<N>) -> View<'a, T, N, I> {
        View {
            cutout: self.cutout.narrow(&region),
            storage: self.storage,
            index: PhantomData,
        }
    }

    /// A view of the first element, and of those that are a multiple of `steps` from it on each
    /// axis. Local.
    ///
    /// An axis with a step above 1 must give each unit one block. On the last axis such a step is
    /// fast only in a [`zip`](crate::zip).
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut a = dash::Array::<usize>::new(ctx.team(), "a", 10)?;
    ///     dash::generate(ctx, &mut a, |i| i)?;
    ///     dash::fill(ctx, &mut a.slice_mut(..).step_by(2), 0)?;
    ///     assert_eq!(dash::collect(ctx, &a.slice(1..).step_by(3))?, [1, 0, 7]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    pub fn step_by(&self, steps: I) -> View<'a, T, N, I> {
        View {
            cutout: self.cutout.thin(steps.to_array()),
            storage: self.storage,
            index: PhantomData,
        }
    }

    pub(crate) fn selection(&self) -> &Selection<N> {
        &self.cutout.selection
    }
}

impl<T: Element, const N: usize, I: Coordinates<N>> ViewMut<'_, T, N, I> {
    /// A view of `region`, which counts from this view's start. Local.
    pub fn slice(&self, region: impl Region<N>) -> View<'_, T, N, I> {
        View {
            cutout: self.cutout.narrow(&region),
            storage: self.storage,
            index: PhantomData,
        }
    }

    /// A mutable view of `region`, which counts from this view's start. Local.
    pub fn slice_mut(&mut self, region: impl Region<N>) -> ViewMut<'_, T, N, I> {
        ViewMut {
            cutout: self.cutout.narrow(&region),
            storage: self.storage,
            index: PhantomData,
        }
    }

    /// As [`View::step_by`]. Local.
    pub fn step_by(self, steps: I) -> Self {
        ViewMut {
            cutout: self.cutout.thin(steps.to_array()),
            ..self
        }
    }

    /// This unit's share as a mutable `ndarray` view, for up to six axes. Local.
    pub fn local_view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; N]>>
    where
        [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
        Dim<[usize; N]>: Dimension,
    {
        let mut view = ArrayViewMut::from_shape(self.cutout.selection.stored, self.storage)
            .expect("the pattern sized the storage");
        view.slice_each_axis_inplace(|axis| self.cutout.local_slice(axis));
        view
    }
}

macro_rules! view_basics {
    ($($view:ident),*) => {$(
        impl<T: Element, const N: usize, I: Coordinates<N>> $view<'_, T, N, I> {
            /// The team that holds the array. Local.
            pub fn team(&self) -> &Team {
                &self.cutout.label.team
            }

            /// The array's name. Local.
            pub fn id(&self) -> &AllocId {
                &self.cutout.label.id
            }

            /// The extent of each axis. Local.
            pub fn shape(&self) -> [usize; N] {
                self.cutout.selection.bounds.shape
            }

            /// The number of elements on all units. Local.
            pub fn len(&self) -> usize {
                self.cutout.selection.bounds.len()
            }

            /// Whether no unit has an element. Local.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// This unit's share as an `ndarray` view, for up to six axes. Local.
            pub fn local_view(&self) -> ArrayView<'_, T, Dim<[usize; N]>>
            where
                [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
                Dim<[usize; N]>: Dimension,
            {
                let mut view = ArrayView::from_shape(self.cutout.selection.stored, &*self.storage)
                    .expect("the pattern sized the storage");
                view.slice_each_axis_inplace(|axis| self.cutout.local_slice(axis));
                view
            }
        }

        impl<T: Element, const N: usize, I: Coordinates<N>> GlobalRange for $view<'_, T, N, I> {
            type Item = T;
            type Index = I;

            fn parts(&self) -> (Descriptor<'_>, &[T]) {
                (self.cutout.describe(), self.storage)
            }
        }

        impl<T, const N: usize, I> Debug for $view<'_, T, N, I> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($view)).field(&self.cutout.describe()).finish()
            }
        }
    )*};
}

view_basics!(View, ViewMut);

impl<T: Element, const N: usize, I: Coordinates<N>> GlobalRangeMut for ViewMut<'_, T, N, I> {
    fn parts_mut(&mut self) -> (Descriptor<'_>, &mut [T]) {
        (self.cutout.describe(), self.storage)
    }
}
