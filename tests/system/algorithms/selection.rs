//! Selection, filters, groups and searches, against a serial sort.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dash::{Array, Bool, Context, Distribution, ErrorKind, HashMap, NArray, Result, SearchSide};

use crate::harness::Case;
use crate::support::fails_everywhere;
use crate::support::samples::{Round, rounds};
use crate::support::seeded::{array_of, pattern};

pub const CASES: &[Case] = &[
    case!(selection_matches_a_sort, units = [1, 3, 4]),
    case!(long_and_skewed_ranges_take_several_rounds, units = [3]),
    case!(filters_and_groups_match_a_serial_loop, units = [1, 3, 4]),
    case!(a_long_filter_takes_several_windows, units = [2]),
    case!(searches_match_partition_points, units = [1, 3, 4]),
    case!(nans_and_zeros_follow_the_one_rule, units = [3]),
    case!(
        zeros_within_keys_are_equal,
        units = [1, 3],
        on = [InProcess]
    ),
    case!(a_maps_entries_feed_the_algorithms, units = [3]),
    case!(bad_arguments_are_refused, units = [3]),
];

fn sorted(values: &[u64]) -> Vec<u64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    sorted
}

/// Exact for small integers and for fractions that are eighths.
fn quantile(sorted: &[u64], fraction: f64) -> f64 {
    let place = fraction * (sorted.len() - 1) as f64;
    let lower = sorted[place.floor() as usize] as f64;
    let upper = sorted[place.ceil() as usize] as f64;
    lower + (upper - lower) * place.fract()
}

fn select_round<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
    let limit = [1, 5, 1 << 30][round.rng.usize(..3)];
    let sample = round.sample(limit)?;
    let view = sample.view();
    let sorted = sorted(&sample.values);

    let k = round.rng.usize(..sorted.len() + 3);
    let mut best = Vec::from_iter((0..sorted.len()).map(|n| (sample.index(n), sample.values[n])));
    best.sort_by_key(|&(_, value)| Reverse(value));
    best.truncate(k);
    assert_eq!(dash::top_k(ctx, &view, k)?, best);

    if let Some(&expected) = sorted.get(k) {
        assert_eq!(dash::nth_smallest(ctx, &view, k)?, expected);
        assert_eq!(dash::median(ctx, &view)?, quantile(&sorted, 0.5));
        let fractions = [1.0, 0.125, 0.0, 0.75, 0.125];
        let expected = fractions.map(|fraction| quantile(&sorted, fraction));
        assert_eq!(dash::quantiles(ctx, &view, &fractions)?, expected);
    }
    sample.expect(ctx, sample.values.clone())
}

fn selection_matches_a_sort(ctx: &Context) -> Result<()> {
    rounds::<1>(ctx, select_round)?;
    rounds::<2>(ctx, select_round)
}

/// Each is longer than one sample.
fn long_and_skewed_ranges_take_several_rounds(ctx: &Context) -> Result<()> {
    const LEN: usize = 60_001;
    let keys: [fn(usize, &mut fastrand::Rng) -> u64; 5] = [
        |_, rng| rng.u64(..1 << 40),
        |_, rng| rng.u64(..1 << 40) >> rng.u8(..40),
        |_, rng| rng.u64(..1 << 40) * rng.u64(..2),
        |i, _| (LEN - i) as u64,
        |_, _| 7,
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    for key in keys {
        let values = Vec::from_iter((0..LEN).map(|i| key(i, &mut rng)));
        let array: Array<u64> = array_of(ctx, "keys", pattern(ctx, &mut rng, [LEN]), &values)?;
        let sorted = sorted(&values);
        for n in [0, 3, rng.usize(..LEN), LEN - 1] {
            assert_eq!(dash::nth_smallest(ctx, &array, n)?, sorted[n]);
        }
        let fractions = Vec::from_iter((0..=32).map(|n| f64::from(n) / 32.0));
        let expected = Vec::from_iter(fractions.iter().map(|&at| quantile(&sorted, at)));
        assert_eq!(dash::quantiles(ctx, &array, &fractions)?, expected);
        let even = dash::filter(ctx, "even", &array, |key| key % 2 == 0)?;
        assert!(
            even.to_vec(ctx)?
                .iter()
                .eq(values.iter().filter(|&key| key % 2 == 0))
        );
        let top = dash::top_k(ctx, &array, 100)?;
        assert!(
            top.iter()
                .map(|(_, value)| value)
                .eq(sorted.iter().rev().take(100))
        );
    }
    Ok(())
}

/// It is associative, and shows the order of its operands.
fn first_and_last(a: u64, b: u64) -> u64 {
    a & !0xffff | b & 0xffff
}

fn group_round<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
    let limit = [1, 5, 1000][round.rng.usize(..3)];
    let keys = round.sample(limit)?;
    let values = round.sample(1 << 32)?;

    let odd = dash::filter(ctx, "odd", &keys.view(), |key| key % 2 == 1)?;
    let expected = keys.values.iter().filter(|&key| key % 2 == 1);
    assert!(odd.to_vec(ctx)?.iter().eq(expected));

    let flags = Vec::from_iter(keys.values.iter().map(|key| Bool::from(key % 3 == 0)));
    let layout = pattern(ctx, &mut round.rng, keys.view().shape());
    let mask: NArray<Bool, N> = array_of(ctx, "mask", layout, &flags)?;
    let chosen = dash::filter_by_mask(ctx, "chosen", &values.view(), &mask)?;
    let pairs = keys.values.iter().zip(&values.values);
    let expected = pairs
        .clone()
        .filter(|(key, _)| *key % 3 == 0)
        .map(|(_, value)| value);
    assert!(chosen.to_vec(ctx)?.iter().eq(expected));

    let mut groups = BTreeMap::<u64, Vec<u64>>::new();
    for (&key, &value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    let (distinct, counts) = dash::unique(ctx, "unique", &keys.view())?;
    assert!(distinct.to_vec(ctx)?.iter().eq(groups.keys()));
    assert!(
        counts
            .to_vec(ctx)?
            .into_iter()
            .eq(groups.values().map(Vec::len))
    );

    let (distinct, results) =
        dash::reduce_by_key(ctx, "ends", &keys.view(), &values.view(), first_and_last)?;
    assert!(distinct.to_vec(ctx)?.iter().eq(groups.keys()));
    let expected = groups
        .into_values()
        .flat_map(|group| group.into_iter().reduce(first_and_last));
    assert!(results.to_vec(ctx)?.into_iter().eq(expected));
    Ok(())
}

fn filters_and_groups_match_a_serial_loop(ctx: &Context) -> Result<()> {
    rounds::<1>(ctx, group_round)?;
    rounds::<2>(ctx, group_round)
}

fn a_long_filter_takes_several_windows(ctx: &Context) -> Result<()> {
    const LEN: usize = 400_001;
    for distribution in [Distribution::Blocked, Distribution::BlockCyclic(999)] {
        let mut a = Array::<usize>::with_distribution(ctx.team(), "a", LEN, distribution)?;
        dash::generate(ctx, &mut a, |i| i)?;
        let thirds = dash::filter(ctx, "thirds", &a.slice(90_000..), |i| i % 3 == 0)?;
        assert!(thirds.to_vec(ctx)?.into_iter().eq((90_000..LEN).step_by(3)));

        // The mask has other owners, so its batches leave gaps among a unit's elements.
        let mut mask = Array::<Bool>::new(ctx.team(), "mask", 300_000)?;
        dash::generate(ctx, &mut mask, |i| (i % 7 == 0).into())?;
        let sevenths = dash::filter_by_mask(ctx, "sevenths", &a.slice(..300_000), &mask)?;
        assert!(
            sevenths
                .to_vec(ctx)?
                .into_iter()
                .eq((0..300_000).step_by(7))
        );
    }
    Ok(())
}

fn searches_match_partition_points(ctx: &Context) -> Result<()> {
    rounds::<1>(ctx, |ctx, round| {
        let all = sorted(&round.sample(30)?.values);
        let layout = pattern(ctx, &mut round.rng, [all.len()]);
        let array: Array<u64> = array_of(ctx, "sorted", layout, &all)?;
        let start = round.rng.usize(..=all.len() / 2);
        let view = array.slice(start..);
        // Each unit asks its own questions, and the first has none.
        let values = Vec::from_iter((0..17 * ctx.team().unit() as u64).map(|n| 7 * n % 32));
        for side in [SearchSide::Left, SearchSide::Right] {
            let place = |value: &u64| {
                let is_before = |element: &u64| {
                    element < value || side == SearchSide::Right && element == value
                };
                start + all[start..].partition_point(is_before)
            };
            let expected = Vec::from_iter(values.iter().map(place));
            assert_eq!(dash::search_sorted(ctx, &view, &values, side)?, expected);
        }
        Ok(())
    })
}

fn nans_and_zeros_follow_the_one_rule(ctx: &Context) -> Result<()> {
    let values = [f64::NAN, 0.0, f64::INFINITY, -f64::NAN, -0.0, -1.0];
    let mut a = Array::<f64>::new(ctx.team(), "a", values.len())?;
    dash::generate(ctx, &mut a, |i| values[i])?;

    assert!(dash::median(ctx, &a)?.is_nan());
    assert_eq!(dash::nth_smallest(ctx, &a, 3)?, f64::INFINITY);
    assert!(dash::nth_smallest(ctx, &a, 4)?.is_nan());
    let top = dash::top_k(ctx, &a, 3)?;
    assert_eq!(format!("{top:?}"), "[(0, NaN), (3, NaN), (2, inf)]");
    let (_, counts) = dash::unique(ctx, "unique", &a)?;
    assert_eq!(counts.to_vec(ctx)?, [1, 2, 1, 2]);
    let mut indices = Array::scratch_like(ctx, &a)?;
    dash::generate(ctx, &mut indices, |i| i)?;
    let (_, firsts) = dash::reduce_by_key(ctx, "firsts", &a, &indices, |first, _| first)?;
    assert_eq!(firsts.to_vec(ctx)?, [5, 1, 2, 0]);

    dash::sort(ctx, &mut a)?;
    let values = [0.0, -0.0, f64::NAN];
    assert_eq!(
        dash::search_sorted(ctx, &a, &values, SearchSide::Left)?,
        [1, 1, 4]
    );
    assert_eq!(
        dash::search_sorted(ctx, &a, &values, SearchSide::Right)?,
        [3, 3, 6]
    );
    Ok(())
}

fn zeros_within_keys_are_equal(ctx: &Context) -> Result<()> {
    let values = [[-0.0, 2.0], [0.0, 1.0], [1.0, -0.0], [0.0, 2.0], [1.0, 0.0]];
    let mut a = Array::<[f64; 2]>::new(ctx.team(), "a", values.len())?;
    dash::generate(ctx, &mut a, |i| values[i])?;

    let (keys, counts) = dash::unique(ctx, "unique", &a)?;
    assert_eq!(
        format!("{:?}", keys.to_vec(ctx)?),
        "[[0.0, 1.0], [0.0, 2.0], [1.0, 0.0]]"
    );
    assert_eq!(counts.to_vec(ctx)?, [1, 2, 2]);
    let left = dash::search_sorted(ctx, &keys, &values, SearchSide::Left)?;
    let right = dash::search_sorted(ctx, &keys, &values, SearchSide::Right)?;
    assert_eq!(left, [1, 0, 2, 1, 2]);
    assert_eq!(right, [2, 1, 3, 2, 3]);

    // A sort puts [0, 1] between [-0, 2] and [0, 2], so only its own order can find them.
    dash::sort(ctx, &mut a)?;
    let left = dash::search_sorted(ctx, &a, &values, SearchSide::Left)?;
    assert_eq!(left, [0, 1, 3, 2, 4]);
    Ok(())
}

fn a_maps_entries_feed_the_algorithms(ctx: &Context) -> Result<()> {
    let mut counts = HashMap::<u64, u64>::new(ctx.team(), "counts")?;
    counts.insert_or_combine(ctx, (0..50).map(|key| (key, key % 7)), |a, b| a + b)?;
    let entries = counts.to_list(ctx, "entries", |&key, &count| [count, key])?;
    let top = dash::top_k(ctx, &entries, 2)?;
    assert_eq!([top[0].1, top[1].1], [[18, 48], [18, 41]]);
    assert_eq!(dash::nth_smallest(ctx, &entries, 1)?, [0, 7]);
    assert_eq!(
        dash::filter(ctx, "rare", &entries, |entry| entry[0] == 0)?.len(),
        8
    );
    Ok(())
}

fn bad_arguments_are_refused(ctx: &Context) -> Result<()> {
    use ErrorKind::{InvalidArgument, OutOfBounds};
    let mut a = Array::<i32>::new(ctx.team(), "a", 6)?;
    dash::generate(ctx, &mut a, |i| -(i as i32))?;

    fails_everywhere(
        ctx,
        dash::nth_smallest(ctx, &a, 6),
        OutOfBounds,
        &["\"a\"", "place 6"],
    )?;
    fails_everywhere(
        ctx,
        dash::median(ctx, &a.slice(2..2)),
        InvalidArgument,
        &["is empty"],
    )?;
    for fraction in [-0.1, 1.5, f64::NAN] {
        let result = dash::quantiles(ctx, &a, &[fraction]);
        fails_everywhere(ctx, result, InvalidArgument, &["from 0 to 1"])?;
    }
    let result = dash::search_sorted(ctx, &a, &[0], SearchSide::Left);
    fails_everywhere(ctx, result, InvalidArgument, &["not sorted"])?;
    let result = dash::reduce_by_key(ctx, "sums", &a, &a.slice(1..), i32::max);
    fails_everywhere(ctx, result, InvalidArgument, &["\"a\""])?;
    let short = Array::<Bool>::new(ctx.team(), "short", 5)?;
    let result = dash::filter_by_mask(ctx, "chosen", &a, &short);
    fails_everywhere(ctx, result, InvalidArgument, &["\"short\""])
}
