//! Timing that keeps the ranks in step: all run the same count, and the slowest one's time counts.

use std::time::{Duration, Instant};

use dash::Result;
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;

use crate::job::Job;

/// Runs an operation the given number of times, and returns the time of the part that counts.
pub type Work<'a> = &'a mut dyn FnMut(u64) -> Result<Duration>;

/// What a benchmark hands its work to, once its data is ready. The benchmark checks its results afterwards.
pub type Timer<'a> = &'a mut dyn FnMut(Work<'_>) -> Result<()>;

/// Long enough to hide the clock and the ranks' skew at the start.
const BATCH: Duration = Duration::from_millis(20);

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
    Ok(Duration::from_nanos(job.all_reduce(nanos, SystemOperation::max())))
}

/// Warmed-up work, with the count that fills a batch.
pub(crate) struct Batch<'a> {
    job: &'a Job,
    work: Work<'a>,
    count: u64,
}

impl<'a> Batch<'a> {
    pub fn calibrate(job: &'a Job, work: Work<'a>) -> Result<Self> {
        let mut count = 1;
        if in_step(job, work, count)? > 25 * BATCH {
            return Ok(Batch { job, work, count });
        }
        // Twice, so that one disturbed batch does not end the search.
        while in_step(job, work, count)? < BATCH || in_step(job, work, count)? < BATCH {
            count *= 2;
        }
        Ok(Batch { job, work, count })
    }

    /// The seconds of one operation, from one more batch.
    pub fn seconds(&mut self) -> Result<f64> {
        Ok(in_step(self.job, self.work, self.count)?.as_secs_f64() / self.count as f64)
    }
}

/// The seconds of one operation: the median of a few batches.
pub(crate) fn typical_seconds(job: &Job, work: Work<'_>) -> Result<f64> {
    let mut batch = Batch::calibrate(job, work)?;
    Ok(median((0..5).map(|_| batch.seconds()).collect::<Result<_>>()?))
}

/// Calls `round` until the medians are steady enough or time is up; the ranks stop together.
pub(crate) fn rounds<T>(job: &Job, mut round: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    const FEWEST: usize = 5;
    const MOST: usize = 31;
    const BUDGET: Duration = Duration::from_secs(3);

    let start = Instant::now();
    let time_is_up = || job.all_reduce(u32::from(start.elapsed() > BUDGET), SystemOperation::max()) == 1;
    let mut results = Vec::new();
    while results.len() < FEWEST || (results.len() < MOST && !time_is_up()) {
        results.push(round()?);
    }
    Ok(results)
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
