//! The proof that a padded array's ghosts are fresh.

use std::array::from_fn;
use std::fmt::{self, Debug};
use std::ops::{Deref, Index, Range};

use dash_algorithms::{Descriptor, Element, GlobalRange};
use ndarray::{ArrayView, Dim, Dimension, IntoDimension};

use super::window::Window;
use super::{Padded, Taps};
use crate::Border;
use crate::pattern::{flatten, is_within};

/// A [`Padded`] array just after an exchange: this unit's block and its ghosts, by global index.
/// All methods are local.
///
/// Indices are signed, as ghosts may lie before the array's start. An empty block has no ghosts.
/// There is no cell beyond a [`Border::None`], nor in a corner of an array without corners.
///
/// ```
/// use dash::{Border, Padded, Pattern};
///
/// dash::run_in_process(2, |ctx| {
///     let mut a = Padded::<usize, 2>::new(
///         ctx.team(),
///         "a",
///         Pattern::balanced([4, 2], 2)?,
///         [1, 1],
///         Border::Periodic,
///     )?;
///     dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
///     let a = a.exchange(ctx)?;
///     if ctx.team().unit() == 0 {
///         assert_eq!((a.block(), a.bounds()), ([0..2, 0..2], [-1..3, -1..3]));
///         assert_eq!(
///             (a[[-1, 0]], a.view()[[0, 1]], a.get([3, 0])),
///             (30, 30, None)
///         );
///         assert_eq!(a.row([2, -1]), [21, 20, 21, 20]);
///     }
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy)]
pub struct Ghosted<'a, T: Element, const N: usize> {
    array: &'a Padded<T, N>,
    /// These are held by value, which saves loads on every access.
    window: Window<N>,
    cells: &'a [T],
    /// The first index and the shape of the window, less what lies beyond a `Border::None`.
    existing: ([isize; N], [usize; N]),
    has_corners: bool,
}

impl<'a, T: Element, const N: usize> Ghosted<'a, T, N> {
    pub(super) fn new(array: &'a Padded<T, N>) -> Self {
        let window = array.window;
        let mut bounds = window.bounds();
        for (axis, bounds) in bounds.iter_mut().enumerate() {
            let [is_open_before, is_open_after] = array.borders()[axis].open_faces();
            if is_open_before {
                bounds.start = bounds.start.max(0);
            }
            if is_open_after {
                bounds.end = bounds.end.min(array.shape()[axis] as isize);
            }
        }
        let existing = (
            bounds.each_ref().map(|range| range.start),
            bounds.each_ref().map(Range::len),
        );
        Self {
            array,
            window,
            cells: &array.array.local()[..window.len()],
            existing,
            has_corners: array.has_corners(),
        }
    }

    #[inline(always)]
    fn find(&self, index: [isize; N]) -> Option<&'a T> {
        let places_from =
            |first: [isize; N]| from_fn(|axis| index[axis].wrapping_sub(first[axis]) as usize);
        let (first, shape) = self.existing;
        (is_within(places_from(first), shape)
            && (self.has_corners || !self.window.is_corner(index)))
        .then(|| &self.cells[flatten(places_from(self.window.first), self.window.shape)])
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn refuse(array: &Padded<T, N>, index: [isize; N]) -> ! {
        array.window.expect(index);
        assert!(
            array.has_corners() || !array.window.is_corner(index),
            "array {}: index {index:?} lies in a corner. Allocate it with `Padded::new`.",
            array.id()
        );
        panic!(
            "array {}: index {index:?} lies beyond a `Border::None`. Choose another border.",
            array.id()
        )
    }

    /// The global indices of the block and its ghosts.
    pub fn bounds(&self) -> [Range<isize>; N] {
        self.window.bounds()
    }

    /// The cell at `index`, or `None` outside the [`bounds`](Self::bounds) or beyond a
    /// [`Border::None`].
    #[inline(always)]
    pub fn get(&self, index: [isize; N]) -> Option<T> {
        self.find(index).copied()
    }

    /// The cells from `index` to the end of its row, ghosts included.
    ///
    /// # Panics
    /// Where [`get`](Self::get) gives `None`.
    #[inline(always)]
    #[track_caller]
    pub fn row(&self, index: [isize; N]) -> &'a [T] {
        if self.find(index).is_none() {
            Self::refuse(self.array, from_fn(|axis| index[axis]));
        }
        let (first, shape) = self.existing;
        let mut last = index;
        last[N - 1] = first[N - 1] + shape[N - 1] as isize - 1;
        if !self.has_corners && self.window.is_corner(last) {
            last[N - 1] = self.window.end_of_block() - 1;
        }
        let (offset, _) = self.window.expect(index);
        &self.cells[offset..][..=(last[N - 1] - index[N - 1]) as usize]
    }

    /// The block and its ghosts as one `ndarray` view, which starts where the
    /// [`bounds`](Self::bounds) do.
    ///
    /// # Panics
    /// If the view would have cells that stand for nothing: if the array has ghosts beyond a
    /// [`Border::None`] on any unit, or lacks its corners.
    #[track_caller]
    pub fn view(&self) -> ArrayView<'a, T, Dim<[usize; N]>>
    where
        [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
        Dim<[usize; N]>: Dimension,
    {
        let array = self.array;
        let faces = array.borders().iter().flat_map(Border::open_faces);
        let mut faces = faces.zip(array.sides().into_iter().flatten());
        assert!(
            !faces.any(|(is_open, width)| is_open && width > 0),
            "array {}: a view would show cells beyond a `Border::None`. Choose another border.",
            array.id()
        );
        if let Err(error) = array.expect_corners("a view of its ghosts") {
            panic!("{error}");
        }
        let mut view = ArrayView::from_shape(self.window.shape, self.cells)
            .expect("the window sized the cells");
        view.slice_each_axis_inplace(|axis| self.window.live_places(axis.axis.index()).into());
        view
    }

    /// An operand of a [`zip`](crate::zip) that gives the cells at these distances from each
    /// position.
    pub fn taps<const K: usize>(&self, taps: [[isize; N]; K]) -> Taps<'a, T, N, K> {
        Taps::new(self.array, taps)
    }
}

impl<T: Element, const N: usize> Deref for Ghosted<'_, T, N> {
    type Target = Padded<T, N>;

    fn deref(&self) -> &Padded<T, N> {
        self.array
    }
}

/// Panics outside the [`bounds`](Ghosted::bounds), and beyond a [`Border::None`].
impl<T: Element, const N: usize> Index<[isize; N]> for Ghosted<'_, T, N> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: [isize; N]) -> &T {
        match self.find(index) {
            Some(cell) => cell,
            None => Self::refuse(self.array, from_fn(|axis| index[axis])),
        }
    }
}

impl<T: Element, const N: usize> GlobalRange for Ghosted<'_, T, N> {
    type Item = T;
    type Index = [usize; N];

    fn parts(&self) -> (Descriptor<'_>, &[T]) {
        self.array.parts()
    }
}

impl<T: Element, const N: usize> Debug for Ghosted<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ghosted").field(self.array).finish()
    }
}
