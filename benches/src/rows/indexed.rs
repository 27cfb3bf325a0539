//! Adds to random bins, and gets of random elements.

use dash::{Context, Op, Result};

use super::buckets::{Buckets, RANKS, ROUNDS};
use super::data::{array, block, random};
use crate::job::Job;
use crate::timing::{Timer, repeat, time_fastest};

/// A rank's indices in one operation.
const INDICES: usize = 5_000_000;

/// The elements of a rank.
pub const FEW: usize = 10_000;
pub const MANY: usize = 1 << 24;

fn indices(rank: usize, each: usize) -> Vec<usize> {
    (rank * INDICES..(rank + 1) * INDICES)
        .map(|i| random(i) as usize % (RANKS * each))
        .collect()
}

/// Each bin must hold `passes` times what one pass over all ranks' indices adds.
fn check_bins(bins: &[u64], rank: usize, passes: u64) {
    let mut expected = vec![0; RANKS * FEW];
    (0..RANKS)
        .flat_map(|rank| indices(rank, FEW))
        .for_each(|index| expected[index] += passes);
    assert!(passes > 0 && bins == &expected[rank * FEW..][..FEW]);
}

#[derive(Clone, Copy)]
pub enum Adder {
    Update,
    Aggregate,
}

pub fn histogram(ctx: &Context, timer: Timer<'_>, adder: Adder) -> Result<()> {
    let (mut bins, mut passes) = (array(ctx, "bins", RANKS * FEW, |_| 0u64)?, 0);
    let indices = indices(ctx.team().unit(), FEW);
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

pub fn histogram_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (mut bins, mut passes) = (block(job, RANKS * FEW, |_| 0u64), 0);
    let (bins, indices, mut buckets) =
        (&mut *bins, indices(job.rank(), FEW), Buckets::new(INDICES));
    time_fastest(job, timer, &ROUNDS, |round| {
        passes += 1;
        for indices in indices.chunks(round) {
            buckets.fill(
                indices
                    .iter()
                    .map(|&index| (index / FEW, (index % FEW) as u32)),
            );
            buckets.exchange(job);
            buckets
                .arrivals(job)
                .into_iter()
                .flatten()
                .for_each(|&offset| bins[offset as usize] += 1);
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
    time_fastest(job, timer, &ROUNDS, |round| {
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
