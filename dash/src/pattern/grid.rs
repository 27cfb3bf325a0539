//! The default unit grid.

/// Factors `units` into `axes` numbers, largest first, each as small as the ones before it allow.
pub(super) fn balanced(units: usize, axes: usize) -> Vec<usize> {
    if axes <= 1 || units == 0 {
        return vec![units; axes];
    }
    let small = (1..=units.isqrt()).filter(|&factor| units.is_multiple_of(factor));
    let factors = small.clone().chain(small.rev().map(|factor| units / factor));
    factors
        .filter(|factor| factor.saturating_pow(axes as u32) >= units)
        .map(|factor| [vec![factor], balanced(units / factor, axes - 1)].concat())
        .find(|grid| grid[0] >= grid[1])
        .expect("the last factor is `units` itself, which always fits")
}
