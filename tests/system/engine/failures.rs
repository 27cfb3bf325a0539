//! A unit's failure reaches the units that depend on it, and the job ends.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use dash::{Array, Context, Error, ErrorKind, GlobalMutex, Policy, Result};
use dash_system_tests::{Lane, Running};

use crate::harness::Case;
use crate::support::{argument, fails, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(
        a_handled_failure_reaches_the_others,
        units = [2, 3],
        env = [("DASH_THREADS", "3")]
    ),
    case!(
        a_dropped_context_is_named,
        units = [2, 3],
        scheduled = [InProcess, InProcessNodes]
    ),
    job!(an_unhandled_failure_ends_the_job),
    program!(fail_unhandled),
    job!(a_workers_error_outlives_its_context),
    program!(fail_on_a_plain_worker),
    job!(leaving_run_is_named),
    program!(leave_early),
    job!(a_unit_that_ignores_a_failure_is_aborted),
    program!(fail_beside_a_sleeper),
    job!(shutdown_races_calls_in_flight),
    program!(leave_threads_running),
];

const CAUSE: &str = "the reactor is too hot";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Site {
    Context,
    Worker,
    Closure,
    PoolThread,
    Phase,
    Mutex,
}

/// Each site, and whether the failure is a panic. `generate`'s closure cannot return `Err`.
const FAILURES: [(Site, bool); 10] = [
    (Site::Context, true),
    (Site::Context, false),
    (Site::Worker, true),
    (Site::Worker, false),
    (Site::Closure, true),
    (Site::PoolThread, true),
    (Site::Phase, true),
    (Site::Phase, false),
    (Site::Mutex, true),
    (Site::Mutex, false),
];

/// The last unit fails at `site`; the others make a call that depends on it.
fn provoke(ctx: &Context, (site, panics): (Site, bool)) -> Result<()> {
    let team = ctx.team();
    let guilty = team.unit() + 1 == team.size();
    let strike = || match (guilty, panics) {
        (false, _) => Ok(()),
        (true, true) => panic!("{CAUSE}"),
        (true, false) => Err(Error::other(CAUSE)),
    };
    let mut a = Array::<u64>::new(team, "a", team.size())?;
    match site {
        Site::Context => strike().and_then(|()| ctx.barrier()),
        Site::Worker => {
            let work = || team.with_context("worker", |ctx| strike().and_then(|()| ctx.barrier()));
            let outcome = dash::thread::scope(|scope| scope.spawn(work).join());
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        }
        Site::Closure => dash::generate(ctx, &mut a, |_| u64::from(strike().is_ok()))
            .and_then(|()| ctx.barrier()),
        Site::PoolThread => {
            let mut long = Array::<u64>::new(team, "long", 1000)?;
            ctx.set_policy(Policy::Parallel);
            let is_pool = || {
                std::thread::current()
                    .name()
                    .is_some_and(|name| name.starts_with("dash-worker"))
            };
            let once = std::sync::atomic::AtomicBool::new(true);
            let is_due = || is_pool() && once.swap(false, std::sync::atomic::Ordering::Relaxed);
            dash::generate(ctx, &mut long, |_| u64::from(is_due() && strike().is_ok()))
                .and_then(|()| ctx.barrier())
        }
        Site::Phase => a.share(ctx, |h| h.fetch_add(0, 1).and_then(|_| strike())),
        Site::Mutex => {
            let mutex = GlobalMutex::new(team, "lock")?;
            if guilty {
                mutex.lock(|| {
                    ctx.barrier()
                        .inspect(|()| pause(20))
                        .and_then(|()| strike())
                })
            } else {
                ctx.barrier().and_then(|()| mutex.lock(|| Ok(())))
            }
        }
    }
}

fn a_handled_failure_reaches_the_others(ctx: &Context) -> Result<()> {
    let culprit = ctx.team().size() - 1;
    for failure in FAILURES {
        let (team, started) = (ctx.split(0, 0)?, Instant::now());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            team.with_context("doomed", |ctx| provoke(ctx, failure))
        }));
        if team.unit() != culprit {
            let says = [CAUSE, &format!("unit {culprit}")];
            let error = fails(
                outcome.expect("only the culprit panics"),
                ErrorKind::PeerFailed,
                &says,
            );
            assert_eq!(error.unit(), Some(culprit), "{failure:?}");
            assert!(
                started.elapsed() < Duration::from_secs(2),
                "{failure:?} took {:?}",
                started.elapsed()
            );
        }
        ctx.barrier()?;
    }
    Ok(())
}

fn a_dropped_context_is_named(ctx: &Context) -> Result<()> {
    let inner = ctx.team().context("deserted")?;
    inner.barrier()?;
    if ctx.team().unit() == 1 {
        drop(inner);
    } else {
        fails(
            inner.all_reduce(1, |a, b| a + b),
            ErrorKind::PeerLeft,
            &["unit 1", "deserted", "all_reduce"],
        );
    }
    ctx.barrier()
}

/// Marks the moment from which a job's end is timed.
pub fn announce_start(ctx: &Context) -> Result<()> {
    ctx.barrier()?;
    if ctx.team().unit() == 0 {
        println!("all units have started");
    }
    Ok(())
}

/// Waits for a job that must fail within ten seconds and leave no process.
#[track_caller]
pub fn assert_fails_soon(mut job: Running) -> dash_system_tests::Outcome {
    job.wait_for("all units have started");
    let started = Instant::now();
    let outcome = job.finish();
    assert!(
        started.elapsed() < Duration::from_secs(10) && outcome.left_running == 0,
        "{outcome}"
    );
    outcome.assert_failure();
    outcome
}

fn an_unhandled_failure_ends_the_job(lane: &Lane) {
    let judge = |index: usize| {
        let job = lane
            .program("engine::failures::fail_unhandled")
            .ranks(3)
            .env("DASH_THREADS", "2");
        let outcome = assert_fails_soon(job.arg(index.to_string()).spawn());
        assert_eq!(
            outcome.stderr.matches(CAUSE).count(),
            1,
            "{:?}\n{outcome}",
            FAILURES[index]
        );
        outcome.assert_stderr("unit 2");
    };
    let judge_share = |t: usize| {
        (t..FAILURES.len()).step_by(3).for_each(judge);
        Ok(())
    };
    on_threads(3, judge_share).expect("judges only panic");
}

fn fail_unhandled() -> Result<()> {
    dash::run(|ctx| announce_start(ctx).and_then(|()| provoke(ctx, FAILURES[argument(0)])))
}

fn a_workers_error_outlives_its_context(lane: &Lane) {
    assert_fails_soon(
        lane.program("engine::failures::fail_on_a_plain_worker")
            .ranks(2)
            .spawn(),
    )
    .assert_stdout("unit 0 was told");
}

/// `?` drops the worker's context without a word. The reason follows when its unit leaves `run`.
fn fail_on_a_plain_worker() -> Result<()> {
    dash::run(|ctx| {
        announce_start(ctx)?;
        let team = ctx.team();
        let work = |_| {
            let ctx = team.context("worker")?;
            if team.unit() == 1 {
                return Err(Error::other(CAUSE));
            }
            let error = fails(ctx.barrier(), ErrorKind::PeerFailed, &[CAUSE, "unit 1"]);
            println!("unit 0 was told");
            Result::<()>::Err(error)
        };
        on_threads(1, work).map(drop)
    })
}

fn leaving_run_is_named(lane: &Lane) {
    let outcome = assert_fails_soon(
        lane.program("engine::failures::leave_early")
            .ranks(3)
            .spawn(),
    );
    outcome.assert_stderr("unit 2").assert_stderr("\"orphan\"");
}

fn leave_early() -> Result<()> {
    dash::run(|ctx| {
        announce_start(ctx)?;
        if ctx.team().unit() == 2 {
            return Ok(());
        }
        Err(fails(
            Array::<u8>::new(ctx.team(), "orphan", 9),
            ErrorKind::PeerLeft,
            &["unit 2", "orphan", "alloc"],
        ))
    })
}

fn a_unit_that_ignores_a_failure_is_aborted(lane: &Lane) {
    let job = lane
        .program("engine::failures::fail_beside_a_sleeper")
        .ranks(2)
        .env("DASH_GRACE", "300ms");
    assert_fails_soon(job.spawn()).assert_stderr(CAUSE);
}

fn fail_beside_a_sleeper() -> Result<()> {
    dash::run(|ctx| {
        announce_start(ctx)?;
        if ctx.team().unit() == 0 {
            pause(60_000);
        }
        Err(Error::other(CAUSE))
    })
}

fn shutdown_races_calls_in_flight(lane: &Lane) {
    let [clean, failing] = ["0", "1"].map(|fail| {
        lane.program("engine::failures::leave_threads_running")
            .ranks(3)
            .arg(fail)
            .spawn()
    });
    clean.finish().assert_success();
    let outcome = assert_fails_soon(failing);
    let crashed = ["egmentation", "Bus error", "double free", "panicked"]
        .map(|sign| outcome.stderr.contains(sign));
    assert_eq!(crashed, [false; 4], "{}", outcome.assert_stderr(CAUSE));
}

/// Leaves `run` while detached threads allocate and communicate. Each must get an error.
fn leave_threads_running() -> Result<()> {
    let mut threads = Vec::new();
    let result = dash::run(|ctx| {
        announce_start(ctx)?;
        for t in 0..4 {
            let ctx = ctx.team().context(t)?;
            threads.push(std::thread::spawn(move || -> Result<()> {
                loop {
                    let mut a = Array::<u64>::new(ctx.team(), t, 30_000)?;
                    a.share(&ctx, |h| h.put_range(.., &[1; 30_000]))?;
                    assert_eq!(a.read(&ctx, |h| h.get_range(..))?, [1; 30_000]);
                }
            }));
        }
        pause(100 + 3 * ctx.team().unit() as u64);
        if argument(0) == 1 && ctx.team().unit() == 1 {
            Err(Error::other(CAUSE))
        } else {
            Ok(())
        }
    });
    for thread in threads {
        let error = thread
            .join()
            .expect("no panic")
            .expect_err("the loop has no other end");
        // A unit that has left frees its arrays, even under another's put.
        let expected = [
            ErrorKind::ShutDown,
            ErrorKind::PeerLeft,
            ErrorKind::PeerFailed,
            ErrorKind::StalePointer,
        ];
        assert!(expected.contains(&error.kind()), "{error}");
    }
    result
}
