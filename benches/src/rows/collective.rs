//! Allocation and the runtime's own collectives.

use std::hint::black_box;

use dash::{Array, Context, Result};
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::data::SMALL;
use crate::job::Job;
use crate::raw;
use crate::timing::{Timer, repeat};

pub fn alloc(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    timer(&mut |count| {
        repeat(count, || {
            assert_eq!(
                black_box(Array::<u64>::new(ctx.team(), "scratch", SMALL)?).len(),
                SMALL
            );
            Ok(())
        })
    })
}

pub fn alloc_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let node = job.world.split_shared(0);
    timer(&mut |count| {
        repeat(count, || {
            raw::allocate_and_free_window(&node, job.block(SMALL).len());
            Ok(())
        })
    })
}

pub fn barrier(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    timer(&mut |count| repeat(count, || ctx.barrier()))
}

pub fn barrier_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    timer(&mut |count| {
        repeat(count, || {
            job.world.barrier();
            Ok(())
        })
    })
}

pub fn all_reduce(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let units = ctx.team().size() as u64;
    timer(&mut |count| {
        repeat(count, || {
            ctx.all_reduce(1u64, |a, b| a + b)
                .map(|sum| assert_eq!(sum, units))
        })
    })
}

pub fn all_reduce_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let ranks = job.size() as u64;
    timer(&mut |count| {
        repeat(count, || {
            assert_eq!(job.all_reduce(1u64, SystemOperation::sum()), ranks);
            Ok(())
        })
    })
}
