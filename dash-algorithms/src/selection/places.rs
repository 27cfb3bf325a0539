//! The elements that a sort would put at some places.
//!
//! Each wanted place lies in a *gap* between two keys. A round draws a sample from all gaps, and takes
//! from it two *splitters* that most likely enclose each place. One pass then counts the elements
//! between and at the splitters, which gives narrower gaps. It also keeps those that the splitters
//! enclose, so as a rule only the first pass reads the whole range.

use std::ops::Range;

use dart::internal::CallExt;
use dart::{Call, Context, Error, ErrorKind, Result, fingerprint};

use crate::local::split::{Split, serially};
use crate::operand::Operand;
use crate::ordered::Ordered;
use crate::range::{Descriptor, Element};
use crate::redistribute::rounds::window_for;
use crate::stretches::Stretches;

const SAMPLES: usize = 1 << 14;
const FEWEST_SAMPLES_A_PLACE: usize = 64;
/// The most that a unit keeps of the enclosed elements. With more it reads the range again.
const KEPT_BYTES: usize = 4 << 20;
/// Each round at least halves the gaps, unless it is very unlucky or the keys keep changing.
const MOST_ROUNDS: u64 = 200;

/// The elements whose keys lie strictly between two others.
struct Gap<K> {
    above: Option<K>,
    below: Option<K>,
    /// Their places in the whole order.
    places: Range<usize>,
    /// Those that are wanted, as numbers in the list of all.
    wanted: Range<usize>,
}

impl<K: Ord + Copy> Gap<K> {
    fn is_below(&self, key: K) -> bool {
        self.below.is_some_and(|below| below <= key)
    }

    fn is_above(&self, key: K) -> bool {
        self.above.is_some_and(|above| above >= key)
    }

    /// The part of a sorted list that lies in the gap.
    fn within<T>(&self, sorted: &[T], key: impl Fn(&T) -> K) -> Range<usize> {
        sorted.partition_point(|item| self.is_above(key(item)))
            ..sorted.partition_point(|item| !self.is_below(key(item)))
    }
}

/// Splitters divide the keys into *classes*. Class `2 n` lies just below splitter `n`, and class
/// `2 n + 1` equals it.
struct Classes<T: Ordered> {
    splitters: Vec<T>,
    keys: Vec<T::Key>,
    is_kept: Vec<bool>,
}

/// What a pass has found.
struct Census<T> {
    /// For each class but the last.
    counts: Vec<usize>,
    /// `None` if they were too many.
    kept: Option<Vec<T>>,
}

/// The elements at `places`, which rise and lie in the range. Collective.
pub(super) fn elements_at<T: Element + Ordered>(
    ctx: &Context,
    call: &Call<'_>,
    range: &Descriptor<'_>,
    storage: &[T],
    places: &[usize],
) -> Result<Vec<T>> {
    let mut found = vec![T::zeroed(); places.len()];
    let whole = Gap {
        above: None,
        below: None,
        places: 0..range.layout.len(),
        wanted: 0..places.len(),
    };
    let mut gaps = Vec::from_iter((!places.is_empty()).then_some(whole));
    let most_samples = SAMPLES
        .min(window_for(size_of::<T>()))
        .max(FEWEST_SAMPLES_A_PLACE * places.len());
    // If it is set, it holds all of this unit's elements in the gaps.
    let mut kept: Option<Vec<T>> = None;

    for round in 0..MOST_ROUNDS {
        if gaps.is_empty() {
            return Ok(found);
        }
        let kept_layout = Stretches::new([kept.as_ref().map_or(0, Vec::len)], 0);
        let (source, data) = match &kept {
            Some(kept) => (
                Descriptor {
                    layout: &kept_layout,
                    ..*range
                },
                &kept[..],
            ),
            None => (*range, storage),
        };
        let elements = Operand::own(&source, data);
        let len = source.layout.local_len();

        let step = gaps
            .iter()
            .map(|gap| gap.places.len())
            .sum::<usize>()
            .div_ceil(most_samples);
        let seed = fingerprint(&(ctx.team().unit(), round));
        let own = serially(ctx, || match round {
            0 => draw_from_all(&elements, len, step, seed),
            _ => draw_from_gaps(&elements, len, &gaps, step, seed),
        });
        let mut sample = call.reduce_vec(ctx, Ok(own), |lower, upper| [lower, upper].concat())?;
        serially(ctx, || sample.sort_by_key(T::key));
        if step == 1 {
            for gap in &gaps {
                let all = &sample[gap.within(&sample, T::key)];
                if all.len() != gap.places.len() {
                    return Err(unsteady(range));
                }
                for number in gap.wanted.clone() {
                    found[number] = all[places[number] - gap.places.start];
                }
            }
            return Ok(found);
        }

        let classes = serially(ctx, || Classes::around(places, &gaps, &sample));
        let census = classes.count(ctx, &elements, len);
        let add = |a: Vec<usize>, b: Vec<usize>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        let counts = call.reduce_vec(ctx, Ok(census.counts), add)?;
        let mut narrower = Vec::new();
        let mut are_all_kept = true;
        for gap in &gaps {
            are_all_kept &= classes.narrow(gap, &counts, places, &mut found, &mut narrower);
        }
        gaps = narrower;
        if are_all_kept && census.kept.is_some() {
            kept = census.kept;
        }
    }
    Err(unsteady(range))
}

fn unsteady(range: &Descriptor<'_>) -> Error {
    let message = format!(
        "{range}: the elements' keys change between calls, or differ between units. Make `Ordered::key` pure."
    );
    Error::new(ErrorKind::InvalidArgument, message)
}

/// One element at random from each `step`.
fn draw_from_all<T: Element>(
    elements: &Operand<'_, T>,
    len: usize,
    step: usize,
    seed: u64,
) -> Vec<T> {
    let ranks = (0..len)
        .step_by(step)
        .map(|start| start + fingerprint(&(seed, start)) as usize % step);
    ranks
        .filter(|&rank| rank < len)
        .map(|rank| elements.head(rank..len)[0])
        .collect()
}

fn draw_from_gaps<T: Element + Ordered>(
    elements: &Operand<'_, T>,
    len: usize,
    gaps: &[Gap<T::Key>],
    step: usize,
    seed: u64,
) -> Vec<T> {
    let is_in_a_gap = |element: &&T| {
        let key = element.key();
        let gap = gaps.get(gaps.partition_point(|gap| gap.is_below(key)));
        gap.is_some_and(|gap| !gap.is_above(key))
    };
    let candidates = elements
        .slices(0..len)
        .flat_map(|(_, slice)| slice)
        .filter(is_in_a_gap);
    candidates
        .skip(seed as usize % step)
        .step_by(step)
        .copied()
        .collect()
}

impl<T: Element + Ordered> Classes<T> {
    /// `sample` is sorted.
    fn around(places: &[usize], gaps: &[Gap<T::Key>], sample: &[T]) -> Self {
        let mut splitters = Vec::new();
        // The keys of the two splitters of each place, or else the ends of its gap.
        let mut brackets = Vec::new();
        for gap in gaps {
            let sample = &sample[gap.within(sample, T::key)];
            // Three standard deviations of a place in the sample, or more.
            let margin = 3 * sample.len().isqrt() / 2;
            for &place in &places[gap.wanted.clone()] {
                let share = (place - gap.places.start) as f64 / gap.places.len() as f64;
                let middle = (share * sample.len() as f64) as usize;
                let lower = middle.checked_sub(margin).and_then(|n| sample.get(n));
                let upper = sample.get(middle + margin);
                // The ends of a tiny sample would otherwise never be tried.
                let fallback = sample.get(middle).filter(|_| lower.or(upper).is_none());
                splitters.extend(lower.into_iter().chain(upper).chain(fallback));
                brackets.push((
                    lower.map(T::key).or(gap.above),
                    upper.map(T::key).or(gap.below),
                ));
            }
        }
        splitters.sort_by_key(T::key);
        // The counts of a gap begin after its lower end.
        let mut keys = Vec::from_iter(
            splitters
                .iter()
                .map(T::key)
                .chain(gaps.iter().filter_map(|gap| gap.above)),
        );
        keys.sort_unstable();
        keys.dedup();

        let mut is_kept = vec![false; 2 * keys.len() + 1];
        for (lower, upper) in brackets {
            let first = lower.map_or(0, |lower| keys.partition_point(|&key| key <= lower));
            let last = upper.map_or(keys.len(), |upper| keys.partition_point(|&key| key < upper));
            for number in first..=last {
                is_kept[2 * number] = true;
            }
        }
        Classes {
            splitters,
            keys,
            is_kept,
        }
    }

    fn count(&self, ctx: &Context, elements: &Operand<'_, T>, len: usize) -> Census<T> {
        let leaf = |ranks: Range<usize>| {
            let share = ranks.len() as f64 / len.max(1) as f64;
            let room = (share * (KEPT_BYTES / size_of::<T>()) as f64) as usize;
            let mut census = Census {
                counts: vec![0; self.is_kept.len()],
                kept: Some(Vec::new()),
            };
            for (_, slice) in elements.slices(ranks) {
                self.count_slice(slice, room, &mut census);
            }
            census.counts.pop();
            census
        };
        let join = |a: Census<T>, b: Census<T>| Census {
            counts: a.counts.iter().zip(b.counts).map(|(a, b)| a + b).collect(),
            kept: a.kept.zip(b.kept).map(|(a, b)| [a, b].concat()),
        };
        Split::anywhere(ctx, len, len).fold(&leaf, &join)
    }

    fn count_slice(&self, slice: &[T], room: usize, census: &mut Census<T>) {
        let (Some(&first), Some(&last)) = (self.keys.first(), self.keys.last()) else {
            census.kept = None;
            return;
        };
        let skips_first = !self.is_kept[0];
        let skips_last = !self.is_kept[2 * self.keys.len()];
        let mut skipped_below = 0;
        for element in slice {
            let key = element.key();
            // Most elements lie outside all splitters, on either side alike. No branch tells the sides
            // apart, as the CPU could not foresee it.
            let is_below = skips_first & (key < first);
            skipped_below += usize::from(is_below);
            if std::hint::black_box(is_below | skips_last & (key > last)) {
                continue;
            }
            let number = self.keys.partition_point(|&splitter| splitter < key);
            let class = 2 * number + usize::from(self.keys.get(number) == Some(&key));
            census.counts[class] += 1;
            if self.is_kept[class] {
                census.kept.take_if(|kept| kept.len() >= room);
                census.kept.iter_mut().for_each(|kept| kept.push(*element));
            }
        }
        census.counts[0] += skipped_below;
    }

    /// Settles the wanted places of `gap` that fall on a splitter, and adds new gaps for the others.
    /// Returns whether the elements of those were kept.
    fn narrow(
        &self,
        gap: &Gap<T::Key>,
        counts: &[usize],
        places: &[usize],
        found: &mut [T],
        narrower: &mut Vec<Gap<T::Key>>,
    ) -> bool {
        let inner = gap.within(&self.keys, |&key| key);
        let mut are_kept = true;
        let mut start = gap.places.start;
        let mut wanted = gap.wanted.clone();
        for class in 2 * inner.start..=2 * inner.end {
            let number = class / 2;
            let is_last = class == 2 * inner.end;
            let end = match counts.get(class).filter(|_| !is_last) {
                Some(count) => gap.places.end.min(start + count),
                None => gap.places.end,
            };
            let here = wanted.start
                ..wanted.start + places[wanted.clone()].partition_point(|&place| place < end);
            wanted.start = here.end;
            if class % 2 == 1 {
                let splitter = self
                    .splitters
                    .partition_point(|splitter| splitter.key() < self.keys[number]);
                found[here].fill(self.splitters[splitter]);
            } else if !here.is_empty() {
                are_kept &= self.is_kept[class];
                narrower.push(Gap {
                    above: if number == inner.start {
                        gap.above
                    } else {
                        Some(self.keys[number - 1])
                    },
                    below: if is_last {
                        gap.below
                    } else {
                        Some(self.keys[number])
                    },
                    places: start..end,
                    wanted: here,
                });
            }
            start = end;
        }
        are_kept
    }
}
