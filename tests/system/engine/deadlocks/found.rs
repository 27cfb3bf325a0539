//! Deadlocks, and what their reports say.

use std::sync::{Mutex, mpsc};

use dash::{Array, Context, ErrorKind, GlobalMutex, Result, SharedArray, Simulation};
use dash_system_tests::{Lane, Scratch};
use rayon::prelude::*;

use super::{job, run};
use crate::engine::failures::{announce_start, assert_fails_soon};
use crate::harness::Case;
use crate::support::{argument, fails, on_threads};

pub const CASES: &[Case] = &[
    job!(
        each_ends_with_its_lines,
        on = [InProcess, OneHost, TwoHosts]
    ),
    program!(deadlock),
    job!(
        one_that_follows_from_a_failure_gives_that,
        on = [InProcess, OneHost]
    ),
    program!(deadlock_after_a_failure),
    job!(the_single_thread_level_finds_them_too),
    job!(survivors_of_a_death_find_them_too, on = [InProcess]),
    program!(deadlock_after_a_death),
];

type Scenario = (fn(&Context) -> Result<()>, &'static [&'static str]);

/// Each with what its report must mention.
const SCENARIOS: [Scenario; 14] = [
    (
        mistype_an_id,
        &[
            "unit 0 waits in allocate",
            "\"pressure\"",
            "\"presure\"",
            "unmatched arrival",
        ],
    ),
    (
        allocate_on_one_unit,
        &["unit 0 waits in allocate", "unit 1 waits in barrier"],
    ),
    (
        take_contexts_in_opposite_orders,
        &["\"first\"", "\"second\""],
    ),
    (
        start_unequal_workers,
        &["unit 0 waits in barrier on context (\"worker\", 2)"],
    ),
    (
        fail_before_making_a_context,
        &["unit 0 waits in barrier on context (\"worker\", 1)"],
    ),
    (
        lock_in_opposite_orders,
        &[
            "unit 0 waits in lock on allocation \"b\"",
            "unit 2 waits in lock on allocation \"a\"",
        ],
    ),
    (
        lock_twice,
        &["unit 2 waits in lock on allocation \"twice\""],
    ),
    (
        block_every_rayon_worker,
        &["(\"task\", 0)", "(\"task\", 1)"],
    ),
    (
        await_a_mistyped_id_in_tokio,
        &["(\"query\", 0)", "(\"query\", 1)"],
    ),
    (
        wait_for_a_word_of_a_unit_that_left,
        &[
            "unit 0 waits in wait_until",
            "unit 2 waits in the end of `run`",
        ],
    ),
    (
        wait_for_words_beside_an_idle_thread,
        &["unit 0 waits in wait_until", "unit 2 waits in wait_until"],
    ),
    (
        block_on_a_lock_of_std,
        &["unit 0 waits in barrier", "unit 1 waits in no DASH call"],
    ),
    (mistype_an_id_beside_checkpoints, &["\"presure\""]),
    (
        receive_under_a_mistyped_id,
        &[
            "unit 1 waits in receive",
            "\"halo\"",
            "\"hallo\"",
            "unmatched arrival",
        ],
    ),
];

fn each_ends_with_its_lines(lane: &Lane) {
    let judge = |index: usize| {
        let scratch = Scratch::new();
        let outcome = assert_fails_soon(
            job(lane, "engine::deadlocks::found::deadlock", index)
                .arg(scratch.join("saves"))
                .spawn(),
        );
        assert_eq!(
            outcome.stderr.matches("deadlock: every thread").count(),
            1,
            "scenario {index}\n{outcome}"
        );
        for text in SCENARIOS[index].1.iter().chain(&[concat!(file!(), ":")]) {
            outcome.assert_stderr(text);
        }
    };
    // The jobs sleep most of the time.
    let judge_share = |thread: usize| {
        (thread..SCENARIOS.len()).step_by(5).for_each(judge);
        Ok(())
    };
    on_threads(5, judge_share).expect("judges only panic");
}

fn deadlock() -> Result<()> {
    run(SCENARIOS[argument(0)].0)
}

/// The failed unit's own error and the report both have the cause, and either may count as the
/// first failure.
fn one_that_follows_from_a_failure_gives_that(lane: &Lane) {
    assert_fails_soon(
        job(
            lane,
            "engine::deadlocks::found::deadlock_after_a_failure",
            0,
        )
        .spawn(),
    )
    .assert_stderr("no input");
}

fn deadlock_after_a_failure() -> Result<()> {
    run(wait_on_a_thread_of_std_in_a_failed_phase)
}

fn the_single_thread_level_finds_them_too(lane: &Lane) {
    let job = job(lane, "engine::deadlocks::found::deadlock", 0).env("DASH_THREAD_LEVEL", "single");
    assert_fails_soon(job.spawn())
        .assert_stderr("deadlock: every thread")
        .assert_stderr("\"presure\"");
}

fn survivors_of_a_death_find_them_too(lane: &Lane) {
    lane.program("engine::deadlocks::found::deadlock_after_a_death")
        .run()
        .assert_success();
}

/// The unit that dies is the root of the waves, and messages to it are lost.
fn deadlock_after_a_death() -> Result<()> {
    let outcome = Simulation::new(3).nodes(3).kill(0, 1).run(|ctx| {
        announce_start(ctx)
            .and_then(|()| ctx.barrier())
            .expect_err("a unit dies");
        ctx.team()
            .shrink()?
            .context(("mistyped", ctx.team().unit()))?
            .barrier()
    });
    fails(
        outcome,
        ErrorKind::Timeout,
        &[
            "deadlock: every thread",
            "(\"mistyped\", 1)",
            "(\"mistyped\", 2)",
        ],
    );
    Ok(())
}

fn mistype_an_id(ctx: &Context) -> Result<()> {
    let id = if ctx.team().unit() == 1 {
        "presure"
    } else {
        "pressure"
    };
    Array::<u8>::new(ctx.team(), id, 9).map(drop)
}

fn receive_under_a_mistyped_id(ctx: &Context) -> Result<()> {
    match ctx.team().unit() {
        0 => ctx.team().send(1, "halo", &[1u8])?,
        1 => _ = ctx.team().receive::<u8>(0, "hallo")?,
        _ => (),
    }
    ctx.barrier()
}

fn allocate_on_one_unit(ctx: &Context) -> Result<()> {
    if ctx.team().unit() == 0 {
        Array::<u8>::new(ctx.team(), "mine", 9)?;
    }
    ctx.barrier()
}

fn take_contexts_in_opposite_orders(ctx: &Context) -> Result<()> {
    let mut contexts = [ctx.team().context("first")?, ctx.team().context("second")?];
    contexts.rotate_left(ctx.team().unit() % 2);
    contexts[0].barrier()?;
    contexts[1].barrier()
}

fn start_unequal_workers(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let workers = if team.unit() == 0 { 3 } else { 2 };
    on_threads(workers, |worker| {
        team.context(("worker", worker))?.barrier()
    })?;
    ctx.barrier()
}

/// The main thread joins its workers by their handles, which is another system call than a scope's.
fn fail_before_making_a_context(ctx: &Context) -> Result<()> {
    let start = |worker: usize| {
        let team = ctx.team().clone();
        std::thread::spawn(move || {
            if (team.unit(), worker) == (1, 1) {
                return Err(dash::Error::other("no input"));
            }
            team.context(("worker", worker))?.barrier()
        })
    };
    let outcomes = [0, 1]
        .map(start)
        .map(|worker| worker.join().expect("no worker panics"));
    ctx.barrier()?;
    outcomes.into_iter().collect()
}

fn lock_in_opposite_orders(ctx: &Context) -> Result<()> {
    let a = GlobalMutex::new(ctx.team(), "a")?;
    let b = GlobalMutex::with_home(ctx.team(), "b", 1)?;
    let nest = |outer: &GlobalMutex, inner: &GlobalMutex| {
        outer.lock(|| {
            ctx.barrier()?;
            inner.lock(|| Ok(()))
        })
    };
    match ctx.team().unit() {
        0 => nest(&a, &b),
        1 => ctx.barrier(),
        _ => nest(&b, &a),
    }
}

fn lock_twice(ctx: &Context) -> Result<()> {
    let mutex = GlobalMutex::new(ctx.team(), "twice")?;
    if ctx.team().unit() == 2 {
        mutex.lock(|| mutex.lock(|| Result::Ok(())))?;
    }
    ctx.barrier()
}

fn block_every_rayon_worker(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .expect("a pool");
    let task =
        |task: usize| Array::<u8>::new(team, ("task", task ^ (team.unit() % 2)), 9).map(drop);
    pool.install(|| (0..2).into_par_iter().try_for_each(task))
}

/// No thread is in a DASH call: all sleep in tokio.
fn await_a_mistyped_id_in_tokio(ctx: &Context) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()?;
    let query = ctx.team().context(("query", ctx.team().unit() % 2))?;
    runtime.block_on(query.barrier_async())
}

fn wait_for_a_word_of_a_unit_that_left(ctx: &Context) -> Result<()> {
    let words = SharedArray::<u32>::new(ctx.team(), "words", 3)?;
    if ctx.team().unit() == 0 {
        words.wait_until(2, |word| word == 1)?;
    }
    Ok(())
}

fn wait_for_words_beside_an_idle_thread(ctx: &Context) -> Result<()> {
    let (_sender, receiver) = mpsc::channel::<()>();
    std::thread::spawn(move || receiver.recv());
    let mut words = Array::<u32>::new(ctx.team(), "words", 3)?;
    let next = (ctx.team().unit() + 1) % 3;
    words.share(ctx, |words| {
        words.wait_until(next, |word| word == 1).map(drop)
    })
}

/// No error can reach that thread, so the job is ended from outside.
fn block_on_a_lock_of_std(ctx: &Context) -> Result<()> {
    let mutex = Mutex::new(());
    let _guards: Vec<_> = (0..=ctx.team().unit() % 2).map(|_| mutex.lock()).collect();
    ctx.barrier()
}

fn wait_on_a_thread_of_std_in_a_failed_phase(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let array = Array::<u32>::new(team, "array", 3)?;
    array.read(ctx, |_| {
        if team.unit() == 1 {
            return Err(dash::Error::other("no input"));
        }
        std::thread::scope(|scope| {
            scope
                .spawn(|| team.context("inner")?.barrier())
                .join()
                .expect("no panic")
        })
    })
}

/// The claim on the directory has a thread that wakes now and then.
fn mistype_an_id_beside_checkpoints(ctx: &Context) -> Result<()> {
    let store = dash::io::Checkpoints::new(std::env::args().nth(3).expect("a directory"));
    store.save(ctx, dash::io::Snapshot::new().value("step", 1u64))?;
    mistype_an_id(ctx)
}
