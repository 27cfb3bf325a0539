//! Arrays that store each unit's block together with the ghosts around it.

mod deposit;
mod exchange;
mod ghosted;
mod levels;
mod plan;
mod taps;
mod transfer;
mod window;

use std::array::from_fn;
use std::fmt::{self, Debug};
use std::ops::Range;

use dart::internal::SegmentExt;
use dart::{AllocId, Arg, Error, ErrorKind, Result, Segment, Team, fingerprint};
use dash_algorithms::{Descriptor, Element, GlobalRange, GlobalRangeMut};
pub use deposit::{Deposit, RoundedDeposit};
pub use exchange::{exchange, exchange_while};
pub use ghosted::Ghosted;
pub use levels::{prolong, restrict};
use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, IntoDimension};
pub use taps::Taps;

use self::plan::Plan;
use self::window::Window;
use crate::array::Request;
use crate::pattern::{Pattern, Region};
use crate::{Border, NArray, View, ViewMut};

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
    borders: [Border<T, N>; N],
    unit: usize,
    window: Window<N>,
    plan: Plan<N>,
    /// The ghosts beyond the array's edges hold their borders' values.
    has_border_values: bool,
    /// Cells on their way to or from the neighbours.
    packed: Vec<T>,
}

impl<T: Element, const N: usize> Padded<T, N> {
    /// A zeroed array with `widths[axis]` ghosts on both sides of each block, corners included.
    /// Collective, matched by `id`.
    ///
    /// `pattern` gives each unit one block, which may be empty or narrower than the ghosts. A width
    /// may be as large as the array's extent.
    #[track_caller]
    pub fn new(
        team: &Team,
        id: impl Into<AllocId>,
        pattern: Pattern<N>,
        widths: [usize; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let (borders, request) = (borders.into(), Request::of(pattern.clone()));
        let values = Vec::from_iter(borders.iter().filter_map(Border::fixed_value));
        let shown = values.iter().fold(
            format!("widths {widths:?}, borders {borders:?}"),
            |text, it| format!("{text}, {it}"),
        );
        let hash = fingerprint(&(
            &shown,
            Vec::from_iter(values.iter().map(|value| value.fingerprint())),
        ));
        let [shape, distribution] = request.args();
        let len = request
            .local_len(team)
            .and_then(|_| stored_len(&pattern, widths, team.unit()));
        let segment = Segment::with_args(
            team,
            id,
            len,
            &[shape, distribution, Arg::shown("padding", hash, &shown)],
        )?;
        let array = NArray::assemble_padded(segment, pattern, widths);
        let has_cells = |axis: usize, part| array.pattern().axes()[axis].len_of(part) > 0;
        let plan = Plan::new(&array.selection, team.unit(), &borders, has_cells);
        let window = Window::new(array.pattern().block_of(team.unit()), widths);
        Ok(Self {
            array,
            borders,
            unit: team.unit(),
            window,
            plan,
            has_border_values: false,
            packed: Vec::new(),
        })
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

    /// The number of ghosts on each side of a block. Local.
    pub fn widths(&self) -> [usize; N] {
        self.array.selection.padding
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
        let (window, rows) = (
            self.window,
            self.array
                .local_mut()
                .chunks_mut(self.window.row_len())
                .enumerate(),
        );
        rows.filter_map(move |(number, row)| {
            window
                .own_row(number)
                .map(|(index, cells)| (index, &mut row[cells]))
        })
    }
}

fn stored_len<const N: usize>(
    pattern: &Pattern<N>,
    widths: [usize; N],
    unit: usize,
) -> Result<usize> {
    pattern
        .axes()
        .iter()
        .try_for_each(|axis| axis.check_blocks())?;
    let shape = pattern.shape();
    if let Some(axis) = (0..N).find(|&axis| widths[axis] > shape[axis].max(1)) {
        let (width, extent) = (widths[axis], shape[axis]);
        let message = format!(
            "{width} ghosts on axis {axis} are more than the array's extent there. Use at most \
             {extent}."
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let stored: [usize; N] =
        from_fn(|axis| pattern.local_shape(unit)[axis].saturating_add(2 * widths[axis]));
    Ok(if unit < pattern.units() {
        stored.into_iter().fold(1, usize::saturating_mul)
    } else {
        0
    })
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
        let (block, mut view) = (self.array.selection.local, self.array.local_view_mut());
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
            .field("borders", &self.borders)
            .finish()
    }
}
