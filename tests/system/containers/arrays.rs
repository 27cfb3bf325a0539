//! Patterns, arrays and views: small inputs that broke other libraries, and bad ones.

use std::fmt::Debug;

use dash::{Array, Axis, Context, Distribution, ErrorKind, Matrix, Pattern, Result};

use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(local_sizes, units = [4]),
    case!(irregular_parts_may_be_empty, units = [4]),
    case!(searches_give_the_lowest_own_index, units = [2, 4]),
    case!(transform_overwrites_its_output, units = [2]),
    case!(an_empty_fold_gives_its_start, units = [1, 3]),
    case!(one_unit_writes_to_many_owners, units = [5]),
    case!(rows_columns_and_blocks, units = [1, 4]),
    case!(allocations_in_flight_in_any_order, units = [3]),
    case!(bad_patterns_fail_on_every_unit, units = [2]),
    case!(bad_ranges_fail_on_every_unit, units = [3]),
];

#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)),
        "{error}"
    );
}

fn counting(ctx: &Context, len: usize, distribution: Distribution) -> Result<Array<usize>> {
    let mut a = Array::with_distribution(ctx.team(), "counting", len, distribution)?;
    dash::generate(ctx, &mut a, |i| i)?;
    Ok(a)
}

fn local_sizes(ctx: &Context) -> Result<()> {
    let (team, unit) = (ctx.team(), ctx.team().unit());
    assert_eq!(
        Array::<u8>::new(team, "five", 5)?.local().len(),
        [2, 2, 1, 0][unit]
    );
    assert_eq!(
        Array::<u8>::new(team, "nine", 9)?.local().len(),
        [3, 3, 3, 0][unit]
    );

    let a = counting(ctx, 23, Distribution::BlockCyclic(3))?;
    assert_eq!(a.local().len(), [6, 6, 6, 5][unit]);
    assert_eq!(
        (a.owner(13), a.local_offset(13)),
        (Some(0), (unit == 0).then_some(4))
    );
    assert_eq!(a.global_index(4), Some(13 + 3 * unit));

    let tiles = Matrix::<u8>::with_pattern(team, "tiles", Pattern::tiled([7, 5], [3, 2], 4)?)?;
    assert_eq!(tiles.local().len(), [12, 8, 9, 6][unit]);
    Ok(())
}

fn irregular_parts_may_be_empty(ctx: &Context) -> Result<()> {
    let ours: &[u32] = [&[][..], &[1, 2, 3], &[], &[4, 5, 6, 7, 8]][ctx.team().unit()];
    let a = Array::from_local(ctx, "a", ours)?;
    assert_eq!((a.len(), a.local()), (8, ours));
    assert_eq!(dash::sum(ctx, &a)?, 36);
    assert_eq!(a.read(ctx, |h| h.get_range(2..5))?, [3, 4, 5]);
    Ok(())
}

fn searches_give_the_lowest_own_index(ctx: &Context) -> Result<()> {
    let mut a = counting(ctx, 20, Distribution::Cyclic)?;
    assert_eq!(dash::find_if(ctx, &a, |&x| x >= 1)?, Some(1));
    assert_eq!(dash::find(ctx, &a.slice(5..), 7)?, Some(7));
    assert_eq!(dash::find(ctx, &a.slice(5..).slice(3..), 7)?, None);
    dash::generate(ctx, &mut a, |i| usize::from(i != 1 && i != 2))?;
    assert_eq!(dash::min_element(ctx, &a)?, Some((1, 0)));
    Ok(())
}

fn transform_overwrites_its_output(ctx: &Context) -> Result<()> {
    let (threes, mut out) = (
        Array::from_local(ctx, "threes", [3; 2])?,
        Array::from_local(ctx, "out", [100; 2])?,
    );
    dash::transform2(ctx, &threes, &threes, &mut out, |x, y| x + y)?;
    assert_eq!(out.local(), [6, 6]);
    Ok(())
}

fn an_empty_fold_gives_its_start(ctx: &Context) -> Result<()> {
    let a = Array::<u64>::new(ctx.team(), "a", 0)?;
    assert_eq!(dash::reduce(ctx, &a, 3, |x, y| x * y)?, 3);
    assert_eq!(
        (
            dash::sum(ctx, &a)?,
            dash::min_element(ctx, &a)?,
            dash::find(ctx, &a, 0)?
        ),
        (0, None, None)
    );
    Ok(())
}

fn one_unit_writes_to_many_owners(ctx: &Context) -> Result<()> {
    let mut a = Array::<usize>::new(ctx.team(), "a", 100)?;
    let values: Vec<_> = (0..100).collect();
    a.share(ctx, |h| {
        if ctx.team().unit() == 0 {
            h.put_range(.., &values)
        } else {
            Ok(())
        }
    })?;
    assert_eq!(a.local(), &values[20 * ctx.team().unit()..][..20]);
    Ok(())
}

fn rows_columns_and_blocks(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mut m =
        Matrix::<usize>::with_pattern(team, "m", Pattern::tiled([5, 5], [2, 1], team.size())?)?;
    dash::generate(ctx, &mut m, |[i, j]| 10 * i + j)?;
    assert_eq!(dash::dot(ctx, &m.row(1), &m.column(0))?, 1300);
    let mut a = Array::new(team, "a", 5)?;
    dash::copy(ctx, &m.column(3), &mut a)?;
    assert_eq!(a.to_vec(ctx)?, [3, 13, 23, 33, 43]);

    let ours = m
        .local_indices()
        .filter(|&[i, j]| i >= 1 && (2..4).contains(&j))
        .map(|[i, j]| 10 * i + j);
    assert!(m.slice((1.., 2..4)).local_view().iter().copied().eq(ours));
    m.local_view_mut().fill(1);
    m.slice_mut([3..5, 0..3]).local_view_mut().fill(100);
    assert_eq!(dash::sum(ctx, &m)?, 619);
    Ok(())
}

fn allocations_in_flight_in_any_order(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let order = (0..6).map(|n| (n + 2 * team.unit()) % 6);
    let start = |n| {
        (
            n,
            Array::<usize>::with_distribution_async(team, ("a", n), 10 + n, Distribution::Cyclic),
        )
    };
    let mut arrays = Vec::new();
    for (n, pending) in order.map(start).collect::<Vec<_>>().into_iter().rev() {
        arrays.push((n, pending.wait()?));
    }
    arrays.sort_by_key(|&(n, _)| n);
    for (n, a) in &mut arrays {
        dash::fill(ctx, a, 2)?;
        assert_eq!(dash::sum(ctx, a)?, 2 * (10 + *n));
    }
    let bad = Array::<u8>::with_distribution_async(team, "bad", 4, Distribution::BlockCyclic(0));
    assert_fails(
        bad.wait(),
        ErrorKind::InvalidArgument,
        &["bad", "block size"],
    );
    Ok(())
}

fn bad_patterns_fail_on_every_unit(ctx: &Context) -> Result<()> {
    let (team, unit) = (ctx.team(), ctx.team().unit());
    let allocate = |distribution| Array::<u8>::with_distribution(team, "grid", 10, distribution);
    assert_fails(
        allocate(Distribution::BlockCyclic(0)),
        ErrorKind::InvalidArgument,
        &["grid", "block size"],
    );
    assert!(allocate(Distribution::BlockCyclic(unit)).is_err());
    let disagreeing = allocate([Distribution::Blocked, Distribution::Cyclic][unit]);
    assert_fails(
        disagreeing,
        ErrorKind::Mismatch,
        &["grid", "Blocked", "Cyclic"],
    );
    let shapes = Matrix::<u8>::new(team, "grid", [[2, 3], [3, 2]][unit]);
    assert_fails(shapes, ErrorKind::Mismatch, &["[2, 3]", "[3, 2]"]);
    assert_fails(
        Matrix::<u8>::new(team, "grid", [1 << 40, 1 << 40]),
        ErrorKind::InvalidArgument,
        &["overflows"],
    );
    let for_three = Pattern::from_axes([Axis::irregular(&[1, 1, 1])?])?;
    assert_fails(
        Array::<u8>::with_pattern(team, "grid", for_three),
        ErrorKind::InvalidArgument,
        &["3 units"],
    );
    assert_eq!(allocate(Distribution::Whole)?.local().len(), [10, 0][unit]);
    Ok(())
}

fn bad_ranges_fail_on_every_unit(ctx: &Context) -> Result<()> {
    let unit = ctx.team().unit();
    let mut a = counting(ctx, 10, Distribution::Cyclic)?;
    let b = Array::<usize>::new(ctx.team(), "longer", 11)?;
    let (start, end) = (6, 4);
    assert_fails(
        dash::fill(ctx, &mut a.slice_mut(5..11), 0),
        ErrorKind::OutOfBounds,
        &["counting", "5..11"],
    );
    assert_fails(
        dash::sum(ctx, &a.slice(start..end)),
        ErrorKind::OutOfBounds,
        &["6..4"],
    );
    assert_fails(
        dash::find(ctx, &a.slice(..12).slice(..2), 0),
        ErrorKind::OutOfBounds,
        &["0..12"],
    );
    assert_fails(
        dash::reduce(ctx, &a.slice(..=usize::MAX), 0, usize::max),
        ErrorKind::OutOfBounds,
        &[],
    );
    // `for_each` waits for nobody, so the other units hear of a mistake in the next call that does.
    let kept = |_: &mut usize| ();
    let outcome = dash::for_each(ctx, &mut a.slice_mut(..[10, 10, 11][unit]), kept);
    assert_eq!(outcome.is_err(), unit == 2);
    assert_fails(
        ctx.barrier(),
        ErrorKind::OutOfBounds,
        &["unit 2 in for_each", "0..11"],
    );
    dash::for_each(ctx, &mut a.slice_mut(unit..), kept)?;
    assert_fails(ctx.barrier(), ErrorKind::Mismatch, &["for_each", "0..10"]);
    assert_fails(
        dash::sum(ctx, if unit == 0 { &a } else { &b }),
        ErrorKind::Mismatch,
        &["counting", "longer"],
    );

    assert_fails(
        dash::copy(ctx, &b, &mut a),
        ErrorKind::InvalidArgument,
        &["[10]", "[11]"],
    );
    assert_fails(
        dash::zip_with(ctx, &mut a, &b, |x, y| *x = *y),
        ErrorKind::InvalidArgument,
        &["longer"],
    );
    assert_fails(
        dash::dot(ctx, &a, &b),
        ErrorKind::InvalidArgument,
        &["longer"],
    );
    assert_fails(
        dash::equal(ctx, &a, &b),
        ErrorKind::InvalidArgument,
        &["longer"],
    );
    assert_fails(
        dash::inclusive_scan(ctx, &b, &mut a, usize::max),
        ErrorKind::InvalidArgument,
        &["longer"],
    );
    assert_fails(
        dash::copy_if(ctx, &b, &mut a, |_| true),
        ErrorKind::OutOfBounds,
        &["11", "10"],
    );
    assert_fails(
        dash::histogram(ctx, &a, 9, |&x| x),
        ErrorKind::OutOfBounds,
        &["bin 9"],
    );
    assert_fails(
        dash::histogram(ctx, &a, usize::MAX, |&x| x),
        ErrorKind::OutOfMemory,
        &[],
    );
    assert_fails(
        dash::collect_on(ctx, &a, 3),
        ErrorKind::OutOfBounds,
        &["unit 3"],
    );
    assert_eq!(a.to_vec(ctx)?, Vec::from_iter(0..10));
    Ok(())
}
