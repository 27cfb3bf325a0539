//! Single elements and ranges of a neighbour, on this node or another.

use std::hint::black_box;
use std::time::{Duration, Instant};

use dash::{Array, Context, Distribution, Result};
use mpi::traits::{Communicator, Destination, Source};

use super::data::{LARGE, array, block};
use crate::job::Job;
use crate::pages::Pages;
use crate::timing::{Timer, repeat};

/// The neighbour's elements that `get` visits in turn, as in `peers/peer.h`.
const VISITED: usize = 1024;

/// 8 MiB of words.
pub const COPIED: usize = 1 << 20;

/// Which units ask their neighbour.
#[derive(Clone, Copy, PartialEq)]
pub enum Callers {
    Both,
    /// As in a ping-pong, where one side only answers.
    First,
}

impl Callers {
    fn count(self, ctx: &Context, count: u64) -> u64 {
        if self == Callers::Both || ctx.team().unit() == 0 {
            count
        } else {
            0
        }
    }
}

pub fn get(ctx: &Context, timer: Timer<'_>, callers: Callers) -> Result<()> {
    // No power of two, which would make the index arithmetic a shift.
    let distribution = Distribution::BlockCyclic(black_box(100));
    let mut values = Array::<u64>::with_distribution(ctx.team(), "values", LARGE, distribution)?;
    dash::generate(ctx, &mut values, |i| i as u64)?;
    let mut theirs = (0..).filter(|i| i / 100 % 2 != ctx.team().unit());
    let indices: [usize; VISITED] =
        black_box(std::array::from_fn(|_| theirs.next().expect("endless")));

    timer(&mut |count| {
        let count = callers.count(ctx, count) as usize;
        values.read(ctx, |values| {
            let start = Instant::now();
            for i in 0..count {
                let index = indices[i % VISITED];
                assert!(values.get(index)? == index as u64);
            }
            Ok(start.elapsed())
        })
    })
}

pub fn ping_pong(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (is_first, other) = (
        job.rank() == 0,
        job.world.process_at_rank(1 - job.rank() as i32),
    );
    timer(&mut |count| {
        repeat(count, || {
            if is_first {
                other.send(&7u64);
                assert_eq!(other.receive::<u64>().0, 8);
            } else {
                other.send(&(other.receive::<u64>().0 + 1));
            }
            Ok(())
        })
    })
}

pub fn fetch_add(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let mut counters = Array::<u64>::new(ctx.team(), "counters", LARGE)?;
    let theirs = (1 - ctx.team().unit()) * LARGE / 2;
    let mut added = 0;
    timer(&mut |count| {
        let expected = added..added + count;
        added += count;
        counters.share(ctx, |counters| {
            let start = Instant::now();
            for old in expected {
                assert!(counters.fetch_add(black_box(theirs), 1)? == old);
            }
            Ok(start.elapsed())
        })
    })
}

/// Gets `len` words of the neighbour's.
pub fn copy(ctx: &Context, timer: Timer<'_>, callers: Callers, len: usize) -> Result<()> {
    let values = array(ctx, "values", 2 * len, |i| i as u64)?;
    let (first, mut buffer) = ((1 - ctx.team().unit()) * len, Pages::new(len, |_| 0));
    timer(&mut |count| {
        let count = callers.count(ctx, count);
        values.read(ctx, |values| {
            time_copies(count, &mut buffer, first, |buffer| {
                values.get_range_into(first..first + len, buffer)
            })
        })
    })
}

pub fn memcpy(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (values, mut buffer) = (
        block(job, 2 * COPIED, |i| i as u64),
        Pages::new(COPIED, |_| 0),
    );
    timer(&mut |count| {
        time_copies(count, &mut buffer, job.rank() * COPIED, |buffer| {
            buffer.copy_from_slice(&values);
            Ok(())
        })
    })
}

/// Rank 1 sends its `len` words again and again, or each time that rank 0 asks.
pub fn send_and_receive(job: &Job, timer: Timer<'_>, len: usize, on_request: bool) -> Result<()> {
    let (mut values, other) = (
        block(job, 2 * len, |i| i as u64),
        job.world.process_at_rank(1 - job.rank() as i32),
    );
    let values = &mut *values;
    timer(&mut |count| {
        if job.rank() == 0 {
            return time_copies(count, values, len, |buffer| {
                if on_request {
                    other.send(&len);
                }
                other.receive_into(buffer);
                Ok(())
            });
        }
        for _ in 0..count {
            other.send(&values[..if on_request { other.receive().0 } else { len }]);
        }
        Ok(Duration::ZERO)
    })
}

/// Times `copy`, which must fill the buffer with the words from `first` on.
fn time_copies(
    count: u64,
    buffer: &mut [u64],
    first: usize,
    copy: impl Fn(&mut [u64]) -> Result<()>,
) -> Result<Duration> {
    if count == 0 {
        return Ok(Duration::ZERO);
    }
    buffer.fill(u64::MAX);
    let time = repeat(count, || copy(black_box(&mut *buffer)))?;
    assert!(
        buffer
            .iter()
            .zip(first as u64..)
            .all(|(&word, expected)| word == expected)
    );
    Ok(time)
}
