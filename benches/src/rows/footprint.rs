//! Memory, the cost of idling, and how time and memory grow with the size.

use std::time::{Duration, Instant};

use dash::{Context, Result};
use mpi::collective::SystemOperation;
use rustix::time::{ClockId, clock_gettime};

use super::data::{array, random};
use crate::figure::Figure;
use crate::job::Job;
use crate::memory::{MIB, peak};
use crate::timing::{Timer, in_step, median};

/// Beyond the caches already, so that ten times as much is a fair comparison. No power of two, so
/// that rounding up would show.
const SIZE: usize = 12_000_000;

/// A benchmark that takes its length.
pub type OfLength = fn(&Context, Timer<'_>, usize) -> Result<()>;

pub fn array_memory(job: &Job, times: usize) -> Result<Figure> {
    memory(job, times * SIZE, |ctx, len| array(ctx, "values", len, random))
}

pub fn sort_memory(job: &Job, times: usize) -> Result<Figure> {
    memory(job, times * SIZE, |ctx, len| {
        let mut keys = array(ctx, "keys", len, random)?;
        dash::sort(ctx, &mut keys)?;
        assert!(keys.local().is_sorted());
        Ok(keys)
    })
}

fn memory(job: &Job, len: usize, make: fn(&Context, usize) -> Result<dash::Array<u64>>) -> Result<Figure> {
    let (made, bytes) = job.dash(|ctx| Ok(peak(job, || make(ctx, len))))?;
    let data = (8 * made?.len()) as f64;
    assert!(bytes >= 0.99 * data, "the count of committed memory misses the array itself");
    Ok(Figure::new(bytes / MIB, data / MIB, "MiB"))
}

pub fn idle_memory(job: &Job) -> Result<Figure> {
    const LIMIT_MIB: f64 = 16.0;
    let (idled, bytes) = peak(job, || job.dash(|ctx| idle(ctx, Duration::from_millis(200))));
    idled.map(|_| Figure::new(bytes / MIB / job.size() as f64, LIMIT_MIB, "MiB"))
}

pub fn idle_cpu(job: &Job) -> Result<Figure> {
    const LIMIT_PERCENT: f64 = 2.0;
    let percent = job.dash(|ctx| idle(ctx, Duration::from_secs(2)))?;
    Ok(Figure::new(job.all_reduce(percent, SystemOperation::max()), LIMIT_PERCENT, "%"))
}

/// Leaves a runtime that has done some work alone; returns the percentage of a core that it took.
fn idle(ctx: &Context, time: Duration) -> Result<f64> {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("a positive time");
    assert_eq!(dash::sum(ctx, &array(ctx, "ones", 1024, |_| 1u64)?)?, 1024);
    let (start, before) = (Instant::now(), used());
    std::thread::sleep(time);
    Ok(100.0 * (used() - before).div_duration_f64(start.elapsed()))
}

/// The time at ten times the size, beside the time at the size itself.
pub fn growth(job: &Job, benchmark: OfLength, runs: usize) -> Result<Figure> {
    let seconds = |len| {
        let mut times = Vec::new();
        let timer: Timer<'_> =
            &mut |work| (0..runs).try_for_each(|_| in_step(job, work, 1).map(|time| times.push(time.as_secs_f64())));
        job.dash(|ctx| benchmark(ctx, timer, len))?;
        Result::Ok(median(times))
    };
    Ok(Figure::of_seconds(&[(seconds(10 * SIZE)?, seconds(SIZE)?)]))
}
