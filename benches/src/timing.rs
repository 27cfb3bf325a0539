//! Timing that keeps the ranks in step: all run the same count, and the slowest one's time counts.

use std::time::{Duration, Instant};

use dash::Result;
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;

use crate::job::Job;

/// Runs an operation the given number of times, and returns the time of the part that counts.
pub type Work<'a> = &'a mut dyn FnMut(u64) -> Result<Duration>;

/// What a benchmark hands its work to, once its data is ready. The benchmark checks its results
/// afterwards.
pub type Timer<'a> = &'a mut dyn FnMut(Work<'_>) -> Result<()>;

/// The time of `count` calls.
pub(crate) fn repeat(count: u64, mut operation: impl FnMut() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    for _ in 0..count {
        operation()?;
    }
    Ok(start.elapsed())
}

/// Starts `work` on all ranks together and returns the slowest one's time, on every rank.
pub fn in_step(job: &Job, work: Work<'_>, count: u64) -> Result<Duration> {
    job.world.barrier();
    let nanos = work(count)?.as_nanos() as u64;
    Ok(Duration::from_nanos(
        job.all_reduce(nanos, SystemOperation::max()),
    ))
}

/// Of several ways to do one job, the one that is fastest on this machine; all ranks choose alike.
pub(crate) fn fastest<W: Copy>(
    job: &Job,
    ways: &[W],
    mut work: impl FnMut(W, u64) -> Result<Duration>,
) -> Result<W> {
    const TRIALS: usize = 7;
    const TRIAL: Duration = Duration::from_millis(3);

    let mut time = |way, count| in_step(job, &mut |count| work(way, count), count);
    let mut count = 1;
    while time(ways[0], count)?.min(time(ways[0], count)?) < TRIAL {
        count *= 2;
    }
    let mut seconds = vec![Vec::new(); ways.len()];
    for _ in 0..TRIALS {
        for (&way, seconds) in ways.iter().zip(&mut seconds) {
            seconds.push(time(way, count)?.as_secs_f64());
        }
    }
    let best = seconds
        .into_iter()
        .map(median)
        .zip(ways)
        .min_by(|a, b| a.0.total_cmp(&b.0));
    Ok(*best.expect("at least one way").1)
}

/// Times the fastest of several ways to do one operation.
pub(crate) fn time_fastest<W: Copy>(
    job: &Job,
    timer: Timer<'_>,
    ways: &[W],
    mut operation: impl FnMut(W),
) -> Result<()> {
    let mut work = |way, count| {
        repeat(count, || {
            operation(way);
            Ok(())
        })
    };
    let way = fastest(job, ways, &mut work)?;
    timer(&mut |count| work(way, count))
}

/// Keeps the core busy, as a computation would.
pub(crate) fn spin_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
