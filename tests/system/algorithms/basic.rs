//! Every algorithm against its serial form, over random lengths, patterns, ranges and policies.

use std::sync::atomic::{AtomicUsize, Ordering};

use dash::{Array, Context, Distribution, Error, ErrorKind, Policy, Result};

use crate::harness::Case;
use crate::support::samples::{Round, position_of, rounds};

// A unit that shares few cores would get one thread, and the parallel paths would not run.
pub const CASES: &[Case] = &[
    case!(
        writes_match_serial,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        reductions_match_serial,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        searches_match_serial,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        scans_and_copies_match_serial,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        long_ranges_cross_windows_and_leaves,
        units = [3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        float_bits_are_steady,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "3")]
    ),
    case!(floats_have_a_total_order, units = [3]),
    case!(
        a_search_stops_early_on_every_unit,
        units = [2],
        on = [InProcess, OneHost]
    ),
    case!(
        a_search_stops_early_on_every_thread,
        units = [1],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        the_policy_chooses_the_threads,
        units = [1, 3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(asynchronous_searches_finish_in_any_order, units = [3]),
    case!(a_failing_closure_is_an_error_on_every_unit, units = [1, 3]),
];

/// Composes affine maps of `u32`, packed as factor and term: associative, but far from commutative.
fn compose(f: u64, g: u64) -> u64 {
    let factor = |map: u64| (map >> 32) as u32 | 1;
    let term = (f as u32).wrapping_mul(factor(g)).wrapping_add(g as u32);
    u64::from(factor(f).wrapping_mul(factor(g))) << 32 | u64::from(term)
}

fn writes_match_serial(ctx: &Context) -> Result<()> {
    fn body<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
        let (a, mut out, b) = (
            round.sample(1000)?,
            round.sample(1000)?,
            round.sample(1000)?,
        );
        let pairs = || a.values.iter().zip(&b.values);
        dash::for_each(ctx, &mut out.view_mut(), |x| *x += 7)?;
        out.expect(ctx, out.values.iter().map(|x| x + 7))?;
        dash::transform(ctx, &a.view(), &mut out.view_mut(), |x| 2 * x)?;
        out.expect(ctx, a.values.iter().map(|x| 2 * x))?;
        dash::zip_with(ctx, &mut out.view_mut(), &b.view(), |x, y| *x += y)?;
        out.expect(ctx, pairs().map(|(x, y)| 2 * x + y))?;
        dash::transform2(ctx, &a.view(), &b.view(), &mut out.view_mut(), |x, y| {
            1000 * x + y
        })?;
        out.expect(ctx, pairs().map(|(x, y)| 1000 * x + y))?;
        let code = |index| position_of(index, [10_000; N]) as u64;
        dash::generate(ctx, &mut out.view_mut(), code)?;
        out.expect(ctx, (0..a.values.len()).map(|n| code(out.index(n))))?;
        dash::fill(ctx, &mut out.view_mut(), 5)?;
        out.expect(ctx, a.values.iter().map(|_| 5))
    }
    rounds::<1>(ctx, body)?;
    rounds::<2>(ctx, body)
}

fn reductions_match_serial(ctx: &Context) -> Result<()> {
    fn body<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
        let (a, b, maps) = (
            round.sample(20)?,
            round.sample(1000)?,
            round.sample(u64::MAX)?,
        );
        let (view, values) = (a.view(), &a.values);
        assert_eq!(dash::sum(ctx, &view)?, values.iter().sum::<u64>());
        assert_eq!(
            dash::dot(ctx, &view, &b.view())?,
            values
                .iter()
                .zip(&b.values)
                .map(|(x, y)| x * y)
                .sum::<u64>()
        );
        assert_eq!(
            dash::count_if(ctx, &view, |&x| x < 7)?,
            values.iter().filter(|&&x| x < 7).count()
        );
        let counts: Vec<_> = (0..5)
            .map(|bin| values.iter().filter(|&&x| x / 4 == bin).count())
            .collect();
        assert_eq!(dash::histogram(ctx, &view, 5, |&x| x as usize / 4)?, counts);

        let first = |value: Option<&u64>| {
            value.map(|&v| (a.index(values.iter().position(|&x| x == v).unwrap()), v))
        };
        assert_eq!(dash::min_element(ctx, &view)?, first(values.iter().min()));
        assert_eq!(dash::max_element(ctx, &view)?, first(values.iter().max()));
        assert_eq!(
            dash::min_element_by_key(ctx, &view, |x| x % 7)?,
            first(values.iter().min_by_key(|&x| x % 7))
        );

        let init = round.rng.u64(..);
        assert_eq!(
            dash::reduce(ctx, &maps.view(), init, compose)?,
            maps.values.iter().copied().fold(init, compose)
        );
        let serial = maps.values.iter().map(|x| !x).fold(init, compose);
        assert_eq!(
            dash::transform_reduce(ctx, &maps.view(), init, |x| !x, compose)?,
            serial
        );
        Ok(())
    }
    rounds::<1>(ctx, body)?;
    rounds::<2>(ctx, body)
}

fn searches_match_serial(ctx: &Context) -> Result<()> {
    fn body<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
        let (a, mut b) = (round.sample(100)?, round.sample(100)?);
        let (view, values) = (a.view(), &a.values);
        for wanted in [round.rng.u64(..100), 100] {
            let first = values.iter().position(|&x| x == wanted).map(|n| a.index(n));
            assert_eq!(dash::find(ctx, &view, wanted)?, first);
            assert_eq!(
                dash::find_if_async(ctx, &view, move |&x| x == wanted).wait()?,
                first
            );
            assert_eq!(dash::any_of(ctx, &view, |&x| x == wanted)?, first.is_some());
            assert_eq!(
                dash::none_of(ctx, &view, |&x| x == wanted)?,
                first.is_none()
            );
            assert_eq!(dash::all_of(ctx, &view, |&x| x != wanted)?, first.is_none());

            dash::transform(ctx, &view, &mut b.view_mut(), |&x| {
                x + u64::from(x == wanted)
            })?;
            assert_eq!(dash::mismatch(ctx, &view, &b.view())?, first);
            assert_eq!(dash::equal(ctx, &view, &b.view())?, first.is_none());
        }
        let test = |&x: &u64| {
            if x < 10 {
                Err(Error::other("small"))
            } else {
                Ok(x < 20)
            }
        };
        let serial = values
            .iter()
            .position(|&x| x < 20)
            .map(|n| test(&values[n]).map(|_| a.index(n)))
            .transpose();
        assert_eq!(dash::try_find_if(ctx, &view, test).ok(), serial.ok());
        Ok(())
    }
    rounds::<1>(ctx, body)?;
    rounds::<2>(ctx, body)
}

fn prefixes(values: &[u64], mut total: Option<u64>) -> Vec<u64> {
    let before = total;
    let after = values
        .iter()
        .map(|&x| *total.insert(total.map_or(x, |total| compose(total, x))));
    before.into_iter().chain(after).take(values.len()).collect()
}

fn scans_and_copies_match_serial(ctx: &Context) -> Result<()> {
    fn body<const N: usize>(ctx: &Context, round: &mut Round<'_, N>) -> Result<()> {
        let (a, mut out) = (round.sample(u64::MAX)?, round.sample(1000)?);
        let kept: Vec<_> = a.values.iter().copied().filter(|x| x % 3 == 0).collect();
        assert_eq!(
            dash::copy_if(ctx, &a.view(), &mut out.view_mut(), |x| x % 3 == 0)?,
            kept.len()
        );
        out.expect(ctx, kept.iter().chain(&out.values[kept.len()..]).copied())?;
        dash::inclusive_scan(ctx, &a.view(), &mut out.view_mut(), compose)?;
        out.expect(ctx, prefixes(&a.values, None))?;
        dash::exclusive_scan(ctx, &a.view(), &mut out.view_mut(), 12_345, compose)?;
        out.expect(ctx, prefixes(&a.values, Some(12_345)))?;
        dash::copy(ctx, &a.view(), &mut out.view_mut())?;
        out.expect(ctx, a.values.clone())?;

        assert_eq!(dash::collect(ctx, &a.view())?, a.values);
        let root = round.rng.usize(..ctx.team().size());
        assert_eq!(
            dash::collect_on(ctx, &a.view(), root)?.as_ref(),
            (ctx.team().unit() == root).then_some(&a.values)
        );
        Ok(())
    }
    rounds::<1>(ctx, body)?;
    rounds::<2>(ctx, body)
}

fn long_ranges_cross_windows_and_leaves(ctx: &Context) -> Result<()> {
    const LEN: usize = 250_007;
    let value = |i: usize| (i as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let values: Vec<_> = (0..LEN).map(value).collect();
    let scanned = prefixes(&values, None);
    let mut blocked = Array::new(ctx.team(), "blocked", LEN)?;
    dash::generate(ctx, &mut blocked, value)?;
    for distribution in [Distribution::Cyclic, Distribution::BlockCyclic(1000)] {
        let mut other = Array::with_distribution(ctx.team(), "other", LEN, distribution)?;
        dash::copy(ctx, &blocked, &mut other)?;
        assert!(
            other
                .local_indices()
                .map(value)
                .eq(other.local().iter().copied())
        );
        assert_eq!(
            dash::reduce(ctx, &other.slice(1..), values[0], compose)?,
            scanned[LEN - 1]
        );
        let late = [values[LEN - 1], values[200_002], values[200_001]];
        assert_eq!(
            dash::find_if(ctx, &other, |x| late.contains(x))?,
            Some(200_001)
        );
        dash::inclusive_scan(ctx, &blocked, &mut other, compose)?;
        assert!(other.to_vec(ctx)? == scanned);
    }
    Ok(())
}

fn float_bits_are_steady(ctx: &Context) -> Result<()> {
    const LEN: usize = 150_000;
    let integer = |i: usize| i128::from(fastrand::Rng::with_seed(i as u64).i32(..)) << (i % 60);
    let exact = (0..LEN).map(integer).sum::<i128>() as f64;
    let policy = ctx.policy();
    for distribution in [Distribution::Blocked, Distribution::BlockCyclic(77)] {
        let mut a = Array::with_distribution(ctx.team(), "a", LEN, distribution)?;
        dash::generate(ctx, &mut a, |i| integer(i) as f64)?;
        let mut results = Vec::new();
        for policy in [Policy::Sequential, Policy::Parallel] {
            ctx.set_policy(policy);
            assert_eq!(dash::reproducible_sum(ctx, &a)?, exact);
            results.push([
                dash::sum(ctx, &a)?,
                dash::dot(ctx, &a, &a)?,
                dash::reduce(ctx, &a, 0.0, |x, y| x + y)?,
            ]);
        }
        assert_eq!(results[0], results[1]);
        assert!(
            ctx.all_gather(results[0])?
                .iter()
                .all(|theirs| *theirs == results[0])
        );
        assert!((results[0][0] / exact - 1.0).abs() < 1e-9);
    }
    ctx.set_policy(policy);
    Ok(())
}

fn floats_have_a_total_order(ctx: &Context) -> Result<()> {
    let values = [0.0, f32::INFINITY, -0.0, f32::NAN, 1.0];
    let mut a = Array::with_distribution(ctx.team(), "a", 5, Distribution::Cyclic)?;
    dash::generate(ctx, &mut a, |i| values[i])?;
    assert_eq!(
        dash::min_element(ctx, &a.slice(..3))?.map(|(index, _)| index),
        Some(2)
    );
    assert_eq!(dash::min_element(ctx, &a)?.map(|(index, _)| index), Some(3));
    assert_eq!(dash::max_element(ctx, &a)?.map(|(index, _)| index), Some(3));
    Ok(())
}

/// Unit 1 starts only once unit 0 has handed in its match, so the outcome does not depend on
/// timing.
fn a_search_stops_early_on_every_unit(ctx: &Context) -> Result<()> {
    let mut a = Array::<u8>::new(ctx.team(), "a", 2_000_000)?;
    dash::fill(ctx, &mut a.slice_mut(10..11), 1)?;
    let (side, tested) = (
        ctx.team().context("side")?,
        std::sync::Arc::new(AtomicUsize::new(0)),
    );
    let search = || {
        let tested = tested.clone();
        dash::find_if_async(ctx, &a, move |&x| {
            tested.fetch_add(1, Ordering::Relaxed);
            x == 1
        })
    };
    let started = (ctx.team().unit() == 0).then(search);
    side.barrier()?;
    assert_eq!(started.unwrap_or_else(search).wait()?, Some(10));
    assert!(
        tested.load(Ordering::Relaxed) < 100_000,
        "{tested:?} of 1,000,000 local elements were tested"
    );
    Ok(())
}

/// Threads take their chunks in rising order, and all from some index on match, so none gets
/// further than its first there.
fn a_search_stops_early_on_every_thread(ctx: &Context) -> Result<()> {
    let mut a = Array::<u8>::new(ctx.team(), "a", 1_000_000)?;
    dash::fill(ctx, &mut a.slice_mut(100_000..), 1)?;
    let matches = AtomicUsize::new(0);
    ctx.set_policy(Policy::Parallel);
    let found = dash::find_if(ctx, &a, |&x| {
        x == 1 && matches.fetch_add(1, Ordering::Relaxed) < usize::MAX
    })?;
    assert_eq!(found, Some(100_000));
    assert!(
        matches.load(Ordering::Relaxed) < 1000,
        "{matches:?} elements after the first match were tested"
    );
    Ok(())
}

fn the_policy_chooses_the_threads(ctx: &Context) -> Result<()> {
    let (caller, short, long) = (std::thread::current().id(), 100, 200_000);
    let (auto, sequential, parallel) = (Policy::Auto, Policy::Sequential, Policy::Parallel);
    for (policy, len, uses_pool) in [
        (auto, short, false),
        (auto, long, true),
        (sequential, long, false),
        (parallel, short, true),
    ] {
        let a = Array::<u8>::new(ctx.team(), "a", len * ctx.team().size())?;
        ctx.set_policy(policy);
        let on_pool = dash::count_if(ctx, &a, |_| std::thread::current().id() != caller)?;
        assert_eq!(
            on_pool,
            if uses_pool { a.len() } else { 0 },
            "{policy:?} with {len} elements a unit"
        );
    }
    Ok(())
}

fn asynchronous_searches_finish_in_any_order(ctx: &Context) -> Result<()> {
    let mut a = Array::with_distribution(ctx.team(), "a", 100, Distribution::Cyclic)?;
    dash::generate(ctx, &mut a, |i| i)?;
    let contexts = (0..6)
        .map(|n| ctx.team().context(("search", n)))
        .collect::<Result<Vec<_>>>()?;
    let order = (0..6).map(|n| (n + 2 * ctx.team().unit()) % 6);
    let pending: Vec<_> = order
        .map(|n| {
            (
                n,
                dash::find_if_async(&contexts[n], &a, move |&x| x > 10 * n),
            )
        })
        .collect();
    for (n, search) in pending.into_iter().rev() {
        assert_eq!(search.wait()?, Some(10 * n + 1));
    }
    Ok(())
}

fn a_failing_closure_is_an_error_on_every_unit(ctx: &Context) -> Result<()> {
    for distribution in [Distribution::Blocked, Distribution::Cyclic] {
        let mut a = Array::with_distribution(ctx.team(), "a", 30, distribution)?;
        let mut out = Array::<usize>::with_distribution(ctx.team(), "out", 30, distribution)?;
        dash::generate(ctx, &mut a, |i| i)?;
        let check = |x: usize| {
            if x == 17 {
                Err(Error::other("seventeen"))
            } else {
                Ok(x)
            }
        };
        let outcomes = [
            dash::try_generate(ctx, &mut out, check),
            dash::try_for_each_indexed(ctx, &mut out, |i, _| check(i).map(drop)),
            dash::try_for_each(ctx, &mut a, |x| check(*x).map(drop)),
            dash::try_transform(ctx, &a, &mut out, |&x| check(x)),
            dash::try_transform2(ctx, &a, &a, &mut out, |&x, _| check(x)),
            dash::try_zip_with(ctx, &mut out, &a, |_, &x| check(x).map(drop)),
            dash::try_transform_reduce(ctx, &a, 0, |&x| check(x), |x, y| x + y).map(drop),
            dash::try_find_if(ctx, &a, |&x| check(x).map(|x| x == 18)).map(drop),
        ];
        let kind = if a.owner(17) == Some(ctx.team().unit()) {
            ErrorKind::Other
        } else {
            ErrorKind::PeerFailed
        };
        for error in outcomes.map(Result::unwrap_err) {
            assert!(
                error.kind() == kind && error.to_string().contains("seventeen"),
                "{error}"
            );
        }
        assert_eq!(
            dash::try_transform_reduce(ctx, &a.slice(..17), 0, |&x| check(x), |x, y| x + y)?,
            136
        );
    }
    Ok(())
}
