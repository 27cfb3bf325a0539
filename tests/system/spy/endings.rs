//! A job ends soon, with the right status, and with the rest of `main` done, whatever MPI does as it closes.
//!
//! `TEST_REPEATS=200` runs the plain good job and the plain failed job that often.

use std::time::{Duration, Instant};

use dash::{Builder, Context, Error, Result};
use dash_system_tests::{Job, Lane, Outcome};

use super::Spy;
use crate::failures::{announce_start, assert_fails_soon};
use crate::harness::Case;
use crate::settings::{exercise, has_windows};
use crate::support::{on_threads, pause};

pub const CASES: &[Case] = &[
    job!(repeated_good_jobs_end, on = [TwoHosts]),
    job!(repeated_failed_jobs_end, on = [TwoHosts]),
    job!(a_finalize_that_hangs_changes_nothing),
    job!(a_finalize_that_hangs_on_one_rank_changes_nothing, on = [TwoHosts]),
    job!(a_finalize_that_crashes_or_fails_changes_nothing, on = [OneHost]),
    job!(the_single_thread_level_ends_alike, on = [OneHost]),
    job!(other_closing_calls_may_hang_or_fail, on = [TwoHosts]),
    job!(a_failure_after_run_keeps_its_status, on = [OneHost]),
    job!(an_abort_that_hangs_or_returns_still_ends_the_job, on = [OneHost]),
    job!(run_on_returns_though_mpi_does_not_close, on = [OneHost], when = |_| cfg!(feature = "mpi")),
    program!(work_then_go_on),
    program!(fail_beside_a_sleeper),
    #[cfg(feature = "mpi")]
    program!(run_on_then_go_on),
];

const PROGRAM: &str = "spy::endings::work_then_go_on";
const CAUSE: &str = "the worker has had enough";
const GAVE_UP: &str = "not affected";

/// `FAILURE` is `panic` or `error`, for a worker of the last unit. After `run`, unit 0 takes `SLOW` milliseconds more,
/// and then exits with `STATUS`.
fn work_then_go_on() -> Result<()> {
    let (failure, mut me) = (std::env::var("FAILURE").unwrap_or_default(), 0);
    let work = |ctx: &Context| {
        let team = ctx.team();
        me = team.unit();
        exercise(ctx, 0)?;
        announce_start(ctx)?;
        let worker = |ctx: &Context| match failure.as_str() {
            "panic" if me + 1 == team.size() => panic!("{CAUSE}"),
            "error" if me + 1 == team.size() => Err(Error::other(CAUSE)),
            _ => ctx.barrier(),
        };
        if dash::is_threaded() { on_threads(2, |t| team.with_context(t, worker)).map(drop) } else { worker(ctx) }
    };
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| dash::run(work)));
    let number = |name| std::env::var(name).ok().filter(|_| me == 0).and_then(|text| text.parse::<u16>().ok());
    pause(number("SLOW").unwrap_or(0).into());
    // Without a newline this stays in the buffer until the process exits.
    print!("<unit {me} went on>");
    number("STATUS").inspect(|&status| std::process::exit(status.into()));
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[track_caller]
fn assert_all_went_on(outcome: &Outcome, units: usize) {
    // Open MPI 5 holds an unfinished line back, and may then print it on the other stream.
    let output = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!((0..units).all(|unit| output.contains(&format!("<unit {unit} went on>"))), "{outcome}");
}

#[track_caller]
fn assert_ends_well(job: Job<'_>, units: usize) -> Outcome {
    let mut job = job.ranks(units).spawn();
    job.wait_for("all units have started");
    let (started, outcome) = (Instant::now(), job.finish());
    assert!(started.elapsed() < Duration::from_secs(10) && outcome.left_running == 0, "{outcome}");
    assert_all_went_on(outcome.assert_success(), units);
    outcome
}

#[track_caller]
fn assert_ends_with_its_cause(job: Job<'_>, units: usize, failure: &str) -> Outcome {
    let outcome = assert_fails_soon(job.ranks(units).env("FAILURE", failure).spawn());
    assert_all_went_on(outcome.assert_stderr(CAUSE), units);
    outcome
}

fn repeat(what: &str, run: impl Fn() -> Outcome) {
    let times = std::env::var("TEST_REPEATS").map_or(1, |text| text.parse().expect("TEST_REPEATS is a number"));
    let rescued = (0..times).filter(|_| run().stderr.contains(GAVE_UP)).count();
    if times > 1 {
        eprintln!("{times} {what} jobs ended rightly; in {rescued} of them MPI did not close in time");
    }
}

fn repeated_good_jobs_end(lane: &Lane) {
    repeat("good", || assert_ends_well(lane.program(PROGRAM), 4));
}

fn repeated_failed_jobs_end(lane: &Lane) {
    repeat("failed", || assert_ends_with_its_cause(lane.program(PROGRAM), 4, "panic"));
}

fn job_where<'a>(spy: &Spy, lane: &'a Lane, call: &str, does: &str) -> Job<'a> {
    spy.watch(lane, PROGRAM).env("SPY_CALL", call).env("SPY_DOES", does).env("DASH_GRACE", "2")
}

/// A good job whose first rank is at work long after the other has exited, and a failed one.
#[track_caller]
fn assert_both_end(job: Job<'_>) {
    std::thread::scope(|scope| {
        scope.spawn(|| assert_ends_well(job.clone().env("SLOW", "2000"), 2).assert_stderr(GAVE_UP).succeeded());
        assert_ends_with_its_cause(job.clone(), 2, "error");
    });
}

fn a_finalize_that_hangs_changes_nothing(lane: &Lane) {
    assert_both_end(job_where(&Spy::build(), lane, "MPI_Finalize", "hang"));
}

fn a_finalize_that_hangs_on_one_rank_changes_nothing(lane: &Lane) {
    let spy = Spy::build();
    for (does, rank) in [("hang", "1"), ("linger", "1"), ("dawdle", "0")] {
        assert_both_end(job_where(&spy, lane, "MPI_Finalize", does).env("SPY_RANK", rank));
    }
}

fn a_finalize_that_crashes_or_fails_changes_nothing(lane: &Lane) {
    let spy = Spy::build();
    ["crash", "fail"].into_iter().for_each(|does| assert_both_end(job_where(&spy, lane, "MPI_Finalize", does)));
}

fn the_single_thread_level_ends_alike(lane: &Lane) {
    let spy = Spy::build();
    let job = |does| job_where(&spy, lane, "MPI_Finalize", does).env("DASH_THREAD_LEVEL", "single");
    assert_both_end(job("hang").env("SPY_RANK", "1"));
    assert_ends_well(job("crash"), 2).assert_stderr(GAVE_UP);
    // The first rank outlasts DASH_GRACE, and that is no hang.
    assert!(!assert_ends_well(job("nothing").env("SLOW", "3000"), 2).stderr.contains(GAVE_UP));
    let stuck = job("hang").env("SPY_CALL", "MPI_Comm_free").env("FAILURE", "error");
    assert_fails_soon(stuck.spawn()).assert_stderr(CAUSE);
}

fn other_closing_calls_may_hang_or_fail(lane: &Lane) {
    let spy = Spy::build();
    let (call, rma) = if has_windows(lane) { ("MPI_Win_free", "on") } else { ("MPI_Comm_free", "off") };
    assert_both_end(job_where(&spy, lane, call, "hang").env("DASH_RMA", rma));
    assert_both_end(job_where(&spy, lane, "MPI_Iallreduce", "fail").env("SPY_RANK", "1"));
}

fn a_failure_after_run_keeps_its_status(lane: &Lane) {
    let outcome = job_where(&Spy::build(), lane, "MPI_Finalize", "hang").env("STATUS", "7").run();
    assert_eq!(outcome.status.and_then(|status| status.code()), Some(7), "{outcome}");
}

fn an_abort_that_hangs_or_returns_still_ends_the_job(lane: &Lane) {
    let spy = Spy::build();
    for does in ["hang", "fail"] {
        let job = job_where(&spy, lane, "MPI_Abort", does).env("TEST_PROGRAM", "spy::endings::fail_beside_a_sleeper");
        assert_fails_soon(job.env("DASH_GRACE", "300ms").spawn()).assert_stderr(CAUSE);
    }
}

fn fail_beside_a_sleeper() -> Result<()> {
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGALRM, libc::SIG_IGN) };
    Builder::new().run(|ctx| {
        announce_start(ctx)?;
        if ctx.team().unit() == 0 {
            pause(60_000);
        }
        Err(Error::other(CAUSE))
    })
}

fn run_on_returns_though_mpi_does_not_close(lane: &Lane) {
    let spy = Spy::build();
    let job = job_where(&spy, lane, "MPI_Comm_free", "hang").env("TEST_PROGRAM", "spy::endings::run_on_then_go_on");
    assert_ends_well(job, 2).assert_stderr(GAVE_UP);
}

#[cfg(feature = "mpi")]
fn run_on_then_go_on() -> Result<()> {
    use dash::mpi::{self, traits::Communicator};
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).expect("the first start of MPI");
    Builder::new().run_on(&universe.world(), announce_start)?;
    print!("<unit {} went on>", universe.world().rank());
    Ok(())
}
