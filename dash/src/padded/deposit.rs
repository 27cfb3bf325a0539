//! Adding to a padded array's ghosts, and the ghosts to their owners.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::ops::{Add, Index, IndexMut, Range};

use bytemuck::bytes_of;
use dart::internal::EnterExt;
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::internal::{Accumulator, Value, has_integers, overflow};
use dash_algorithms::{Element, GlobalRange, with_accumulator};
use ndarray::{ArrayViewMut, Dim, Dimension, IntoDimension};

use super::Padded;
use super::exchange::begin;
use super::swap::{GridSwap, Towards};
use super::window::Window;
use crate::Border;

/// This unit's block and its zeroed ghosts, by global index, during [`Padded::add_back`]. All
/// methods are local.
///
/// Indexing panics outside the [`bounds`](Self::bounds).
pub struct Deposit<'a, T, const N: usize> {
    window: Window<N>,
    cells: &'a mut [T],
}

impl<T, const N: usize> Deposit<'_, T, N> {
    /// The global indices of the block and its ghosts.
    pub fn bounds(&self) -> [Range<isize>; N] {
        self.window.bounds()
    }

    /// The cells from `index` to the end of its row.
    #[inline(always)]
    #[track_caller]
    pub fn row_mut(&mut self, index: [isize; N]) -> &mut [T] {
        let (offset, len) = self.window.expect(index);
        &mut self.cells[offset..][..len]
    }

    /// All cells as one `ndarray` view, which starts where the bounds do.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; N]>>
    where
        [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
        Dim<[usize; N]>: Dimension,
    {
        let window = self.window;
        let mut view =
            ArrayViewMut::from_shape(window.shape, self.cells).expect("the window sized the cells");
        view.slice_each_axis_inplace(|axis| window.live_places(axis.axis.index()).into());
        view
    }
}

impl<T, const N: usize> Index<[isize; N]> for Deposit<'_, T, N> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: [isize; N]) -> &T {
        &self.cells[self.window.expect(index).0]
    }
}

impl<T, const N: usize> IndexMut<[isize; N]> for Deposit<'_, T, N> {
    #[inline(always)]
    #[track_caller]
    fn index_mut(&mut self, index: [isize; N]) -> &mut T {
        &mut self.cells[self.window.expect(index).0]
    }
}

impl<T, const N: usize> Debug for Deposit<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deposit").field(&self.bounds()).finish()
    }
}

/// Takes the terms of a [`Padded::reproducible_add_back`].
#[derive(Debug)]
pub struct RoundedDeposit<'a, const N: usize> {
    cells: Deposit<'a, f64, N>,
    rounder: Rounder,
}

impl<const N: usize> RoundedDeposit<'_, N> {
    /// Rounds `term`, and adds it to the cell at `index`. Local.
    ///
    /// # Panics
    /// Outside this unit's block and ghosts.
    #[inline(always)]
    #[track_caller]
    pub fn add(&mut self, index: [isize; N], term: f64) {
        self.rounder.add(&mut self.cells[index], term);
    }
}

/// Rounds terms to multiples of one power of two. Sums of those are exact while they are small
/// enough, and so do not depend on their order.
#[derive(Clone, Copy, Debug)]
struct Rounder {
    bound: f64,
    /// Adding and then subtracting this rounds a term to a multiple of that power of two.
    shift: f64,
    is_within_bound: bool,
}

impl Rounder {
    fn new(bound: f64) -> Result<Self> {
        if !(1e-290..=1e290).contains(&bound) {
            let message =
                format!("the bound of a sum is {bound}. It must be from 1e-290 to 1e290.");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        const EXPONENT: u64 = 0x7ff << 52;
        // Let p be the bound rounded down to a power of two. A term plus 6 p then lies between 4 p
        // and 8 p, where floats are p / 2^50 apart.
        Ok(Self {
            bound,
            shift: 6.0 * f64::from_bits(bound.to_bits() & EXPONENT),
            is_within_bound: true,
        })
    }

    #[inline(always)]
    fn add(&mut self, sum: &mut f64, term: f64) {
        *sum += (term + self.shift) - self.shift;
        self.is_within_bound &= (term.abs() <= self.bound) & self.admits(*sum);
    }

    /// Rounding can take a sum past a tight bound. Two sums within twice the bound still add up
    /// exactly.
    #[inline(always)]
    fn admits(self, sum: f64) -> bool {
        sum.abs() <= 2.0 * self.bound
    }
}

impl<T: Element, const N: usize> Padded<T, N> {
    /// Zeroes the ghosts, runs `deposit`, and adds each ghost to the cell that it stands for.
    /// Collective among neighbours.
    ///
    /// A cell gets its ghosts in the order of their units, so sums have the same bits in every run
    /// on as many units. A fixed or computed border absorbs what is added beyond it. A
    /// reflected one is an error, as its rule cannot be reversed.
    ///
    /// The call fails on all units if anything was added beyond a [`Border::None`], or if the sum
    /// of a cell and its ghosts does not fit an integer type. The cells are then partly updated. So
    /// with such a border or type the call ends with a check among all units. The `+=` in `deposit`
    /// is the program's own, and follows Rust's rules.
    ///
    /// ```
    /// use dash::{Border, Padded, Pattern};
    ///
    /// dash::run_in_process(2, |ctx| {
    ///     let pattern = Pattern::balanced([4], 2)?;
    ///     let mut charge =
    ///         Padded::<f64, 1>::new(ctx.team(), "charge", pattern, [1], Border::Periodic)?;
    ///     let x = [1.25f64, 3.5][ctx.team().unit()];
    ///     charge.add_back(ctx, |cells| {
    ///         cells[[x as isize]] += 1.0 - x.fract();
    ///         cells[[x as isize + 1]] += x.fract();
    ///     })?;
    ///     assert_eq!(dash::collect(ctx, &charge)?, [0.5, 0.75, 0.25, 0.5]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn add_back<R>(
        &mut self,
        ctx: &Context,
        deposit: impl FnOnce(&mut Deposit<'_, T, N>) -> R,
    ) -> Result<R>
    where
        T: Add<Output = T>,
    {
        let entered = ctx.enter("Padded::add_back");
        let swap = begin("add_back", ctx, [&*self].into_iter(), Towards::Owners)?;
        let call = Call::new("add_back", &[]);
        // A scope of its own, so that the neighbours hear of a panic before the swap is dropped.
        let value = call.scope(ctx, || {
            entered.lend(|| deposit(&mut self.with_zeroed_ghosts()))
        });
        let too_large = with_accumulator!(T, add_to_owners::<N>(self, swap))?;
        if has_integers::<T>() || self.borders().iter().any(Border::has_open_face) {
            let fits = too_large.map_or(Ok(()), |index| {
                Err(overflow::<T>(format_args!(
                    "array {}: the sum of cell {index:?} and its ghosts",
                    self.id()
                )))
            });
            call.check(ctx, self.check_nothing_is_lost().and(fits))?;
        }
        Ok(value)
    }

    /// Fails if a ghost beyond a [`Border::None`] is not zero.
    fn check_nothing_is_lost(&self) -> Result<()>
    where
        T: Add<Output = T>,
    {
        // Adding zero turns -0 into 0.
        let is_zero = |&cell: &T| bytes_of(&(cell + T::zeroed())) == bytes_of(&T::zeroed());
        let storage = self.array.local();
        let mut lost = None;
        for outside in &self.margins.plan.outside {
            let cells = &outside.cells;
            if matches!(outside.face(self.borders()), Border::None) {
                cells.for_each_run(self.array.selection.stored, 0..cells.len(), |run| {
                    lost =
                        lost.or_else(|| run.offsets().find(|&offset| !is_zero(&storage[offset])));
                });
            }
        }
        let Some(offset) = lost else { return Ok(()) };
        let message = format!(
            "array {}: something was added to cell {:?}, beyond a `Border::None`, and would be \
             lost. Choose `Border::Periodic` or `Border::Mirror` to keep it, or `Border::Fixed` \
             to absorb it.",
            self.id(),
            self.window.index_of(offset)
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    fn with_zeroed_ghosts(&mut self) -> Deposit<'_, T, N> {
        self.grid().zero_ghosts();
        Deposit {
            window: self.window,
            cells: &mut self.array.local_mut()[..self.window.len()],
        }
    }

    fn send_back(&mut self, mut swap: GridSwap<'_>, merge: impl Fn(&mut T, T)) -> Result<()> {
        swap.send(&mut [self.grid()])?;
        swap.finish(&mut [self.grid()], merge)
    }
}

/// Adds each ghost to its owner's cell. Returns the first of this unit's cells whose sum does not
/// fit `T`.
fn add_to_owners<T: Element, W: Accumulator<T> + Add<Output = W>, const N: usize>(
    array: &mut Padded<T, N>,
    swap: GridSwap<'_>,
) -> Result<Option<[isize; N]>> {
    // A later ghost may bring a sum back into range. Until then it is set aside, by offset, and its
    // cell starts anew.
    let set_aside = RefCell::new(BTreeMap::<usize, W>::new());
    let start = array.array.local().as_ptr().addr();
    array.send_back(swap, |cell, ghost| {
        let sum = W::from(*cell) + W::from(ghost);
        *cell = sum.narrow().unwrap_or_else(|| {
            let offset = (std::ptr::from_mut(cell).addr() - start) / size_of::<T>();
            set_aside
                .borrow_mut()
                .entry(offset)
                .and_modify(|earlier| *earlier = *earlier + sum)
                .or_insert(sum);
            T::zeroed()
        });
    })?;
    for (offset, earlier) in set_aside.into_inner() {
        let cell = &mut array.array.local_mut()[offset];
        match (earlier + W::from(*cell)).narrow() {
            Some(sum) => *cell = sum,
            None => return Ok(Some(array.window.index_of(offset))),
        }
    }
    Ok(None)
}

impl<const N: usize> Padded<f64, N> {
    /// As [`Self::add_back`], with the same bits on any number of units and in any order of the
    /// terms. Collective.
    ///
    /// Each term, and each cell's old value, is rounded to about `bound / 2^50`, which makes all
    /// additions exact. `bound` is at least the sum of the magnitudes in any one cell, and the same
    /// on all units. If a term is found beyond it, or a sum beyond twice as much, the call fails on
    /// all, and leaves sums that may not be reproducible.
    ///
    /// ```
    /// use dash::{Border, Padded, Pattern};
    ///
    /// let sums = [1, 3].map(|units| {
    ///     dash::run_in_process(units, |ctx| {
    ///         let mut a = Padded::new(
    ///             ctx.team(),
    ///             "a",
    ///             Pattern::balanced([3], units)?,
    ///             [1],
    ///             Border::Periodic,
    ///         )?;
    ///         let [block] = a.block();
    ///         a.reproducible_add_back(ctx, 1.0, |cells| {
    ///             block.for_each(|i| {
    ///                 (-1..=1).for_each(|step| cells.add([i as isize + step], 0.1 * (i + 1) as f64))
    ///             })
    ///         })?;
    ///         dash::collect(ctx, &a)
    ///     })
    /// });
    /// assert_eq!(sums[0].clone()?[0], sums[1].clone()?[0]);
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn reproducible_add_back<R>(
        &mut self,
        ctx: &Context,
        bound: f64,
        deposit: impl FnOnce(&mut RoundedDeposit<'_, N>) -> R,
    ) -> Result<R> {
        let _entered = ctx.enter("Padded::reproducible_add_back");
        let shown = Value::of(&bound);
        let rounder = Rounder::new(bound);
        let args = [shown.arg("bound")];
        let call = Call::new("reproducible_add_back", &args);
        call.check_later(
            ctx,
            self.parts().0.check(ctx).and(rounder.clone().map(drop)),
        )?;
        let mut rounder = rounder?;
        let swap = begin(
            "reproducible_add_back",
            ctx,
            [&*self].into_iter(),
            Towards::Owners,
        )?;
        let cells = self.with_zeroed_ghosts();
        cells.cells.iter_mut().for_each(|cell| {
            let old = std::mem::take(cell);
            rounder.add(cell, old);
        });
        let mut cells = RoundedDeposit { cells, rounder };
        let value = deposit(&mut cells);
        let is_within_bound = std::cell::Cell::new(cells.rounder.is_within_bound);
        self.send_back(swap, |cell, ghost| {
            *cell += ghost;
            is_within_bound.set(is_within_bound.get() & rounder.admits(*cell));
        })?;
        let message = || {
            format!(
                "array {}: a sum exceeds the bound {bound}, or is not a number. Raise the \
                     bound.",
                self.id()
            )
        };
        let verdict = if is_within_bound.get() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::InvalidArgument, message()))
        };
        call.check(ctx, verdict.and(self.check_nothing_is_lost()))
            .map(|()| value)
    }
}
