//! Fetching the same random elements of the other rank again and again.

use dash::{Context, GhostPlan, Result};
use mpi::point_to_point::send_receive_into;
use mpi::traits::Communicator;

use super::buckets::RANKS;
use super::data::{array, block};
use crate::job::Job;
use crate::timing::{Timer, repeat};

pub const COUNTS: [usize; 3] = [100, 4000, 100_000];
/// A rank's elements.
const EACH: usize = 1_000_000;

/// The rising offsets of the `count` elements that the other rank wants of `owner`.
fn offsets(owner: usize, count: usize) -> Vec<u32> {
    let mut offsets = fastrand::Rng::with_seed(owner as u64).choose_multiple(0..EACH as u32, count);
    offsets.sort_unstable();
    offsets
}

fn indices(rank: usize, count: usize) -> impl Iterator<Item = usize> {
    offsets(1 - rank, count)
        .into_iter()
        .map(move |offset| (1 - rank) * EACH + offset as usize)
}

fn check(rank: usize, ghosts: &[f64]) {
    assert!(
        indices(rank, ghosts.len())
            .map(|index| index as f64)
            .eq(ghosts.iter().copied())
    );
}

pub fn fetch(ctx: &Context, timer: Timer<'_>, count: usize) -> Result<()> {
    let values = array(ctx, "values", RANKS * EACH, |i| i as f64)?;
    let plan = GhostPlan::new(ctx, values.pattern(), indices(ctx.team().unit(), count))?;
    let mut ghosts = vec![0.0; count];
    timer(&mut |count| repeat(count, || plan.fetch(ctx, values.local(), &mut ghosts)))?;
    check(ctx.team().unit(), &ghosts);
    Ok(())
}

pub fn fetch_by_hand(job: &Job, timer: Timer<'_>, count: usize) -> Result<()> {
    let (values, lent) = (
        block(job, RANKS * EACH, |i| i as f64),
        offsets(job.rank(), count),
    );
    let (values, mut packed, mut ghosts) = (&*values, vec![0.0; count], vec![0.0; count]);
    let other = job.world.process_at_rank(1 - job.rank() as i32);
    timer(&mut |count| {
        repeat(count, || {
            packed
                .iter_mut()
                .zip(&lent)
                .for_each(|(slot, &offset)| *slot = values[offset as usize]);
            send_receive_into(&packed[..], &other, &mut ghosts[..], &other);
            Ok(())
        })
    })?;
    check(job.rank(), &ghosts);
    Ok(())
}
