//! Far access to an owner that computes, and so makes no DASH call.

use std::hint::black_box;
use std::time::{Duration, Instant};

use dash::{Context, Result, Shared};
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;

use super::data::{SMALL, array};
use crate::job::Job;
use crate::timing::{Timer, repeat, spin_for};

/// From one get's answer to the next get.
const PAUSE: Duration = Duration::from_micros(100);

/// How long the owner computes in a batch. Both sides know it, so no message need tell the owner to
/// stop.
const WINDOW: Duration = Duration::from_millis(50);

/// Steps of a dependent chain, which take about 1 ms at 3.5 GHz.
const TASK_STEPS: u64 = 700_000;

/// A fixed amount of work: a task that watched the clock would not notice a stolen core.
#[inline(never)]
fn task(number: u64) -> u64 {
    black_box((0..TASK_STEPS).fold(black_box(number), |x, _| {
        (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }));
    number
}

/// The mean time of a get, so that a few long waits count in full.
pub fn get(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let values = array(ctx, "values", 2 * SMALL, |i| i as u64)?;
    timer(&mut |count| {
        values.read(ctx, |values| {
            if ctx.team().unit() == 1 {
                // Longer than the caller asks, or the end of the phase would answer its last get.
                spin_for(WINDOW + WINDOW / 5);
                return Ok(Duration::ZERO);
            }
            let (start, mut waited, mut gets) = (Instant::now(), Duration::ZERO, 0);
            while gets == 0 || start.elapsed() < WINDOW {
                spin_for(PAUSE);
                let index = SMALL + gets % SMALL;
                waited += repeat(1, || {
                    values
                        .get(index)
                        .map(|value| assert_eq!(value, index as u64))
                })?;
                gets += 1;
            }
            Ok(waited.mul_f64(count as f64 / gets as f64))
        })
    })
}

pub fn farm(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let next = Shared::<u64>::new(ctx.team(), "next task")?;
    timer(&mut |count| {
        if ctx.team().unit() == 0 {
            next.store(0)?;
        }
        ctx.barrier()?;
        repeat(1, || {
            let mut done = 0;
            while let number = next.fetch_add(1)?
                && number < count
            {
                done += task(number + 1);
            }
            ctx.all_reduce(done, |a, b| a + b)
                .map(|done| assert_eq!(done, count * (count + 1) / 2))
        })
    })
}

pub fn farm_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    timer(&mut |count| {
        job.world.barrier();
        repeat(1, || {
            let done: u64 = job
                .block(count as usize)
                .map(|number| task(number as u64 + 1))
                .sum();
            assert_eq!(
                job.all_reduce(done, SystemOperation::sum()),
                count * (count + 1) / 2
            );
            Ok(())
        })
    })
}
