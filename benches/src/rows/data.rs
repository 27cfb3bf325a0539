//! The same input for both sides of a row.

use dash::{Array, Context, Pod, Result};

use crate::job::Job;
use crate::pages::Pages;

/// The length of a large array.
pub const LARGE: usize = 1 << 25;

/// The length of a small one.
pub const SMALL: usize = 1024;

/// The sizes of a sweep, in 8-byte words.
pub const SIZES: [(&str, usize); 5] = [
    ("8B", 1),
    ("1KiB", 128),
    ("32KiB", 4096),
    ("1MiB", 1 << 17),
    ("16MiB", 1 << 21),
];

/// A blocked array of `value(i)`, with every page touched.
pub fn array<T: Pod + Send + Sync>(
    ctx: &Context,
    id: &str,
    len: usize,
    value: fn(usize) -> T,
) -> Result<Array<T>> {
    let mut array = Array::new(ctx.team(), id, len)?;
    dash::generate(ctx, &mut array, value)?;
    Ok(array)
}

/// This rank's block of the same.
pub fn block<T: Pod>(job: &Job, len: usize, value: fn(usize) -> T) -> Pages<T> {
    let mine = job.block(len);
    Pages::new(mine.len(), |offset| value(mine.start + offset))
}

/// A uniformly random word for each index.
pub fn random(i: usize) -> u64 {
    fastrand::Rng::with_seed(i as u64).u64(..)
}
