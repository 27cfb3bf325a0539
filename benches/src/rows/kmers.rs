//! Counting keys in a hash map that starts empty.

use dash::{Context, HashMap, Result};
use mpi::collective::SystemOperation;

use super::buckets::{Buckets, RANKS, ROUNDS};
use super::data::random;
use crate::job::Job;
use crate::timing::{Timer, repeat, time_fastest};

const KEYS: usize = 4_000_000;
const DISTINCT: usize = 1_000_000;

fn keys(rank: usize) -> Vec<u64> {
    (rank * KEYS..(rank + 1) * KEYS)
        .map(|i| random(random(i) as usize % DISTINCT))
        .collect()
}

/// Over all ranks this adds up to zero, unless a key was lost or doubled.
fn residue<'a>(keys: &[u64], counts: impl Iterator<Item = (&'a u64, &'a u64)>) -> u64 {
    let counted = counts
        .map(|(key, &count)| key.wrapping_mul(count))
        .fold(0, u64::wrapping_add);
    keys.iter()
        .fold(counted, |rest, &key| rest.wrapping_sub(key))
}

pub fn count(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    count_by_mail(ctx, timer, KEYS)
}

pub fn count_by_mail(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    count_by(ctx, timer, len, |counts, keys| {
        counts.mailbox(
            ctx,
            |old, ()| old.unwrap_or(0) + 1,
            |mail| keys.iter().try_for_each(|key| mail.send(key, ())),
        )
    })
}

pub fn count_in_batches(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    count_by(ctx, timer, len, |counts, keys| {
        counts.insert_or_combine(ctx, keys.iter().map(|key| (key, 1)), |a, b| a + b)
    })
}

fn count_by(
    ctx: &Context,
    timer: Timer<'_>,
    len: usize,
    add: impl Fn(&mut HashMap<u64, u64>, &[u64]) -> Result<()>,
) -> Result<()> {
    let mut keys = keys(ctx.team().unit());
    keys.truncate(len);
    let mut last = None;
    timer(&mut |count| {
        repeat(count, || {
            last = None;
            let counts = last.insert(HashMap::<u64, u64>::new(ctx.team(), "counts")?);
            add(counts, &keys)
        })
    })?;
    assert_eq!(
        ctx.all_reduce(
            residue(&keys, last.expect("it has run").local()),
            u64::wrapping_add
        )?,
        0
    );
    Ok(())
}

pub fn count_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (keys, mut buckets, mut counts) = (
        keys(job.rank()),
        Buckets::new(KEYS),
        foldhash::HashMap::default(),
    );
    let owner = |key: u64| ((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize * RANKS) >> 32;
    time_fastest(job, timer, &ROUNDS, |round| {
        counts = Default::default();
        for keys in keys.chunks(round) {
            buckets.fill(keys.iter().map(|&key| (owner(key), key)));
            buckets.exchange(job);
            buckets
                .arrivals(job)
                .into_iter()
                .flatten()
                .for_each(|&key| *counts.entry(key).or_insert(0u64) += 1);
        }
    })?;
    assert_eq!(
        job.all_reduce(residue(&keys, counts.iter()), SystemOperation::sum()),
        0
    );
    Ok(())
}
