//! Every atomic operation on every type: singly, in bulk, in batches and aggregated.

use std::fmt::Debug;

use dash::{Array, Atomic, Context, Element, Error, ErrorKind, Op, Result, Shared, SharedArray};
use fastrand::Rng;

use super::{DISTRIBUTIONS, TINY_BLOCKS};
use crate::harness::Case;
use crate::support::{fails, on_threads};

pub const CASES: &[Case] = &[
    case!(integers_match_the_model, units = [1, 3]),
    case!(floats_match_the_model, units = [1, 3]),
    case!(floats_match_the_model, units = [3], env = TINY_BLOCKS),
    case!(named_forms, units = [1, 2]),
    case!(floats_refuse_bitwise_operations, units = [1, 2]),
    case!(racing_forms_lose_no_update, units = [1, 3, 4]),
    case!(
        an_aggregator_holds_back_one_batch,
        units = [1, 3],
        scheduled = []
    ),
    case!(
        an_aggregators_last_replacement_stays,
        units = [3],
        env = TINY_BLOCKS
    ),
    case!(
        a_flush_does_not_wait_for_another_threads_stream,
        units = [2]
    ),
    case!(a_token_goes_round, units = [1, 3, 4]),
    case!(a_scalar_starts_with_its_value, units = [1, 3]),
];

/// An operation, and what it does serially.
type Modelled<T> = (Op, fn(T, T) -> T);

/// Each unit works on a stretch that the next unit owns, so its model needs no other. `wraps` says
/// whether a sum does.
fn check<T: Element + Atomic + PartialEq + Debug>(
    ctx: &Context,
    ops: &[Modelled<T>],
    wraps: fn(T, T) -> bool,
    values: &[T],
) -> Result<()> {
    const PART: usize = 5;
    let (team, mut rng) = (ctx.team(), Rng::with_seed(3));
    let array = SharedArray::<T>::new(team, "words", PART * team.size())?;
    let (first, mut model) = ((team.unit() + 1) % team.size() * PART, [T::zeroed(); PART]);
    let mut draw = || (rng.usize(..PART), values[rng.usize(..values.len())]);

    for &(op, serial) in [ops, ops].concat().iter() {
        for (i, value) in [(); 4].map(|()| draw()) {
            assert_eq!(array.fetch(first + i, op, value)?, model[i], "{op:?}");
            model[i] = serial(model[i], value);
        }
        let bulk = [(); PART].map(|()| draw().1);
        let has_wrapped = op == Op::Add && (0..PART).any(|i| wraps(model[i], bulk[i]));
        let outcome = array.accumulate(first..first + PART, op, &bulk);
        assert_eq!(
            outcome.err().map(|error| error.kind()),
            has_wrapped.then_some(ErrorKind::Overflow)
        );
        model = std::array::from_fn(|i| serial(model[i], bulk[i]));
        assert_eq!(
            array.get_range(first..first + PART)?,
            model,
            "{op:?} in bulk"
        );

        let batch = [(); 7].map(|()| draw());
        let outcome = array.update(op, &batch.map(|(i, value)| (first + i, value)));
        let mut has_wrapped = false;
        for (i, value) in batch {
            has_wrapped |= op == Op::Add && wraps(model[i], value);
            model[i] = serial(model[i], value);
        }
        assert_eq!(
            outcome.err().map(|error| error.kind()),
            has_wrapped.then_some(ErrorKind::Overflow)
        );
        assert_eq!(
            array.get_range(first..first + PART)?,
            model,
            "{op:?} in a batch"
        );

        // Fresh values, so that And and Min do not stay at the bottom.
        let ((i, stored), (_, new)) = (draw(), draw());
        array.store(first + i, stored)?;
        assert_eq!(array.compare_exchange(first + i, stored, new)?, Ok(stored));
        if stored != new {
            assert_eq!(array.compare_exchange(first + i, stored, stored)?, Err(new));
        }
        assert_eq!(array.load(first + i)?, new);
        model[i] = new;
    }
    Ok(())
}

fn integers_match_the_model(ctx: &Context) -> Result<()> {
    macro_rules! check {
        ($($int:ty),*) => {$(
            let ops: [Modelled<$int>; 7] = [
                (Op::Add, <$int>::wrapping_add),
                (Op::Min, <$int>::min),
                (Op::Or, |a, b| a | b),
                (Op::Xor, |a, b| a ^ b),
                (Op::And, |a, b| a & b),
                (Op::Max, <$int>::max),
                (Op::Replace, |_, b| b),
            ];
            let wraps = |a: $int, b| a.checked_add(b).is_none();
            check(ctx, &ops, wraps, &[0, 1, 77, !0, !77, <$int>::MIN, <$int>::MAX, <$int>::MAX / 3])?;
        )*};
    }
    check!(u32, i32, u64, i64, usize, isize);
    Ok(())
}

fn floats_match_the_model(ctx: &Context) -> Result<()> {
    macro_rules! check {
        ($($float:ty),*) => {$(
            let ops: [Modelled<$float>; 4] =
                [(Op::Add, |a, b| a + b), (Op::Min, <$float>::min), (Op::Max, <$float>::max), (Op::Replace, |_, b| b)];
            check(ctx, &ops, |_, _| false, &[0.0, 0.1, -0.3, -7.5, 1e30, -1e30, <$float>::MIN_POSITIVE])?;
        )*};
    }
    check!(f32, f64);
    Ok(())
}

fn named_forms(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let (words, i) = (
        SharedArray::<i64>::new(team, "words", team.size())?,
        team.size() - 1 - team.unit(),
    );
    let old = [
        words.swap(i, 12)?,
        words.fetch_add(i, -2)?,
        words.fetch_or(i, 0b11)?,
        words.fetch_and(i, 0b110)?,
        words.fetch_xor(i, 0b11)?,
        words.fetch_min(i, -4)?,
        words.fetch_max(i, 1 << 40)?,
        words.load(i)?,
    ];
    assert_eq!(old, [0, 12, 10, 11, 2, 1, -4, 1 << 40]);
    Ok(())
}

fn floats_refuse_bitwise_operations(ctx: &Context) -> Result<()> {
    let reals = SharedArray::<f64>::new(ctx.team(), "reals", 2)?;
    for i in 0..2 {
        fails(
            reals.fetch(i, Op::Or, 1.0),
            ErrorKind::InvalidArgument,
            &["Or"],
        );
        fails(
            reals.accumulate(i..=i, Op::Xor, &[1.0]),
            ErrorKind::InvalidArgument,
            &["Xor"],
        );
        fails(
            reals.aggregate(Op::Or, |updates| updates.push(i, 1.0)),
            ErrorKind::InvalidArgument,
            &["Or"],
        );
    }
    assert_eq!(reals.get_range(..)?, [0.0; 2]);
    Ok(())
}

/// Five threads a unit add to the same few floats, each in another way.
fn racing_forms_lose_no_update(ctx: &Context) -> Result<()> {
    const LEN: usize = 16;
    const ROUNDS: usize = 10;
    for distribution in DISTRIBUTIONS {
        let mut sums = Array::<f32>::with_distribution(ctx.team(), "sums", LEN, distribution)?;
        sums.share(ctx, |h| {
            let exchange = |i| {
                let mut seen = 0.0;
                while let Err(other) = h.compare_exchange(i, seen, seen + 1.0)? {
                    seen = other;
                }
                Ok(())
            };
            let add_one_to_all = |way| match way {
                0 => (0..LEN).try_for_each(|i| h.fetch_add(i, 1.0).map(drop)),
                1 => h.accumulate(.., Op::Add, &[1.0; LEN]),
                2 => h.update(Op::Add, &Vec::from_iter((0..2 * LEN).map(|i| (i / 2, 0.5)))),
                3 => h.aggregate(Op::Add, |parts| {
                    (0..128 * LEN).try_for_each(|i| parts.push(i % LEN, 1.0 / 128.0))
                }),
                _ => (0..LEN).try_for_each(exchange),
            };
            on_threads(5, |way| (0..ROUNDS).try_for_each(|_| add_one_to_all(way)))
        })?;
        assert_eq!(
            sums.to_vec(ctx)?,
            [(5 * ROUNDS * ctx.team().size()) as f32; LEN]
        );
    }
    Ok(())
}

/// The loads see a batch as soon as it has left, which is no promise: a scheduler would delay it.
fn an_aggregator_holds_back_one_batch(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let (counts, i) = (
        SharedArray::<u32>::new(team, "counts", team.size())?,
        (team.unit() + 1) % team.size(),
    );
    let abandoned = counts.aggregate(Op::Add, |ones| {
        ones.set_batch_len(4);
        for pushed in 1..=10 {
            ones.push(i, 1)?;
            assert_eq!(counts.load(i)?, pushed / 4 * 4);
        }
        ones.flush()?;
        assert_eq!(counts.load(i)?, 10);
        ones.push(i, 1)?;
        Result::<()>::Err(Error::other("enough"))
    });
    fails(abandoned, ErrorKind::Other, &["enough"]);
    assert_eq!(counts.load(i)?, 11);
    Ok(())
}

fn an_aggregators_last_replacement_stays(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let (words, i) = (
        SharedArray::<u32>::new(team, "words", team.size())?,
        (team.unit() + 1) % team.size(),
    );
    for (op, expected) in [(Op::Replace, 99), (Op::Add, 99 + 4950)] {
        words.aggregate(op, |updates| {
            updates.set_batch_len(20);
            (0..100).try_for_each(|value| updates.push(i, value))
        })?;
        assert_eq!(words.load(i)?, expected);
    }
    Ok(())
}

fn a_flush_does_not_wait_for_another_threads_stream(ctx: &Context) -> Result<()> {
    let words = SharedArray::<u64>::new(ctx.team(), "words", 2)?;
    let (theirs, flushed) = (1 - ctx.team().unit(), std::sync::OnceLock::new());
    let stream = || {
        words.aggregate(Op::Add, |ones| {
            ones.set_batch_len(1);
            let mut until_flushed = (1..).take_while(|_| flushed.get().is_none());
            until_flushed.try_fold(0, |_, count| ones.push(theirs, 1).map(|()| count))
        })
    };
    let flush = || {
        words.wait_until(theirs, |count| count > 10)?;
        flushed.get_or_init(|| words.flush()).clone().map(|()| 0)
    };
    let pushed = on_threads(2, |t| if t == 0 { stream() } else { flush() })?[0];
    assert_eq!(words.load(theirs)?, pushed);
    ctx.barrier()
}

/// `wait_until` on a word that is this unit's, a neighbour's or another node's; the data put before
/// it is there.
fn a_token_goes_round(ctx: &Context) -> Result<()> {
    let (unit, units) = (ctx.team().unit(), ctx.team().size());
    let token = Shared::<usize>::new(ctx.team(), "token")?;
    let cargo = SharedArray::<usize>::new(ctx.team(), "cargo", 50)?;
    for turn in (unit..10 * units).step_by(units) {
        assert_eq!(token.wait_until(|now| now >= turn)?, turn);
        assert_eq!(cargo.get_range(..)?, [turn; 50]);
        cargo.put_range(.., &[turn + 1; 50])?;
        cargo.flush()?;
        token.store(turn + 1)?;
    }
    Ok(())
}

fn a_scalar_starts_with_its_value(ctx: &Context) -> Result<()> {
    let unit = ctx.team().unit() as i32;
    assert_eq!(
        Shared::with_value(ctx, "wide", [7, 8, unit])?.get()?,
        [7, 8, 0]
    );

    let best = Shared::with_value(ctx, "best", 100)?;
    assert_eq!(
        best.compare_exchange(1, 2)?.map_err(|seen| seen > 1),
        Err(true)
    );
    best.fetch(Op::Min, 50 - unit)?;
    ctx.barrier()?;
    assert_eq!(best.load()?, 51 - ctx.team().size() as i32);
    assert_eq!(
        SharedArray::open(ctx.team(), best.ptr()?)?.get_range(..)?,
        [best.get()?]
    );

    let bits = Shared::<u32>::new(ctx.team(), "bits")?;
    assert_eq!((bits.team(), bits.id()), (ctx.team(), &"bits".into()));
    if unit as usize == ctx.team().size() - 1 {
        assert_eq!(
            [
                bits.swap(12)?,
                bits.fetch_or(6)?,
                bits.fetch_and(7)?,
                bits.fetch_xor(3)?
            ],
            [0, 12, 14, 6]
        );
        assert_eq!(
            [bits.fetch_max(9)?, bits.fetch_min(2)?, bits.load()?],
            [5, 9, 2]
        );
    }
    Ok(())
}
