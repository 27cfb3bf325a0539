//! The baselines' inner loops. They share no code with DASH's, but run with the same CPU features.
//!
//! A loop with `STREAMS` reads that many stretches side by side. How many the memory system serves
//! best differs between machines, so the baselines try several.

use std::array::from_fn;

use crate::raw::{store_lines, with_avx2};

const LANES: usize = 16;

/// The elements that a search tests between two branches.
const CHUNK: usize = 64;

/// The elements that a search takes at a time, so that its streams overshoot little.
const WINDOW: usize = 1 << 16;

/// Folds `values` in `LANES` independent lanes, and then the lanes.
#[inline(always)]
fn fold<const STREAMS: usize, T: Copy>(values: &[T], start: T, op: impl Fn(T, T) -> T) -> T {
    let (lines, steps) = (
        values.as_chunks::<LANES>().0,
        values.len() / LANES / STREAMS,
    );
    let streams: [_; STREAMS] = from_fn(|stream| &lines[stream * steps..][..steps]);
    let mut lanes = [start; LANES];
    for step in 0..steps {
        for stream in streams {
            for (lane, &value) in lanes.iter_mut().zip(&stream[step]) {
                *lane = op(*lane, value);
            }
        }
    }
    lanes
        .iter()
        .chain(&values[steps * STREAMS * LANES..])
        .fold(start, |all, &value| op(all, value))
}

pub fn sum<const STREAMS: usize>(values: &[f64]) -> f64 {
    with_avx2(
        #[inline(always)]
        || fold::<STREAMS, _>(values, 0.0, |a, b| a + b),
    )
}

/// The cheapest way to read every byte.
pub fn wrapping_sum<const STREAMS: usize>(words: &[u64]) -> u64 {
    with_avx2(
        #[inline(always)]
        || fold::<STREAMS, _>(words, 0, u64::wrapping_add),
    )
}

/// The least value, and its first offset. It notes only the window, and searches that one at the
/// end.
pub fn least<const STREAMS: usize>(values: &[f64]) -> (f64, usize) {
    let mut best = (f64::INFINITY, 0);
    for (number, window) in values.chunks(WINDOW).enumerate() {
        let least = with_avx2(
            #[inline(always)]
            || fold::<STREAMS, _>(window, f64::INFINITY, |a, b| if a < b { a } else { b }),
        );
        if least < best.0 {
            best = (least, number * WINDOW);
        }
    }
    (
        best.0,
        best.1 + position::<1>(&values[best.1..], best.0).unwrap_or(0),
    )
}

/// The first offset of `wanted`.
pub fn position<const STREAMS: usize>(values: &[f64], wanted: f64) -> Option<usize> {
    values
        .chunks(WINDOW)
        .enumerate()
        .find_map(|(number, window)| {
            let clear = clear_prefix::<STREAMS>(window, wanted);
            let rest = &window[clear..];
            let offset = if STREAMS > 1 {
                position::<1>(rest, wanted)
            } else {
                rest.iter().position(|&x| x == wanted)
            };
            Some(number * WINDOW + clear + offset?)
        })
}

/// The length of a prefix that lacks `wanted`.
fn clear_prefix<const STREAMS: usize>(values: &[f64], wanted: f64) -> usize {
    with_avx2(
        #[inline(always)]
        || {
            let (chunks, steps) = (
                values.as_chunks::<CHUNK>().0,
                values.len() / CHUNK / STREAMS,
            );
            let streams: [_; STREAMS] = from_fn(|stream| &chunks[stream * steps..][..steps]);
            for step in 0..steps {
                for stream in streams {
                    let mut any = false;
                    for &value in &stream[step] {
                        any |= value == wanted;
                    }
                    if any {
                        return step * CHUNK;
                    }
                }
            }
            steps * STREAMS * CHUNK
        },
    )
}

/// `c = a + b`.
pub fn add(a: &[f64], b: &[f64], c: &mut [f64]) {
    with_avx2(
        #[inline(always)]
        || {
            for (c, (a, b)) in c.iter_mut().zip(a.iter().zip(b)) {
                *c = a + b;
            }
        },
    );
}

/// The same with non-temporal stores.
pub fn add_past_cache(a: &[f64], b: &[f64], c: &mut [f64]) {
    let (a, b) = (a.as_chunks::<8>().0, b.as_chunks::<8>().0);
    store_lines(
        c,
        #[inline(always)]
        move |line| {
            let (a, b) = (&a[line], &b[line]);
            from_fn(|lane| a[lane] + b[lane])
        },
    );
}
