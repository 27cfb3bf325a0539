//! Adds to random bins, and gets of random elements.

use crate::pages::Pages;
use dash::{Context, Op, Result};
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;

use super::buckets::{Buckets, RANKS, ROUNDS};
use super::data::{array, block, random};
use crate::job::Job;
use crate::timing::{Timer, repeat, time_fastest};

/// A rank's indices in one operation.
const INDICES: usize = 5_000_000;

/// The elements of a rank.
pub const FEW: usize = 10_000;
pub const MORE: usize = 1 << 22;
pub const MANY: usize = 1 << 24;

/// The baselines try buckets, in rounds of each length, and then `None`: a whole table on each rank.
const WAYS: [Option<usize>; 4] = [Some(ROUNDS[0]), Some(ROUNDS[1]), Some(ROUNDS[2]), None];

fn indices(rank: usize, each: usize) -> Vec<usize> {
    (rank * INDICES..(rank + 1) * INDICES)
        .map(|i| random(i) as usize % (RANKS * each))
        .collect()
}

/// Each bin must hold `passes` times what one pass over all ranks' indices adds.
fn check_bins(bins: &[u64], rank: usize, passes: u64) {
    let each = bins.len();
    let mut expected = vec![0; RANKS * each];
    for index in (0..RANKS).flat_map(|rank| indices(rank, each)) {
        expected[index] += passes;
    }
    assert!(passes > 0 && bins == &expected[rank * each..][..each]);
}

#[derive(Clone, Copy)]
pub enum Adder {
    Update,
    Aggregate,
}

pub fn histogram(ctx: &Context, timer: Timer<'_>, each: usize, adder: Adder) -> Result<()> {
    let mut bins = array(ctx, "bins", RANKS * each, |_| 0u64)?;
    let mut passes = 0;
    let indices = indices(ctx.team().unit(), each);
    timer(&mut |count| {
        passes += count;
        repeat(count, || match adder {
            Adder::Update => {
                bins.update(ctx, indices.iter().map(|&index| (index, ())), |bin, ()| {
                    *bin += 1
                })
            }
            Adder::Aggregate => bins.share(ctx, |bins| {
                bins.aggregate(Op::Add, |ones| {
                    indices.iter().try_for_each(|&index| ones.push(index, 1))
                })
            }),
        })
    })?;
    check_bins(bins.local(), ctx.team().unit(), passes);
    Ok(())
}

pub fn histogram_by_hand<const EACH: usize>(job: &Job, timer: Timer<'_>) -> Result<()> {
    let bins = &mut *block(job, RANKS * EACH, |_| 0u64);
    let indices = indices(job.rank(), EACH);
    let mut buckets = Buckets::new(INDICES);
    let table = &mut *Pages::new(RANKS * EACH, |_| 0u32);
    let totals = &mut *Pages::new(EACH, |_| 0u32);
    let mut passes = 0;
    time_fastest(job, timer, &WAYS, |way| {
        passes += 1;
        let Some(round) = way else {
            table.fill(0);
            for &index in &indices {
                table[index] += 1;
            }
            job.world
                .reduce_scatter_block_into(table, totals, SystemOperation::sum());
            for (bin, &total) in bins.iter_mut().zip(&*totals) {
                *bin += u64::from(total);
            }
            return;
        };
        for indices in indices.chunks(round) {
            buckets.fill(
                indices
                    .iter()
                    .map(|&index| (index / EACH, (index % EACH) as u32)),
            );
            buckets.exchange(job);
            let arrivals = buckets.arrivals(job).into_iter().flatten();
            arrivals.for_each(|&offset| bins[offset as usize] += 1);
        }
    })?;
    check_bins(bins, job.rank(), passes);
    Ok(())
}

fn check_values(indices: &[usize], values: &[u64]) {
    assert!(
        indices
            .iter()
            .map(|&index| random(index))
            .eq(values.iter().copied())
    );
}

pub fn gather<const EACH: usize>(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let table = array(ctx, "table", RANKS * EACH, random)?;
    let (indices, mut values) = (indices(ctx.team().unit(), EACH), vec![0; INDICES]);
    timer(&mut |count| {
        repeat(count, || {
            table.read(ctx, |table| table.gather_into(&indices, &mut values))
        })
    })?;
    check_values(&indices, &values);
    Ok(())
}

pub fn gather_by_hand<const EACH: usize>(job: &Job, timer: Timer<'_>) -> Result<()> {
    let table = block(job, RANKS * EACH, random);
    let (table, indices, mut values) = (&*table, indices(job.rank(), EACH), vec![0; INDICES]);
    let (mut questions, mut answers) = (Buckets::new(INDICES), Buckets::new(INDICES));
    let whole_table = &mut *Pages::new(RANKS * EACH, |_| 0u64);
    time_fastest(job, timer, &WAYS, |way| {
        let Some(round) = way else {
            job.world.all_gather_into(table, whole_table);
            for (value, &index) in values.iter_mut().zip(&indices) {
                *value = whole_table[index];
            }
            return;
        };
        for (indices, values) in indices.chunks(round).zip(values.chunks_mut(round)) {
            questions.fill(
                indices
                    .iter()
                    .map(|&index| (index / EACH, (index % EACH) as u32)),
            );
            questions.exchange(job);
            answers.answer(job, &questions, |offset| table[offset as usize]);
            let mut arrived = answers.arrivals(job).map(<[u64]>::iter);
            for (value, index) in values.iter_mut().zip(indices) {
                *value = *arrived[index / EACH]
                    .next()
                    .expect("an answer for each question");
            }
        }
    })?;
    check_values(&indices, &values);
    Ok(())
}
