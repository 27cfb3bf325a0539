//! Searches of an array whose element `i` is `i`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use dash::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::request::{Request, Scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use super::data::{array, block};
use crate::job::Job;
use crate::raw::ThreadCommunicator;
use crate::timing::{Timer, fastest, repeat, time_fastest};
use crate::vector;

const THREADS: usize = 4;
const NOT_FOUND: u64 = i64::MAX as u64;

pub fn find_if(ctx: &Context, timer: Timer<'_>, len: usize, at: usize) -> Result<()> {
    let values = array(ctx, "values", len, |i| i as f64)?;
    timer(&mut |count| repeat(count, || search(ctx, &values, at)))
}

pub fn as_items(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    let values = array(ctx, "values", len, |i| i as f64)?;
    timer(&mut |count| {
        let start = Instant::now();
        dash::par_map(ctx, 0..count, |ctx, _| search(ctx, &values, len - 1))?
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(start.elapsed())
    })
}

/// On a thread that is not the one of `run`, where only a tag spares a search its witnesses.
pub fn on_a_worker(ctx: &Context, timer: Timer<'_>, len: usize, tag: Option<&str>) -> Result<()> {
    let values = array(ctx, "values", len, |i| i as f64)?;
    let mut worker = ctx.team().context("worker")?;
    let work = |ctx: &Context, count| {
        let tagged = tag.map(|tag| ctx.tagged(tag));
        let ctx = tagged.as_deref().unwrap_or(ctx);
        repeat(count, || search(ctx, &values, len - 1))
    };
    timer(&mut |count| {
        let worker = &mut worker;
        std::thread::scope(|scope| {
            scope
                .spawn(move || work(worker, count))
                .join()
                .expect("a panic ends the process")
        })
    })
}

pub fn find_if_by_hand(job: &Job, timer: Timer<'_>, len: usize, at: usize) -> Result<()> {
    let (values, first) = (block(job, len, |i| i as f64), job.block(len).start);
    let (values, ways) = (
        &*values,
        [
            vector::position::<1>,
            vector::position::<2>,
            vector::position::<4>,
        ],
    );
    time_fastest(job, timer, &ways, |position| {
        let mine = index(first, position(values, black_box(at as f64)));
        assert_eq!(job.all_reduce(mine, SystemOperation::min()), at as u64);
    })
}

/// Each of the two ranks sends the other its result, which is both the signal to stop and the
/// reduction. Rank 1 looks for it between stretches.
pub fn find_if_with_stop_signal(job: &Job, timer: Timer<'_>, len: usize, at: usize) -> Result<()> {
    let (values, first) = (block(job, len, |i| i as f64), job.block(len).start);
    let (values, other) = (&*values, job.world.process_at_rank(1 - job.rank() as i32));
    time_fastest(job, timer, &[256, 1024, 4096], |stretch| {
        let (wanted, mut mine, theirs) = (black_box(at as f64), NOT_FOUND, &mut 0);
        let mut stretches = values.chunks(stretch).zip((first..).step_by(stretch));
        let mut search_on = || {
            let Some((values, first)) = stretches.next() else {
                return Some(NOT_FOUND);
            };
            vector::position::<1>(values, wanted).map(|offset| (first + offset) as u64)
        };
        let is_sent = mpi::request::scope(|scope| {
            let mut signal = other.immediate_receive_into(scope, &mut *theirs);
            loop {
                if let Some(result) = search_on() {
                    mine = result;
                    other.send(&mine);
                    signal.wait_without_status();
                    return true;
                }
                let Err(pending) = signal.test() else {
                    return false;
                };
                signal = pending;
            }
        });
        if !is_sent {
            if *theirs > first as u64 {
                mine = std::iter::repeat_with(search_on)
                    .flatten()
                    .next()
                    .unwrap_or(NOT_FOUND);
            }
            other.send(&mine);
        }
        assert_eq!(mine.min(*theirs), at as u64);
    })
}

pub fn threads(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    let values = array(ctx, "values", len, |i| i as f64)?;
    let mut contexts = (0..THREADS)
        .map(|t| ctx.team().context(("searcher", t)))
        .collect::<Result<Vec<_>>>()?;
    timer(&mut |count| on_threads(&mut contexts, count, |ctx| search(ctx, &values, len - 1)))
}

pub fn threads_by_hand(job: &Job, timer: Timer<'_>, len: usize) -> Result<()> {
    let (values, first) = (block(job, len, |i| i as f64), job.block(len).start);
    let mut communicators: Vec<_> = (0..THREADS)
        .map(|_| ThreadCommunicator::duplicate(&job.world))
        .collect();
    let values = &*values;
    let mut work = |min: fn(&SimpleCommunicator, u64) -> u64, count| {
        on_threads(&mut communicators, count, |communicator| {
            let mine = index(
                first,
                vector::position::<1>(values, black_box((len - 1) as f64)),
            );
            assert_eq!(min(communicator.get(), mine), len as u64 - 1);
            Ok(())
        })
    };
    let min = fastest(job, &[min_by_messages, min_by_all_reduce], &mut work)?;
    timer(&mut |count| work(min, count))
}

fn search(ctx: &Context, values: &dash::Array<f64>, at: usize) -> Result<()> {
    let wanted = black_box(at as f64);
    assert_eq!(dash::find_if(ctx, values, |&x| x == wanted)?, Some(at));
    Ok(())
}

fn index(first: usize, offset: Option<usize>) -> u64 {
    offset.map_or(NOT_FOUND, |offset| (first + offset) as u64)
}

fn min_by_all_reduce(communicator: &SimpleCommunicator, value: u64) -> u64 {
    let mut least = 0;
    mpi::request::scope(|scope| {
        wait_with_yield(communicator.immediate_all_reduce_into(
            scope,
            &value,
            &mut least,
            SystemOperation::min(),
        ));
    });
    least
}

/// Recursive doubling, for a power of two of ranks.
fn min_by_messages(communicator: &SimpleCommunicator, value: u64) -> u64 {
    let me = communicator.rank();
    (0..communicator.size().ilog2()).fold(value, |mine, round| {
        let (partner, mut theirs) = (communicator.process_at_rank(me ^ 1 << round), 0);
        mpi::request::scope(|scope| {
            let receive = partner.immediate_receive_into(scope, &mut theirs);
            wait_with_yield(partner.immediate_send(scope, &mine));
            wait_with_yield(receive);
        });
        mine.min(theirs)
    })
}

/// A blocking call would spin while the thread that it waits for has no core.
fn wait_with_yield<'a, S: Scope<'a>>(mut request: Request<'a, u64, S>) {
    while let Err(pending) = request.test() {
        request = pending;
        std::thread::yield_now();
    }
}

/// The time until one thread for each state has run `operation` `count` times.
fn on_threads<S: Send>(
    states: &mut [S],
    count: u64,
    operation: impl Fn(&S) -> Result<()> + Sync,
) -> Result<Duration> {
    let (start, operation) = (Instant::now(), &operation);
    std::thread::scope(|scope| {
        let threads: Vec<_> = states
            .iter_mut()
            .map(|state| scope.spawn(move || repeat(count, || operation(state))))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a panic ends the process").map(drop))
    })?;
    Ok(start.elapsed())
}
