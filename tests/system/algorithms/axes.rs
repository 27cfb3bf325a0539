//! Reductions, scans and closures along axes, against serial loops.

use std::array::from_fn;

use dash::{Array, Context, Distribution, ErrorKind, Matrix, NArray, Result};

use crate::harness::Case;
use crate::support::fails_everywhere;
use crate::support::samples::{Round, position_of, rounds};
use crate::support::seeded::{array_of, indices, pattern};

pub const CASES: &[Case] = &[
    case!(reductions_match_a_serial_loop, units = [1, 3, 4]),
    case!(scans_and_lanes_match_a_serial_loop, units = [1, 3, 4]),
    case!(large_arrays_go_in_slabs, units = [3]),
    case!(empty_lanes_and_nans, units = [3]),
    case!(bad_arguments_are_refused, units = [3]),
];

/// Composes two maps `x -> a x + b`, each packed into a word. The order matters.
fn compose(first: u64, second: u64) -> u64 {
    let factor = (second >> 32) as u32 | 1;
    let a = ((first >> 32) as u32 | 1).wrapping_mul(factor);
    let b = (first as u32)
        .wrapping_mul(factor)
        .wrapping_add(second as u32);
    u64::from(a) << 32 | u64::from(b)
}

fn without<const N: usize>(mut index: [usize; N], axes: &[usize], value: usize) -> [usize; N] {
    for &axis in axes {
        index[axis] = value;
    }
    index
}

/// The elements of each lane, in row-major order.
fn lanes<const N: usize>(values: &[u64], shape: [usize; N], axes: &[usize]) -> Vec<Vec<u64>> {
    let kept = without(shape, axes, 1);
    let mut lanes = vec![Vec::new(); kept.iter().product()];
    for (index, &value) in indices(shape).zip(values) {
        lanes[position_of(without(index, axes, 0), kept)].push(value);
    }
    lanes
}

fn folded(lanes: &[Vec<u64>], init: u64, op: fn(u64, u64) -> u64) -> Vec<u64> {
    let fold = |lane: &Vec<u64>| lane.iter().copied().fold(init, op);
    lanes.iter().map(fold).collect()
}

fn reduce_round<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
    let input = round.sample(1 << 40)?;
    let view = input.view();
    let axes = Vec::from_iter((0..N).filter(|_| round.rng.bool()));
    let lanes = lanes(&input.values, view.shape(), &axes);
    let pattern = pattern(ctx, &mut round.rng, without(view.shape(), &axes, 1));
    let mut output = NArray::<u64, N>::with_pattern(ctx.team(), "output", pattern)?;

    dash::sum_axis(ctx, &view, &axes[..], &mut output)?;
    assert_eq!(output.to_vec(ctx)?, folded(&lanes, 0, |a, b| a + b));
    dash::reduce_axis(ctx, &view, &axes[..], &mut output, 5, compose)?;
    assert_eq!(output.to_vec(ctx)?, folded(&lanes, 5, compose));
    if !input.values.is_empty() {
        dash::min_axis(ctx, &view, &axes[..], &mut output)?;
        assert_eq!(output.to_vec(ctx)?, folded(&lanes, u64::MAX, u64::min));
        dash::max_axis(ctx, &view, &axes[..], &mut output)?;
        assert_eq!(output.to_vec(ctx)?, folded(&lanes, 0, u64::max));
    }
    Ok(())
}

fn reductions_match_a_serial_loop(ctx: &Context) -> Result<()> {
    rounds::<1>(ctx, reduce_round)?;
    rounds::<2>(ctx, reduce_round)?;
    rounds::<3>(ctx, reduce_round)
}

/// An exclusive scan if there is an `init`.
fn scanned<const N: usize>(
    values: &[u64],
    shape: [usize; N],
    axis: usize,
    init: Option<u64>,
) -> Vec<u64> {
    let kept = without(shape, &[axis], 1);
    let mut totals = vec![init; kept.iter().product()];
    let mut results = Vec::new();
    for (index, &value) in indices(shape).zip(values) {
        let total = &mut totals[position_of(without(index, &[axis], 0), kept)];
        let before = *total;
        *total = Some(before.map_or(value, |before| compose(before, value)));
        results.extend(if init.is_some() { before } else { *total });
    }
    results
}

fn scan_lane(lane: &mut [u64]) {
    for n in 1..lane.len() {
        lane[n] = compose(lane[n - 1], lane[n]);
    }
}

fn scan_round<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
    let mut input = round.sample(u64::MAX)?;
    let mut output = round.sample(9)?;
    let shape = input.view().shape();
    let axis = round.rng.usize(..N);
    let inclusive = scanned(&input.values, shape, axis, None);

    dash::inclusive_scan_axis(ctx, &input.view(), axis, &mut output.view_mut(), compose)?;
    output.expect(ctx, inclusive.clone())?;
    dash::exclusive_scan_axis(ctx, &input.view(), axis, &mut output.view_mut(), 5, compose)?;
    output.expect(ctx, scanned(&input.values, shape, axis, Some(5)))?;

    if input.values.is_empty() {
        return Ok(());
    }
    let corner = input.index(0);
    let values = input.values.clone();
    dash::for_each_lane(ctx, &mut input.view_mut(), axis, |first, lane| {
        assert_eq!((first[axis], lane.len()), (corner[axis], shape[axis]));
        let in_the_view = from_fn(|n| first[n] - corner[n]);
        assert_eq!(lane[0], values[position_of(in_the_view, shape)]);
        scan_lane(lane);
    })?;
    input.expect(ctx, inclusive)
}

fn scans_and_lanes_match_a_serial_loop(ctx: &Context) -> Result<()> {
    rounds::<1>(ctx, scan_round)?;
    rounds::<2>(ctx, scan_round)?;
    rounds::<3>(ctx, scan_round)
}

/// The lanes, and the partial results along the short axis, exceed a unit's buffer.
fn large_arrays_go_in_slabs(ctx: &Context) -> Result<()> {
    use Distribution::{Blocked, Cyclic, Whole};
    const LONG: usize = 300_000;
    let value = |[i, j]: [usize; 2]| ((i * LONG + j) as u64 + 1) << 31;
    for distribution in [Blocked, Cyclic] {
        let pattern = dash::Pattern::new([6, LONG], [distribution, Whole], 3)?;
        let mut m = Matrix::<u64>::with_pattern(ctx.team(), "m", pattern)?;
        dash::generate(ctx, &mut m, value)?;
        let up_to = |i: usize, j: usize| (0..=i).map(move |i| value([i, j]));

        let mut results = Array::<u64>::new(ctx.team(), "results", LONG)?;
        dash::sum_axis(ctx, &m, 0, &mut results)?;
        for (j, &sum) in results.local_indices().zip(results.local()) {
            assert_eq!(sum, up_to(5, j).sum());
        }
        dash::reduce_axis(ctx, &m, 0, &mut results, 5, compose)?;
        for (j, &result) in results.local_indices().zip(results.local()) {
            assert_eq!(result, up_to(5, j).fold(5, compose));
        }

        let mut scan = Matrix::<u64>::with_pattern(ctx.team(), "scan", m.pattern().clone())?;
        dash::inclusive_scan_axis(ctx, &m, 0, &mut scan, compose)?;
        dash::for_each_lane(ctx, &mut m, 0, |_, lane| scan_lane(lane))?;
        assert!(m.local() == scan.local());
        for ([i, j], &result) in m.local_indices().zip(m.local()).step_by(11) {
            assert_eq!(Some(result), up_to(i, j).reduce(compose));
        }
    }
    Ok(())
}

fn empty_lanes_and_nans(ctx: &Context) -> Result<()> {
    let mut results = Array::<f64>::new(ctx.team(), "results", 2)?;
    let empty = Matrix::<f64>::new(ctx.team(), "empty", [0, 2])?;
    dash::fill(ctx, &mut results, 9.0)?;
    dash::sum_axis(ctx, &empty, 0, &mut results)?;
    assert_eq!(results.to_vec(ctx)?, [0.0; 2]);
    let least = dash::min_axis(ctx, &empty, 0, &mut results);
    fails_everywhere(
        ctx,
        least,
        ErrorKind::InvalidArgument,
        &["\"empty\"", "no extremes"],
    )?;

    // The third unit owns nothing.
    let mut m = Matrix::<f64>::new(ctx.team(), "m", [2, 2])?;
    dash::generate(ctx, &mut m, |[i, j]| [[1.0, 4.0], [f64::NAN, 3.0]][i][j])?;
    dash::min_axis(ctx, &m, 0, &mut results)?;
    assert_eq!(format!("{:?}", results.to_vec(ctx)?), "[NaN, 3.0]");
    dash::max_axis(ctx, &m, 1, &mut results)?;
    assert_eq!(format!("{:?}", results.to_vec(ctx)?), "[4.0, NaN]");
    Ok(())
}

fn bad_arguments_are_refused(ctx: &Context) -> Result<()> {
    let pattern = dash::Pattern::tiled([3, 2], [1, 2], 3)?;
    let mut m: Matrix<i8> = array_of(ctx, "m", pattern, &[100, 100, 100, 100, -100, 0])?;
    let mut sums = Array::<i8>::new(ctx.team(), "sums", 2)?;

    let beyond = dash::sum_axis(ctx, &m, 2, &mut sums);
    fails_everywhere(ctx, beyond, ErrorKind::OutOfBounds, &["\"m\"", "no axis 2"])?;
    let beyond = dash::for_each_lane(ctx, &mut m, 2, |_, _| ());
    fails_everywhere(ctx, beyond, ErrorKind::OutOfBounds, &["no axis 2"])?;
    let twice = dash::sum_axis(ctx, &m, [0, 0], &mut sums);
    fails_everywhere(ctx, twice, ErrorKind::InvalidArgument, &["named twice"])?;
    let misfit = dash::sum_axis(ctx, &m, 1, &mut sums);
    fails_everywhere(
        ctx,
        misfit,
        ErrorKind::InvalidArgument,
        &["\"sums\"", "[3]"],
    )?;
    let overflow = dash::sum_axis(ctx, &m, 0, &mut sums);
    fails_everywhere(ctx, overflow, ErrorKind::Overflow, &["\"m\""])?;

    // Only the result has to fit.
    dash::sum_axis(ctx, &m.slice([0..3, 0..1]), 0, &mut sums.slice_mut(..1))?;
    assert_eq!(sums.to_vec(ctx)?[0], 100);
    Ok(())
}
