//! A unit's ghost cells, and refreshing them from its neighbours.

use std::fmt;

use dart::internal::{CallExt, EnterExt, ErrorExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, Team, fingerprint};
use dash_algorithms::internal::{ReadTaps, Reference, WriteAccess, sweep, zeroed};
use dash_algorithms::{Descriptor, Element, GlobalRange};

use super::rim::{CellBox, split};
use super::view::HaloView;
use crate::padded::margins::{Grid, Margins, Padding};
use crate::padded::places::PaddedAxis;
use crate::padded::swap::{GridSwap, Towards};
use crate::{Border, Coordinates, NArray, Pattern};

/// Copies of the cells that surround this unit's part of an array.
///
/// One halo serves every array of the same team and pattern. It works on every distribution, with
/// blocks that are empty or narrower than the halo too; a width may be as large as the array's
/// extent on that axis, and larger if that is periodic. To update every point by one formula, use a [`Stencil`](crate::Stencil).
///
/// ```
/// use dash::{Border, Halo, Matrix};
///
/// dash::run_in_process(4, |ctx| {
///     let mut a = Matrix::<usize>::new(ctx.team(), "a", [4, 4])?;
///     dash::generate(ctx, &mut a, |[i, j]| 10 * i + j)?;
///     let mut halo = Halo::new(ctx, &a, [1, 1], Border::Periodic)?;
///     let cells = halo.exchange(ctx, &a)?;
///     if ctx.team().unit() == 0 {
///         assert_eq!(cells.get([-1, -1]), Some(33));
///     }
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct Halo<T, const N: usize> {
    team: Team,
    pattern: Pattern<N>,
    /// All that the units agreed on when they made it, in words and as a hash, so that an exchange
    /// notices if they take different ones.
    identity: (String, u64),
    pub(super) margins: Margins<T, N>,
    /// Only the rim and the ghosts are ever touched, so most of a large one takes no memory.
    pub(super) storage: Vec<T>,
    /// The own cells that each exchange copies in.
    rim: Vec<CellBox<N>>,
}

impl<T: Element, const N: usize> Halo<T, N> {
    /// A halo of `widths[axis]` cells on both sides, with corners, for arrays laid out as `like`.
    /// Collective.
    #[track_caller]
    pub fn new(
        ctx: &Context,
        like: &NArray<T, N, impl Coordinates<N>>,
        widths: [usize; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let _entered = ctx.enter("Halo::new");
        let padding = Padding::even(widths, borders.into(), true);
        Self::agree(ctx, like, padding, &[])
    }

    /// As [`Halo::new`], but only with the cells straight across a face, which takes fewer
    /// messages. Collective.
    #[track_caller]
    pub fn without_corners(
        ctx: &Context,
        like: &NArray<T, N, impl Coordinates<N>>,
        widths: [usize; N],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let _entered = ctx.enter("Halo::without_corners");
        let padding = Padding::even(widths, borders.into(), false);
        Self::agree(ctx, like, padding, &[])
    }

    /// Refreshes the halo from `array`. Collective, but a unit waits only for its neighbours.
    #[track_caller]
    pub fn exchange<'a>(
        &'a mut self,
        ctx: &Context,
        array: &'a NArray<T, N, impl Coordinates<N>>,
    ) -> Result<HaloView<'a, T, N>> {
        let _entered = ctx.enter("Halo::exchange");
        Ok(self.exchange_while(ctx, array, || ())?.0)
    }

    /// As [`Halo::exchange`], running `work` while the cells travel. Collective.
    #[track_caller]
    pub fn exchange_while<'a, R>(
        &'a mut self,
        ctx: &Context,
        array: &'a NArray<T, N, impl Coordinates<N>>,
        work: impl FnOnce() -> R,
    ) -> Result<(HaloView<'a, T, N>, R)> {
        let entered = ctx.enter("Halo::exchange_while");
        let (range, own) = array.parts();
        let valid = self.fits(ctx, &range, array.pattern());
        let args = [range.arg("array"), self.arg()];
        let mut swap = GridSwap::begin(
            ctx,
            &Call::new("Halo::exchange", &args),
            valid,
            Towards::Ghosts,
        )?;
        self.send(ctx, &mut swap, own)?;
        swap.leave_to_service();
        let result = entered.lend(work);
        self.finish(swap)?;
        Ok((HaloView::new(self, own), result))
    }

    /// Collective. With `taps` the rim is wide enough for a stencil to run on its outer half.
    #[track_caller]
    pub(super) fn agree(
        ctx: &Context,
        like: &NArray<T, N, impl Coordinates<N>>,
        mut padding: Padding<T, N>,
        taps: &[[isize; N]],
    ) -> Result<Self> {
        let range = like.parts().0;
        let pattern = like.pattern();
        let unit = like.team().unit();
        let (mut words, hash) = padding.identity();
        let listed = format!("{taps:?}");
        let args = [
            range.arg("array"),
            Arg::shown("taps", fingerprint(&taps), &listed),
            Arg::shown("halo", hash, &words),
        ];
        if pattern.is_empty() {
            padding.sides = [[0; 2]; N];
        }
        let storage = range.check(ctx).and_then(|()| {
            padding
                .check(pattern.shape())
                .map_err(|error| error.at(format_args!("array {}", like.id())))?;
            zeroed(padding.stored_lens(pattern)(unit), like.id())
        });
        let storage = Call::new("Halo::new", &args).agree(ctx, storage)?;

        if !taps.is_empty() {
            words = format!("taps {listed}, {words}");
        }
        let margins = Margins::new(padding, pattern, unit);
        // A border's rule may look as far in as a stencil on the rim does.
        let is_deep = !taps.is_empty() || margins.padding.borders.iter().any(Border::has_rule);
        let [_, rim] = split(&margins.axes, 1 + usize::from(is_deep));
        Ok(Self {
            team: like.team().clone(),
            pattern: pattern.clone(),
            identity: (words, fingerprint(&(hash, taps))),
            margins,
            storage,
            rim,
        })
    }

    pub(super) fn pattern(&self) -> &Pattern<N> {
        &self.pattern
    }

    pub(super) fn arg(&self) -> Arg<'_> {
        Arg::shown("halo", self.identity.1, &self.identity.0)
    }

    /// The shape of an array's part.
    pub(super) fn local_shape(&self) -> [usize; N] {
        self.margins.axes.each_ref().map(PaddedAxis::own_len)
    }

    /// Whether the halo was made for arrays like this one.
    pub(super) fn fits(
        &self,
        ctx: &Context,
        range: &Descriptor<'_>,
        pattern: &Pattern<N>,
    ) -> Result<()> {
        range.check(ctx)?;
        if *range.team() == self.team && *pattern == self.pattern {
            return Ok(());
        }
        let describe = |pattern: &Pattern<N>, team: &Team| {
            format!(
                "{:?}, {pattern}, on team {:?}",
                pattern.shape(),
                team.name()
            )
        };
        let message = format!(
            "array {} is {}, but the halo was made for {}. Allocate the arrays with one pattern.",
            range.id(),
            describe(pattern, range.team()),
            describe(&self.pattern, &self.team)
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    fn grid(&mut self) -> Grid<'_, T, N> {
        Grid {
            margins: &mut self.margins,
            storage: &mut self.storage,
        }
    }

    /// Copies in the rim of an array's part, and sends the neighbours their share of it.
    pub(super) fn send(&mut self, ctx: &Context, swap: &mut GridSwap<'_>, own: &[T]) -> Result<()> {
        let local_shape = self.local_shape();
        for cells in &self.rim {
            let from = ReadTaps::<_, 1, Reference>::of_box(own, &cells.in_array(local_shape), [0]);
            let to = WriteAccess::<_, true>::of_box(
                &mut self.storage,
                &cells.in_halo(self.margins.stored),
            );
            sweep(ctx, (from, to), &cells.shape(), |(from, to)| *to = *from);
        }
        swap.send(&mut [self.grid()])
    }

    /// Waits for the neighbours' cells.
    pub(super) fn finish(&mut self, swap: GridSwap<'_>) -> Result<()> {
        swap.finish(&mut [self.grid()], |ghost, cell| *ghost = cell)
    }
}

impl<T, const N: usize> fmt::Debug for Halo<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Halo({})", self.identity.0)
    }
}
