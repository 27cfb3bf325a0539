//! One formula over a fixed set of neighbours, applied at every point.

use std::array::from_fn;
use std::fmt;

use super::steps::default_depth;
use crate::padded::places::PaddedAxis;
use dart::internal::EnterExt;
use dart::{Call, Context, Result};
use dash_algorithms::internal::{IndexAccess, ReadTaps, WriteAccess, sweep};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut};

use super::Halo;
use super::rim::{CellBox, split};
use crate::padded::margins::Padding;
use crate::padded::swap::{GridSwap, Towards};
use crate::padded::taps::{is_diagonal, shifts_of};
use crate::{Border, Coordinates, NArray};

/// `K` offsets, the *taps*, with the halo that they need.
///
/// The formula is written once. It runs over whole rows, so that the compiler vectorises it: first
/// on the interior while the halo travels, then on the rest.
///
/// ```
/// use dash::{Border, Matrix, Stencil};
///
/// dash::run_in_process(4, |ctx| {
///     let mut now = Matrix::<f64>::new(ctx.team(), "now", [8, 8])?;
///     let mut next = Matrix::<f64>::new(ctx.team(), "next", [8, 8])?;
///     let mut jacobi = Stencil::new(
///         ctx,
///         &now,
///         [[-1, 0], [1, 0], [0, -1], [0, 1]],
///         Border::Fixed(1.0),
///     )?;
///     for _ in 0..200 {
///         jacobi.apply(ctx, &now, &mut next, |[n, s, w, e], out| {
///             *out = (n + s + w + e) / 4.0
///         })?;
///         std::mem::swap(&mut now, &mut next);
///     }
///     assert!(dash::all_of(ctx, &now, |&x| x > 0.999)?);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct Stencil<T, const N: usize, const K: usize> {
    pub(super) halo: Halo<T, N>,
    pub(super) taps: [[isize; N]; K],
    /// For `advance`: the steps that share an exchange, and from its first call on their ghosts.
    pub(super) depth: usize,
    pub(super) deep_halo: Option<Halo<T, N>>,
    /// The points whose taps all lie in the array's own part, and those that need the halo.
    inside: Vec<CellBox<N>>,
    rim: Vec<CellBox<N>>,
}

impl<T: Element, const N: usize, const K: usize> Stencil<T, N, K> {
    /// A stencil for arrays laid out as `like`. Its halo has corners only if a tap is diagonal.
    /// Collective.
    #[track_caller]
    pub fn new(
        ctx: &Context,
        like: &NArray<T, N, impl Coordinates<N>>,
        taps: [[isize; N]; K],
        borders: impl Into<[Border<T, N>; N]>,
    ) -> Result<Self> {
        let _entered = ctx.enter("Stencil::new");
        let borders = borders.into();
        let steps_along = |axis: usize| taps.iter().map(move |tap| tap[axis]);
        let before: [_; N] = from_fn(|axis| steps_along(axis).fold(0, isize::min).unsigned_abs());
        let after: [_; N] = from_fn(|axis| steps_along(axis).fold(0, isize::max).unsigned_abs());
        // The indices from which no tap crosses a `Border::None`.
        let domain: [_; N] =
            from_fn(|axis| borders[axis].centres(like.shape()[axis], [before[axis], after[axis]]));
        let reach = from_fn(|axis| before[axis].max(after[axis]));
        // Along an axis that no other unit shares, nothing is ever read beyond a `Border::None`.
        let needs_ghosts = |axis: usize| {
            let is_too_wide = reach[axis] > like.shape()[axis];
            like.pattern().grid()[axis] > 1 || !matches!(borders[axis], Border::None) || is_too_wide
        };
        let widths = from_fn(|axis| if needs_ghosts(axis) { reach[axis] } else { 0 });
        let padding = Padding::even(widths, borders, taps.iter().any(|tap| is_diagonal(tap)));
        let halo = Halo::agree(ctx, like, padding, &taps)?;
        let [inside, rim] = split(&halo.margins.axes, 1).map(|boxes| {
            let clip = |CellBox(cells): CellBox<N>| {
                CellBox(from_fn(|axis| cells[axis].within(&domain[axis])))
            };
            boxes
                .into_iter()
                .map(clip)
                .filter(|cells| !cells.shape().contains(&0))
                .collect()
        });
        let mut stencil = Self {
            halo,
            taps,
            depth: 1,
            deep_halo: None,
            inside,
            rim,
        };
        stencil.set_depth(default_depth(like.pattern(), reach));
        Ok(stencil)
    }

    /// Calls `update` at each point with the values of `input` at the taps, in their order, and
    /// that point of `output`. Collective, but a unit waits only for its neighbours. So if one unit
    /// passes a wrong array, others may have updated points of `output` by the time that they learn
    /// of it, in this call or a later one.
    #[track_caller]
    pub fn apply<U: Element>(
        &mut self,
        ctx: &Context,
        input: &NArray<T, N, impl Coordinates<N>>,
        output: &mut NArray<U, N, impl Coordinates<N>>,
        update: impl Fn([T; K], &mut U) + Sync,
    ) -> Result<()> {
        let _entered = ctx.enter("Stencil::apply");
        self.apply_indexed(ctx, input, output, move |_, values, out| {
            update(values, out)
        })
    }

    /// As [`Stencil::apply`], and `update` is also given the point's global index. Collective.
    #[track_caller]
    pub fn apply_indexed<U: Element>(
        &mut self,
        ctx: &Context,
        input: &NArray<T, N, impl Coordinates<N>>,
        output: &mut NArray<U, N, impl Coordinates<N>>,
        update: impl Fn([usize; N], [T; K], &mut U) + Sync,
    ) -> Result<()> {
        let _entered = ctx.enter("Stencil::apply_indexed");
        let valid = self.fits_both(ctx, input, output);
        let (from, own) = input.parts();
        let (to, out) = output.parts_mut();
        let args = [from.arg("input"), to.arg("output"), self.halo.arg()];
        let mut swap = GridSwap::begin(
            ctx,
            &Call::new("Stencil::apply", &args),
            valid,
            Towards::Ghosts,
        )?;

        let local_shape = self.halo.local_shape();
        let mut update_box = |cells: &CellBox<N>, taps: ReadTaps<'_, T, K>| {
            let place = cells.in_array(local_shape);
            let access = (
                IndexAccess::of_axes(&place.axes),
                taps,
                WriteAccess::<_, true>::of_box(out, &place),
            );
            sweep(
                ctx,
                access,
                &cells.shape(),
                #[inline(always)]
                |(index, values, out)| update(index, values, out),
            );
        };

        self.halo.send(ctx, &mut swap, own)?;
        swap.leave_to_service();
        let shifts = shifts_of(self.taps, local_shape);
        for cells in &self.inside {
            update_box(
                cells,
                ReadTaps::of_box(own, &cells.in_array(local_shape), shifts),
            );
        }
        self.halo.finish(swap)?;
        let stored = self.halo.margins.stored;
        let pitches = self.halo.margins.axes.each_ref().map(PaddedAxis::pitch);
        let stored_taps = self
            .taps
            .map(|tap| from_fn(|axis| tap[axis] * pitches[axis] as isize));
        let shifts = shifts_of(stored_taps, stored);
        for cells in &self.rim {
            update_box(
                cells,
                ReadTaps::of_box(&self.halo.storage, &cells.in_halo(stored), shifts),
            );
        }
        Ok(())
    }

    pub(super) fn fits_both<U: Element>(
        &self,
        ctx: &Context,
        input: &NArray<T, N, impl Coordinates<N>>,
        output: &NArray<U, N, impl Coordinates<N>>,
    ) -> Result<()> {
        self.halo.fits(ctx, &input.parts().0, input.pattern())?;
        self.halo.fits(ctx, &output.parts().0, output.pattern())
    }
}

impl<T, const N: usize, const K: usize> fmt::Debug for Stencil<T, N, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stencil")
            .field("taps", &self.taps)
            .field("halo", &self.halo)
            .finish()
    }
}
