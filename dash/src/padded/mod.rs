//! Arrays that store each unit's block together with the ghosts around it.

mod border;
mod colours;
mod deposit;
mod exchange;
mod ghosted;
mod inputs;
mod inside;
mod levels;
pub(crate) mod margins;
pub(crate) mod places;
mod plan;
pub(crate) mod swap;
pub(crate) mod taps;
mod transfer;
mod whole;
mod window;

use std::array::from_fn;
use std::fmt::{self, Debug};
use std::ops::Range;

pub use border::Border;
pub(crate) use border::Rule;
pub use colours::Colour;
use dart::internal::SegmentExt;
use dart::{AllocId, Arg, Error, ErrorKind, Result, Segment, Team};
use dash_algorithms::{Descriptor, Element, GlobalRange, GlobalRangeMut};
pub use deposit::{Deposit, RoundedDeposit};
pub use exchange::{exchange, exchange_all, exchange_while};
pub use ghosted::Ghosted;
pub use inputs::SweepInputs;
pub use inside::Inside;
pub use levels::{prolong, restrict, restrict_scaled};
use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, IntoDimension};
pub use taps::Taps;

use self::margins::{Grid, Margins, Padding};
use self::window::Window;
use crate::array::ArrayRequest;
use crate::pattern::{Axis, Pattern, Region};
use crate::{NArray, View, ViewMut};

/// An array whose units each store one block, and ghosts around it, in one allocation.
///
/// The algorithms take it as any array, and see only the blocks. The ghosts are reached only
/// through the [`Ghosted`] that an [`exchange`](Self::exchange) returns. That borrows the array, so
/// ghosts that a write has made stale do not compile.
///
/// ```
/// use dash::{Border, Padded, Pattern};
///
/// dash::run_in_process(4, |ctx| {
///     let pattern = Pattern::balanced([6, 6], ctx.team().size())?;
///     let mut u =
///         Padded::<f64, 2>::new(ctx.team(), "u", pattern.clone(), [1, 1], Border::Periodic)?;
///     let mut slope = dash::Matrix::<f64>::with_pattern(ctx.team(), "slope", pattern)?;
///     dash::generate(ctx, &mut u, |[_, j]| j as f64)?;
///
///     let u = u.exchange(ctx)?;
///     dash::zip(
///         ctx,
///         (u.taps([[0, -1], [0, 1]]), &mut slope),
///         |([west, east], slope)| *slope = (east - west) / 2.0,
///     )?;
///     assert_eq!(
///         dash::collect(ctx, &slope.row(0))?,
///         [-2.0, 1.0, 1.0, 1.0, 1.0, -2.0]
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct Padded<T: Element, const N: usize> {
    /// Its storage and its selection include the padding, so its own methods for the local part do
    /// not apply.
    pub(crate) array: NArray<T, N>,
    unit: usize,
    window: Window<N>,
    margins: Margins<T, N>,
}

impl<T: Element, const N: usize> Padded<T, N> {
    /// A zeroed array with `widths[axis]` ghosts on both sides of each block, corners included.
    /// Collective, matched by `id`.
    ///
    /// `pattern` gives each unit one block, which may be empty or narrower than the ghosts. A width
    /// may be as large as the array's extent, and larger on a periodic axis.
    #[track_caller]
    pub fn new(
        team: &Team,
        id: impl Into<AllocId>,
        pattern: Pattern<N>,
        widths: [usize; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let padding = Padding::even(widths, borders.into(), true);
        Self::allocate(team, id.into(), pattern, padding)
    }

    /// As [`Padded::new`], with `sides[axis][0]` ghosts before each block and `sides[axis][1]` after
    /// it, as an upwind scheme wants. Only those travel. Collective, matched by `id`.
    ///
    /// ```
    /// use dash::{Border, Padded, Pattern};
    ///
    /// dash::run_in_process(1, |ctx| {
    ///     let pattern = Pattern::balanced([3], 1)?;
    ///     let mut u = Padded::with_sides(ctx.team(), "u", pattern, [[2, 0]], Border::Periodic)?;
    ///     dash::generate(ctx, &mut u, |[i]| i)?;
    ///     assert_eq!(u.exchange(ctx)?.row([-2]), [1, 2, 0, 1, 2]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn with_sides(
        team: &Team,
        id: impl Into<AllocId>,
        pattern: Pattern<N>,
        sides: [[usize; 2]; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let padding = Padding {
            sides,
            borders: borders.into(),
            has_corners: true,
        };
        Self::allocate(team, id.into(), pattern, padding)
    }

    /// As [`Padded::new`], but only with the ghosts straight across a face, which takes fewer
    /// messages. Collective, matched by `id`.
    ///
    /// A corner is then like a cell beyond a [`Border::None`]. Diagonal taps are an error, and so
    /// are [`add_back`](Self::add_back), [`restrict`] and [`prolong`], which need the corners.
    #[track_caller]
    pub fn without_corners(
        team: &Team,
        id: impl Into<AllocId>,
        pattern: Pattern<N>,
        widths: [usize; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let padding = Padding::even(widths, borders.into(), false);
        Self::allocate(team, id.into(), pattern, padding)
    }

    #[track_caller]
    fn allocate(
        team: &Team,
        id: AllocId,
        pattern: Pattern<N>,
        padding: Padding<T, N>,
    ) -> Result<Self> {
        let unit = team.unit();
        let request = ArrayRequest::of(pattern.clone());
        let lens = request.lens(team).and_then(|_| {
            pattern.axes().iter().try_for_each(Axis::check_blocks)?;
            padding.check(pattern.shape())?;
            Ok(padding.stored_lens(&pattern))
        });
        let [shape, distribution] = request.args();
        let (words, hash) = padding.identity();
        let args = [shape, distribution, Arg::shown("padding", hash, &words)];
        let segment = Segment::with_lens(team, id, lens, &args)?;
        let widths = padding.widths();
        Ok(Self {
            unit,
            window: Window::new(pattern.block_of(unit), padding.sides),
            margins: Margins::new(padding, &pattern, unit),
            array: NArray::assemble_padded(segment, pattern, widths),
        })
    }

    fn grid(&mut self) -> Grid<'_, T, N> {
        Grid {
            margins: &mut self.margins,
            storage: self.array.local_mut(),
        }
    }

    fn borders(&self) -> &[Border<T, N>; N] {
        &self.margins.padding.borders
    }

    /// Whether a ghost may lie across more than one face.
    fn has_corners(&self) -> bool {
        self.margins.padding.has_corners
    }

    /// Fails unless the array has corners, which `user` needs.
    fn expect_corners(&self, user: &str) -> Result<()> {
        if self.has_corners() || self.widths().iter().filter(|&&width| width > 0).count() < 2 {
            return Ok(());
        }
        let message = format!(
            "array {} has no corners, which {user} needs. Allocate it with `Padded::new`.",
            self.id()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// The team that holds the array. Local.
    pub fn team(&self) -> &Team {
        self.array.team()
    }

    /// The array's name. Local.
    pub fn id(&self) -> &AllocId {
        self.array.id()
    }

    /// Who owns what. Local.
    pub fn pattern(&self) -> &Pattern<N> {
        self.array.pattern()
    }

    /// The extent of each axis, without ghosts. Local.
    pub fn shape(&self) -> [usize; N] {
        self.array.shape()
    }

    /// The number of ghosts on each side of a block, or on the wider one. Local.
    pub fn widths(&self) -> [usize; N] {
        self.array.selection.padding
    }

    /// The numbers of ghosts before a block and after it. Local.
    pub fn sides(&self) -> [[usize; 2]; N] {
        self.margins.padding.sides
    }

    /// The global indices of this unit's block. Local.
    pub fn block(&self) -> [Range<usize>; N] {
        self.pattern().block_of(self.team().unit())
    }

    /// The unit that holds `index`, or `None` if it is out of range. Local.
    #[inline(always)]
    pub fn owner(&self, index: [usize; N]) -> Option<usize> {
        if self.window.owns(index) {
            Some(self.unit)
        } else {
            self.other_owner(from_fn(|axis| index[axis]))
        }
    }

    #[inline(never)]
    fn other_owner(&self, index: [usize; N]) -> Option<usize> {
        self.array.owner(index)
    }

    /// A view of `region`, as [`NArray::slice`] gives. Local.
    pub fn slice(&self, region: impl Region<N>) -> View<'_, T, N, [usize; N]> {
        self.array.slice(region)
    }

    /// A mutable view of `region`. Local.
    pub fn slice_mut(&mut self, region: impl Region<N>) -> ViewMut<'_, T, N, [usize; N]> {
        self.array.slice_mut(region)
    }

    /// Each row of this unit's block, with the global index of its first element. Local.
    pub fn rows(&self) -> impl Iterator<Item = ([usize; N], &[T])> {
        let rows = self.array.local().chunks(self.window.row_len()).enumerate();
        rows.filter_map(|(number, row)| {
            self.window
                .own_row(number)
                .map(|(index, cells)| (index, &row[cells]))
        })
    }

    /// As [`Self::rows`], for writing. Local.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = ([usize; N], &mut [T])> {
        let window = self.window;
        let rows = self
            .array
            .local_mut()
            .chunks_mut(self.window.row_len())
            .enumerate();
        rows.filter_map(move |(number, row)| {
            window
                .own_row(number)
                .map(|(index, cells)| (index, &mut row[cells]))
        })
    }
}

impl<T: Element, const N: usize> Padded<T, N>
where
    [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
    Dim<[usize; N]>: Dimension,
{
    /// This unit's block, without ghosts, as an `ndarray` view. Local.
    pub fn local_view(&self) -> ArrayView<'_, T, Dim<[usize; N]>> {
        let mut view = self.array.local_view();
        view.slice_each_axis_inplace(|axis| {
            self.array.selection.local.range(axis.axis.index()).into()
        });
        view
    }

    /// As [`Self::local_view`], for writing. Local.
    pub fn local_view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; N]>> {
        let block = self.array.selection.local;
        let mut view = self.array.local_view_mut();
        view.slice_each_axis_inplace(|axis| block.range(axis.axis.index()).into());
        view
    }
}

impl<T: Element, const N: usize> GlobalRange for Padded<T, N> {
    type Item = T;
    type Index = [usize; N];

    fn parts(&self) -> (Descriptor<'_>, &[T]) {
        self.array.parts()
    }
}

impl<T: Element, const N: usize> GlobalRangeMut for Padded<T, N> {
    fn parts_mut(&mut self) -> (Descriptor<'_>, &mut [T]) {
        self.array.parts_mut()
    }
}

impl<T: Element, const N: usize> Debug for Padded<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Padded")
            .field("array", &self.array)
            .field("widths", &self.widths())
            .field("borders", self.borders())
            .finish()
    }
}
