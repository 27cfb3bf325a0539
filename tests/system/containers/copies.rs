//! Copies within an array and between teams, gets into a buffer, and a unit's blocks.

use std::array::from_fn;

use dash::{Array, Context, ErrorKind, Matrix, Result, Shared};

use crate::harness::Case;
use crate::support::fails_everywhere;
use crate::support::samples::{self, position_of};
use crate::support::seeded::{array_of, for_seeds, indices, pattern};

pub const CASES: &[Case] = &[
    case!(overlapping_boxes_are_copied_whole, units = [1, 3, 4]),
    case!(teams_may_overlap_or_not, units = [4]),
    case!(bad_copies_are_refused, units = [3]),
    case!(blocks_cover_a_units_elements_once, units = [1, 4]),
    case!(an_asynchronous_get_reuses_a_buffer, units = [3]),
    case!(a_shared_value_lives_on_its_home, units = [3]),
    case!(numa_teams_lie_within_nodes, units = [4]),
];

fn counting(shape: [usize; 2]) -> Vec<usize> {
    (1..=shape[0] * shape[1]).collect()
}

fn overlapping_boxes_are_copied_whole(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 20, |rng| {
        let shape = from_fn(|_| rng.usize(1..14));
        let before = counting(shape);
        let mut m: Matrix<usize> = array_of(ctx, "m", pattern(ctx, rng, shape), &before)?;
        let extent: [usize; 2] = from_fn(|n| rng.usize(shape[n] / 2..=shape[n]));
        let from: [usize; 2] = from_fn(|n| rng.usize(..=shape[n] - extent[n]));
        let to = from_fn(|n| rng.usize(..=shape[n] - extent[n]));
        m.copy_within(
            ctx,
            from_fn::<_, 2, _>(|n| from[n]..from[n] + extent[n]),
            to,
        )?;

        let mut expected = before.clone();
        for [i, j] in indices(extent) {
            expected[position_of([to[0] + i, to[1] + j], shape)] =
                before[position_of([from[0] + i, from[1] + j], shape)];
        }
        assert_eq!(m.to_vec(ctx)?, expected);
        Ok(())
    })
}

/// A matrix of `values` on the units in the bits of `members`, whose order it turns round.
fn matrix_on(
    ctx: &Context,
    id: &str,
    members: u8,
    shape: [usize; 2],
    values: &[usize],
    seed: u64,
) -> Result<Option<Matrix<usize>>> {
    let is_member = members >> ctx.team().unit() & 1 == 1;
    let team = ctx.split(usize::from(is_member), 9 - ctx.team().unit())?;
    if !is_member {
        return Ok(None);
    }
    let pattern = samples::pattern(&mut fastrand::Rng::with_seed(seed), shape, team.size())?;
    team.with_context("fill", |ctx| array_of(ctx, id, pattern, values))
        .map(Some)
}

fn teams_may_overlap_or_not(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 16, |rng| {
        let shape = from_fn(|_| rng.usize(1..14));
        let values = counting(shape);
        let source = matrix_on(ctx, "source", rng.u8(1..16), shape, &values, rng.u64(..))?;
        let zeros = vec![0; values.len()];
        let mut target = matrix_on(ctx, "target", rng.u8(1..16), shape, &zeros, rng.u64(..))?;

        // All rows but the first move up by one.
        let from = source.as_ref().map(|m| m.slice([1..shape[0], 0..shape[1]]));
        let mut to = target
            .as_mut()
            .map(|m| m.slice_mut([0..shape[0] - 1, 0..shape[1]]));
        let from = from.as_ref().map(|view| view as _);
        let to = to.as_mut().map(|view| view as _);
        dash::copy_between_teams(ctx, from, to)?;
        if let Some(target) = &target {
            for ([i, j], &value) in target.local_indices().zip(target.local()) {
                let below = values.get(position_of([i + 1, j], shape));
                assert_eq!(value, below.copied().unwrap_or(0));
            }
        }
        Ok(())
    })
}

fn bad_copies_are_refused(ctx: &Context) -> Result<()> {
    use ErrorKind::{InvalidArgument, OutOfBounds};
    let mut a = Array::<u8>::new(ctx.team(), "a", 6)?;
    let mut b = Array::<u8>::new(ctx.team(), "b", 5)?;
    fails_everywhere(ctx, a.copy_within(ctx, ..4, 3), OutOfBounds, &["\"a\""])?;
    let result = dash::copy_between_teams(ctx, Some(&a), Some(&mut b));
    fails_everywhere(ctx, result, InvalidArgument, &["[6]", "[5]"])?;
    let result = dash::copy_between_teams(ctx, None, Some(&mut b));
    fails_everywhere(
        ctx,
        result,
        InvalidArgument,
        &["source is `None` on every unit"],
    )?;
    let source = (ctx.team().unit() > 0).then_some(&b as _);
    let result = dash::copy_between_teams(ctx, source, Some(&mut a.slice_mut(1..)));
    fails_everywhere(ctx, result, InvalidArgument, &["3 units, but 2"])
}

fn blocks_cover_a_units_elements_once(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 20, |rng| {
        let shape = from_fn(|_| rng.usize(..20));
        let values = counting(shape);
        let mut m: Matrix<usize> = array_of(ctx, "m", pattern(ctx, rng, shape), &values)?;
        for ([top, left], block) in m.local_blocks() {
            assert!(block.ncols() == 1 || block.strides()[1] == 1);
            for ((i, j), &value) in block.indexed_iter() {
                assert_eq!(value, values[position_of([top + i, left + j], shape)]);
            }
        }
        for (_, mut block) in m.local_blocks_mut() {
            block *= 2;
        }
        assert!(
            m.to_vec(ctx)?
                .into_iter()
                .eq(values.iter().map(|value| 2 * value))
        );
        Ok(())
    })
}

fn an_asynchronous_get_reuses_a_buffer(ctx: &Context) -> Result<()> {
    let mut a = Array::<usize>::new(ctx.team(), "a", 300)?;
    dash::generate(ctx, &mut a, |i| i)?;
    a.read(ctx, |a| {
        let mut buffer = vec![7; 300];
        let address = buffer.as_ptr();
        for range in [50..280, 0..0, 0..300, 299..300] {
            buffer = a.get_range_into_async(range.clone(), buffer).wait()?;
            assert!(buffer.iter().copied().eq(range));
            assert_eq!(buffer.as_ptr(), address);
        }
        Ok(())
    })
}

fn a_shared_value_lives_on_its_home(ctx: &Context) -> Result<()> {
    let nowhere = Shared::<u64>::with_home(ctx.team(), "nowhere", 3);
    fails_everywhere(ctx, nowhere, ErrorKind::OutOfBounds, &["home is unit 3"])?;
    let counter = Shared::<u64>::with_home(ctx.team(), "counter", 2)?;
    assert!(format!("{:?}", counter.ptr()?).contains("unit: 2"));
    counter.fetch_add(1)?;
    ctx.barrier()?;
    assert_eq!(counter.get()?, 3);
    Ok(())
}

fn numa_teams_lie_within_nodes(ctx: &Context) -> Result<()> {
    let own = (ctx.team().unit(), ctx.team().node_of(ctx.team().unit()));
    let team = ctx.split_by_numa_domain()?;
    let members = team.with_context("members", |ctx| ctx.all_gather(own.0))?;
    assert!(members.is_sorted() && members[team.unit()] == own.0);
    assert!(
        members
            .iter()
            .all(|&unit| ctx.team().node_of(unit) == own.1)
    );
    Ok(())
}
