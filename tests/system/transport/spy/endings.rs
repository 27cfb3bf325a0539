//! After a good run MPI closes in its own time, and a crash there fails the job. A failed job ends
//! soon, with its cause and with the rest of `main` done, whatever MPI does.
//!
//! `TEST_REPEATS=200` runs the plain good job and the plain failed job that often.

use std::time::{Duration, Instant};

use dash::{Builder, Context, Error, Result};
use dash_system_tests::{Job, Lane, Mpi, Outcome};

use super::Spy;
use crate::engine::failures::{announce_start, assert_fails_soon};
use crate::harness::Case;
use crate::runtime::settings::{exercise, has_windows};
use crate::support::{on_threads, pause};

pub const CASES: &[Case] = &[
    job!(repeated_good_jobs_end, on = [TwoHosts]),
    job!(repeated_failed_jobs_end, on = [TwoHosts]),
    job!(a_tools_hook_takes_its_time_on_the_first_thread),
    job!(a_tool_that_wraps_finalize_takes_its_time, on = [OneHost]),
    job!(a_finalize_that_crashes_or_fails_fails_the_job),
    job!(a_network_that_cannot_close_fails_the_job, on = [TwoHosts]),
    job!(the_known_hang_changes_nothing, when = is_known_to_hang),
    job!(a_failed_job_ends_though_finalize_hangs),
    job!(
        a_failed_job_ends_though_other_closing_calls_hang_or_fail,
        on = [TwoHosts]
    ),
    job!(the_rest_of_main_takes_its_time, on = [OneHost]),
    job!(a_failed_job_does_not_wait_for_a_slow_main, on = [TwoHosts]),
    job!(a_failure_after_run_keeps_its_status, on = [OneHost]),
    job!(
        an_abort_that_hangs_or_returns_still_ends_the_job,
        on = [OneHost]
    ),
    job!(
        a_failed_run_on_returns_though_mpi_does_not_close,
        on = [OneHost],
        when = |_| cfg!(feature = "mpi")
    ),
    program!(work_then_go_on),
    program!(fail_beside_a_sleeper),
    #[cfg(feature = "mpi")]
    program!(fail_in_run_on_then_go_on),
];

const PROGRAM: &str = "transport::spy::endings::work_then_go_on";
const CAUSE: &str = "the worker has had enough";
const GAVE_UP: &str = "exiting without it";

/// `FAILURE` is `panic` or `error`, for a worker of the last unit. After `run`, unit 0 takes `SLOW`
/// milliseconds more. Then all exit with `STATUS`, if that is set.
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
        if dash::is_threaded() {
            on_threads(2, |t| team.with_context(t, worker)).map(drop)
        } else {
            worker(ctx)
        }
    };
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| dash::run(work)));
    let number = |name| std::env::var(name).ok()?.parse::<u16>().ok();
    pause(number("SLOW").filter(|_| me == 0).unwrap_or(0).into());
    // Without a newline this stays in the buffer until the process exits.
    print!("<unit {me} went on>");
    number("STATUS").inspect(|&status| std::process::exit(status.into()));
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[track_caller]
fn assert_all_went_on(outcome: &Outcome, units: usize) {
    // Open MPI 5 holds an unfinished line back, and may then print it on the other stream.
    let output = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(
        (0..units).all(|unit| output.contains(&format!("<unit {unit} went on>"))),
        "{outcome}"
    );
}

#[track_caller]
fn assert_ends_well(job: Job<'_>, units: usize) -> Outcome {
    let mut job = job.ranks(units).spawn();
    job.wait_for("all units have started");
    let (started, outcome) = (Instant::now(), job.finish());
    assert!(
        started.elapsed() < Duration::from_secs(10) && outcome.left_running == 0,
        "{outcome}"
    );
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
    let times = std::env::var("TEST_REPEATS")
        .map_or(1, |text| text.parse().expect("TEST_REPEATS is a number"));
    let rescued = (0..times)
        .filter(|_| run().stderr.contains(GAVE_UP))
        .count();
    if times > 1 {
        eprintln!(
            "{times} {what} jobs ended rightly; in {rescued} of them MPI did not close in time"
        );
    }
}

fn repeated_good_jobs_end(lane: &Lane) {
    repeat("good", || assert_ends_well(lane.program(PROGRAM), 4));
}

fn repeated_failed_jobs_end(lane: &Lane) {
    repeat("failed", || {
        assert_ends_with_its_cause(lane.program(PROGRAM), 4, "panic")
    });
}

/// `DASH_GRACE` is shorter than the spy's pauses, so a limit that should not apply would cut them
/// short.
fn job_where<'a>(spy: &Spy, lane: &'a Lane, call: &str, does: &str) -> Job<'a> {
    spy.watch(lane, PROGRAM)
        .env("SPY_CALL", call)
        .env("SPY_DOES", does)
        .env("DASH_GRACE", "1")
}

/// Runs the jobs side by side.
fn outcomes<const N: usize>(jobs: [Job<'_>; N]) -> [Outcome; N] {
    jobs.map(|job| job.spawn()).map(|job| job.finish())
}

fn a_tools_hook_takes_its_time_on_the_first_thread(lane: &Lane) {
    let spy = Spy::build();
    let job = job_where(&spy, lane, "hook", "dawdle").env("SPY_RANK", "1");
    for outcome in
        outcomes(["multiple", "single"].map(|level| job.clone().env("DASH_THREAD_LEVEL", level)))
    {
        assert_all_went_on(outcome.assert_success(), 2);
        outcome.assert_stdout("the hook of rank 0 ended on the first thread");
        outcome.assert_stdout("the hook of rank 1 ended on the first thread");
    }
}

fn a_tool_that_wraps_finalize_takes_its_time(lane: &Lane) {
    let spy = Spy::build();
    let job = |does| job_where(&spy, lane, "MPI_Finalize", does).env("SPY_RANK", "1");
    let [before, after] = outcomes(["dawdle", "linger"].map(job));
    assert!(
        !before.assert_success().stderr.contains(GAVE_UP),
        "{before}"
    );
    after.assert_success().assert_stdout("rank 1 has lingered");
}

fn a_finalize_that_crashes_or_fails_fails_the_job(lane: &Lane) {
    let spy = Spy::build();
    let job = |(call, does)| job_where(&spy, lane, call, does).env("SPY_RANK", "1");
    let [crashed, failed] = outcomes([("hook", "crash"), ("MPI_Finalize", "fail")].map(job));
    crashed
        .assert_failure()
        .assert_stdout("all units have started");
    failed
        .assert_failure()
        .assert_stderr("MPI_Finalize returned the error code");
}

fn a_network_that_cannot_close_fails_the_job(lane: &Lane) {
    let spy = Spy::build();
    let job = job_where(&spy, lane, "MPI_Iallreduce", "fail").env("SPY_RANK", "1");
    assert_fails_soon(job.spawn())
        .assert_stderr("could not close on unit 1: MPI_Iallreduce failed");
}

fn is_known_to_hang(lane: &Lane) -> bool {
    lane.mpi().is_some_and(Mpi::is_known_to_hang)
}

/// As in the real hang, one rank stays in UCX while the others wait for it at the launcher's
/// barrier.
fn the_known_hang_changes_nothing(lane: &Lane) {
    let spy = Spy::build();
    let job = job_where(&spy, lane, "ucp_worker_destroy", "hang").env("SPY_RANK", "1");
    let outcome = assert_ends_well(job.clone().env("SLOW", "2000"), 3);
    outcome
        .assert_stderr(GAVE_UP)
        .assert_stdout("the exit handler of rank 1 ran");
    let outcome = job.env("STATUS", "7").run();
    assert_eq!(
        outcome
            .assert_stderr(GAVE_UP)
            .status
            .and_then(|status| status.code()),
        Some(7),
        "{outcome}"
    );
}

fn a_failed_job_ends_though_finalize_hangs(lane: &Lane) {
    let spy = Spy::build();
    let job = job_where(&spy, lane, "MPI_Finalize", "hang");
    assert_ends_with_its_cause(job.clone(), 2, "error").assert_stderr(GAVE_UP);
    let job = job.env("SPY_RANK", "1").env("DASH_THREAD_LEVEL", "single");
    let outcome = assert_ends_with_its_cause(job, 2, "panic");
    // Under srun the other rank may close MPI alone and exit, and srun then ends the stuck one.
    if !(lane.is_under_slurm() && outcome.stderr.contains("task 1: Terminated")) {
        outcome.assert_stderr(GAVE_UP);
    }
}

fn a_failed_job_ends_though_other_closing_calls_hang_or_fail(lane: &Lane) {
    let spy = Spy::build();
    let (call, rma) = if has_windows(lane) {
        ("MPI_Win_free", "on")
    } else {
        ("MPI_Comm_free", "off")
    };
    let stuck = job_where(&spy, lane, call, "hang")
        .env("DASH_RMA", rma)
        .env("FAILURE", "error");
    assert_fails_soon(stuck.spawn())
        .assert_stderr("MPI did not close")
        .assert_stderr(CAUSE);
    let job = job_where(&spy, lane, "MPI_Iallreduce", "fail")
        .env("SPY_RANK", "1")
        .env("DASH_GRACE", "2");
    assert_fails_soon(job.env("FAILURE", "error").spawn()).assert_stderr(CAUSE);
}

/// The first rank outlasts `DASH_GRACE` after a good run, and after a failure that the program has
/// dealt with.
fn the_rest_of_main_takes_its_time(lane: &Lane) {
    let good = lane
        .program(PROGRAM)
        .ranks(2)
        .env("DASH_GRACE", "1")
        .env("SLOW", "3000");
    let recovered = good.clone().env("FAILURE", "error").env("STATUS", "0");
    for outcome in outcomes([good, recovered]) {
        assert_all_went_on(outcome.assert_success(), 2);
    }
}

fn a_failed_job_does_not_wait_for_a_slow_main(lane: &Lane) {
    let job = lane
        .program(PROGRAM)
        .ranks(2)
        .env("DASH_GRACE", "1")
        .env("SLOW", "60000")
        .env("FAILURE", "error");
    assert_fails_soon(job.spawn())
        .assert_stderr(CAUSE)
        .assert_stderr("did not exit within DASH_GRACE");
}

fn a_failure_after_run_keeps_its_status(lane: &Lane) {
    let good = lane.program(PROGRAM).ranks(2).env("STATUS", "7");
    let failed = good.clone().env("FAILURE", "error");
    for outcome in outcomes([good, failed]) {
        // srun returns the highest status, which may be that of a rank that it has ended itself.
        if lane.is_under_slurm() && outcome.stderr.contains(": Terminated") {
            outcome.assert_stderr("Exited with exit code 7");
            continue;
        }
        assert_eq!(
            outcome.status.and_then(|status| status.code()),
            Some(7),
            "{outcome}"
        );
    }
}

fn an_abort_that_hangs_or_returns_still_ends_the_job(lane: &Lane) {
    let spy = Spy::build();
    for does in ["hang", "fail"] {
        let job = job_where(&spy, lane, "MPI_Abort", does).env(
            "TEST_PROGRAM",
            "transport::spy::endings::fail_beside_a_sleeper",
        );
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

fn a_failed_run_on_returns_though_mpi_does_not_close(lane: &Lane) {
    let spy = Spy::build();
    let job = job_where(&spy, lane, "MPI_Iallreduce", "fail").env("SPY_RANK", "1");
    let outcome = assert_ends_well(
        job.env(
            "TEST_PROGRAM",
            "transport::spy::endings::fail_in_run_on_then_go_on",
        ),
        2,
    );
    outcome.assert_stderr("could not close on unit 0: the other ranks did not close the network");
}

#[cfg(feature = "mpi")]
fn fail_in_run_on_then_go_on() -> Result<()> {
    use dash::mpi::{self, traits::Communicator};
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Multiple).expect("the first start of MPI");
    let fail = |ctx: &Context| announce_start(ctx).and(Err::<(), _>(Error::other(CAUSE)));
    assert!(Builder::new().run_on(&universe.world(), fail).is_err());
    print!("<unit {} went on>", universe.world().rank());
    Ok(())
}
