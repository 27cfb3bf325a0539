//! Access by global index, on random patterns.

use dash::{Array, Context, Distribution, ErrorKind, Matrix, Op, Result};

use crate::containers::arrays::assert_fails;
use crate::harness::Case;
use crate::support::samples::{pattern, position_of};

pub const CASES: &[Case] = &[
    case!(small_tables_are_counted_and_gathered_whole, units = [1, 3]),
    case!(counts_that_wrap_lose_no_update, units = [2]),
    case!(gets_and_puts_match_serial, units = [1, 3, 4]),
    case!(iteration_crosses_blocks, units = [3]),
    case!(each_atomic_does_its_operation, units = [2]),
    case!(a_bad_index_changes_nothing, units = [2]),
];

fn gets_and_puts_match_serial(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let shape = [rng.usize(1..12), rng.usize(1..12)];
        let len = shape[0] * shape[1];
        let mut m = Matrix::<u64>::with_pattern(team, "m", pattern(&mut rng, shape, team.size())?)?;
        let all: Vec<_> = (0..len).map(|n| [n / shape[1], n % shape[1]]).collect();

        let region = shape.map(|len| rng.usize(0..=len / 2)..rng.usize(len / 2..=len));
        let boxed: Vec<_> = all
            .iter()
            .copied()
            .filter(|[i, j]| region[0].contains(i) && region[1].contains(j))
            .collect();
        let (start, stride) = (rng.usize(..len), rng.usize(1..5));
        let strided: Vec<_> = all[start..].iter().copied().step_by(stride).collect();
        let mut picked = all.clone();
        rng.shuffle(&mut picked);
        picked.truncate(len.div_ceil(3));

        let mut serial = vec![0; len];
        let mut write = |indices: &[[usize; 2]]| -> Vec<u64> {
            let mut draw = |&index| {
                serial[position_of(index, shape)] = rng.u64(..1000);
                serial[position_of(index, shape)]
            };
            indices.iter().map(&mut draw).collect()
        };
        let values = [
            write(&all),
            write(&boxed),
            write(&strided),
            write(&picked),
            write(&picked[..1]),
        ];
        m.share(ctx, |h| {
            if team.unit() == seed as usize % team.size() {
                h.put_range_async(.., &values[0]).wait()?;
                h.put_range(region.clone(), &values[1])?;
                h.put_strided(all[start], stride, &values[2])?;
                h.scatter(&picked, &values[3])?;
                h.put_async(picked[0], values[4][0]).wait()?;
                assert_eq!(h.get_range(..)?, serial);
            }
            Result::Ok(())
        })?;

        let at = |indices: &[[usize; 2]]| {
            Vec::from_iter(indices.iter().map(|&i| serial[position_of(i, shape)]))
        };
        m.read(ctx, |h| {
            let pending = (
                h.get_async(all[start]),
                h.get_range_async(region.clone()),
                h.gather_async(&picked),
            );
            assert_eq!(h.get(all[start])?, serial[start]);
            assert_eq!(h.get_range(region.clone())?, at(&boxed));
            assert_eq!(
                h.iter_range(region.clone()).collect::<Result<Vec<_>>>()?,
                at(&boxed)
            );
            assert_eq!(h.gather(&picked)?, at(&picked));
            let mut buffer = vec![0; strided.len()];
            h.get_strided(all[start], stride, &mut buffer)?;
            assert_eq!(buffer, at(&strided));
            assert_eq!(
                (pending.2.wait()?, pending.1.wait()?, pending.0.wait()?),
                (at(&picked), at(&boxed), serial[start])
            );
            Result::Ok(())
        })?;
    }
    Ok(())
}

fn iteration_crosses_blocks(ctx: &Context) -> Result<()> {
    let mut a = Array::with_distribution(ctx.team(), "a", 20_000, Distribution::BlockCyclic(999))?;
    dash::generate(ctx, &mut a, |i| i)?;
    let seen: Vec<_> = a.read(ctx, |h| h.iter_range(3..).collect::<Result<_>>())?;
    assert!(seen.into_iter().eq(3..20_000));
    Ok(())
}

fn each_atomic_does_its_operation(ctx: &Context) -> Result<()> {
    let (ours, theirs) = (ctx.team().unit(), 1 - ctx.team().unit());
    let mut a = Array::<i64>::with_distribution(ctx.team(), "a", 6, Distribution::Cyclic)?;
    a.share(ctx, |h| {
        h.store(theirs, 12)?;
        let old = [
            h.fetch_add(theirs, 1)?,
            h.fetch_and(theirs, 7)?,
            h.fetch_or(theirs, 9)?,
            h.fetch_xor(theirs, 6)?,
        ];
        assert_eq!(old, [12, 13, 5, 13]);
        assert_eq!(
            [
                h.fetch_min(theirs, -3)?,
                h.fetch_max(theirs, 2)?,
                h.swap(theirs, 4)?
            ],
            [11, -3, 2]
        );
        assert_eq!(
            [
                h.compare_exchange(theirs, 0, 1)?,
                h.compare_exchange(theirs, 4, 99)?
            ],
            [Err(4), Ok(4)]
        );
        assert_eq!(
            [h.load(theirs)?, h.wait_until(ours, |x| x == 99)?],
            [99, 99]
        );
        h.accumulate(2.., Op::Add, &[1, 2, 3, 4])?;
        h.update(Op::Add, &[(5, 10), (2, 100), (5, 10)])
    })?;
    assert_eq!(a.to_vec(ctx)?, [99, 99, 202, 4, 6, 48]);
    Ok(())
}

fn a_bad_index_changes_nothing(ctx: &Context) -> Result<()> {
    let mut a = Array::<u32>::new(ctx.team(), "cells", 10)?;
    a.share(ctx, |h| {
        assert_fails(h.put(10, 1), ErrorKind::OutOfBounds, &["cells", "index 10"]);
        assert_fails(
            h.fetch_add(usize::MAX, 1),
            ErrorKind::OutOfBounds,
            &["cells"],
        );
        assert_fails(
            h.put_range(8..11, &[1; 3]),
            ErrorKind::OutOfBounds,
            &["8..11"],
        );
        assert_fails(
            h.put_range(0..3, &[1; 4]),
            ErrorKind::InvalidArgument,
            &["3", "4"],
        );
        assert_fails(
            h.put_strided(1, 3, &[1; 4]),
            ErrorKind::OutOfBounds,
            &["cells"],
        );
        assert_fails(
            h.put_strided(1, usize::MAX, &[1; 3]),
            ErrorKind::OutOfBounds,
            &["cells"],
        );
        assert_fails(
            h.scatter(&[0, 9, 10], &[1; 3]),
            ErrorKind::OutOfBounds,
            &["index 10"],
        );
        assert_fails(
            h.update(Op::Add, &[(0, 1), (10, 1)]),
            ErrorKind::OutOfBounds,
            &["index 10"],
        );
        assert_fails(
            h.put_async(10, 1).wait(),
            ErrorKind::OutOfBounds,
            &["index 10"],
        );
        h.flush()
    })?;
    a.read(ctx, |h| {
        assert_fails(h.get(10), ErrorKind::OutOfBounds, &["cells"]);
        assert_fails(
            h.iter_range(..11).collect::<Result<Vec<_>>>(),
            ErrorKind::OutOfBounds,
            &["0..11"],
        );
        assert_eq!(h.get_range(..)?, [0; 10]);
        Ok(())
    })
}

/// Many more indices than elements, of which one unit brings only a few.
fn small_tables_are_counted_and_gathered_whole(ctx: &Context) -> Result<()> {
    let indices_of = |unit: usize| {
        let mut random = fastrand::Rng::with_seed(unit as u64);
        Vec::from_iter((0..[500, 3, 40][unit]).map(|_| [random.usize(..5), random.usize(..3)]))
    };
    let mut expected = [0; 15];
    for [i, j] in (0..ctx.team().size()).flat_map(indices_of) {
        expected[3 * i + j] += 2;
    }
    let own = indices_of(ctx.team().unit());
    let cyclic = [dash::Distribution::Cyclic; 2];
    let mut counts = dash::Matrix::<u32>::with_distribution(ctx.team(), "counts", [5, 3], cyclic)?;
    let ones = own.iter().map(|&index| (index, ()));
    counts.update(ctx, ones.clone(), |count, ()| *count += 1)?;
    counts.update(ctx, ones.clone().filter(|_| true), |count, ()| *count += 1)?;
    assert_eq!(counts.to_vec(ctx)?, expected);
    let gathered = counts.read(ctx, |counts| counts.gather(&own))?;
    assert!(
        gathered
            .into_iter()
            .eq(own.iter().map(|[i, j]| expected[3 * i + j]))
    );

    // Its row-major position would lie inside the array.
    let outside = [0, 3];
    let outcome = counts.update(ctx, ones.chain([(outside, ())]), |count, ()| *count += 1);
    crate::support::fails(outcome, dash::ErrorKind::OutOfBounds, &["[0, 3]"]);
    let outcome = counts.read(ctx, |counts| counts.gather(&[outside; 99]));
    crate::support::fails(outcome, dash::ErrorKind::OutOfBounds, &["[0, 3]"]);
    Ok(())
}

/// A unit's own table has 16 bits for each element.
fn counts_that_wrap_lose_no_update(ctx: &Context) -> Result<()> {
    let each = [65_535, 65_536, 65_537, 140_000];
    let mut counts = Array::<usize>::new(ctx.team(), "counts", each.len())?;
    let ones = (0..each.len()).flat_map(|index| std::iter::repeat_n((index, ()), each[index]));
    // Without a known length, the first few updates would go past the table.
    counts.update(ctx, Vec::from_iter(ones), |count, ()| *count += 1)?;
    assert_eq!(counts.to_vec(ctx)?, each.map(|count| 2 * count));
    Ok(())
}
