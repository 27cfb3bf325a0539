//! One formula over a fixed set of neighbours, applied at every point.

use std::array::from_fn;
use std::fmt;
use std::ops::Range;

use dart::internal::{StopwatchExt, Workers};
use dart::{Call, Context, Result};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut};

use super::border::Border;
use super::exchange::{Halo, Reach};
use super::sweep::{Points, Sweep};
use crate::{Coordinates, NArray};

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
    halo: Halo<T, N>,
    taps: [[isize; N]; K],
    /// The indices from which no tap crosses a [`Border::None`].
    domain: [Range<usize>; N],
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
        let _timed = ctx.stopwatch("Stencil::new");
        let (borders, shape) = (borders.into(), like.pattern().shape());
        let before: [usize; N] = from_fn(|axis| {
            taps.iter()
                .fold(0, |least, tap| tap[axis].min(least))
                .unsigned_abs()
        });
        let after: [usize; N] = from_fn(|axis| {
            taps.iter()
                .fold(0, |most, tap| tap[axis].max(most))
                .unsigned_abs()
        });
        let domain = from_fn(|axis| match borders[axis] {
            Border::None => before[axis]..shape[axis].saturating_sub(after[axis]),
            _ => 0..shape[axis],
        });
        let widths = from_fn(|axis| before[axis].max(after[axis]));
        let corners = taps
            .iter()
            .any(|tap| tap.iter().filter(|&&step| step != 0).count() > 1);
        let halo = Halo::agree(
            "Stencil::new",
            ctx,
            like,
            Reach {
                widths,
                borders,
                corners,
            },
            &taps,
        )?;
        Ok(Self { halo, taps, domain })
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
        let _timed = ctx.stopwatch("Stencil::apply");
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
        let _timed = ctx.stopwatch("Stencil::apply_indexed");
        let (from, own) = input.parts();
        let fits = self.halo.fits(ctx, &from, input.pattern());
        let fits = fits.and_then(|()| self.halo.fits(ctx, &output.parts().0, output.pattern()));
        let (to, out) = output.parts_mut();
        let identity = self.halo.identity.clone();
        let args = [from.arg("input"), to.arg("output"), identity.arg()];
        let call = Call::new("Stencil::apply", &args);

        let posted = self.halo.start(ctx, &call, own, fits)?;
        self.sweep(ctx, Points::Interior, own, out, &update);
        self.halo.finish(posted)?;
        self.sweep(ctx, Points::Rest, own, out, &update);
        Ok(())
    }

    fn sweep<U: Element>(
        &self,
        ctx: &Context,
        points: Points,
        own: &[T],
        out: &mut [U],
        update: &(impl Fn([usize; N], [T; K], &mut U) + Sync),
    ) {
        let Self {
            halo:
                Halo {
                    frame,
                    ghosts,
                    last_axis_is_split,
                    ..
                },
            taps,
            domain,
        } = self;
        let sweep = Sweep {
            frame,
            own,
            ghosts,
            taps,
            domain,
            ends_wait: *last_axis_is_split,
            points,
        };
        let workers = Workers::of(
            ctx,
            if points == Points::Interior {
                out.len()
            } else {
                ghosts.len()
            },
        );
        let parallel = workers.is_parallel();
        workers.run(|| sweep.run(0, out, parallel, update));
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
