//! Sorting, against the standard library's.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dash::{
    Array, Builder, Context, Distribution, ErrorKind, Matrix, Pattern, Policy, Result, Simulation,
};
use dash_system_tests::Lane;
use fastrand::Rng;

use crate::harness::Case;
use crate::support::samples::position_of;
use crate::support::seeded::{array_of, for_seeds, indices, pattern};
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(ranges_sort_as_slices_do, units = [1, 2, 3, 4]),
    case!(ranges_sort_on_many_units, units = [7], on = [InProcess]),
    case!(blocks_of_a_matrix_sort_row_major, units = [1, 4]),
    case!(large_arrays_sort, units = [1], on = [InProcess]),
    case!(large_arrays_sort, units = [2]),
    case!(
        split_keys_keep_their_order_on_uneven_parts,
        units = [4],
        on = [InProcess, TwoHosts]
    ),
    case!(
        a_key_that_fails_while_splitting_loses_nothing,
        units = [2],
        on = [InProcess]
    ),
    case!(
        parts_that_are_sorted_need_not_follow_each_other,
        units = [3]
    ),
    case!(block_cyclic_sort, units = [3]),
    case!(floats_sort_with_nans_last, units = [3]),
    case!(
        equal_and_skewed_keys_stay_balanced,
        units = [4],
        on = [InProcess]
    ),
    case!(a_bad_range_is_refused, units = [3]),
    case!(a_broken_comparison_loses_nothing, units = [4]),
    case!(
        a_changing_key_is_an_error_and_loses_nothing,
        units = [1, 3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        a_key_that_lies_once_loses_nothing,
        units = [1, 3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        a_panic_loses_nothing,
        units = [1, 3],
        env = [("DASH_THREADS", "3")]
    ),
    job!(
        the_search_for_cuts_sends_less_than_the_keys,
        on = [InProcess]
    ),
];

fn keys(random: &mut Rng, kind: u8, len: usize) -> Vec<u64> {
    let key = |i: u64| match kind {
        0 => random.u64(..),
        1 => 7,
        2 => random.u64(..3),
        3 => i,
        4 => !i,
        5 => random.u64(..) >> random.u32(..64),
        6 => (random.u64(..4) << 60) + random.u64(..100_000),
        _ => (random.f64() - 0.5).to_bits(),
    };
    (0..len as u64).map(key).collect()
}

fn ranges_sort_as_slices_do(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 32, |random| {
        let (len, kind) = (random.usize(..3000) >> random.u32(..12), random.u8(..8));
        let mut values = keys(random, kind, len);
        let mut a: Array<u64> = array_of(ctx, "a", pattern(ctx, random, [len]), &values)?;
        let start = random.usize(..=len);
        let range = if random.bool() {
            0..len
        } else {
            start..random.usize(start..=len)
        };
        let (ours, serial) = (&mut a.slice_mut(range.clone()), &mut values[range]);
        match random.u8(..4) {
            0 => dash::sort(ctx, ours).map(|()| serial.sort())?,
            1 => dash::sort_by(ctx, ours, |x, y| y.cmp(x))
                .map(|()| serial.sort_by(|x, y| y.cmp(x)))?,
            2 => dash::sort_by_key(ctx, ours, |&x| x as i64)
                .map(|()| serial.sort_by_key(|&x| x as i64))?,
            _ => dash::sort_by_key(ctx, ours, |&x| (x % 5, x))
                .map(|()| serial.sort_by_key(|&x| (x % 5, x)))?,
        }
        assert_eq!(a.to_vec(ctx)?, values);
        Ok(())
    })
}

fn ranges_sort_on_many_units(ctx: &Context) -> Result<()> {
    ranges_sort_as_slices_do(ctx)
}

fn blocks_of_a_matrix_sort_row_major(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 16, |random| {
        let shape = [random.usize(1..12), random.usize(1..12)];
        let mut values = keys(random, 0, shape[0] * shape[1]);
        let mut a: Matrix<u64> = array_of(ctx, "a", pattern(ctx, random, shape), &values)?;
        let [top, left] = shape.map(|extent| random.usize(..extent));
        dash::sort(ctx, &mut a.slice_mut([top.., left..]))?;

        let inside: Vec<_> = indices(shape)
            .filter(|&[i, j]| i >= top && j >= left)
            .map(|i| position_of(i, shape))
            .collect();
        let mut sorted: Vec<_> = inside.iter().map(|&place| values[place]).collect();
        sorted.sort();
        inside
            .iter()
            .zip(sorted)
            .for_each(|(&place, value)| values[place] = value);
        assert_eq!(a.to_vec(ctx)?, values);
        Ok(())
    })
}

/// Large enough for the radix sort's wide pass, the mapped buffer and the parallel merge. The
/// elements are wider than their keys, so one that is lost or doubled shows.
fn large_arrays_sort(ctx: &Context) -> Result<()> {
    const LEN: usize = 270_000;
    for kind in [0, 2, 4, 5, 6, 7] {
        ctx.set_policy(if kind % 4 == 0 {
            Policy::Parallel
        } else {
            Policy::Sequential
        });
        let keys = keys(&mut Rng::with_seed(1), kind, LEN);
        let mut a = Array::<[u64; 2]>::new(ctx.team(), "a", LEN)?;
        dash::generate(ctx, &mut a, |i| [keys[i], i as u64])?;
        dash::sort_by_key(ctx, &mut a, |pair| pair[0])?;

        let (sorted, mut seen) = (a.to_vec(ctx)?, vec![false; LEN]);
        assert!(sorted.is_sorted_by_key(|pair| pair[0]), "kind {kind}");
        for [key, i] in sorted {
            assert!(
                key == keys[i as usize] && !std::mem::replace(&mut seen[i as usize], true),
                "kind {kind}"
            );
        }
    }
    Ok(())
}

/// So many elements a unit are split into buckets before they are sorted.
const SPLIT: usize = 1 << 16;

/// One unit has nothing, one less than a bucket, and a few keys lie far outside the sampled span.
fn split_keys_keep_their_order_on_uneven_parts(ctx: &Context) -> Result<()> {
    let random = &mut Rng::with_seed(2);
    let mut pairs = Vec::from_iter((0..4 * SPLIT as u32 + 7).map(|i| [random.u32(1000..9000), i]));
    [pairs[1][0], pairs[2][0]] = [u32::MAX, 0];
    let parts = dash::Axis::irregular(&[3 * SPLIT, 0, 7, SPLIT])?;
    let mut a: Array<[u32; 2]> = array_of(ctx, "a", Pattern::from_axes([parts])?, &pairs)?;
    dash::stable_sort_by_key(ctx, &mut a, |pair| pair[0])?;
    pairs.sort_by_key(|pair| pair[0]);
    assert!(a.to_vec(ctx)? == pairs);
    Ok(())
}

/// The key strikes while the span is sampled, the buckets are counted, dealt out, and sorted.
fn a_key_that_fails_while_splitting_loses_nothing(ctx: &Context) -> Result<()> {
    let mut values = keys(&mut Rng::with_seed(4), 0, 2 * SPLIT);
    let mut a: Array<u64> = array_of(ctx, "a", Pattern::balanced([values.len()], 2)?, &values)?;
    values.sort_unstable();
    let strikes = [200, SPLIT / 2, 3 * SPLIT / 2, 3 * SPLIT];
    for (strike, panics) in strikes
        .into_iter()
        .flat_map(|strike| [(strike, false), (strike, true)])
    {
        let calls = AtomicUsize::new(0);
        let key = |&x: &u64| match calls.fetch_add(1, Relaxed) == strike {
            true if panics => resume_unwind(Box::new("a bad key")),
            true => !x,
            false => x.wrapping_mul(2 * strike as u64 + 3 + 2 * u64::from(panics)),
        };
        let side = ctx.team().context(("side", strike, u8::from(panics)))?;
        let outcome = catch_unwind(AssertUnwindSafe(|| dash::sort_by_key(&side, &mut a, key)));
        assert_eq!(outcome.is_err(), panics);
        let mut kept = a.to_vec(ctx)?;
        kept.sort_unstable();
        assert!(kept == values, "strike {strike}");
    }
    Ok(())
}

/// A sort of long parts stops early if all is in order. The unit in the middle has nothing.
fn parts_that_are_sorted_need_not_follow_each_other(ctx: &Context) -> Result<()> {
    const LEN: u64 = 100_000;
    for overlap in [0, 1, 2, LEN] {
        let parts = [0..LEN, 0..0, LEN - overlap..2 * LEN - overlap];
        let own = Vec::from_iter(parts[ctx.team().unit()].clone());
        let mut keys = Array::from_local(ctx, "keys", own)?;
        dash::sort(ctx, &mut keys)?;
        let mut expected = Vec::from_iter(parts.into_iter().flatten());
        expected.sort();
        assert!(keys.to_vec(ctx)? == expected);
    }
    Ok(())
}

fn block_cyclic_sort(ctx: &Context) -> Result<()> {
    let mut values = keys(&mut Rng::with_seed(7), 0, 1000);
    let pattern = Pattern::new([1000], Distribution::BlockCyclic(7), ctx.team().size())?;
    let mut a: Array<u64> = array_of(ctx, "a", pattern, &values)?;
    dash::sort(ctx, &mut a)?;
    values.sort();
    assert_eq!(a.to_vec(ctx)?, values);
    Ok(())
}

fn floats_sort_with_nans_last(ctx: &Context) -> Result<()> {
    let special = [
        f64::NAN,
        0.0,
        -0.0,
        f64::INFINITY,
        -f64::NAN,
        1.5,
        f64::NEG_INFINITY,
        -2.0,
        5e-324,
    ];
    let mut a = Array::<f64>::new(ctx.team(), "a", 2000)?;
    dash::generate(ctx, &mut a, |i| special[i % special.len()])?;
    let mut values = a.to_vec(ctx)?;
    dash::sort(ctx, &mut a)?;
    let mut sorted = a.to_vec(ctx)?;
    values.sort_by(|x, y| x.is_nan().cmp(&y.is_nan()).then(x.total_cmp(y)));
    // NaNs are equal, so their signs come in any order, but they keep their bits.
    let numbers = values.iter().filter(|x| !x.is_nan()).count();
    sorted[numbers..].sort_by(f64::total_cmp);
    assert!(
        sorted
            .iter()
            .zip(values)
            .all(|(ours, serial)| ours.to_bits() == serial.to_bits())
    );
    Ok(())
}

/// Counts each unit's comparisons. A unit that received all the equal keys would merge four times
/// its share.
fn equal_and_skewed_keys_stay_balanced(ctx: &Context) -> Result<()> {
    const SHARE: usize = 5000;
    for distinct in [0, 10] {
        let mut a = Array::<usize>::new(ctx.team(), "a", 4 * SHARE)?;
        dash::generate(ctx, &mut a, |i| {
            (i % SHARE).saturating_sub(SHARE - 1 - distinct)
        })?;
        let comparisons = AtomicUsize::new(0);
        dash::sort_by(ctx, &mut a, |x, y| {
            comparisons.fetch_add(1, Relaxed);
            x.cmp(y)
        })?;
        // One pass over the sorted part, two rounds of merging, and the search for the cuts.
        assert!(comparisons.load(Relaxed) < 4 * SHARE, "{comparisons:?}");
        assert!(a.to_vec(ctx)?.is_sorted());
    }
    Ok(())
}

fn a_bad_range_is_refused(ctx: &Context) -> Result<()> {
    let mut a = Array::<usize>::new(ctx.team(), "keys", 9)?;
    dash::generate(ctx, &mut a, |i| 9 - i)?;
    fails_everywhere(
        ctx,
        dash::sort(ctx, &mut a.slice_mut(2..10)),
        ErrorKind::OutOfBounds,
        &["keys"],
    )?;
    fails_everywhere(
        ctx,
        dash::sort(ctx, &mut a.slice_mut(ctx.team().unit()..)),
        ErrorKind::Mismatch,
        &["keys"],
    )?;
    assert_eq!(a.to_vec(ctx)?, [9, 8, 7, 6, 5, 4, 3, 2, 1]);
    Ok(())
}

fn a_broken_comparison_loses_nothing(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 4, |random| {
        let mut values = keys(random, 0, 200);
        let mut a: Array<u64> = array_of(ctx, "a", pattern(ctx, random, [200]), &values)?;
        let shift = 16 * ctx.team().unit() as u32;
        let result = dash::sort_by_key(ctx, &mut a, |x| x.rotate_left(shift));
        if result.is_err() {
            fails_everywhere(ctx, result, ErrorKind::InvalidArgument, &["total order"])?;
        }
        let mut left = a.to_vec(ctx)?;
        left.sort();
        values.sort();
        assert_eq!(left, values);
        Ok(())
    })
}

/// Gives `sort` a range of distinct numbers on each kind of layout, and checks that they are all
/// there afterwards. It is called again, on a new context, for as long as it returns true on some
/// unit.
fn keeps_all_elements(
    ctx: &Context,
    rows: usize,
    sort: impl Fn(&Context, usize, &mut dash::ViewMut<'_, u64, 2, [usize; 2]>) -> Result<bool>,
) -> Result<()> {
    // In unit order; interleaved; and with gaps, on the unit's threads.
    for (distribution, width) in [
        (Distribution::Blocked, 1),
        (Distribution::Cyclic, 1),
        (Distribution::Blocked, 2),
    ] {
        let mut a = Matrix::with_distribution(
            ctx.team(),
            "a",
            [rows, width],
            [distribution, Distribution::Whole],
        )?;
        for attempt in 0.. {
            // The small numbers share one bucket, which the radix sort takes again.
            let key = |i: usize| {
                if i.is_multiple_of(32) {
                    i as u64
                } else {
                    (i as u64).wrapping_mul(SCRAMBLE)
                }
            };
            dash::generate(ctx, &mut a, |[i, j]| key(i * width + j))?;
            let checksum = |a: &Matrix<u64>| {
                let hash = |&x: &u64| {
                    (x ^ x >> 29)
                        .wrapping_mul(SCRAMBLE)
                        .rotate_left(31)
                        .wrapping_mul(SCRAMBLE)
                };
                ctx.all_reduce(
                    a.local().iter().map(hash).fold(0, u64::wrapping_add),
                    u64::wrapping_add,
                )
            };
            let (before, side) = (checksum(&a)?, ctx.team().context("sorting")?);
            side.set_policy(if width == 2 {
                Policy::Parallel
            } else {
                Policy::Sequential
            });
            let goes_on = sort(&side, attempt, &mut a.column_mut(0))?;
            assert_eq!(
                checksum(&a)?,
                before,
                "attempt {attempt} on {}",
                a.pattern()
            );
            if ctx.all_reduce(u8::from(goes_on), u8::max)? == 0 {
                break;
            }
        }
    }
    Ok(())
}

const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;

fn a_changing_key_is_an_error_and_loses_nothing(ctx: &Context) -> Result<()> {
    // For the insertion sort, the radix sort in cache, and its wide pass.
    for rows in [40, 3000, 40_000 * ctx.team().size()] {
        keeps_all_elements(ctx, rows, |side, attempt, range| {
            let calls = AtomicUsize::new(0);
            let noise = || Rng::with_seed(calls.fetch_add(1, Relaxed) as u64).u64(..);
            let sorted = match attempt {
                0 => dash::sort_by_key(side, range, |_| noise()),
                1 => dash::sort_by_key(side, range, |_| noise() % 50),
                _ => dash::sort_by(side, range, |_, _| noise().cmp(&noise())),
            };
            fails_everywhere(
                side,
                sorted,
                ErrorKind::InvalidArgument,
                &["total order", "still holds"],
            )?;
            Ok(attempt < 2 && rows <= 3000)
        })?;
    }
    Ok(())
}

/// The calls of a key at which to strike, one for each attempt: some in every stage of a sort of
/// 1500 elements.
fn call_to_strike(attempt: usize) -> usize {
    attempt * attempt * 23
}

fn a_key_that_lies_once_loses_nothing(ctx: &Context) -> Result<()> {
    keeps_all_elements(ctx, 1500, |side, attempt, range| {
        let calls = AtomicUsize::new(0);
        let key = |&x: &u64| {
            if calls.fetch_add(1, Relaxed) == call_to_strike(attempt) {
                !x
            } else {
                x
            }
        };
        match dash::sort_by_key(side, range, key) {
            Ok(()) => assert!(dash::collect(side, range)?.is_sorted()),
            failed => fails_everywhere(side, failed, ErrorKind::InvalidArgument, &["total order"])?,
        }
        Ok(calls.load(Relaxed) > call_to_strike(attempt))
    })
}

fn a_panic_loses_nothing(ctx: &Context) -> Result<()> {
    let is_last = ctx.team().unit() + 1 == ctx.team().size();
    keeps_all_elements(ctx, 1500, |side, attempt, range| {
        let calls = AtomicUsize::new(0);
        let key = |&x: &u64| {
            if is_last && calls.fetch_add(1, Relaxed) == call_to_strike(attempt) {
                // As `panic!`, but it prints nothing.
                resume_unwind(Box::new("a bad key"));
            }
            x
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| dash::sort_by_key(side, range, key)));
        let has_struck = ctx.all_reduce(
            u8::from(calls.load(Relaxed) > call_to_strike(attempt)),
            u8::max,
        )? == 1;
        match outcome {
            Ok(sorted) if !has_struck => sorted?,
            Ok(sorted) => {
                assert!(!is_last, "the panic was swallowed");
                fails(sorted, ErrorKind::PeerFailed, &["panic"]);
            }
            Err(panic) => assert_eq!(panic.downcast_ref(), Some(&"a bad key")),
        }
        Ok(has_struck)
    })
}

/// All that a unit sends beyond the bytes of its keys counts as the search, the headers of the
/// keys' messages too.
fn the_search_for_cuts_sends_less_than_the_keys(_: &Lane) {
    const KEYS: usize = 16_384;
    for (units, kind) in [(2, 0), (16, 1), (16, 4), (16, 5), (67, 0), (256, 0)] {
        let each_unit = |ctx: &Context| {
            let ours = keys(&mut Rng::with_seed(ctx.team().unit() as u64), kind, KEYS);
            let mut a = Array::<u64>::new(ctx.team(), "keys", KEYS * units)?;
            a.local_mut().copy_from_slice(&ours);
            let before = ctx.team().counters();
            dash::sort(ctx, &mut a)?;
            let after = ctx.team().counters();

            let (first, last) = (a.local()[0], a.local()[KEYS - 1]);
            assert!(
                a.local().is_sorted() && ctx.all_gather([first, last])?.as_flattened().is_sorted()
            );
            // Only keys outside the unit's final range are sure to have left it.
            let moved = ours
                .iter()
                .filter(|key| !(first..=last).contains(key))
                .count();
            // A large team sorts through two levels, on each of which a key travels once.
            let trips = if units > 64 { 2 } else { 1 };
            let sent = after.bytes_sent - before.bytes_sent;
            Ok([
                sent.saturating_sub(trips * 8 * moved as u64),
                after.messages_sent - before.messages_sent,
            ])
        };
        let sent = Simulation::new(units)
            .nodes(units)
            .settings(Builder::new().threads(1))
            .run(each_unit)
            .unwrap();
        let [bytes, messages] = [0, 1].map(|n| sent.iter().map(|unit| unit[n]).max().unwrap());
        assert!(
            bytes < 8 * KEYS as u64,
            "{bytes} bytes of search on {units} units, for keys of kind {kind}"
        );
        let most = units as u64 + 40 * u64::from(units.next_power_of_two().ilog2());
        assert!(
            messages < most,
            "{messages} messages on {units} units, for keys of kind {kind}"
        );
    }
}
