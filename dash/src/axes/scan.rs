//! Scans along an axis.

use std::array::from_fn;

use dart::internal::EnterExt;
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::algorithms::copy;
use dash_algorithms::internal::{DescriptorExt, Layout, Value, check_operation, redistribute};
use dash_algorithms::{Element, GlobalRange, GlobalRangeMut};

use super::choice::ChosenAxes;
use super::kernels::{TotalsOperation, Walk};
use super::slabs::{Slabs, segments};
use crate::pattern::{Coordinates, Selection, unflatten};

/// [`inclusive_scan`](crate::inclusive_scan) of each lane along `axis`. Collective.
///
/// The two ranges have one shape and any distributions, and `op` must be associative. Along a cyclic
/// axis of `output` the elements must travel, and along any other only one total for each owner.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     let mut sums = dash::Matrix::<i32>::new(ctx.team(), "sums", [2, 3])?;
///     dash::inclusive_scan_axis(ctx, &m, 0, &mut sums, |a, b| a + b)?;
///     assert_eq!(sums.to_vec(ctx)?, [1, 2, 3, 7, 7, 7]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn inclusive_scan_axis<T: Element, const N: usize>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T, Index: Coordinates<N>>,
    axis: usize,
    output: &mut impl GlobalRangeMut<Item = T, Index: Coordinates<N>>,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let _entered = ctx.enter("inclusive_scan_axis");
    scan::<T, N>("inclusive_scan_axis", ctx, input, axis, output, None, op)
}

/// As [`inclusive_scan_axis`], but each result is `init` combined with the elements before it.
/// Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     let mut sums = dash::Matrix::<i32>::new(ctx.team(), "sums", [2, 3])?;
///     dash::exclusive_scan_axis(ctx, &m, 1, &mut sums, 0, |a, b| a + b)?;
///     assert_eq!(sums.to_vec(ctx)?, [0, 1, 3, 0, 6, 11]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn exclusive_scan_axis<T: Element, const N: usize>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T, Index: Coordinates<N>>,
    axis: usize,
    output: &mut impl GlobalRangeMut<Item = T, Index: Coordinates<N>>,
    init: T,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let _entered = ctx.enter("exclusive_scan_axis");
    scan::<T, N>(
        "exclusive_scan_axis",
        ctx,
        input,
        axis,
        output,
        Some(init),
        op,
    )
}

#[track_caller]
fn scan<T: Element, const N: usize>(
    name: &'static str,
    ctx: &Context,
    input: &impl GlobalRange<Item = T>,
    axis: usize,
    output: &mut impl GlobalRangeMut<Item = T>,
    init: Option<T>,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let (from, source) = input.parts();
    let to = output.parts().0;
    let axes = ChosenAxes(std::slice::from_ref(&axis));
    let value = init.as_ref().map_or(Value::of(&()), Value::of);
    let args = [
        from.arg("input"),
        axes.arg(),
        to.arg("output"),
        value.arg("initial value"),
    ];
    let valid = from.check(ctx).and(to.check(ctx)).and_then(|()| {
        if from.shape() == to.shape() {
            return axes.of::<N>(&from).map(drop);
        }
        let message = format!(
            "{from} has shape {:?}, but {to} has shape {:?}. Pass ranges of one shape.",
            from.shape(),
            to.shape()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    });
    check_operation(ctx, &Call::new(name, &args), (&from, source), valid, &op)?;
    if from.layout().is_empty() {
        return Ok(());
    }
    copy(ctx, input, output)?;

    let (to, storage) = output.parts_mut();
    let call = Call::new(name, &[]);
    let range = Selection::<N>::of(ctx, &call, to.layout())?;
    let along = from_fn(|n| n == axis);
    let scan = LaneScan {
        ctx,
        call: &call,
        axis,
        along,
        init,
        operation: TotalsOperation {
            op,
            commutes: false,
        },
    };
    let bytes = range.partials(along)?.most_local_len() * size_of::<T>();
    for slab in Slabs::new(&range, along, bytes).of(&range) {
        if slab.is_in_order_along(axis) {
            scan.in_place(&slab, storage)?;
        } else {
            scan.elsewhere(&slab, storage)?;
        }
    }
    Ok(())
}

struct LaneScan<'a, T, F, const N: usize> {
    ctx: &'a Context,
    call: &'a Call<'a>,
    axis: usize,
    along: [bool; N],
    /// Set for an exclusive scan.
    init: Option<T>,
    operation: TotalsOperation<F>,
}

impl<T: Element, F: Fn(T, T) -> T + Sync, const N: usize> LaneScan<'_, T, F, N> {
    /// Each unit goes on from the total of the owners before it. Collective if there are several.
    fn in_place(&self, range: &Selection<N>, storage: &mut [T]) -> Result<()> {
        let partials = range.partials(self.along)?;
        let walk = Walk::new(range, &self.along);
        let mut totals = self.first_totals(&partials);
        if partials.bounds.shape[self.axis] > 1 {
            self.operation
                .fold(self.ctx, &walk, storage, &mut totals, false);
            self.in_lanes(&partials.packed(), &mut totals, &mut None, true)?;
        }
        let is_later = partials.local_len() > 0
            && unflatten(partials.run(0).position, partials.bounds.shape)[self.axis] > 0;
        let is_exclusive = self.init.is_some();
        self.operation.scan(
            self.ctx,
            &walk,
            storage,
            &mut totals,
            is_later || is_exclusive,
            is_exclusive,
        );
        Ok(())
    }

    /// The lanes go to other units and back, piece by piece. Collective.
    fn elsewhere(&self, range: &Selection<N>, storage: &mut [T]) -> Result<()> {
        let mut totals = None;
        for segment in segments::<T, N>(range, self.axis, self.along, self.ctx.team().size()) {
            self.in_lanes(&segment, storage, &mut totals, self.init.is_some())?;
        }
        Ok(())
    }

    fn first_totals(&self, partials: &Selection<N>) -> Vec<T> {
        vec![self.init.unwrap_or_else(T::zeroed); partials.local_len()]
    }

    /// Brings each lane to one unit, which scans it from the total that it has `so_far`, and back.
    fn in_lanes(
        &self,
        layout: &dyn Layout,
        storage: &mut [T],
        so_far: &mut Option<Vec<T>>,
        is_exclusive: bool,
    ) -> Result<()> {
        let team = self.ctx.team();
        let lanes = Selection::in_lanes(
            from_fn(|n| layout.shape()[n]),
            self.along,
            team.size(),
            team.unit(),
        )?;
        let mut gathered = vec![T::zeroed(); lanes.local_len()];
        redistribute(self.ctx, self.call, layout, storage, &lanes, &mut gathered)?;
        let goes_on = so_far.is_some() || self.init.is_some();
        let partials = lanes.partials(self.along)?;
        let totals = so_far.get_or_insert_with(|| self.first_totals(&partials));
        self.operation.scan(
            self.ctx,
            &Walk::new(&lanes, &self.along),
            &mut gathered,
            totals,
            goes_on,
            is_exclusive,
        );
        redistribute(self.ctx, self.call, &lanes, &gathered, layout, storage)
    }
}
