//! Contiguous, strided and indexed gets and puts, at once and asynchronous.

use std::fmt::Debug;

use dash::bytemuck::{Zeroable, bytes_of_mut};
use dash::{Array, Context, Element, ErrorKind, Matrix, Op, Pattern, Pending, Result, SharedArray};
use fastrand::Rng;

use super::{DISTRIBUTIONS, TINY_BLOCKS};
use crate::harness::Case;
use crate::support::block_on;
use crate::support::fails;

pub const CASES: &[Case] = &[
    case!(gets_match_the_model, units = [1, 3, 4]),
    case!(gets_match_the_model, units = [3], env = TINY_BLOCKS),
    case!(
        gets_match_the_model,
        units = [3],
        env = [("DASH_RMA", "off")],
        on = [TwoHosts]
    ),
    case!(puts_match_the_model, units = [1, 3, 4]),
    case!(puts_match_the_model, units = [3], env = TINY_BLOCKS),
    case!(transfers_of_many_blocks, units = [3]),
    case!(blocks_of_a_tiled_matrix, units = [1, 4]),
    case!(unwaited_puts_complete, units = [1, 3]),
    case!(a_get_is_a_future, units = [1, 3]),
    case!(bad_indices_change_nothing, units = [1, 3]),
];

const LEN: usize = 61;

fn random<T: Element>(rng: &mut Rng, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    values
        .iter_mut()
        .for_each(|value| rng.fill(bytes_of_mut(value)));
    values
}

/// A start, a stride and a count that stay inside the array.
fn strided(rng: &mut Rng) -> (usize, usize, usize) {
    let (start, stride) = (rng.usize(..LEN), rng.usize(1..9));
    (start, stride, rng.usize(..=(LEN - start).div_ceil(stride)))
}

/// Both handles have these methods, but share no trait.
macro_rules! check_gets {
    ($handle:expr, $model:expr, $rng:expr) => {{
        let (start, stride, count) = strided($rng);
        let range = start..$rng.usize(start..=LEN);
        let indices: Vec<_> = (0..$rng.usize(..20)).map(|_| $rng.usize(..LEN)).collect();
        let gathered: Vec<_> = indices.iter().map(|&i| $model[i]).collect();
        let later = (
            $handle.get_async(start),
            $handle.get_range_async(range.clone()),
            $handle.gather_async(&indices),
        );

        assert_eq!($handle.get(start)?, $model[start]);
        assert_eq!($handle.get_range(range.clone())?, $model[range.clone()]);
        assert_eq!($handle.gather(&indices)?, gathered);
        let mut buffer = vec![Zeroable::zeroed(); count];
        $handle.get_strided(start, stride, &mut buffer)?;
        assert!(
            buffer
                .iter()
                .eq($model[start..].iter().step_by(stride).take(count))
        );
        assert_eq!(
            (later.2.wait()?, &later.1.wait()?[..], later.0.wait()?),
            (gathered, &$model[range], $model[start])
        );
        Result::Ok(())
    }};
}

/// Elements narrower than a word, of an odd size, and of several words.
fn gets_match_the_model(ctx: &Context) -> Result<()> {
    gets::<u8>(ctx)
        .and(gets::<[u16; 3]>(ctx))
        .and(gets::<[u64; 3]>(ctx))
}

fn gets<T: Element + PartialEq + Debug>(ctx: &Context) -> Result<()> {
    let (model, rng) = (
        random::<T>(&mut Rng::with_seed(1), LEN),
        &mut Rng::with_seed(ctx.team().unit() as u64),
    );
    for distribution in DISTRIBUTIONS {
        let mut array = Array::with_distribution(ctx.team(), "source", LEN, distribution)?;
        array
            .local_indices()
            .zip(array.local_mut())
            .for_each(|(i, value)| *value = model[i]);
        array.read(ctx, |h| (0..4).try_for_each(|_| check_gets!(h, model, rng)))?;
        array.share(ctx, |h| (0..4).try_for_each(|_| check_gets!(h, model, rng)))?;
    }
    Ok(())
}

fn puts_match_the_model(ctx: &Context) -> Result<()> {
    puts::<u8>(ctx)
        .and(puts::<[u16; 3]>(ctx))
        .and(puts::<[u64; 3]>(ctx))
}

/// The units take turns to write. All replay each write, and read the whole array to see that no
/// more has changed.
fn puts<T: Element + PartialEq + Debug>(ctx: &Context) -> Result<()> {
    let (team, rng) = (ctx.team(), &mut Rng::with_seed(2));
    for distribution in DISTRIBUTIONS {
        let array = SharedArray::<T>::with_distribution(team, "target", LEN, distribution)?;
        let mut model = vec![T::zeroed(); LEN];
        for round in 0..12 {
            let ((start, stride, count), form) = (strided(rng), round % 6);
            let mut indices: Vec<_> = match form {
                0 | 1 => vec![start],
                2 | 3 => (start..start + count).collect(),
                _ => (start..).step_by(stride).take(count).collect(),
            };
            if form == 5 {
                rng.shuffle(&mut indices);
            }
            let values = random::<T>(rng, indices.len());
            indices
                .iter()
                .zip(&values)
                .for_each(|(&i, &value)| model[i] = value);
            if rng.usize(..team.size()) == team.unit() {
                match form {
                    0 => array.put(start, values[0]),
                    1 => array.put_async(start, values[0]).wait(),
                    2 => array.put_range(start..start + count, &values),
                    3 => array.put_range_async(start..start + count, &values).wait(),
                    4 => array.put_strided(start, stride, &values),
                    _ => array.scatter(&indices, &values),
                }?;
            }
            ctx.barrier()?;
            assert_eq!(
                array.get_range(..)?,
                model,
                "form {form} on {distribution:?}"
            );
            ctx.barrier()?;
        }
    }
    Ok(())
}

fn transfers_of_many_blocks(ctx: &Context) -> Result<()> {
    const PART: usize = 300_007;
    let (unit, units) = (ctx.team().unit(), ctx.team().size());
    let mut array = Array::<u64>::new(ctx.team(), "long", PART * units)?;
    let next = (unit + 1) % units * PART;
    let (indices, values): (Vec<_>, Vec<_>) =
        (next..next + PART).map(|i| (i, 3 * i as u64)).unzip();
    array.share(ctx, |h| {
        h.put_range(next..next + PART, &values)?;
        h.accumulate(next..next + PART, Op::Add, &values)?;
        assert!(
            h.gather(&indices)?
                .into_iter()
                .eq(values.iter().map(|value| 2 * value))
        );
        Result::Ok(())
    })?;
    assert!(
        array
            .read(ctx, |h| h.get_range(1..))?
            .into_iter()
            .eq((1..PART * units).map(|i| 6 * i as u64))
    );
    Ok(())
}

fn blocks_of_a_tiled_matrix(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mut matrix =
        Matrix::<u32>::with_pattern(team, "tiles", Pattern::tiled([7, 5], [3, 2], team.size())?)?;
    let block: Vec<_> = (2..6)
        .flat_map(|i| (1..4).map(move |j| 10 * i + j))
        .collect();
    matrix.share(ctx, |h| {
        if team.unit() == team.size() - 1 {
            h.put_range([2..6, 1..4], &block)
        } else {
            Ok(())
        }
    })?;
    matrix.read(ctx, |h| {
        assert_eq!(h.get_range([1..4, 3..5])?, [0, 0, 23, 0, 33, 0]);
        let mut column = [9; 7];
        h.get_strided([0, 2], 5, &mut column)
            .map(|()| assert_eq!(column, [0, 0, 22, 32, 42, 52, 0]))
    })
}

/// A flush and the end of a phase each complete a put, even one whose handle was dropped or
/// forgotten.
fn unwaited_puts_complete(ctx: &Context) -> Result<()> {
    let (unit, units) = (ctx.team().unit(), ctx.team().size());
    let mut array = Array::<usize>::new(ctx.team(), "late", 100 * units)?;
    let next = (unit + 1) % units * 100;
    array.share(ctx, |h| {
        (next..next + 50).for_each(|i| drop(h.put_async(i, i)));
        h.flush()?;
        ctx.barrier()?;
        assert!(
            h.get_range(100 * unit..100 * unit + 50)?
                .into_iter()
                .eq(100 * unit..100 * unit + 50)
        );
        std::mem::forget(h.put_range_async(
            next + 50..next + 100,
            &Vec::from_iter(next + 50..next + 100),
        ));
        Result::Ok(())
    })?;
    assert!(array.local().iter().copied().eq(array.local_indices()));
    Ok(())
}

fn a_get_is_a_future(ctx: &Context) -> Result<()> {
    let mut array = Array::<usize>::new(ctx.team(), "chain", 30)?;
    dash::generate(ctx, &mut array, |i| 29 - i)?;
    array.read(ctx, |h| {
        assert_eq!(
            block_on(async { h.get_async(h.get_async(2).await?).await })?,
            2
        );
        let mut polled: Pending<_> = h.gather_async(&[0, 29]);
        while !polled.test() {
            dash::thread::yield_now();
        }
        polled.wait().map(|ends| assert_eq!(ends, [29, 0]))
    })
}

fn bad_indices_change_nothing(ctx: &Context) -> Result<()> {
    let array = SharedArray::<u64>::new(ctx.team(), "guarded", 10)?;
    let past_the_end = [
        array.get(10).map(drop),
        array.get_range(8..11).map(drop),
        array.get_strided(0, usize::MAX, &mut [0; 3]),
        array.gather(&[0, usize::MAX]).map(drop),
        array.get_async(10).wait().map(drop),
        array.gather_async(&[10]).wait().map(drop),
        array.put(10, 1),
        array.put_range(8..11, &[1; 3]),
        array.put_strided(4, 3, &[1; 3]),
        array.scatter(&[0, 9, 10], &[1; 3]),
        array.put_async(10, 1).wait(),
        array.put_range_async(9..11, &[1; 2]).wait(),
        array.fetch_add(10, 1).map(drop),
        array.compare_exchange(10, 0, 1).map(drop),
        array.accumulate(9..11, Op::Add, &[1; 2]),
        array.update(Op::Add, &[(0, 1), (10, 1)]),
        array.aggregate(Op::Add, |updates| updates.push(10, 1)),
        array.wait_until(10, |_| true).map(drop),
        array.ptr(10).map(drop),
    ];
    for result in past_the_end {
        fails(result, ErrorKind::OutOfBounds, &["guarded", "10"]);
    }
    let wrong_length = [
        array.get_range_into(0..3, &mut [0; 2]),
        array.put_range(0..3, &[1; 2]),
        array.scatter(&[0, 1, 2], &[1; 2]),
        array.accumulate(0..3, Op::Add, &[1; 2]),
    ];
    for result in wrong_length {
        fails(result, ErrorKind::InvalidArgument, &["guarded", "3", "2"]);
    }
    ctx.barrier()?;
    assert_eq!(array.get_range(..)?, [0; 10]);
    Ok(())
}
