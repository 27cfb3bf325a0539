//! A local sort by integer key, most significant digit first.
//!
//! The first pass cuts the input into buckets that fit the cache. The next has about as many
//! buckets as elements, which leaves so little disorder that one insertion sort finishes it. Digits
//! are taken from the span of the keys at hand, so narrow or clustered keys waste no pass.

use super::watch::SortWatch;
use crate::local::simd::{CACHE_LINE, prefetch, widest};

/// Below this a comparison sort is faster than counting.
const FEW: usize = 256;
/// Up to this many elements are spread one to a bucket. Their digits must fit a `u16`.
const CACHED: usize = 1 << 15;
/// The most streams that a pass over main memory writes to at once.
const WIDE_BITS: u32 = 11;
/// The largest bucket left to the insertion sort.
const INSERTED: usize = 24;
/// Keys that so many passes have not separated, or that one pass leaves mostly together, are too
/// skewed for digits.
const PASSES: u32 = 4;

type Fallback<'a, T> = &'a dyn Fn(&mut [T], &mut [T]);

/// Sorts `data` by `key`, with a `spare` slice of the same length. If `key` panics or changes
/// between calls, `watch` notes it, and `data` keeps all its elements.
///
/// Where digits do not pay, `fallback` does the same by comparison. If that is stable, so is the
/// whole.
pub(super) fn sort<T: Copy>(
    data: &mut [T],
    spare: &mut [T],
    watch: &SortWatch,
    key: &impl Fn(&T) -> u64,
    fallback: Fallback<'_, T>,
) {
    if watch.attempt(|| data.is_sorted_by_key(key)) == Some(false) {
        sort_between(data, spare, false, PASSES, watch, key, fallback);
    }
}

/// Sorts the elements of `from`, leaving them in `to` if `moved` and else in `from`.
fn sort_between<T: Copy>(
    from: &mut [T],
    to: &mut [T],
    moved: bool,
    passes: u32,
    watch: &SortWatch,
    key: &impl Fn(&T) -> u64,
    fallback: Fallback<'_, T>,
) {
    let len = from.len();
    let by_digits = || {
        let digit = (len >= FEW && passes > 0 && u32::try_from(len).is_ok())
            .then(|| Digit::spanning(from, key))??;
        let scattered = scatter(from, to, digit, key);
        watch.expect(scattered.is_some());
        Some((digit, scattered?))
    };
    let Some((digit, (ends, largest))) = watch.attempt(by_digits).flatten() else {
        fallback(from, to);
        if moved {
            to.copy_from_slice(from);
        }
        return;
    };
    if digit.shift > 0 && len > CACHED {
        for bucket in buckets(&ends) {
            let passes = if bucket.len() > len / 4 * 3 {
                0
            } else {
                passes - 1
            };
            sort_between(
                &mut to[bucket.clone()],
                &mut from[bucket],
                !moved,
                passes,
                watch,
                key,
                fallback,
            );
        }
        return;
    }
    if digit.shift > 0 {
        if largest > INSERTED {
            for bucket in buckets(&ends).filter(|bucket| bucket.len() > INSERTED) {
                sort_between(
                    &mut to[bucket.clone()],
                    &mut from[bucket],
                    false,
                    passes - 1,
                    watch,
                    key,
                    fallback,
                );
            }
            from.copy_from_slice(to);
        }
        // `finish` holds elements in locals, so a panic in it can lose some. Restore them from
        // `from`.
        if watch.attempt(|| finish(to, key)).is_none() {
            to.copy_from_slice(from);
        }
    }
    if !moved {
        from.copy_from_slice(to);
    }
}

/// The leading bits in which some keys differ.
#[derive(Clone, Copy)]
pub(super) struct Digit {
    least: u64,
    shift: u32,
    pub buckets: usize,
}

impl Digit {
    /// `None` if all keys are equal.
    fn spanning<T>(data: &[T], key: &impl Fn(&T) -> u64) -> Option<Self> {
        let (least, most) = widest(
            #[inline(always)]
            || {
                let mut span = (u64::MAX, 0);
                for key in data.iter().map(key) {
                    span = (span.0.min(key), span.1.max(key));
                }
                span
            },
        );
        let len_bits = data.len().ilog2() + 1;
        let bits = if data.len() <= CACHED {
            len_bits
        } else {
            (len_bits - 12).min(WIDE_BITS)
        };
        Self::between(least, most, bits)
    }

    /// At most `bits` wide. `None` unless `least` is below `most`.
    pub fn between(least: u64, most: u64, bits: u32) -> Option<Self> {
        let span_bits = most.saturating_sub(least).checked_ilog2()? + 1;
        let shift = span_bits.saturating_sub(bits);
        Some(Self {
            least,
            shift,
            buckets: ((most - least) >> shift) as usize + 1,
        })
    }

    #[inline]
    fn of(self, key: u64) -> usize {
        (key.wrapping_sub(self.least) >> self.shift) as usize
    }

    /// For a key that may lie outside the span.
    #[inline]
    pub fn nearest(self, key: u64) -> usize {
        (key.saturating_sub(self.least) >> self.shift).min(self.buckets as u64 - 1) as usize
    }
}

/// Copies `from` into `to` in order of digit. Returns the end of each bucket and the size of the
/// largest, or `None` if a key changed, so that `to` may lack elements.
fn scatter<T: Copy>(
    from: &[T],
    to: &mut [T],
    digit: Digit,
    key: &impl Fn(&T) -> u64,
) -> Option<(Vec<u32>, usize)> {
    let mut next = vec![0u32; digit.buckets];
    if from.len() <= CACHED {
        // With as many buckets as elements, it is cheaper to keep the digits than to check the
        // buckets.
        let mut digits = vec![0u16; from.len()];
        for ((element, kept), target) in from.iter().zip(&mut digits).zip(&*to) {
            // The CPU cannot foresee the order in which `place` will write.
            prefetch(target, 0);
            let bucket = digit.of(key(element));
            *next.get_mut(bucket)? += 1;
            *kept = bucket as u16;
        }
        let largest = counts_to_starts(&mut next);
        place::<false, _>(
            from.iter().zip(digits.iter().map(|&bucket| bucket.into())),
            to,
            &mut next,
        )?;
        return Some((next, largest));
    }
    for element in from {
        *next.get_mut(digit.of(key(element)))? += 1;
    }
    let largest = counts_to_starts(&mut next);
    let later_starts = next[1..].to_vec();
    place::<true, _>(
        from.iter().map(|element| (element, digit.of(key(element)))),
        to,
        &mut next,
    )?;
    next.starts_with(&later_starts).then_some((next, largest))
}

/// Returns the largest count.
fn counts_to_starts(counts: &mut [u32]) -> usize {
    let (mut start, mut largest) = (0, 0);
    for count in counts {
        largest = largest.max(*count);
        start += std::mem::replace(count, start);
    }
    largest as usize
}

/// Puts each element at the `next` place of its bucket. `IS_WIDE` says that the buckets are long,
/// and more than the CPU can follow by itself.
#[inline]
fn place<'a, const IS_WIDE: bool, T: Copy + 'a>(
    elements: impl Iterator<Item = (&'a T, usize)>,
    to: &mut [T],
    next: &mut [u32],
) -> Option<()> {
    for (element, bucket) in elements {
        let place = next.get_mut(bucket)?;
        let target = to.get_mut(*place as usize)?;
        *target = *element;
        if IS_WIDE {
            prefetch(target, CACHE_LINE.max(size_of::<T>()));
        }
        *place += 1;
    }
    Some(())
}

fn buckets(ends: &[u32]) -> impl Iterator<Item = std::ops::Range<usize>> {
    ends.iter().scan(0, |start, &end| {
        Some(std::mem::replace(start, end as usize)..end as usize)
    })
}

/// An insertion sort whose first two steps take no branch, as few elements need more.
fn finish<T: Copy>(data: &mut [T], key: &impl Fn(&T) -> u64) {
    let ordered = |a: T, b: T| {
        let swap = key(&b) < key(&a);
        (
            std::hint::select_unpredictable(swap, b, a),
            std::hint::select_unpredictable(swap, a, b),
        )
    };
    let (mut second, mut top) = ordered(data[0], data[1]);
    for i in 2..data.len() {
        let (lower, third);
        (lower, top) = ordered(top, data[i]);
        (third, second) = ordered(second, lower);
        let mut place = i - 2;
        while place > 0 && key(&third) < key(&data[place - 1]) {
            data[place] = data[place - 1];
            place -= 1;
        }
        data[place] = third;
    }
    let len = data.len();
    data[len - 2..].copy_from_slice(&[second, top]);
}
