//! Sorting words.

use std::time::Instant;

use dash::{Array, Context, Element, Ordered, Result};
use rayon::prelude::*;

use super::data::{array, random};
use crate::job::Job;
use crate::pages::Pages;
use crate::timing::{Timer, repeat};

pub const KEYS: usize = 1 << 24;

/// The key at each index.
pub type Keys = fn(usize) -> u64;

/// Keys whose leading digits are far from even.
pub const UNEVEN: [(&str, Keys); 4] = [
    ("skewed", |i| random(i) >> (random(!i) % 64)),
    ("half_equal", |i| random(i) * (random(!i) % 2)),
    ("sixteen_values", |i| random(random(i) as usize % 16)),
    ("all_equal", |_| 7),
];

/// The same for every order of the same keys.
fn checksum(keys: &[u64]) -> u64 {
    keys.iter()
        .fold(0, |sum, &key| sum.wrapping_add(random(key as usize)))
}

/// Makes the keys anew before each sort, and times only the sort.
pub(super) fn time_sorts<T: Element + Ordered>(
    ctx: &Context,
    timer: Timer<'_>,
    keys: &mut Array<T>,
    key: fn(usize) -> T,
) -> Result<()> {
    timer(&mut |count| {
        let mut once = || {
            dash::generate(ctx, keys, key)?;
            ctx.barrier()?;
            repeat(1, || dash::sort(ctx, keys))
        };
        (0..count).map(|_| once()).sum()
    })
}

pub fn sort(ctx: &Context, timer: Timer<'_>, len: usize, key: Keys) -> Result<()> {
    let mut keys = array(ctx, "keys", len, key)?;
    let before = ctx.all_reduce(checksum(keys.local()), u64::wrapping_add)?;
    time_sorts(ctx, timer, &mut keys, key)?;

    let mine = keys.local();
    assert!(
        mine.is_sorted()
            && ctx
                .all_gather([mine[0], mine[mine.len() - 1]])?
                .as_flattened()
                .is_sorted()
    );
    assert_eq!(ctx.all_reduce(checksum(mine), u64::wrapping_add)?, before);
    Ok(())
}

pub fn sort_with_rayon(job: &Job, timer: Timer<'_>, key: Keys) -> Result<()> {
    let (mut keys, pool) = (
        Pages::new(if job.rank() == 0 { KEYS } else { 0 }, key),
        job.pool(),
    );
    let before = checksum(&keys);
    let mut once = || {
        pool.install(|| {
            keys.par_iter_mut()
                .enumerate()
                .for_each(|(i, slot)| *slot = key(i))
        });
        let start = Instant::now();
        pool.install(|| keys.par_sort_unstable());
        start.elapsed()
    };
    timer(&mut |count| job.alone(|| Ok((0..count).map(|_| once()).sum())))?;
    assert!(keys.is_sorted() && checksum(&keys) == before);
    Ok(())
}
