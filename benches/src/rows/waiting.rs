//! What waiting costs: beside many pending calls, in a lock's queue, and for a late peer.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use dash::{Context, GlobalMutex, Result};
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;
use rustix::time::{ClockId, clock_gettime};

use super::one_sided::{self, Callers};
use crate::job::Job;
use crate::timing::{Timer, spin_for};

const PARKED: usize = 10_000;
const LATE: Duration = Duration::from_millis(10);

/// A far get, while `unit` has begun all-reduces that the other joins only at the end.
pub fn get_beside_pending_calls(ctx: &Context, timer: Timer<'_>, unit: usize) -> Result<()> {
    let contexts = (0..PARKED)
        .map(|call| ctx.team().context(("parked", call)))
        .collect::<Result<Vec<_>>>()?;
    let begin = || {
        Vec::from_iter(
            contexts
                .iter()
                .zip(0..)
                .map(|(ctx, i)| ctx.all_reduce_async(i, |a, b| a + b)),
        )
    };
    let early = (ctx.team().unit() == unit).then(begin);
    one_sided::get(ctx, timer, Callers::First)?;
    let mut calls = early.unwrap_or_else(begin).into_iter().zip(0u64..);
    calls.try_for_each(|(call, i)| call.wait().map(|sum| assert_eq!(sum, 2 * i)))
}

/// The contenders are all threads of unit 1, on the other host from the lock: near ones would lower
/// the mean.
pub fn mutex(ctx: &Context, timer: Timer<'_>, contenders: u64) -> Result<()> {
    let mutex = GlobalMutex::new(ctx.team(), "mutex")?;
    timer(&mut |count| {
        let time = if ctx.team().unit() == 1 {
            contend(&mutex, contenders, count)?
        } else {
            Duration::ZERO
        };
        ctx.barrier().map(|()| time)
    })
}

/// The time of `count` locks, from the first thread's start to the last one's end.
fn contend(mutex: &GlobalMutex, contenders: u64, count: u64) -> Result<Duration> {
    let (gate, holders, each) = (
        Barrier::new(contenders as usize),
        AtomicU64::new(0),
        count.div_ceil(contenders),
    );
    let contender = || -> Result<[Instant; 2]> {
        gate.wait();
        let start = Instant::now();
        for _ in 0..each {
            mutex.lock(|| {
                assert_eq!(holders.fetch_add(1, Relaxed), 0);
                assert_eq!(holders.fetch_sub(1, Relaxed), 1);
                Result::Ok(())
            })?;
        }
        Ok([start, Instant::now()])
    };
    let spans = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..contenders).map(|_| scope.spawn(contender)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a panic ends the process"))
            .collect::<Result<Vec<_>>>()
    })?;
    let (first, last) = (
        spans.as_flattened().iter().min(),
        spans.as_flattened().iter().max(),
    );
    let time = *last.expect("a contender") - *first.expect("a contender");
    Ok(time.mul_f64(count as f64 / (each * contenders) as f64))
}

pub fn late_barrier(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    timer(&mut |count| {
        let mine = wake_ups(count, ctx.team().unit(), || ctx.barrier())?;
        ctx.all_reduce(mine, |a, b| a + b).map(nanoseconds)
    })
}

pub fn late_barrier_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    timer(&mut |count| {
        let mine = wake_ups(count, job.rank(), || {
            job.world.barrier();
            Ok(())
        })?;
        Ok(nanoseconds(job.all_reduce(mine, SystemOperation::sum())))
    })
}

/// Summed over the two ranks, the nanoseconds from each of rank 1's late entries to rank 0's exit.
fn wake_ups(count: u64, rank: usize, barrier: impl Fn() -> Result<()>) -> Result<i64> {
    // One clock for all processes of a host.
    let now = || {
        Duration::try_from(clock_gettime(ClockId::Monotonic))
            .expect("a positive time")
            .as_nanos() as i64
    };
    let once = |_| {
        if rank == 0 {
            return barrier().map(|()| now());
        }
        spin_for(LATE);
        let entry = now();
        barrier().map(|()| -entry)
    };
    (0..count).map(once).sum()
}

fn nanoseconds(waited: i64) -> Duration {
    Duration::from_nanos(
        waited
            .try_into()
            .expect("no rank leaves a barrier before the other has entered"),
    )
}

/// Runs `work` while another thread, which never waits, shares this one's core.
pub fn beside_a_busy_thread(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                std::hint::spin_loop()
            }
        });
        let outcome = work();
        is_over.store(true, Relaxed);
        outcome
    })
}
