//! Euclid's algorithm.

/// The greatest common divisor. Local.
pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
