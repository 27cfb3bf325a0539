//! Stalls are reported, slow units are not errors, and silent ones end the job when a timeout is
//! set.

use std::time::{Duration, Instant};

use dash::{Array, Context, Result};
use dash_system_tests::{Lane, Running, Signal};
use rayon::prelude::*;

use crate::engine::failures::{announce_start, assert_fails_soon};
use crate::harness::Case;
use crate::support::{argument, pause};

pub const CASES: &[Case] = &[
    job!(deadlocks_without_proof_are_reported),
    program!(deadlock),
    job!(a_slow_unit_is_awaited_asleep),
    program!(wait_for_a_slow_unit),
    job!(a_killed_rank_ends_the_job),
    job!(a_stopped_rank_is_named),
    job!(a_cut_link_ends_the_job, on = [TwoHosts]),
    program!(work_for_ever),
    job!(a_suspended_job_goes_on),
    program!(wait_across_a_stop),
];

type Deadlock = fn(&Context) -> Result<()>;

/// Each with what its report must mention.
const DEADLOCKS: [(Deadlock, &[&str]); 3] = [
    (
        mistype_an_id,
        &[
            "\"pressure\"",
            "\"presure\"",
            "missing from this call: unit",
            "has unmatched arrivals",
        ],
    ),
    (
        take_opposite_orders,
        &[
            "\"first\"",
            "\"second\"",
            "missing from this call: unit",
            "has unmatched arrivals",
        ],
    ),
    (
        block_every_rayon_worker,
        &["(\"task\", 0)", "(\"task\", 1)"],
    ),
];

fn mistype_an_id(ctx: &Context) -> Result<()> {
    Array::<u8>::new(ctx.team(), ["pressure", "presure"][ctx.team().unit()], 9).map(drop)
}

fn take_opposite_orders(ctx: &Context) -> Result<()> {
    let mut contexts = [ctx.team().context("first")?, ctx.team().context("second")?];
    contexts.rotate_left(ctx.team().unit());
    contexts[0].barrier()?;
    contexts[1].barrier()
}

fn block_every_rayon_worker(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .expect("a pool");
    let task = |t: usize| Array::<u8>::new(team, ("task", t ^ team.unit()), 9).map(drop);
    pool.install(|| (0..2).into_par_iter().try_for_each(task))
}

fn deadlocks_without_proof_are_reported(lane: &Lane) {
    let job = lane
        .program("engine::stalls::deadlock")
        .ranks(2)
        .env("DASH_STALL_REPORT", "300ms")
        .env("DASH_TIMEOUT", "1500ms");
    let jobs = ["0", "1", "2"].map(|index| job.clone().arg(index).spawn());
    for (job, (_, mentions)) in jobs.into_iter().zip(DEADLOCKS) {
        let outcome = assert_fails_soon(job);
        for text in
            mentions
                .iter()
                .chain(&["unit 0", "unit 1", concat!(file!(), ":"), "DASH_TIMEOUT"])
        {
            outcome.assert_stderr(text);
        }
    }
}

/// A thread that sleeps might yet do anything, so only the timeout can end the job.
fn deadlock() -> Result<()> {
    std::thread::spawn(|| pause(60_000));
    dash::run(|ctx| announce_start(ctx).and_then(|()| DEADLOCKS[argument(0)].0(ctx)))
}

fn a_slow_unit_is_awaited_asleep(lane: &Lane) {
    let job = lane
        .program("engine::stalls::wait_for_a_slow_unit")
        .ranks(3)
        .env("DASH_STALL_REPORT", "300ms");
    job.run()
        .assert_success()
        .assert_stderr("barrier")
        .assert_stderr("unit 2");
}

/// The processor time of all this process's threads.
pub fn processor_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace();
    let ticks: u64 = fields
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<u64>().expect("a number"))
        .sum();
    Ok(Duration::from_millis(10 * ticks))
}

fn wait_for_a_slow_unit() -> Result<()> {
    dash::run(|ctx| {
        ctx.barrier()?;
        let before = processor_time()?;
        if ctx.team().unit() == 2 {
            pause(1000);
        }
        ctx.barrier()?;
        let burnt = processor_time()? - before;
        assert!(
            burnt < Duration::from_millis(250),
            "waiting for a second took {burnt:?} of processor time"
        );
        Ok(())
    })
}

/// Disturbs a busy job, which must then end with no wrong result and leave nothing behind.
#[track_caller]
fn disturb(
    lane: &Lane,
    disturbance: impl FnOnce(&Lane, &mut Running),
) -> dash_system_tests::Outcome {
    let isolated = lane.isolated();
    let lane = isolated.as_ref().unwrap_or(lane);
    let job = lane
        .program("engine::stalls::work_for_ever")
        .ranks(3)
        .env("DASH_TIMEOUT", "1s")
        .env("DASH_GRACE", "500ms");
    let mut job = job.spawn();
    job.wait_for("all units have started");
    pause(50);
    disturbance(lane, &mut job);
    let outcome = assert_fails_soon(job);
    assert!(!outcome.stderr.contains("wrong result"), "{outcome}");
    let mut files = lane
        .hosts()
        .map(|hosts| hosts.shared_memory_files())
        .unwrap_or_default();
    // MPICH 5 removes its own files only in MPI_Finalize.
    files.retain(|file| !file.starts_with("mpich_shm_"));
    assert!(
        files.is_empty(),
        "{files:?} are left in /dev/shm\n{outcome}"
    );
    outcome
}

fn a_killed_rank_ends_the_job(lane: &Lane) {
    disturb(lane, |_, job| assert!(job.signal(2, Signal::Kill)));
}

fn a_stopped_rank_is_named(lane: &Lane) {
    disturb(lane, |_, job| assert!(job.signal(2, Signal::Stop)))
        .assert_stderr("DASH_TIMEOUT")
        .assert_stderr("cut off): unit 2");
}

fn a_cut_link_ends_the_job(lane: &Lane) {
    let outcome = disturb(lane, |lane, job| {
        let (hosts, started) = (lane.hosts().expect("two hosts"), Instant::now());
        hosts.cut_link();
        while (0..3).any(|rank| job.pid_of(rank).is_some()) {
            assert!(
                started.elapsed() < Duration::from_secs(10),
                "a rank lives on\n{}",
                job.outcome()
            );
            pause(50);
        }
        // The ranks have ended themselves, but mpirun waits for its daemon on the other host until
        // TCP gives up.
        hosts.expire_connections();
        if lane.is_under_slurm() {
            // srun gives the other host 32 s, whatever TCP says.
            job.wait_until(|_| false);
        }
    });
    outcome
        .assert_stderr("DASH_TIMEOUT")
        .assert_stderr("unit 2");
}

fn work_for_ever() -> Result<()> {
    dash::run(|ctx| {
        let mut a = Array::<u64>::new(ctx.team(), "a", 30_000)?;
        announce_start(ctx)?;
        for round in 1.. {
            dash::fill(ctx, &mut a, round)?;
            a.share(ctx, |h| h.fetch_add(29_999, 1))?;
            let all = a.read(ctx, |h| h.get_range(..))?;
            assert!(
                all[..29_999].iter().all(|&x| x == round) && all[29_999] == round + 3,
                "wrong result"
            );
            assert_eq!(dash::sum(ctx, &a)?, 30_000 * round + 3, "wrong result");
        }
        Ok(())
    })
}

fn a_suspended_job_goes_on(lane: &Lane) {
    let mut job = lane
        .program("engine::stalls::wait_across_a_stop")
        .ranks(3)
        .env("DASH_TIMEOUT", "3s")
        .spawn();
    job.wait_for("all units have started");
    pause(200);
    assert!((0..3).all(|rank| job.signal(rank, Signal::Stop)));
    pause(5000);
    assert!((0..3).all(|rank| job.signal(rank, Signal::Continue)));
    job.finish().assert_success();
}

/// Units 0 and 1 wait from before the stop until well after it.
fn wait_across_a_stop() -> Result<()> {
    dash::run(|ctx| {
        announce_start(ctx)?;
        if ctx.team().unit() == 2 {
            (0..15).for_each(|_| pause(100));
        }
        ctx.barrier()
    })
}
