//! Memory, the cost of idling, and how time and memory grow with the size.

use std::time::{Duration, Instant};

use dash::Distribution::{self, BlockCyclic, Blocked, Cyclic};
use dash::{Array, Context, Matrix, Result};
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

/// What an idle runtime, or an algorithm other than sort, may take on a unit.
const LIMIT_MIB: f64 = 16.0;

/// The layouts of an algorithm's input and output.
pub const LAYOUTS: [(&str, [Distribution; 2]); 4] = [
    ("blocked", [Blocked, Blocked]),
    ("blocked-cyclic", [Blocked, Cyclic]),
    ("cyclic-threes", [Cyclic, BlockCyclic(3)]),
    ("thousands-blocked", [BlockCyclic(1000), Blocked]),
];

/// A benchmark that takes its length.
pub type OfLength = fn(&Context, Timer<'_>, usize) -> Result<()>;

pub fn array_memory(job: &Job, times: usize) -> Result<Figure> {
    memory(job, times * SIZE, |ctx, len| {
        array(ctx, "values", len, random)
    })
}

pub fn sort_memory(job: &Job, times: usize) -> Result<Figure> {
    memory(job, times * SIZE, |ctx, len| {
        let mut keys = array(ctx, "keys", len, random)?;
        dash::sort(ctx, &mut keys)?;
        assert!(keys.local().is_sorted());
        Ok(keys)
    })
}

fn memory(
    job: &Job,
    len: usize,
    make: fn(&Context, usize) -> Result<Array<u64>>,
) -> Result<Figure> {
    let (made, bytes) = job.dash(|ctx| Ok(peak(job, || make(ctx, len))))?;
    let data = (8 * made?.len()) as f64;
    assert!(
        bytes >= 0.99 * data,
        "the count of committed memory misses the array itself"
    );
    Ok(Figure::new(bytes / MIB, data / MIB, "MiB"))
}

pub fn small_array_memory(job: &Job, len: usize) -> Result<Figure> {
    let (made, bytes) = job.dash(|ctx| Ok(peak(job, || array(ctx, "values", len, random))))?;
    Ok(Figure::new(
        bytes / MIB,
        1.05 * (8 * made?.len()) as f64 / MIB + 1.0,
        "MiB",
    ))
}

/// A unit has 46 MiB of each array, so a copy of its share would show.
pub fn algorithm_memory(job: &Job, layouts: [Distribution; 2]) -> Result<Figure> {
    let bytes = job.dash(|ctx| {
        let [a, b] = [0, 1]
            .map(|n| Array::<u64>::with_distribution(ctx.team(), ("array", n), SIZE, layouts[n]));
        let [wide, tall] =
            [(0, [3000, SIZE / 3000]), (1, [SIZE / 3000, 3000])].map(|(n, shape)| {
                Matrix::<u64>::with_distribution(ctx.team(), ("matrix", n), shape, [layouts[n]; 2])
            });
        let (mut a, mut b, mut wide, mut tall) = (a?, b?, wide?, tall?);
        dash::generate(ctx, &mut a, |i| i as u64)?;
        dash::fill(ctx, &mut b, 1)?;
        dash::generate(ctx, &mut wide, |[i, _]| i as u64)?;
        dash::fill(ctx, &mut tall, 1)?;

        let (outcome, bytes) = peak(job, || {
            run_algorithms(ctx, &a, &mut b)?;
            dash::transpose(ctx, &wide, &mut tall)
        });
        outcome?;
        assert!(
            tall.local_indices()
                .zip(tall.local())
                .all(|([_, i], &value)| value == i as u64)
        );
        Ok(bytes)
    })?;
    Ok(against_limit(job, bytes))
}

/// Half of the elements match.
pub fn copy_if_memory(job: &Job) -> Result<Figure> {
    let bytes = job.dash(|ctx| {
        let (a, mut b) = (
            array(ctx, "a", SIZE, |i| i as u64)?,
            array(ctx, "b", SIZE, |_| 1)?,
        );
        let (count, bytes) = peak(job, || dash::copy_if(ctx, &a, &mut b, |x| x % 2 == 0));
        assert_eq!(count?, SIZE / 2);
        Ok(bytes)
    })?;
    Ok(against_limit(job, bytes))
}

/// `a` counts from 0.
fn run_algorithms(ctx: &Context, a: &Array<u64>, b: &mut Array<u64>) -> Result<()> {
    let (last, total) = (SIZE as u64 - 1, (SIZE * (SIZE - 1) / 2) as u64);
    assert_eq!(dash::reduce(ctx, a, 0, |x, y| x + y)?, total);
    assert_eq!(dash::dot(ctx, a, b)?, total);
    assert_eq!(dash::find(ctx, a, last)?, Some(SIZE - 1));
    dash::inclusive_scan(ctx, a, b, |x, y| x + y)?;
    assert_eq!(dash::max_element(ctx, b)?, Some((SIZE - 1, total)));
    dash::transform2(ctx, a, a, b, |x, y| x + y)?;
    assert_eq!(dash::sum(ctx, b)?, 2 * total);
    dash::copy(ctx, a, b)?;
    assert!(dash::equal(ctx, a, b)?);
    Ok(())
}

pub fn team_memory(job: &Job) -> Result<Figure> {
    const TEAMS: usize = 1000;
    const LIMIT_KIB: f64 = 32.0;
    let bytes = job.dash(|ctx| {
        let (teams, bytes) = peak(job, || {
            (0..TEAMS)
                .map(|_| ctx.split(0, 0))
                .collect::<Result<Vec<_>>>()
        });
        assert!(teams?.iter().all(|team| team.size() == job.size()));
        Ok(bytes)
    })?;
    Ok(Figure::new(
        bytes / 1024.0 / (TEAMS * job.size()) as f64,
        LIMIT_KIB,
        "KiB",
    ))
}

pub fn idle_memory(job: &Job) -> Result<Figure> {
    let (idled, bytes) = peak(job, || {
        job.dash(|ctx| idle(ctx, Duration::from_millis(200)))
    });
    idled.map(|_| against_limit(job, bytes))
}

pub fn idle_cpu(job: &Job) -> Result<Figure> {
    const LIMIT_PERCENT: f64 = 2.0;
    let percent = job.dash(|ctx| idle(ctx, Duration::from_secs(2)))?;
    Ok(Figure::new(
        job.all_reduce(percent, SystemOperation::max()),
        LIMIT_PERCENT,
        "%",
    ))
}

/// Leaves a runtime that has done some work alone; returns the percentage of a core that it took.
fn idle(ctx: &Context, time: Duration) -> Result<f64> {
    let used =
        || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("a positive time");
    assert_eq!(dash::sum(ctx, &array(ctx, "ones", 1024, |_| 1u64)?)?, 1024);
    let (start, before) = (Instant::now(), used());
    std::thread::sleep(time);
    Ok(100.0 * (used() - before).div_duration_f64(start.elapsed()))
}

/// The time at ten times the size, beside the time at the size itself.
pub fn growth(job: &Job, benchmark: OfLength, runs: usize) -> Result<Figure> {
    let seconds = |len| {
        let mut times = Vec::new();
        let timer: Timer<'_> = &mut |work| {
            (0..runs)
                .try_for_each(|_| in_step(job, work, 1).map(|time| times.push(time.as_secs_f64())))
        };
        job.dash(|ctx| benchmark(ctx, timer, len))?;
        Result::Ok(median(times))
    };
    Ok(Figure::of_seconds(&[(seconds(10 * SIZE)?, seconds(SIZE)?)]))
}

/// Each message causes two, on random units, until 2^27 arrive at once.
pub fn cascade_memory(job: &Job) -> Result<Figure> {
    const DEPTH: u32 = 27;
    let bytes = job.dash(|ctx| {
        let mut random = fastrand::Rng::with_seed(job.rank() as u64);
        let units = job.size();
        let mut handled = 0u64;
        let handler = |&level: &u32, mail: &mut dash::Mailer<u32>| {
            handled += 1;
            let children = if level < DEPTH { 2 } else { 0 };
            (0..children).try_for_each(|_| mail.send(random.usize(..units), &(level + 1)))
        };
        let plant =
            |mail: &mut dash::Mailer<u32>| (job.rank()..1).try_for_each(|_| mail.send(0, &0));
        let (outcome, bytes) = peak(job, || dash::mailbox(ctx, handler, plant));
        outcome?;
        assert_eq!(ctx.all_reduce(handled, |a, b| a + b)?, (2 << DEPTH) - 1);
        Ok(bytes)
    })?;
    Ok(against_limit(job, bytes))
}

/// One unit's share of the job's `bytes`, beside the limit.
fn against_limit(job: &Job, bytes: f64) -> Figure {
    Figure::new(bytes / MIB / job.size() as f64, LIMIT_MIB, "MiB")
}
