//! The accuracy of floats does not depend on the layout or the policy, and NaNs show.

use std::cmp::Reverse;

use dash::Distribution::{BlockCyclic, Blocked, Cyclic, Whole};
use dash::{Array, Context, GlobalRange, GlobalRangeMut, Matrix, Op, Ordered, Policy, Result};

use crate::harness::Case;
use crate::support::seeded::{array_of, for_seeds, pattern};

pub const CASES: &[Case] = &[
    case!(
        a_long_cyclic_reduction_is_accurate,
        units = [2],
        on = [InProcess, OneHost]
    ),
    case!(
        sums_are_accurate_on_every_layout,
        units = [3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        a_long_scan_never_falls,
        units = [1],
        on = [InProcess, Alone]
    ),
    case!(
        scans_never_fall_on_any_layout,
        units = [3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        scans_of_rough_numbers_never_fall,
        units = [1, 4],
        env = [("DASH_THREADS", "3")]
    ),
    case!(any_nan_shows, units = [1, 3]),
    case!(the_first_nan_wins_by_any_key, units = [3]),
    case!(nans_sort_last_by_any_key, units = [3]),
    case!(atomic_extremes_keep_a_nan, units = [2]),
    case!(norms_neither_overflow_nor_vanish, units = [1, 3]),
];

#[track_caller]
fn assert_close(ours: f32, exact: f64, tolerance: f64) {
    assert!(
        (f64::from(ours) / exact - 1.0).abs() < tolerance,
        "{ours} is not {exact}"
    );
}

fn a_long_cyclic_reduction_is_accurate(ctx: &Context) -> Result<()> {
    const LEN: usize = 1 << 24;
    let mut kelvins = Array::<f32>::with_distribution(ctx.team(), "kelvins", LEN, Cyclic)?;
    let cycle: Vec<f32> = (0..1024)
        .map(|n| 250.0 + 70.0 * n as f32 / 1024.0)
        .collect();
    kelvins
        .local_mut()
        .chunks_mut(cycle.len())
        .for_each(|part| part.copy_from_slice(&cycle));
    let exact = cycle.iter().map(|&x| f64::from(x)).sum::<f64>() * (LEN / cycle.len()) as f64;
    assert_close(
        dash::transform_reduce(ctx, &kelvins, 0.0, |&x| x, |x, y| x + y)?,
        exact,
        1e-5,
    );
    Ok(())
}

/// A plain loop over this many tenths is wrong in the third digit.
const TENTHS: usize = 240_000;

/// Calls `check` on tenths, with an output like them, in every way that a unit's elements can be
/// broken up.
macro_rules! on_every_layout {
    ($ctx:ident, $check:ident) => {{
        for (n, distribution) in [Blocked, Cyclic, BlockCyclic(2), BlockCyclic(1000)]
            .into_iter()
            .enumerate()
        {
            $ctx.set_policy([Policy::Sequential, Policy::Parallel][n % 2]);
            let new = |id| Array::<f32>::with_distribution($ctx.team(), id, TENTHS, distribution);
            let (mut a, mut out) = (new("a")?, new("out")?);
            a.local_mut().fill(0.1);
            $check($ctx, &a, &mut out)?;
        }
        for (width, distribution) in [(1, [Blocked, Whole]), (3, [Whole, Cyclic])] {
            let new = |id| {
                Matrix::<f32>::with_distribution(
                    $ctx.team(),
                    id,
                    [TENTHS / width, width + 1],
                    distribution,
                )
            };
            let (mut a, mut out) = (new("a")?, new("out")?);
            a.local_mut().fill(0.1);
            $check($ctx, &a.slice((.., 1..)), &mut out.slice_mut((.., 1..)))?;
        }
        Ok(())
    }};
}

fn sums_are_accurate_on_every_layout(ctx: &Context) -> Result<()> {
    fn check<R: GlobalRange<Item = f32>, O>(ctx: &Context, a: &R, _: &mut O) -> Result<()> {
        let exact = TENTHS as f64 * f64::from(0.1f32);
        assert_close(dash::sum(ctx, a)?, exact, 1e-5);
        assert_close(dash::dot(ctx, a, a)?, exact / 10.0, 1e-5);
        assert_close(dash::norm(ctx, a)?, (exact / 10.0).sqrt(), 1e-6);
        assert_close(dash::reduce(ctx, a, 0.0, |x, y| x + y)?, exact, 1e-5);
        Ok(())
    }
    on_every_layout!(ctx, check)
}

/// The sums of `first` terms, then of one more, and so on.
#[track_caller]
fn assert_running_sums(sums: &[f32], term: f32, first: usize) {
    assert_eq!(
        sums.windows(2).position(|pair| pair[1] < pair[0]),
        None,
        "the scan falls"
    );
    for n in (1..sums.len()).step_by(97).chain([sums.len() - 1]) {
        assert_close(sums[n], (n + first) as f64 * f64::from(term), 2e-5);
    }
}

fn a_long_scan_never_falls(ctx: &Context) -> Result<()> {
    let (mut a, mut sums) = (
        Array::new(ctx.team(), "a", 5_000_000)?,
        Array::new(ctx.team(), "sums", 5_000_000)?,
    );
    a.local_mut().fill(0.0005f32);
    dash::inclusive_scan(ctx, &a, &mut sums, |x, y| x + y)?;
    assert_running_sums(sums.local(), 0.0005, 1);
    Ok(())
}

fn scans_never_fall_on_any_layout(ctx: &Context) -> Result<()> {
    fn check(
        ctx: &Context,
        a: &impl GlobalRange<Item = f32>,
        out: &mut impl GlobalRangeMut<Item = f32>,
    ) -> Result<()> {
        dash::exclusive_scan(ctx, a, out, 0.0, |x, y| x + y)?;
        dash::collect_on(ctx, out, 0)?.inspect(|sums| assert_running_sums(sums, 0.1, 0));
        Ok(())
    }
    on_every_layout!(ctx, check)
}

/// Most terms are too small to change the sum, so a carry that is one bit too low shows.
fn scans_of_rough_numbers_never_fall(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 12, |random| {
        let len = random.usize(1..6000);
        let terms: Vec<f32> = (0..len)
            .map(|_| {
                if random.u8(..8) == 0 {
                    random.f32()
                } else {
                    1e-9
                }
            })
            .collect();
        let a: Array<f32> = array_of(ctx, "a", pattern(ctx, random, [len]), &terms)?;
        let mut sums: Array<f32> =
            Array::with_pattern(ctx.team(), "sums", pattern(ctx, random, [len]))?;
        dash::inclusive_scan(ctx, &a, &mut sums, |x, y| x + y)?;
        assert!(sums.to_vec(ctx)?.is_sorted());
        dash::exclusive_scan(ctx, &a, &mut sums, random.f32(), |x, y| x + y)?;
        assert!(sums.to_vec(ctx)?.is_sorted());
        Ok(())
    })
}

fn any_nan_shows(ctx: &Context) -> Result<()> {
    for (len, place) in [(4, 1), (2000, 0), (2000, 777), (2000, 1999)] {
        for nan in [std::hint::black_box(0.0) / 0.0, f64::NAN, -f64::NAN] {
            let mut a = Array::<f64>::new(ctx.team(), "a", len)?;
            dash::generate(ctx, &mut a, |i| {
                [1.0, f64::INFINITY, f64::NEG_INFINITY, 2.0][i % 4]
            })?;
            assert_eq!(
                (dash::min(ctx, &a)?, dash::max(ctx, &a)?),
                (Some(f64::NEG_INFINITY), Some(f64::INFINITY))
            );
            assert_eq!(dash::norm(ctx, &a)?, f64::INFINITY);

            dash::fill(ctx, &mut a.slice_mut(place..=place), nan)?;
            assert!(dash::min(ctx, &a)?.unwrap().is_nan() && dash::max(ctx, &a)?.unwrap().is_nan());
            assert!(dash::norm(ctx, &a)?.is_nan());
            assert_eq!(dash::min_element(ctx, &a)?.unwrap().0, place);
            assert_eq!(dash::max_element(ctx, &a)?.unwrap().0, place);

            dash::sort(ctx, &mut a)?;
            let sorted = a.to_vec(ctx)?;
            assert!(sorted[..len - 1].is_sorted() && sorted[len - 1].to_bits() == nan.to_bits());
        }
    }
    let integers = Array::from_local(ctx, "integers", [4i16, -7, 9])?;
    assert_eq!(
        (dash::min(ctx, &integers)?, dash::max(ctx, &integers)?),
        (Some(-7), Some(9))
    );
    assert_eq!(dash::max(ctx, &integers.slice(..0))?, None);
    let floats = Array::from_local(ctx, "floats", [1.0, -f32::NAN, f32::NAN])?;
    assert!(
        dash::min(ctx, &floats)?.unwrap().is_nan()
            && dash::max(ctx, &floats.slice(..2))?.unwrap().is_nan()
    );
    Ok(())
}

/// A program's own type, ordered as the manual shows.
struct Energy(f64);

impl Ordered for Energy {
    type Key = <f64 as Ordered>::Key;

    fn key(&self) -> Self::Key {
        self.0.key()
    }
}

fn the_first_nan_wins_by_any_key(ctx: &Context) -> Result<()> {
    fn places<K: Ordered>(ctx: &Context, a: &Array<f64>, key: fn(&f64) -> K) -> Result<[usize; 2]> {
        let extremes = [
            dash::min_element_by_key(ctx, a, key)?,
            dash::max_element_by_key(ctx, a, key)?,
        ];
        Ok(extremes.map(|extreme| extreme.unwrap().0))
    }
    for nan in [f64::NAN, -f64::NAN] {
        let mut a = Array::<f64>::with_distribution(ctx.team(), "a", 5, Cyclic)?;
        dash::generate(ctx, &mut a, |i| [1e-9, 2e-9, nan, -nan, 3e-9][i])?;
        assert_eq!(places(ctx, &a, |&x| x as f32)?, [2, 2]);
        assert_eq!(places(ctx, &a, |&x| Reverse(x))?, [2, 2]);
        assert_eq!(places(ctx, &a, |&x| (0, [x, 1.0]))?, [2, 2]);
        assert_eq!(places(ctx, &a, |&x| Energy(x))?, [2, 2]);
        assert_eq!(places(ctx, &a, |&x| (x.is_nan(), x))?[0], 0);
        assert_eq!(places(ctx, &a, |&x| (!x.is_nan(), x))?[1], 4);
    }
    Ok(())
}

fn nans_sort_last_by_any_key(ctx: &Context) -> Result<()> {
    // Long enough for the radix sort.
    const LEN: usize = 3000;
    let value = |i: usize| [-f64::NAN, i as f64, f64::NAN, -(i as f64)][i % 4];
    let mut a = Array::<f64>::new(ctx.team(), "a", LEN)?;
    dash::generate(ctx, &mut a, value)?;

    let mut order = Array::<usize>::new(ctx.team(), "order", LEN)?;
    dash::argsort_by_key(ctx, &a, &mut order, |&x| Energy(x))?;
    assert_eq!(
        order.to_vec(ctx)?[LEN / 2..],
        Vec::from_iter((0..LEN).step_by(2))
    );

    dash::sort_by_key(ctx, &mut a, |&x| Reverse(x))?;
    let sorted = a.to_vec(ctx)?;
    let (numbers, nans) = sorted.split_at(LEN / 2);
    assert!(numbers.is_sorted_by(|x, y| x > y));
    assert!(nans.iter().all(|x| x.is_nan()));
    Ok(())
}

fn atomic_extremes_keep_a_nan(ctx: &Context) -> Result<()> {
    let mut a = Array::<f64>::with_distribution(ctx.team(), "a", 6, Cyclic)?;
    let mut narrow = Array::<f32>::new(ctx.team(), "narrow", 2)?;
    let other = 1 - ctx.team().unit();
    for op in [Op::Min, Op::Max] {
        for nan in [f64::NAN, -f64::NAN] {
            // Long enough for the aggregator to combine updates.
            let stream = || (0..10_000).map(|n| if n == 9000 { nan } else { f64::from(n % 7 - 3) });
            dash::fill(ctx, &mut a, 0.0)?;
            a.share(ctx, |h| {
                for value in [1e-9, nan, 3e-9] {
                    h.fetch(other, op, value)?;
                }
                h.update(op, &[(2 + other, nan), (2 + other, 1.0), (2 + other, -1.0)])?;
                h.aggregate(op, |updates| {
                    stream().try_for_each(|value| updates.push(4 + other, value))
                })
            })?;
            assert_eq!(dash::count_if(ctx, &a, |x| x.is_nan())?, 6);

            dash::fill(ctx, &mut narrow, 0.0)?;
            narrow.share(ctx, |h| h.accumulate(other..=other, op, &[nan as f32]))?;
            assert_eq!(dash::count_if(ctx, &narrow, |x| x.is_nan())?, 2);
        }
    }
    Ok(())
}

fn norms_neither_overflow_nor_vanish(ctx: &Context) -> Result<()> {
    let mut a = Array::<f64>::with_distribution(ctx.team(), "a", 100, Cyclic)?;
    assert_eq!(
        (dash::norm(ctx, &a)?, dash::norm(ctx, &a.slice(..0))?),
        (0.0, 0.0)
    );
    // Scaling by 2 is exact. Near the bounds of the plain sum's range, the two terms lie on
    // different sides.
    let mut scale = 5e-324;
    for exponent in -1074..=1021i32 {
        if exponent % 50 == 24
            || !(-1072..1020).contains(&exponent)
            || (446..454).contains(&exponent.abs())
        {
            dash::generate(ctx, &mut a, |i| {
                scale * if i < 2 { [3.0, -4.0][i] } else { 0.0 }
            })?;
            assert_eq!(dash::norm(ctx, &a)?, 5.0 * scale, "at 2^{exponent}");
        }
        scale *= 2.0;
    }
    dash::generate(ctx, &mut a, |i| {
        if i == 50 { 1e300 } else { [1e-300, 1.0][i % 2] }
    })?;
    assert_eq!(dash::norm(ctx, &a)?, 1e300);
    dash::fill(ctx, &mut a, f64::MAX)?;
    assert_eq!(dash::norm(ctx, &a)?, f64::INFINITY);

    let mut narrow = Array::<f32>::new(ctx.team(), "narrow", 100)?;
    for term in [1e37, 1e-37] {
        dash::fill(ctx, &mut narrow, term)?;
        assert_close(dash::norm(ctx, &narrow)?, 10.0 * f64::from(term), 1e-6);
    }
    Ok(())
}
