//! Reductions over some axes.

use std::ops::Add;

use bytemuck::cast_slice_mut;
use dart::internal::{EnterExt, Workers};
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::algorithms::fill;
use dash_algorithms::internal::{
    Accumulator, DescriptorExt, Layout, Value, check_operation, greater, lesser, overflow,
    redistribute,
};
use dash_algorithms::{
    Descriptor, Element, GlobalRange, GlobalRangeMut, Ordered, with_accumulator,
};
use num_traits::Zero;

use super::choice::{Axes, ChosenAxes};
use super::kernels::{TotalsOperation, Walk};
use super::slabs::{Slabs, segments};
use crate::pattern::{Coordinates, Selection};

/// Adds up `input` along `axes`, and writes the sums to `output`. Collective.
///
/// `output` has the shape that is left, with or without axes of extent 1, and any distribution. A sum
/// of floats sends no message if `axes` are not split and each sum has the owner of its lane. A sum
/// of integers is exact, or an [`Overflow`](ErrorKind::Overflow) error.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     let mut columns = dash::Array::<i32>::new(ctx.team(), "columns", 3)?;
///     dash::sum_axis(ctx, &m, 0, &mut columns)?;
///     assert_eq!(columns.to_vec(ctx)?, [7, 7, 7]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn sum_axis<T: Element + Zero, const N: usize, const M: usize>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T, Index: Coordinates<N>>,
    axes: impl Axes,
    output: &mut impl GlobalRangeMut<Item = T, Index: Coordinates<M>>,
) -> Result<()> {
    let _entered = ctx.enter("sum_axis");
    let request = AxisRequest {
        name: "sum_axis",
        input: input.parts(),
        axes: ChosenAxes(axes.list()),
        init: None,
    };
    if !request.has_elements::<N>(ctx, &output.parts().0, None)? {
        return fill(ctx, output, T::zero());
    }
    with_accumulator!(T, sum_in::<N, M>(ctx, &request, output.parts_mut()))
}

#[track_caller]
fn sum_in<T: Element, W: Accumulator<T> + Add<Output = W>, const N: usize, const M: usize>(
    ctx: &Context,
    request: &AxisRequest<'_, T>,
    output: (Descriptor<'_>, &mut [T]),
) -> Result<()> {
    request.run::<W, N, M>(
        ctx,
        output,
        TotalsOperation {
            op: |a: W, b: W| a + b,
            commutes: true,
        },
    )
}

/// As [`sum_axis`], for the least element. A NaN is the least, and an empty lane is an error.
/// Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     let mut rows = dash::Array::<i32>::new(ctx.team(), "rows", 2)?;
///     dash::min_axis(ctx, &m, 1, &mut rows)?;
///     assert_eq!(rows.to_vec(ctx)?, [1, 4]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn min_axis<T: Element + Ordered, const N: usize, const M: usize>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T, Index: Coordinates<N>>,
    axes: impl Axes,
    output: &mut impl GlobalRangeMut<Item = T, Index: Coordinates<M>>,
) -> Result<()> {
    let _entered = ctx.enter("min_axis");
    let request = AxisRequest {
        name: "min_axis",
        input: input.parts(),
        axes: ChosenAxes(axes.list()),
        init: None,
    };
    request.extreme::<N, M>(ctx, output.parts_mut(), lesser)
}

/// As [`min_axis`], for the greatest element. A NaN is the greatest too. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     let mut rows = dash::Array::<i32>::new(ctx.team(), "rows", 2)?;
///     dash::max_axis(ctx, &m, 1, &mut rows)?;
///     assert_eq!(rows.to_vec(ctx)?, [3, 6]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn max_axis<T: Element + Ordered, const N: usize, const M: usize>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T, Index: Coordinates<N>>,
    axes: impl Axes,
    output: &mut impl GlobalRangeMut<Item = T, Index: Coordinates<M>>,
) -> Result<()> {
    let _entered = ctx.enter("max_axis");
    let request = AxisRequest {
        name: "max_axis",
        input: input.parts(),
        axes: ChosenAxes(axes.list()),
        init: None,
    };
    request.extreme::<N, M>(ctx, output.parts_mut(), greater)
}

/// As [`sum_axis`], for any associative `op`: each result is `init` combined with its elements in
/// row-major order. Collective.
///
/// To keep that order along a cyclic axis, the elements themselves must travel.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     let mut products = dash::Array::<i32>::new(ctx.team(), "products", 3)?;
///     dash::reduce_axis(ctx, &m, 0, &mut products, 1, |a, b| a * b)?;
///     assert_eq!(products.to_vec(ctx)?, [6, 10, 12]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn reduce_axis<T: Element, const N: usize, const M: usize>(
    ctx: &Context,
    input: &impl GlobalRange<Item = T, Index: Coordinates<N>>,
    axes: impl Axes,
    output: &mut impl GlobalRangeMut<Item = T, Index: Coordinates<M>>,
    init: T,
    op: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let _entered = ctx.enter("reduce_axis");
    let request = AxisRequest {
        name: "reduce_axis",
        input: input.parts(),
        axes: ChosenAxes(axes.list()),
        init: Some(init),
    };
    if !request.has_elements::<N>(ctx, &output.parts().0, Some(&op))? {
        return fill(ctx, output, init);
    }
    request.run::<T, N, M>(
        ctx,
        output.parts_mut(),
        TotalsOperation {
            op,
            commutes: false,
        },
    )
}

struct AxisRequest<'a, T> {
    name: &'static str,
    input: (Descriptor<'a>, &'a [T]),
    axes: ChosenAxes<'a>,
    init: Option<T>,
}

impl<T: Element> AxisRequest<'_, T> {
    /// Checks the arguments, and the program's `op` if there is one. Collective.
    #[track_caller]
    fn has_elements<const N: usize>(
        &self,
        ctx: &Context,
        output: &Descriptor<'_>,
        op: Option<&(dyn Fn(T, T) -> T + Sync)>,
    ) -> Result<bool> {
        let (input, storage) = self.input;
        let init = self.init.as_ref().map_or(Value::of(&()), Value::of);
        let args = [
            input.arg("input"),
            self.axes.arg(),
            output.arg("output"),
            init.arg("initial value"),
        ];
        let call = Call::new(self.name, &args);
        let valid = input.check(ctx).and(output.check(ctx)).and_then(|()| {
            let reduced = self.axes.of::<N>(&input)?;
            let kept = Vec::from_iter((0..N).filter(|&n| !reduced[n]).map(|n| input.shape()[n]));
            if long_extents(&kept).eq(long_extents(output.shape())) {
                return Ok(());
            }
            let message = format!(
                "{input} without the axes {} has shape {kept:?}, but {output} has shape {:?}. Give the output that shape.",
                self.axes,
                output.shape()
            );
            Err(Error::new(ErrorKind::InvalidArgument, message))
        });
        match op {
            Some(op) => check_operation(ctx, &call, (&input, storage), valid, op)?,
            None => call.check_later(ctx, valid)?,
        }
        Ok(!input.layout().is_empty())
    }

    #[track_caller]
    fn extreme<const N: usize, const M: usize>(
        &self,
        ctx: &Context,
        output: (Descriptor<'_>, &mut [T]),
        op: impl Fn(T, T) -> T + Sync,
    ) -> Result<()> {
        if self.has_elements::<N>(ctx, &output.0, None)? {
            return self.run::<T, N, M>(ctx, output, TotalsOperation { op, commutes: true });
        }
        if output.0.layout().is_empty() {
            return Ok(());
        }
        let message = format!(
            "{} is empty along the axes {}, so its lanes have no extremes. Test its length first.",
            self.input.0, self.axes
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// The arguments have been checked, and the input is not empty.
    #[track_caller]
    fn run<W: Accumulator<T>, const N: usize, const M: usize>(
        &self,
        ctx: &Context,
        (output, target): (Descriptor<'_>, &mut [T]),
        operation: TotalsOperation<impl Fn(W, W) -> W + Sync>,
    ) -> Result<()> {
        let (input, source) = self.input;
        let call = Call::new(self.name, &[]);
        let reduction = AxisReduction {
            ctx,
            call: &call,
            reduced: self.axes.of::<N>(&input)?,
            operation,
        };
        let from = Selection::<N>::of(ctx, &call, input.layout())?;
        let to = Selection::<M>::of(ctx, &call, output.layout())?;
        let partials = from.partials(reduction.reduced)?;
        let is_local = (&partials as &dyn Layout).has_owners_of(&to);

        let own = (to.local_len() > 0).then(|| to.span(0));
        if let Some(own) = own.filter(|own| is_local && !W::IS_WIDE && own.len() == to.local_len())
        {
            let totals: &mut [W] = cast_slice_mut(&mut target[own]);
            reduction.fold_here(&from, source, totals, false);
            reduction.prepend(self.init.map(W::from), totals);
            return Ok(());
        }

        let mut slabs = Slabs::new(
            &from,
            reduction.reduced,
            partials.most_local_len() * size_of::<W>(),
        );
        // The output's axes are those that are kept, apart from any of extent 1.
        let is_long_and_kept = |&n: &usize| !reduction.reduced[n] && from.bounds.shape[n] != 1;
        let their_axis = slabs.axis.and_then(|axis| {
            (0..M)
                .filter(|&n| to.bounds.shape[n] != 1)
                .nth((0..axis).filter(is_long_and_kept).count())
        });
        slabs.is_interleaved &=
            their_axis.is_some_and(|axis| to.pattern.axes()[axis].is_contiguous());
        let mut fits = Ok(());
        for slab in slabs.iter() {
            let (layout, mut totals) = reduction.totals(&slab.of(&from, slabs.axis), source)?;
            reduction.prepend(self.init.map(W::from), &mut totals);
            let narrow = |total: W| {
                total.narrow().unwrap_or_else(|| {
                    fits = Err(overflow::<T>(format_args!(
                        "{input}: a sum along the axes {}",
                        self.axes
                    )));
                    T::zeroed()
                })
            };
            let results = Vec::from_iter(totals.into_iter().map(narrow));
            let part = slab.of(&to, their_axis);
            if is_local {
                let mut rest = &results[..];
                for span in (&part as &dyn Layout).spans(0..results.len()) {
                    target[span.clone()]
                        .copy_from_slice(rest.split_off(..span.len()).expect("the owners agree"));
                }
            } else {
                redistribute(ctx, &call, &layout.packed(), &results, &part, target)?;
            }
        }
        if W::IS_WIDE {
            call.check(ctx, fits)
        } else {
            Ok(())
        }
    }
}

fn long_extents(shape: &[usize]) -> impl Iterator<Item = &usize> {
    shape.iter().filter(|&&extent| extent != 1)
}

struct AxisReduction<'a, F, const N: usize> {
    ctx: &'a Context,
    call: &'a Call<'a>,
    reduced: [bool; N],
    operation: TotalsOperation<F>,
}

impl<F, const N: usize> AxisReduction<'_, F, N> {
    fn fold_here<T: Element, W: Element + From<T>>(
        &self,
        layout: &dyn Layout,
        elements: &[T],
        totals: &mut [W],
        goes_on: bool,
    ) where
        F: Fn(W, W) -> W + Sync,
    {
        self.operation.fold(
            self.ctx,
            &Walk::new(layout, &self.reduced),
            elements,
            totals,
            goes_on,
        );
    }

    fn prepend<W: Element>(&self, init: Option<W>, totals: &mut [W])
    where
        F: Fn(W, W) -> W + Sync,
    {
        let op = &self.operation.op;
        if let Some(init) = init {
            Workers::of(self.ctx, 0).run(|| {
                totals
                    .iter_mut()
                    .for_each(|total| *total = op(init, *total))
            });
        }
    }

    /// Whether each unit's elements of a lane may be folded before they meet the others'.
    fn has_partials(&self, range: &Selection<N>) -> bool {
        let mut axes = (0..N).filter(|&n| self.reduced[n] && range.bounds.shape[n] > 1);
        self.operation.commutes
            || axes
                .next()
                .is_none_or(|first| range.is_in_order_along(first))
                && axes.all(|n| !range.is_split_along(n))
    }

    /// The total of each lane, packed, with a layout whose reduced axes have extent 1. Collective
    /// unless the lanes are whole.
    fn totals<T: Element, W: Element + From<T>>(
        &self,
        range: &Selection<N>,
        elements: &[T],
    ) -> Result<(Selection<N>, Vec<W>)>
    where
        F: Fn(W, W) -> W + Sync,
    {
        let long_axis = (0..N).find(|&n| self.reduced[n] && range.bounds.shape[n] > 1);
        let mut whole = None;
        if let Some(axis) = long_axis.filter(|_| !self.has_partials(range)) {
            for segment in segments::<T, N>(range, axis, self.reduced, self.ctx.team().size()) {
                whole = Some(self.gather_and_fold(&segment, elements, whole)?);
            }
            return Ok(whole.expect("the range is not empty"));
        }
        let partials = range.partials(self.reduced)?;
        let mut totals = vec![W::zeroed(); partials.local_len()];
        self.fold_here(range, elements, &mut totals, false);
        if (0..N).all(|n| !self.reduced[n] || partials.bounds.shape[n] == 1) {
            return Ok((partials, totals));
        }
        self.gather_and_fold::<W, W>(&partials.packed(), &totals, None)
    }

    /// Brings each lane to one unit, which folds it into the total that it has `so_far`. Collective.
    fn gather_and_fold<T: Element, W: Element + From<T>>(
        &self,
        layout: &dyn Layout,
        elements: &[T],
        so_far: Option<(Selection<N>, Vec<W>)>,
    ) -> Result<(Selection<N>, Vec<W>)>
    where
        F: Fn(W, W) -> W + Sync,
    {
        let team = self.ctx.team();
        let shape = std::array::from_fn(|n| layout.shape()[n]);
        let lanes = Selection::in_lanes(shape, self.reduced, team.size(), team.unit())?;
        let mut gathered = vec![T::zeroed(); lanes.local_len()];
        redistribute(self.ctx, self.call, layout, elements, &lanes, &mut gathered)?;

        let goes_on = so_far.is_some();
        let results = lanes.partials(self.reduced)?;
        let mut totals = so_far.map_or_else(
            || vec![W::zeroed(); results.local_len()],
            |(_, totals)| totals,
        );
        self.fold_here(&lanes, &gathered, &mut totals, goes_on);
        Ok((results, totals))
    }
}
