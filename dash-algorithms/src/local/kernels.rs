//! Loops over plain slices, shaped so that the compiler vectorises them.

use std::array::from_fn;
use std::cmp::Ordering;
use std::hint::black_box;

use num_traits::Zero;

use super::simd::{prefetch_all, widest};
use crate::payload::is_large;

/// A pass takes this many stretches side by side: one stream alone leaves memory idle at every page
/// boundary.
const STREAMS: usize = 4;
/// With the streams, eight AVX2 registers of `f64`: enough independent additions to hide their
/// latency.
const LANES: usize = 8;
/// The most terms that one lane adds in a row, which bounds the rounding error.
const DEPTH: usize = 512;
/// How many elements a search tests before it branches.
const SEARCH_CHUNK: usize = 64;
/// How many bytes ahead the search for an extreme prefetches.
const LOAD_AHEAD: usize = 1024;

/// Sums `term` over two equally long slices, and hands the sum to `part` in pieces of bounded
/// depth.
#[inline]
pub(crate) fn sum<A, B, T: Zero + Copy>(
    a: &[A],
    b: &[B],
    term: impl Fn(&A, &B) -> T,
    mut part: impl FnMut(&T),
) {
    widest(
        #[inline(always)]
        || {
            let steps = a.len() / (STREAMS * LANES);
            let a_tail = &a[steps * STREAMS * LANES..];
            let b_tail = &b[steps * STREAMS * LANES..];
            let mut total = T::zero();
            for first in (0..steps).step_by(DEPTH) {
                if first > 0 {
                    part(&total);
                }
                let depth = DEPTH.min(steps - first);
                let a: [_; STREAMS] =
                    from_fn(|stream| &a.as_chunks::<LANES>().0[stream * steps + first..][..depth]);
                let b: [_; STREAMS] =
                    from_fn(|stream| &b.as_chunks::<LANES>().0[stream * steps + first..][..depth]);
                let mut sums = [[T::zero(); LANES]; STREAMS];
                for step in 0..depth {
                    for stream in 0..STREAMS {
                        let a = &a[stream][step];
                        let b = &b[stream][step];
                        sums[stream] =
                            from_fn(|lane| sums[stream][lane] + term(&a[lane], &b[lane]));
                    }
                }
                // Without `black_box` the compiler sees the serial sum below, and halves the vector
                // width above.
                let sums = black_box(sums);
                let lanes: [T; LANES] =
                    from_fn(|lane| sums.iter().fold(T::zero(), |sum, lanes| sum + lanes[lane]));
                total = lanes.into_iter().fold(T::zero(), T::add);
            }
            part(
                &a_tail
                    .iter()
                    .zip(b_tail)
                    .fold(total, |total, (a, b)| total + term(a, b)),
            );
        },
    );
}

/// The first offset at which two equally long slices pass `test`. It may test an element twice, and
/// some after it.
#[inline]
pub(crate) fn position<A, B>(a: &[A], b: &[B], test: impl Fn(&A, &B) -> bool) -> Option<usize> {
    widest(
        #[inline(always)]
        || {
            let exact = |a: &[A], b: &[B]| a.iter().zip(b).position(|(a, b)| test(a, b));
            let ((a, a_tail), (b, b_tail)) =
                (a.as_chunks::<SEARCH_CHUNK>(), b.as_chunks::<SEARCH_CHUNK>());
            for (chunk, (a, b)) in a.iter().zip(b).enumerate() {
                let mut any = false;
                for offset in 0..SEARCH_CHUNK {
                    any |= test(&a[offset], &b[offset]);
                }
                if any && let Some(offset) = exact(a, b) {
                    return Some(chunk * SEARCH_CHUNK + offset);
                }
            }
            exact(a_tail, b_tail).map(|offset| a.len() * SEARCH_CHUNK + offset)
        },
    )
}

#[inline]
pub(crate) fn count<T>(elements: &[T], test: impl Fn(&T) -> bool) -> usize {
    widest(
        #[inline(always)]
        || {
            elements.iter().fold(0usize, |count, element| {
                count.wrapping_add(usize::from(test(element)))
            })
        },
    )
}

/// The first offset with the least key, or with the greatest.
#[inline]
pub(crate) fn extreme<const GREATEST: bool, T, K: Ord + Copy>(
    elements: &[T],
    key: impl Fn(&T) -> K,
) -> Option<usize> {
    if const { !is_large::<K>() } {
        return extreme_in_chunks::<GREATEST, _, _>(elements, key);
    }
    let wanted = if GREATEST {
        Ordering::Greater
    } else {
        Ordering::Less
    };
    (0..elements.len()).reduce(|best, n| {
        if key(&elements[n]).cmp(&key(&elements[best])) == wanted {
            n
        } else {
            best
        }
    })
}

#[inline]
fn extreme_in_chunks<const GREATEST: bool, T, K: Ord + Copy>(
    elements: &[T],
    key: impl Fn(&T) -> K,
) -> Option<usize> {
    let beats = |a: K, b: K| if GREATEST { a > b } else { a < b };
    // Record only the start of the chunk that holds the best key. Its offset there is found once,
    // at the end.
    let improve = |best: &mut (K, usize), start: usize, run: &[T]| {
        let found = run
            .iter()
            .map(&key)
            .fold(best.0, |a, b| if GREATEST { a.max(b) } else { a.min(b) });
        if found != best.0 {
            *best = (found, start);
        }
    };
    let mut bests = [(key(elements.first()?), 0); STREAMS];
    let chunks = elements.as_chunks::<SEARCH_CHUNK>().0;
    let steps = elements.len() / SEARCH_CHUNK / STREAMS;
    widest(
        #[inline(always)]
        || {
            for step in 0..steps {
                for (stream, best) in bests.iter_mut().enumerate() {
                    // Few chunks hold a new record, and comparing with a fixed key has no chain of
                    // dependencies.
                    let number = stream * steps + step;
                    let mut any = false;
                    // The keys take so many instructions that the CPU alone would not load far
                    // enough ahead.
                    prefetch_all(
                        chunks[number].as_ptr().wrapping_byte_add(LOAD_AHEAD),
                        SEARCH_CHUNK,
                    );
                    for element in &chunks[number] {
                        any |= beats(key(element), best.0);
                    }
                    if any {
                        improve(best, number * SEARCH_CHUNK, &chunks[number]);
                    }
                }
            }
        },
    );
    let mut best = bests
        .into_iter()
        .reduce(|best, later| if beats(later.0, best.0) { later } else { best })?;
    let done = steps * STREAMS * SEARCH_CHUNK;
    improve(&mut best, done, &elements[done..]);
    let within = elements[best.1..]
        .iter()
        .position(|element| key(element) == best.0);
    Some(best.1 + within.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parts_of(a: &[i64]) -> Vec<i64> {
        let mut parts = Vec::new();
        sum(a, a, |x, y| x * y, |&part| parts.push(part));
        parts
    }

    #[test]
    fn a_long_sum_comes_in_shallow_parts() {
        let part = DEPTH * STREAMS * LANES;
        let rest = 77;
        let a = Vec::from_iter(0..(3 * part + rest) as i64);
        assert_eq!(
            parts_of(&a).iter().sum::<i64>(),
            a.iter().map(|x| x * x).sum()
        );
        assert_eq!(
            parts_of(&vec![1; a.len()]),
            [part, part, part, rest].map(|len| len as i64)
        );
    }

    #[test]
    fn the_first_of_equal_extremes_wins_across_streams() {
        let len = 3 * STREAMS * SEARCH_CHUNK + 100;
        for (first, second) in (0..len)
            .step_by(37)
            .flat_map(|a| (a..len).step_by(41).map(move |b| (a, b)))
        {
            let values = Vec::from_iter((0..len).map(|n| u8::from(n != first && n != second)));
            assert_eq!(extreme::<false, _, _>(&values, |&x| x), Some(first));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn kernels_agree_with_plain_loops(a in prop::collection::vec(-900i64..900, 0..3000), wanted in -900i64..900) {
            prop_assert_eq!(parts_of(&a).iter().sum::<i64>(), a.iter().map(|x| x * x).sum::<i64>());
            prop_assert_eq!(position(&a, &a, |&x, _| x == wanted), a.iter().position(|&x| x == wanted));
            prop_assert_eq!(count(&a, |&x| x < wanted), a.iter().filter(|&&x| x < wanted).count());
            let first = |key: Option<&i64>| a.iter().position(|x| Some(x) == key);
            prop_assert_eq!(extreme::<false, _, _>(&a, |&x| x), first(a.iter().min()));
            prop_assert_eq!(extreme::<true, _, _>(&a, |&x| x), first(a.iter().max()));
            prop_assert_eq!(extreme::<true, _, _>(&a, |&x| [x; 9]), first(a.iter().max()));
        }
    }
}
