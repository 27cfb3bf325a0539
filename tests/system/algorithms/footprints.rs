//! The algorithms' use of memory and stack does not depend on the layout or the policy.

use std::ops::{Add, Mul};

use dash::Distribution::{BlockCyclic, Blocked, Cyclic};
use dash::bytemuck::{Pod, Zeroable};
use dash::{Array, Context, Error, Matrix, Policy, Result};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::peak_growth;

pub const CASES: &[Case] = &[
    case!(
        large_elements_fit_a_threads_stack,
        units = [1, 3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        batches_give_what_one_pass_would,
        units = [3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(the_earliest_error_wins_across_batches, units = [2]),
    job!(buffers_are_bounded, on = [OneHost]),
    program!(watch_the_peak),
    job!(selection_and_axes_are_bounded_under_skew, on = [OneHost]),
    program!(watch_skewed_keys),
];

/// A vector of which only the first number is used.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[bytemuck(crate = "dash::bytemuck")]
#[repr(transparent)]
struct Wide<const N: usize>([u64; N]);

impl<const N: usize> Wide<N> {
    fn of(first: usize) -> Self {
        let mut wide = Self::zeroed();
        wide.0[0] = first as u64;
        wide
    }
}

impl<const N: usize> Add for Wide<N> {
    type Output = Self;
    fn add(mut self, other: Self) -> Self {
        self.0[0] += other.0[0];
        self
    }
}

impl<const N: usize> Mul for Wide<N> {
    type Output = Self;
    fn mul(mut self, other: Self) -> Self {
        self.0[0] *= other.0[0];
        self
    }
}

impl<const N: usize> num_traits::Zero for Wide<N> {
    fn zero() -> Self {
        Self::zeroed()
    }
    fn is_zero(&self) -> bool {
        self.0[0] == 0
    }
}

fn triangle(n: usize) -> u64 {
    (n * n.saturating_sub(1) / 2) as u64
}

fn holds<const N: usize>(a: &Array<Wide<N>>, expected: impl Fn(usize) -> u64) -> bool {
    a.local_indices()
        .zip(a.local())
        .all(|(i, x)| x.0[0] == expected(i))
}

/// Says whether its result is right.
type Step<'a, const N: usize> = &'a dyn Fn(&mut Array<Wide<N>>) -> Result<bool>;

/// Runs the algorithms on `a`, which counts from 0, and on `b`, which is as long.
fn reduce_and_move<const N: usize>(
    ctx: &Context,
    a: &Array<Wide<N>>,
    b: &mut Array<Wide<N>>,
) -> Result<()> {
    let len = a.len();
    // A closure each, so that this frame holds no element.
    let steps: [Step<'_, N>; 12] = [
        &|_| Ok(dash::reduce(ctx, a, Wide::of(0), Add::add)?.0[0] == triangle(len)),
        &|_| {
            Ok(
                dash::transform_reduce(ctx, a, Wide::<N>::of(1), |&x| x, |_, last| last)?.0[0]
                    == len as u64 - 1,
            )
        },
        &|_| Ok(dash::sum(ctx, a)?.0[0] == triangle(len)),
        &|_| Ok(dash::max_element_by_key(ctx, a, |x| x.0[0])?.is_some_and(|best| best.0 == len - 1)),
        &|_| Ok(dash::find(ctx, a, Wide::of(len - 2))? == Some(len - 2)),
        &|b| dash::inclusive_scan(ctx, a, b, Add::add).map(|()| holds(b, |i| triangle(i + 1))),
        &|b| {
            dash::exclusive_scan(ctx, a, b, Wide::of(5), Add::add)
                .map(|()| holds(b, |i| 5 + triangle(i)))
        },
        &|b| Ok(dash::copy_if(ctx, a, b, |x| x.0[0] % 16 == 1)? == (len + 14) / 16),
        &|b| dash::copy(ctx, a, b).and_then(|()| dash::equal(ctx, a, b)),
        &|b| Ok(dash::dot(ctx, a, b)?.0[0] == (0..len as u64).map(|i| i * i).sum()),
        &|b| dash::transform2(ctx, a, a, b, |&x, &y| x + y).map(|()| holds(b, |i| 2 * i as u64)),
        &|b| {
            dash::zip_with(ctx, b, a, |y, x| {
                y.0[0] = x.0[0] + u64::from(x.0[0] > len as u64 / 3)
            })?;
            Ok(dash::mismatch(ctx, a, b)? == Some(len / 3 + 1))
        },
    ];
    for (number, step) in steps.iter().enumerate() {
        assert!(
            step(b)?,
            "step {number} from {} to {}",
            a.pattern(),
            b.pattern()
        );
    }
    Ok(())
}

/// Calls `body` on pairs of arrays with different patterns, under both policies.
fn on_pairs<const N: usize>(
    ctx: &Context,
    len: usize,
    body: impl Fn(&Array<Wide<N>>, &mut Array<Wide<N>>) -> Result<()>,
) -> Result<()> {
    // With the last, all windows of a round fall on one unit.
    let distributions = [
        Blocked,
        Cyclic,
        BlockCyclic(3),
        BlockCyclic(len / ctx.team().size().pow(2)),
    ];
    for (n, distribution) in distributions.into_iter().enumerate() {
        ctx.set_policy([Policy::Parallel, Policy::Sequential][n / 2]);
        let mut a = Array::with_distribution(ctx.team(), "a", len, distribution)?;
        let mut b = Array::with_distribution(ctx.team(), "b", len, distributions[(n + 1) % 4])?;
        dash::generate(ctx, &mut a, Wide::of)?;
        dash::generate(ctx, &mut b, Wide::of)?;
        body(&a, &mut b)?;
    }
    Ok(())
}

fn large_elements_fit_a_threads_stack(ctx: &Context) -> Result<()> {
    const WORDS: usize = (32 << 10) / 8;
    let team = ctx.team();
    let work = || {
        let ctx = &team.context("large")?;
        on_pairs::<WORDS>(ctx, 64, |a, b| {
            reduce_and_move(ctx, a, b)?;
            dash::generate(ctx, b, |i| Wide::of(i * 37 % 64))?;
            dash::sort_by_key(ctx, b, |x| x.0[0])?;
            assert!(holds(b, |i| i as u64));
            Ok(())
        })?;
        ctx.set_policy(Policy::Parallel);
        let mut arrays = Array::<[u64; WORDS]>::new(ctx.team(), "arrays", 16)?;
        dash::for_each_indexed(ctx, &mut arrays, |i, x| x[WORDS - 1] = (i as u64 + 5) % 16)?;
        assert!(dash::min_element(ctx, &arrays)?.is_some_and(|best| best.0 == 11));
        dash::sort(ctx, &mut arrays)?;
        assert!(
            arrays
                .local_indices()
                .zip(arrays.local())
                .all(|(i, x)| x[WORDS - 1] == i as u64)
        );

        let mut tall = Matrix::<Wide<WORDS>>::new(ctx.team(), "tall", [30, 2])?;
        let mut flat = Matrix::<Wide<WORDS>>::new(ctx.team(), "flat", [2, 30])?;
        dash::generate(ctx, &mut tall, |[i, j]| Wide::of(10 * i + j))?;
        dash::transpose(ctx, &tall, &mut flat)?;
        assert!(
            flat.local_indices()
                .zip(flat.local())
                .all(|([j, i], x)| x.0[0] == (10 * i + j) as u64)
        );
        Ok(())
    };
    // The stack that Rust gives a new thread.
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(2 << 20)
            .spawn_scoped(scope, work)
            .unwrap()
            .join()
    })
    .unwrap()
}

/// A window holds 256 of these elements, so there are several rounds.
fn batches_give_what_one_pass_would(ctx: &Context) -> Result<()> {
    on_pairs::<512>(ctx, 2500, |a, b| reduce_and_move(ctx, a, b))
}

/// The first round meets the start of the second stripe, and a later one the end of the first.
fn the_earliest_error_wins_across_batches(ctx: &Context) -> Result<()> {
    const LEN: usize = 4800;
    let check = |x: &Wide<512>| match x.0[0] as usize {
        i if (LEN / 2 - 12..LEN / 2 + 12).contains(&i) => {
            Err(Error::other(format!("element {i}.")))
        }
        _ => Ok(*x),
    };
    for (distribution, earliest) in [(Cyclic, [2388, 2389]), (BlockCyclic(2), [2388, 2390])] {
        let mut a = Array::with_distribution(ctx.team(), "a", LEN, distribution)?;
        let mut blocked = Array::new(ctx.team(), "blocked", LEN)?;
        dash::generate(ctx, &mut a, Wide::of)?;
        dash::generate(ctx, &mut blocked, Wide::of)?;
        let reduced = dash::try_transform_reduce(ctx, &a, Wide::of(0), check, Add::add).map(drop);
        for error in
            [reduced, dash::try_transform(ctx, &blocked, &mut a, check)].map(Result::unwrap_err)
        {
            assert!(
                error
                    .to_string()
                    .contains(&format!("element {}.", earliest[ctx.team().unit()])),
                "{error}"
            );
        }
    }
    Ok(())
}

fn buffers_are_bounded(lane: &Lane) {
    lane.program("algorithms::footprints::watch_the_peak")
        .ranks(2)
        .run()
        .assert_success();
}

/// Each unit has 32 MiB of each array, so a copy of its share would show.
fn watch_the_peak() -> Result<()> {
    dash::run(|ctx| {
        on_pairs::<128>(ctx, 1 << 16, |a, b| {
            let (outcome, added) = peak_growth(|| reduce_and_move(ctx, a, b));
            outcome?;
            assert!(
                added <= 16 << 20,
                "{added} bytes more from {} to {}",
                a.pattern(),
                b.pattern()
            );
            Ok(())
        })
    })
}

fn selection_and_axes_are_bounded_under_skew(lane: &Lane) {
    lane.program("algorithms::footprints::watch_skewed_keys")
        .ranks(2)
        .run()
        .assert_success();
}

/// Each unit has 24 MiB of keys, and the first unit's are all equal.
fn watch_skewed_keys() -> Result<()> {
    const COLUMNS: usize = 3 << 20;
    dash::run(|ctx| {
        let mut keys = Matrix::<usize>::new(ctx.team(), "keys", [2, COLUMNS])?;
        let mut greatest = Array::<usize>::new(ctx.team(), "greatest", COLUMNS)?;
        dash::generate(ctx, &mut keys, |[i, j]| i * j)?;
        dash::fill(ctx, &mut greatest, 1)?;
        let (outcome, added) = peak_growth(|| {
            assert_eq!(dash::nth_smallest(ctx, &keys, COLUMNS + 5)?, 5);
            assert_eq!(dash::top_k(ctx, &keys, 9)?[8].1, COLUMNS - 9);
            let copied = dash::copy_if(ctx, &keys, &mut greatest, |&key| key > 0)?;
            assert_eq!(copied, COLUMNS - 1);
            dash::max_axis(ctx, &keys, 0, &mut greatest)
        });
        assert!(added <= 16 << 20, "{added} bytes more");
        outcome
    })
}
