//! The same input for both sides of a row.

use dash::{Array, Context, Pod, Result};

use crate::job::Job;

/// The length of a large array.
pub const LARGE: usize = 1 << 25;

/// The length of a small one.
pub const SMALL: usize = 1024;

/// A blocked array of `value(i)`, with every page touched.
pub fn array<T: Pod + Send + Sync>(ctx: &Context, id: &str, len: usize, value: fn(usize) -> T) -> Result<Array<T>> {
    let mut array = Array::new(ctx.team(), id, len)?;
    dash::generate(ctx, &mut array, value)?;
    Ok(array)
}

/// This rank's block of the same.
pub fn block<T>(job: &Job, len: usize, value: fn(usize) -> T) -> Vec<T> {
    // Hiding the function keeps a block of zeros from staying untouched.
    job.block(len).map(std::hint::black_box(value)).collect()
}

/// A uniformly random word for each index.
pub fn random(i: usize) -> u64 {
    fastrand::Rng::with_seed(i as u64).u64(..)
}
