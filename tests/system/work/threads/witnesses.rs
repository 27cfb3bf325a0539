//! Calls whose work is not identified: different closures are caught, and equal ones never are.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use dash::thread::Mutex;
use dash::{Array, Context, Distribution, Error, ErrorKind, Matrix, Result, Simulation};
use dash_system_tests::Lane;
use fastrand::Rng;

use super::is_last;
use crate::harness::Case;
use crate::support::seeded::{array_of, for_seeds, pattern};
use crate::support::{fails, fails_everywhere, on_threads};

pub const CASES: &[Case] = &[
    case!(
        every_call_checks_its_closures,
        units = [2, 3],
        hosts = ["1,2,1"]
    ),
    case!(a_panic_on_a_witness_is_a_mismatch, units = [2]),
    case!(
        a_late_contradiction_ends_the_context,
        units = [2, 3],
        scheduled = []
    ),
    case!(identified_work_may_differ_by_unit, units = [3]),
    case!(items_that_share_a_context_are_checked, units = [2]),
    case!(
        equal_closures_raise_no_alarm,
        units = [1, 2, 4],
        hosts = ["2,2,1:round-robin"]
    ),
    case!(unsteady_closures_raise_no_alarm, units = [3]),
    case!(large_elements_are_checked, units = [3]),
    case!(a_queue_is_caught_or_right, units = [2, 3]),
    job!(witnesses_need_no_message_of_their_own, on = [InProcess]),
    job!(a_simulation_tests_every_element, on = [InProcess]),
    job!(no_mispaired_job_ends_well, on = [InProcess]),
];

const LEN: usize = 3000;
const DIFFERENT: &str = "units pass different closures";

/// Runs `work` on a thread that the runtime knows nothing of, with a context of its own.
fn on_a_worker<R: Send>(ctx: &Context, work: impl Fn(&Context) -> Result<R> + Sync) -> Result<R> {
    let team = ctx.team();
    Ok(on_threads(1, |_| work(&team.context("worker")?))?.remove(0))
}

/// Element `i` is `i`.
fn numbers(ctx: &Context, distribution: Distribution) -> Result<Array<usize>> {
    let mut numbers = Array::with_distribution(ctx.team(), "numbers", LEN, distribution)?;
    dash::generate(ctx, &mut numbers, |i| i)?;
    Ok(numbers)
}

/// A call on [`numbers`] whose closure depends on a query below `LEN`, and the right answer for
/// that query.
type Query = (
    fn(&Context, &Array<usize>, usize) -> Result<usize>,
    fn(usize) -> usize,
);

/// A line that has failed stays so for the rest of a job, and cases share jobs. So only one case
/// may use these.
const QUERIES: &[Query] = &[
    (
        |ctx, a, q| Ok(dash::find_if(ctx, a, |&x| x >= q)?.unwrap_or(LEN)),
        |q| q,
    ),
    (
        |ctx, a, q| Ok(dash::find_if(ctx, a, |&x| x == q)?.unwrap_or(LEN)),
        |q| q,
    ),
    (
        |ctx, a, q| {
            Ok(dash::find_if_async(ctx, a, move |&x| x >= q)
                .wait()?
                .unwrap_or(LEN))
        },
        |q| q,
    ),
    (
        |ctx, a, q| Ok(dash::try_find_if(ctx, a, |&x| Result::Ok(x >= q))?.unwrap_or(LEN)),
        |q| q,
    ),
    (
        |ctx, a, q| Ok(dash::any_of(ctx, a, |&x| x == q)?.into()),
        |_| 1,
    ),
    (
        |ctx, a, q| Ok(dash::all_of(ctx, a, |&x| x != q)?.into()),
        |_| 0,
    ),
    (
        |ctx, a, q| Ok(dash::none_of(ctx, a, |&x| x == q)?.into()),
        |_| 0,
    ),
    (|ctx, a, q| dash::count_if(ctx, a, |&x| x < q), |q| q),
    (|ctx, a, q| dash::count_if(ctx, a, |&x| x == q), |_| 1),
    (
        |ctx, a, q| Ok(dash::histogram(ctx, a, 2, |&x| usize::from(x >= q))?[0]),
        |q| q,
    ),
    (
        |ctx, a, q| {
            dash::transform_reduce(ctx, a, 0, |&x| if x == q { x + 1 } else { 0 }, |x, y| x + y)
        },
        |q| q + 1,
    ),
    (
        |ctx, a, q| {
            Ok(dash::transform_reduce(ctx, a, 0.0, |&x| x.min(q) as f64, f64::max)? as usize)
        },
        |q| q,
    ),
    (
        |ctx, a, q| dash::try_transform_reduce(ctx, a, 0, |&x| Result::Ok(x.min(q)), usize::max),
        |q| q,
    ),
    (
        |ctx, a, q| dash::reduce(ctx, a, 0, |x, y| x.max(y).min(q)),
        |q| q,
    ),
    (
        |ctx, a, q| {
            Ok(dash::min_element_by_key(ctx, a, |&x| x.abs_diff(q))?.map_or(LEN, |best| best.0))
        },
        |q| q,
    ),
    (
        |ctx, a, q| {
            Ok(dash::max_element_by_key(ctx, a, |&x| (x <= q, x))?.map_or(LEN, |best| best.0))
        },
        |q| q,
    ),
    (
        |ctx, a, q| {
            dash::zip_reduce(
                ctx,
                (a, dash::indices(a)),
                0,
                |(x, i)| (x + i) / 2 + q,
                usize::max,
            )
        },
        |q| LEN - 1 + q,
    ),
    (
        |ctx, a, q| dash::zip_reduce(ctx, a, 0, |x| if x == q { x + 1 } else { 0 }, |x, y| x + y),
        |q| q + 1,
    ),
    (
        |ctx, a, q| dash::zip_reduce(ctx, a, 0, |x| usize::from(x < q), |x, y| x + y),
        |q| q,
    ),
    (
        |ctx, a, q| dash::copy_if(ctx, a, &mut scratch(ctx, a)?, |&x| x < q),
        |q| q,
    ),
    (
        |ctx, a, q| {
            let add = |(sum, x): (&mut usize, usize)| {
                *sum += x + q;
                *sum
            };
            dash::zip_reduce(ctx, (&mut scratch(ctx, a)?, a), 0, add, usize::max)
        },
        |q| LEN - 1 + q,
    ),
    (
        |ctx, a, q| {
            let mut sorted = scratch(ctx, a)?;
            dash::copy(ctx, a, &mut sorted)?;
            dash::sort_by_key(ctx, &mut sorted, |&x| x.abs_diff(q))?;
            Ok(dash::collect(ctx, &sorted.slice(..1))?[0])
        },
        |q| q,
    ),
    (
        |ctx, a, q| {
            let mut running = scratch(ctx, a)?;
            dash::inclusive_scan(ctx, a, &mut running, |x, y| x.max(y).min(q))?;
            Ok(dash::collect(ctx, &running.slice(LEN - 1..))?[0])
        },
        |q| q,
    ),
];

fn scratch(ctx: &Context, like: &Array<usize>) -> Result<Array<usize>> {
    Array::with_pattern(ctx.team(), ("scratch", ctx.id()), like.pattern().clone())
}

fn every_call_checks_its_closures(ctx: &Context) -> Result<()> {
    let numbers = numbers(ctx, Distribution::Balanced)?;
    on_a_worker(ctx, |ctx| {
        for (ask, right) in QUERIES {
            for query in [0, 777, LEN - 1] {
                assert_eq!(ask(ctx, &numbers, query)?, right(query));
            }
            let mispaired = ask(ctx, &numbers, if is_last(ctx) { 2500 } else { 777 });
            let says = [
                DIFFERENT,
                file!(),
                "Earlier answers may be wrong",
                "par_map",
                "tagged",
            ];
            fails_everywhere(ctx, mispaired, ErrorKind::Mismatch, &says)?;
            fails_everywhere(
                ctx,
                ask(ctx, &numbers, 5),
                ErrorKind::Mismatch,
                &["an earlier call", file!()],
            )?;
            assert_eq!(ask(&ctx.tagged(5), &numbers, 5)?, right(5));
        }
        Ok(())
    })
}

fn a_panic_on_a_witness_is_a_mismatch(ctx: &Context) -> Result<()> {
    let numbers = numbers(ctx, Distribution::Balanced)?;
    let own: HashSet<usize> = numbers.local().iter().copied().collect();
    on_a_worker(ctx, |ctx| {
        let count = dash::count_if(ctx, &numbers, |x| *own.get(x).expect("it is not mine") > 7);
        fails_everywhere(
            ctx,
            count,
            ErrorKind::Mismatch,
            &[DIFFERENT, "panics (it is not mine)"],
        )
    })
}

/// Only the last unit can see that the thresholds differ, and after so many calls no second
/// exchange tells the others.
fn a_late_contradiction_ends_the_context(ctx: &Context) -> Result<()> {
    let numbers = numbers(ctx, Distribution::Balanced)?;
    let search = |ctx: &Context, least| dash::find_if(ctx, &numbers, |&x| x >= least);
    on_a_worker(ctx, |ctx| {
        for least in 0..100 {
            assert_eq!(search(ctx, least)?, Some(least));
        }
        let mispaired = search(ctx, if is_last(ctx) { 20 } else { 10 });
        if is_last(ctx) || mispaired.is_err() {
            fails(mispaired, ErrorKind::Mismatch, &[DIFFERENT]);
        } else {
            assert_eq!(mispaired?, Some(10));
        }
        fails(ctx.barrier(), ErrorKind::Mismatch, &[DIFFERENT]);
        let other = ctx.team().context("other")?;
        fails_everywhere(
            &other,
            search(&other, 1),
            ErrorKind::Mismatch,
            &["an earlier call"],
        )
    })
}

fn identified_work_may_differ_by_unit(ctx: &Context) -> Result<()> {
    let numbers = numbers(ctx, Distribution::Cyclic)?;
    let me = ctx.team().unit();
    let units = ctx.team().size();
    let calls = AtomicUsize::new(0);
    let count_own = |ctx: &Context| {
        let is_own = |&x: &usize| {
            calls.fetch_add(1, SeqCst);
            x % units == me
        };
        assert_eq!(dash::count_if(ctx, &numbers, is_own)?, LEN);
        Result::Ok(())
    };
    count_own(ctx)?;
    ctx.set_workers(2);
    dash::par_for_each(ctx, 0..4, |ctx, item| match item % 2 {
        0 => count_own(ctx),
        _ => ctx.team().with_context("inner", count_own),
    })?;
    dash::serve(
        ctx,
        |ctx, _: &u8| count_own(ctx),
        |service| if me == 0 { service.ask(&0) } else { Ok(()) },
    )?;
    on_a_worker(ctx, |ctx| count_own(&ctx.tagged("own")))?;
    assert_eq!(
        calls.into_inner(),
        7 * numbers.local().len(),
        "identified work calls its closure once an element"
    );

    // Units need not agree on whether the work is identified.
    let ask = |least: usize| {
        let search = |ctx: &Context| dash::find_if(ctx, &numbers, |&x| x >= least);
        if me == 1 {
            on_a_worker(ctx, search)
        } else {
            ctx.team().context("worker").and_then(|ctx| search(&ctx))
        }
    };
    assert_eq!(ask(1234)?, Some(1234));
    fails_everywhere(
        ctx,
        ask(if me == 1 { 100 } else { 1234 }),
        ErrorKind::Mismatch,
        &[DIFFERENT],
    )
}

fn items_that_share_a_context_are_checked(ctx: &Context) -> Result<()> {
    let numbers = numbers(ctx, Distribution::Balanced)?;
    let shared = Mutex::new(ctx.team().context("shared")?);
    let least = 100 + ctx.team().unit();
    let outcome = dash::par_for_each(ctx, 0..1, |_, _| {
        dash::find_if(&shared.lock().unwrap(), &numbers, |&x| x >= least).map(drop)
    });
    fails(outcome, ErrorKind::Mismatch, &[DIFFERENT]);
    Ok(())
}

fn equal_closures_raise_no_alarm(ctx: &Context) -> Result<()> {
    const ODD: [f64; 6] = [
        f64::NAN,
        -f64::NAN,
        0.0,
        -0.0,
        f64::INFINITY,
        f64::MIN_POSITIVE,
    ];
    let check = |ctx: &Context, random: &mut Rng| {
        // Many of these shapes leave units without an element.
        let shape = [random.usize(..5), [1, 2, 90][random.usize(..3)]];
        let draw = |_| {
            if random.u8(..8) == 0 {
                ODD[random.usize(..ODD.len())]
            } else {
                random.f64() - 0.5
            }
        };
        let values: Vec<f64> = (0..shape[0] * shape[1]).map(draw).collect();
        let matrix: Matrix<f64> = array_of(ctx, "matrix", pattern(ctx, random, shape), &values)?;
        let first_column = random.usize(..shape[1]);
        let view = matrix.slice((.., first_column..));
        let in_view = |position: &usize| position % shape[1] >= first_column;
        let serial: Vec<f64> = (0..values.len())
            .filter(in_view)
            .map(|position| values[position])
            .collect();
        let limit = random.f64() - 0.5;
        let is_above = move |x: &f64| *x > limit;

        let found = dash::find_if(ctx, &view, is_above)?;
        assert_eq!(
            found.map(|[i, j]| values[i * shape[1] + j]),
            serial.iter().copied().find(is_above)
        );
        assert_eq!(dash::find_if_async(ctx, &view, is_above).wait()?, found);
        assert_eq!(
            dash::any_of(ctx, &view, |x| x.is_nan())?,
            serial.iter().any(|x| x.is_nan())
        );
        let above = serial.iter().filter(|x| is_above(x)).count();
        assert_eq!(dash::count_if(ctx, &view, is_above)?, above);
        assert_eq!(
            dash::zip_reduce(ctx, &view, 0, |x| usize::from(x > limit), |a, b| a + b)?,
            above
        );
        // These compute NaNs, and must give the bits that unchecked calls do.
        let root = |ctx: &Context| {
            dash::transform_reduce(ctx, &view, 0.0, |x| (x - limit).sqrt(), f64::max)
        };
        assert_eq!(root(ctx)?.to_bits(), root(&ctx.tagged("root"))?.to_bits());
        let pair = |ctx: &Context| {
            dash::transform_reduce(ctx, &view, [0.0; 2], |&x| [x.sqrt(), limit], |_, last| last)
        };
        assert_eq!(
            pair(ctx)?.map(f64::to_bits),
            pair(&ctx.tagged("pair"))?.map(f64::to_bits)
        );
        let least = |ctx: &Context| dash::min_element_by_key(ctx, &view, |x| (x - limit).ln());
        assert_eq!(
            least(ctx)?.map(|best| best.0),
            least(&ctx.tagged("least"))?.map(|best| best.0)
        );
        Ok(())
    };
    on_a_worker(ctx, |ctx| for_seeds(ctx, 40, |random| check(ctx, random)))
}

fn unsteady_closures_raise_no_alarm(ctx: &Context) -> Result<()> {
    let numbers = numbers(ctx, Distribution::BlockCyclic(7))?;
    let me = ctx.team().unit();
    on_a_worker(ctx, |ctx| {
        let random = std::sync::Mutex::new(Rng::with_seed(me as u64));
        for _ in 0..5 {
            dash::count_if(ctx, &numbers, |_| random.lock().unwrap().u8(..10) == 0)?;
            dash::transform_reduce(
                ctx,
                &numbers,
                0.0,
                |_| random.lock().unwrap().f64(),
                |a, b| a + b,
            )?;
        }

        let seen = std::sync::Mutex::new(HashSet::new());
        assert_eq!(
            dash::count_if(ctx, &numbers, |&x| seen.lock().unwrap().insert(x))?,
            LEN
        );
        let taken = AtomicUsize::new(0);
        assert_eq!(
            dash::count_if(ctx, &numbers, |_| taken.fetch_add(1, SeqCst) < 10)?,
            10 * ctx.team().size()
        );

        // As if each unit had added up the weight in another order.
        let weight = 0.3 + me as f64 * f64::EPSILON;
        dash::transform_reduce(ctx, &numbers, 0.0, |&x| x as f64 * weight, |a, b| a + b)?;

        // A closure's own error stays the cause.
        let fallible = |&x: &usize| {
            if me == 1 {
                Err(Error::other("no disk"))
            } else {
                Ok(x == LEN)
            }
        };
        let kind = if me == 1 {
            ErrorKind::Other
        } else {
            ErrorKind::PeerFailed
        };
        fails(
            dash::try_find_if(ctx, &numbers, fallible),
            kind,
            &["no disk"],
        );
        Ok(())
    })
}

fn large_elements_are_checked(ctx: &Context) -> Result<()> {
    type Row = [u64; 4096];
    let mut rows = Array::<Row>::new(ctx.team(), "rows", 200)?;
    dash::for_each_indexed(ctx, &mut rows, |i, row| row[4095] = i as u64)?;
    on_a_worker(ctx, |ctx| {
        let count = |limit| dash::count_if(ctx, &rows, |row| row[4095] < limit);
        assert_eq!(count(120)?, 120);
        assert_eq!(
            dash::max_element_by_key(ctx, &rows, |row| row[4095] % 150)?.map(|best| best.0),
            Some(149)
        );
        fails_everywhere(
            ctx,
            count(120 + u64::from(is_last(ctx))),
            ErrorKind::Mismatch,
            &[DIFFERENT],
        )
    })
}

/// Four threads ask 64 queries, each as `next` hands it one. Counts the wrong answers in `wrong`.
fn work_off_a_queue(
    ctx: &Context,
    numbers: &Array<usize>,
    (ask, right): Query,
    shares_a_context: bool,
    next: impl Fn() -> usize + Sync,
    wrong: &AtomicUsize,
) -> Result<()> {
    let team = ctx.team();
    let shared = Mutex::new(team.context("shared")?);
    let work = |worker| {
        let own = team.context(("worker", worker))?;
        for _ in 0..16 {
            let query = next();
            let answer = match shares_a_context {
                true => ask(&shared.lock().unwrap(), numbers, query)?,
                false => ask(&own, numbers, query)?,
            };
            wrong.fetch_add(usize::from(answer != right(query)), SeqCst);
        }
        Ok(())
    };
    on_threads(4, work).map(drop)
}

/// How the threads pair up is left to chance, so either outcome may come.
fn a_queue_is_caught_or_right(ctx: &Context) -> Result<()> {
    let numbers = numbers(ctx, Distribution::BlockCyclic(7))?;
    let queries: [Query; 2] = [
        (
            |ctx, a, q| Ok(dash::find_if(ctx, a, |&x| x >= q)?.unwrap_or(LEN)),
            |q| q,
        ),
        (|ctx, a, q| dash::count_if(ctx, a, |&x| x < q), |q| q),
    ];
    for (query, shares_a_context) in queries.into_iter().zip([false, true]) {
        let taken = AtomicUsize::new(0);
        let wrong = AtomicUsize::new(0);
        let next = || 40 * taken.fetch_add(1, SeqCst);
        let outcome = work_off_a_queue(ctx, &numbers, query, shares_a_context, next, &wrong);
        let is_caught = outcome.is_err_and(|error| error.kind() == ErrorKind::Mismatch);
        let is_caught_anywhere = ctx.all_reduce(u8::from(is_caught), u8::max)? == 1;
        assert!(is_caught_anywhere || wrong.into_inner() == 0);
    }
    Ok(())
}

fn witnesses_need_no_message_of_their_own(_: &Lane) {
    let job = dash::run_in_process(4, |ctx| {
        let numbers = numbers(ctx, Distribution::Balanced)?;
        on_a_worker(ctx, |ctx| {
            let traffic = |ctx: &Context| {
                let before = ctx.team().counters();
                for query in 0..50 {
                    dash::find_if(ctx, &numbers, |&x| x >= query)?;
                    dash::count_if(ctx, &numbers, |&x| x >= query)?;
                }
                Result::Ok(ctx.team().counters().bytes_sent - before.bytes_sent)
            };
            let first = traffic(ctx)?;
            let later = traffic(ctx)?;
            let tagged = traffic(&ctx.tagged("all"))?;
            // Each of the 100 calls has two steps. Wake-ups of a unit that sleeps may add a little.
            assert!(
                tagged < 100 * 2 * 60 && later < 100 * 2 * 1000,
                "{tagged} and {later} bytes were sent"
            );
            assert!(
                tagged < later && later < first,
                "{tagged}, {later} and {first} bytes were sent"
            );
            Ok(())
        })
    });
    job.unwrap();
}

fn a_simulation_tests_every_element(_: &Lane) {
    for odd_one in [1, 1234, LEN - 2] {
        let job = Simulation::new(2).deterministic(0).run(|ctx| {
            let numbers = numbers(ctx, Distribution::Balanced)?;
            // Only the unit that does not hold the element would accept it.
            let is_odd = |&x: &usize| x == odd_one && !numbers.local().contains(&x);
            on_a_worker(ctx, |ctx| {
                fails_everywhere(
                    ctx,
                    dash::find_if(ctx, &numbers, is_odd),
                    ErrorKind::Mismatch,
                    &[DIFFERENT],
                )?;
                fails_everywhere(
                    ctx,
                    dash::count_if(ctx, &numbers, is_odd),
                    ErrorKind::Mismatch,
                    &[DIFFERENT],
                )
            })
        });
        job.unwrap();
    }
}

/// The threads are the system's, so these jobs have only the few witnesses of a real one.
fn no_mispaired_job_ends_well(_: &Lane) {
    const JOBS: usize = 400;
    let mut wrong_answers = Vec::new();
    for seed in 0..JOBS {
        let mut random = Rng::with_seed(seed as u64);
        let units = random.usize(2..=4);
        let distributions = [
            Distribution::Balanced,
            Distribution::Cyclic,
            Distribution::BlockCyclic(7),
        ];
        let distribution = distributions[random.usize(..3)];
        let shares_a_context = random.bool();
        let queries: Vec<usize> = (0..64).map(|_| random.usize(..LEN)).collect();
        let wrong = AtomicUsize::new(0);
        let job = Simulation::new(units).run(|ctx| {
            // The order in which this unit's threads happen to take the queries.
            let mut queries = queries.clone();
            Rng::with_seed((seed * 10 + ctx.team().unit()) as u64).shuffle(&mut queries);
            let queue = std::sync::Mutex::new(queries);
            let next = || {
                queue
                    .lock()
                    .unwrap()
                    .pop()
                    .expect("each worker takes its share")
            };
            let numbers = numbers(ctx, distribution)?;
            work_off_a_queue(
                ctx,
                &numbers,
                QUERIES[seed % QUERIES.len()],
                shares_a_context,
                next,
                &wrong,
            )
        });
        let error = job.expect_err(&format!("job {seed} ended well"));
        // A sort may also be caught by its check of the result.
        let names_the_cause = ["different closure", "differs between units"]
            .map(|text| error.to_string().contains(text));
        assert!(names_the_cause.contains(&true), "job {seed}: {error}");
        wrong_answers.push(wrong.into_inner() as f64 / units as f64);
    }
    let mean = wrong_answers.iter().sum::<f64>() / JOBS as f64;
    let spotless = wrong_answers.iter().filter(|&&wrong| wrong == 0.0).count();
    let most = wrong_answers.into_iter().fold(0.0, f64::max);
    println!(
        "{JOBS} jobs failed, {spotless} before any wrong answer; a unit got {mean:.2} on average, \
         {most:.1} at most"
    );
    assert!(
        mean < 1.0,
        "a unit got {mean} wrong answers before the error, on average"
    );
}
