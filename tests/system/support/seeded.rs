//! Random arrays for property tests. Every unit draws the same numbers, so all build the same
//! arrays.

use std::array::from_fn;

use dash::{Axis, Context, Coordinates, Distribution, Element, NArray, Pattern, Policy, Result};
use fastrand::Rng;

use crate::support::samples::{self, position_of};

/// Runs `body` once for each seed, every fourth time on the unit's threads, and names the seed that
/// fails.
pub fn for_seeds(ctx: &Context, seeds: u64, body: impl Fn(&mut Rng) -> Result<()>) -> Result<()> {
    struct Report(u64);
    impl Drop for Report {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failing seed: {}", self.0);
            }
        }
    }
    for seed in 0..seeds {
        let _report = Report(seed);
        ctx.set_policy(if seed % 4 == 3 {
            Policy::Parallel
        } else {
            Policy::Auto
        });
        body(&mut Rng::with_seed(seed)).inspect_err(|_| eprintln!("failing seed: {seed}"))?;
    }
    Ok(())
}

pub fn pattern<const N: usize>(ctx: &Context, random: &mut Rng, shape: [usize; N]) -> Pattern<N> {
    samples::pattern(random, shape, ctx.team().size()).unwrap()
}

/// A pattern that gives each unit one block, or none.
pub fn block_pattern<const N: usize>(
    ctx: &Context,
    random: &mut Rng,
    shape: [usize; N],
) -> Pattern<N> {
    let any = pattern(ctx, random, shape);
    let axes = any.axes().each_ref().map(|axis| match axis.distribution() {
        None | Some(Distribution::Blocked) => axis.clone(),
        _ => Axis::new(axis.len(), Distribution::Balanced, axis.parts()).unwrap(),
    });
    Pattern::from_axes(axes).unwrap()
}

/// An array that holds `values` in row-major order, filled without communication.
pub fn array_of<T: Element, const N: usize, I: Coordinates<N>>(
    ctx: &Context,
    id: &str,
    pattern: Pattern<N>,
    values: &[T],
) -> Result<NArray<T, N, I>> {
    let mut array = NArray::with_pattern(ctx.team(), id, pattern.clone())?;
    for (offset, slot) in array.local_mut().iter_mut().enumerate() {
        *slot = values[position_of(
            pattern.global_index(ctx.team().unit(), offset).unwrap(),
            pattern.shape(),
        )];
    }
    Ok(array)
}

/// Every index below `shape`, in row-major order.
pub fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    let stride = move |axis: usize| shape[axis + 1..].iter().product::<usize>();
    (0..shape.iter().product())
        .map(move |position: usize| from_fn(|axis| position / stride(axis) % shape[axis]))
}
