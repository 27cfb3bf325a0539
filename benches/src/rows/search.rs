//! Searches of an array whose element `i` is `i`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use dash::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;

use super::data::{array, block};
use crate::job::Job;
use crate::raw::ThreadCommunicator;
use crate::timing::{Timer, repeat};

const THREADS: usize = 4;
const NOT_FOUND: u64 = i64::MAX as u64;

pub fn find_if(ctx: &Context, timer: Timer<'_>, len: usize, at: usize) -> Result<()> {
    let values = array(ctx, "values", len, |i| i as f64)?;
    timer(&mut |count| repeat(count, || search(ctx, &values, at)))
}

pub fn find_if_by_hand(job: &Job, timer: Timer<'_>, len: usize, at: usize) -> Result<()> {
    let (values, first) = (block(job, len, |i| i as f64), job.block(len).start);
    timer(&mut |count| {
        repeat(count, || {
            assert_eq!(job.all_reduce(position(&values, first, at), SystemOperation::min()), at as u64);
            Ok(())
        })
    })
}

pub fn threads(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    let values = array(ctx, "values", len, |i| i as f64)?;
    let mut contexts = (0..THREADS).map(|t| ctx.team().context(("searcher", t))).collect::<Result<Vec<_>>>()?;
    timer(&mut |count| on_threads(&mut contexts, count, |ctx| search(ctx, &values, len - 1)))
}

pub fn threads_by_hand(job: &Job, timer: Timer<'_>, len: usize) -> Result<()> {
    let (values, first) = (block(job, len, |i| i as f64), job.block(len).start);
    let mut communicators: Vec<_> = (0..THREADS).map(|_| ThreadCommunicator::duplicate(&job.world)).collect();
    timer(&mut |count| {
        on_threads(&mut communicators, count, |communicator| {
            assert_eq!(min_with_yield(communicator.get(), position(&values, first, len - 1)), len as u64 - 1);
            Ok(())
        })
    })
}

fn search(ctx: &Context, values: &dash::Array<f64>, at: usize) -> Result<()> {
    let wanted = black_box(at as f64);
    assert_eq!(dash::find_if(ctx, values, |&x| x == wanted)?, Some(at));
    Ok(())
}

fn position(values: &[f64], first: usize, at: usize) -> u64 {
    let wanted = black_box(at as f64);
    values.iter().position(|&x| x == wanted).map_or(NOT_FOUND, |offset| (first + offset) as u64)
}

/// A blocking call would spin while the thread that it waits for has no core.
fn min_with_yield(communicator: &SimpleCommunicator, value: u64) -> u64 {
    let mut least = 0;
    mpi::request::scope(|scope| {
        let mut request = communicator.immediate_all_reduce_into(scope, &value, &mut least, SystemOperation::min());
        while let Err(pending) = request.test() {
            request = pending;
            std::thread::yield_now();
        }
    });
    least
}

/// The time until one thread for each state has run `operation` `count` times.
fn on_threads<S: Send>(states: &mut [S], count: u64, operation: impl Fn(&S) -> Result<()> + Sync) -> Result<Duration> {
    let (start, operation) = (Instant::now(), &operation);
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            states.iter_mut().map(|state| scope.spawn(move || repeat(count, || operation(state)))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a panic ends the process").map(drop))
    })?;
    Ok(start.elapsed())
}
