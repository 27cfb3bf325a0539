//! A closure over whole lanes.

use std::array::from_fn;

use dart::internal::{EnterExt, Workers};
use dart::{Call, Context, Result};
use dash_algorithms::internal::{DescriptorExt, Layout, permute};
use dash_algorithms::{Element, GlobalRangeMut};
use rayon::prelude::*;

use super::choice::ChosenAxes;
use super::slabs::Slabs;
use crate::pattern::{Coordinates, Selection, unflatten};

/// How many lanes the threads share at a time.
const LANES_AT_ONCE: usize = 1 << 12;

/// Calls `f` with each lane along `axis` as a slice, and with the index of its first element.
/// Collective.
///
/// Each lane is given once, on some unit. Lanes along a last axis that is not split are lent in
/// place. Any others are brought together and taken back, a few MiB at a time, so a lane must fit one
/// unit's memory.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut m = dash::Matrix::<i32>::new(ctx.team(), "m", [2, 3])?;
///     dash::generate(ctx, &mut m, |[i, j]| [[1, 2, 3], [6, 5, 4]][i][j])?;
///     dash::for_each_lane(ctx, &mut m, 0, |_, column| column.reverse())?;
///     assert_eq!(m.to_vec(ctx)?, [6, 5, 4, 1, 2, 3]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn for_each_lane<R: GlobalRangeMut<Index: Coordinates<N>>, const N: usize>(
    ctx: &Context,
    range: &mut R,
    axis: usize,
    f: impl Fn(R::Index, &mut [R::Item]) + Sync,
) -> Result<()> {
    let _entered = ctx.enter("for_each_lane");
    let (range, storage) = range.parts_mut();
    let axes = ChosenAxes(std::slice::from_ref(&axis));
    let args = [range.arg("range"), axes.arg()];
    let call = Call::new("for_each_lane", &args);
    call.check_later(
        ctx,
        range
            .check(ctx)
            .and_then(|()| axes.of::<N>(&range).map(drop)),
    )?;
    if range.layout().is_empty() {
        return Ok(());
    }
    let range = Selection::<N>::of(ctx, &call, range.layout())?;
    visit(ctx, &call, &range, storage, axis, &|index, lane| {
        f(R::Index::from_array(index), lane)
    })
}

type Visitor<'a, T, const N: usize> = &'a (dyn Fn([usize; N], &mut [T]) + Sync);

fn visit<T: Element, const N: usize>(
    ctx: &Context,
    call: &Call<'_>,
    range: &Selection<N>,
    storage: &mut [T],
    axis: usize,
    f: Visitor<'_, T, N>,
) -> Result<()> {
    let is_split = range.is_split_along(axis);
    if axis == N - 1 && !is_split && range.steps[axis] == 1 {
        visit_rows(ctx, range, storage, &|places, row| {
            f(index_at(range, places), row)
        });
        return Ok(());
    }

    // The lanes become the rows of a buffer.
    let order: [usize; N] = from_fn(|k| {
        if k == N - 1 {
            axis
        } else {
            k + usize::from(k >= axis)
        }
    });
    let back: [usize; N] = from_fn(|n| {
        if n == axis {
            N - 1
        } else {
            n - usize::from(n > axis)
        }
    });
    let team = ctx.team();
    let copy = |from: &T, to: &mut T| *to = *from;
    let mut buffer = Vec::new();
    for slab in Slabs::new(
        range,
        from_fn(|n| n == axis),
        range.most_local_len() * size_of::<T>(),
    )
    .of(range)
    {
        let rows = if is_split {
            Selection::in_lanes(
                order.map(|n| slab.bounds.shape[n]),
                from_fn(|k| k == N - 1),
                team.size(),
                team.unit(),
            )?
        } else {
            slab.permuted(order)?
        };
        let rows = &rows.packed();
        buffer.resize(rows.local_len(), T::zeroed());
        permute(
            ctx,
            call,
            (&slab, storage),
            (rows, &mut buffer),
            &order,
            copy,
        )?;
        visit_rows(ctx, rows, &mut buffer, &|places: [usize; N], row| {
            f(index_at(&slab, back.map(|k| places[k])), row)
        });
        permute(ctx, call, (rows, &buffer), (&slab, storage), &back, copy)?;
    }
    Ok(())
}

fn index_at<const N: usize>(range: &Selection<N>, places: [usize; N]) -> [usize; N] {
    from_fn(|n| range.bounds.origin[n] + places[n] * range.steps[n])
}

/// Calls `f` with each of this unit's rows, which are whole and have no gaps, and its position along
/// each axis.
fn visit_rows<T: Element, const N: usize>(
    ctx: &Context,
    layout: &dyn Layout,
    mut storage: &mut [T],
    f: Visitor<'_, T, N>,
) {
    let shape: [usize; N] = from_fn(|n| layout.shape()[n]);
    let mut passed = 0;
    let mut rows = (0..layout.local_len()).step_by(shape[N - 1]).map(|rank| {
        let run = layout.run(rank);
        let taken = storage
            .split_off_mut(..run.offset + shape[N - 1] - passed)
            .expect("offsets rise with ranks");
        let row = &mut taken[run.offset - passed..];
        passed = run.offset + shape[N - 1];
        (unflatten(run.position, shape), row)
    });
    let workers = Workers::of(ctx, layout.local_len());
    let is_parallel = workers.is_parallel();
    workers.run(|| {
        if !is_parallel {
            return rows.for_each(|(places, row)| f(places, row));
        }
        while let some = Vec::from_iter(rows.by_ref().take(LANES_AT_ONCE))
            && !some.is_empty()
        {
            some.into_par_iter()
                .for_each(|(places, row)| f(places, row));
        }
    });
}
