//! Choosing the elements by which other units test that their closures are this unit's.
//!
//! The most telling ones lie on the two sides of a change in the closure's value: a predicate with
//! another threshold, or one that looks for another key, disagrees on one of them. They are chosen
//! after the call's own work, so that a closure with side effects cannot change the call's result.

use std::any::type_name;
use std::ops::Range;

use bytemuck::{Pod, bytes_of, pod_collect_to_vec, pod_read_unaligned, try_from_bytes};
use dart::internal::{Probe, Role, Witnesses};
use dart::{Context, fingerprint};

use super::is_large;
use crate::layout::Layout;
use crate::local::kernels;
use crate::local::race::NOT_FOUND;
use crate::local::split::{Split, serially};
use crate::operand::Operand;
use crate::ordered::Ordered;
use crate::range::{Descriptor, Element};

/// How many pairs a unit brings for an operation.
const PAIRS: usize = 4;

/// The [`Probe`] of a closure that takes one element.
pub(crate) fn probe_of<T: Pod>(
    one: impl Fn(&T) -> Option<u64>,
) -> impl Fn(&[u8], Option<&[u8]>) -> Option<u64> {
    move |element, _| with_element(element, &one)
}

/// The [`Probe`] of a call that has closures for one element and for two.
pub(crate) fn probe_with_pairs<T: Pod>(
    one: impl Fn(&T) -> Option<u64>,
    two: impl Fn(&T, &T) -> Option<u64>,
) -> impl Fn(&[u8], Option<&[u8]>) -> Option<u64> {
    move |first, second| match second {
        None => with_element(first, &one),
        Some(second) => with_element(first, |first| {
            with_element(second, |second| two(first, second))
        }),
    }
}

/// Witnesses arrive at any alignment.
fn with_element<T: Pod, R>(bytes: &[u8], read: impl FnOnce(&T) -> R) -> R {
    fn by_value<T: Pod, R>(bytes: &[u8], read: impl FnOnce(&T) -> R) -> R {
        read(&pod_read_unaligned(bytes))
    }
    match try_from_bytes(bytes) {
        Ok(element) => read(element),
        Err(_) if const { is_large::<T>() } => read(&pod_collect_to_vec(bytes)[0]),
        Err(_) => by_value(bytes, read),
    }
}

/// The number that stands for a closure's value. Those of close floats are close, and all NaNs have
/// one.
#[inline]
pub(crate) fn number_of<U: Pod>(value: &U) -> Option<u64> {
    let bytes = bytes_of(value);
    match type_name::<U>() {
        "f64" => pod_read_unaligned::<f64>(bytes).radix(),
        "f32" => pod_read_unaligned::<f32>(bytes).radix(),
        _ if size_of::<U>() <= size_of::<u64>() => Some(
            bytes
                .iter()
                .fold(0, |number, &byte| number << 8 | u64::from(byte)),
        ),
        _ => Some(fingerprint(&bytes)),
    }
}

/// By how many units in the last place a closure's values may differ between units. Floats do when
/// two machines' `exp` round differently, or when a closure adds up a hash map.
#[inline]
pub(crate) fn tolerance_for<U>() -> u64 {
    match type_name::<U>() {
        "f64" => 1 << 12,
        "f32" => 1 << 4,
        _ => 0,
    }
}

/// Numbers below `len`, spread evenly from the first to the last: at most `most`, or all for
/// `None`.
///
/// A short range gets few, as its closure may be costly.
pub(crate) fn spread(len: usize, most: Option<usize>) -> impl Iterator<Item = usize> {
    let count = most.map_or(len, |most| most.min(2 + len / 8).min(len));
    (0..count).map(move |n| n * (len - 1) / (count - 1).max(1))
}

/// How many pairs to bring, as [`spread`] takes it.
pub(crate) fn most_pairs(witnesses: &Witnesses<'_>) -> Option<usize> {
    witnesses.per_role().map(|most| most.min(PAIRS))
}

/// Chooses among this unit's elements of a range. Its methods are local, and do nothing if the work
/// is identified.
pub(crate) struct Chooser<'a, 'p, T> {
    ctx: &'a Context,
    range: Descriptor<'a>,
    elements: WitnessElements<'a, T>,
    probe: Probe<'p>,
    pub(crate) witnesses: Witnesses<'p>,
}

#[derive(Clone, Copy)]
struct WitnessElements<'a, T> {
    layout: &'a dyn Layout,
    storage: &'a [T],
}

impl<T: Element> WitnessElements<'_, T> {
    fn bytes(&self, rank: usize) -> &[u8] {
        bytes_of(&self.storage[self.layout.run(rank).offset])
    }

    fn add(&self, witnesses: &mut Witnesses<'_>, role: Role, rank: usize) -> Option<u64> {
        let run = self.layout.run(rank);
        witnesses.add(role, run.position, bytes_of(&self.storage[run.offset]))
    }

    fn add_pair(&self, witnesses: &mut Witnesses<'_>, first: usize, second: usize) {
        witnesses.add_pair(
            self.layout.run(second).position,
            self.bytes(first),
            self.bytes(second),
        );
    }
}

impl<'a, 'p, T: Element> Chooser<'a, 'p, T> {
    #[inline]
    pub(crate) fn new(
        ctx: &'a Context,
        range: &Descriptor<'a>,
        storage: &'a [T],
        probe: Probe<'p>,
    ) -> Self {
        let witnesses = Witnesses::new(ctx, range.layout.len(), size_of::<T>(), probe);
        Self {
            ctx,
            range: *range,
            elements: WitnessElements {
                layout: range.layout,
                storage,
            },
            probe,
            witnesses,
        }
    }

    /// Runs `choose` with the number of this unit's elements, if witnesses are wanted and it has
    /// any.
    #[inline]
    fn choose<R: Send>(
        &mut self,
        choose: impl FnOnce(WitnessElements<'a, T>, &mut Witnesses<'p>, usize) -> R + Send,
    ) -> Option<R> {
        if !self.witnesses.are_wanted() || self.range.error.is_some() {
            return None;
        }
        let elements = self.elements;
        let witnesses = &mut self.witnesses;
        let len = elements.layout.local_len();
        (len > 0).then(|| serially(self.ctx, || choose(elements, witnesses, len)))
    }

    /// For a search that has stopped at `position`, which may be another unit's: the match if it is
    /// this unit's, and the last element before it.
    #[inline]
    pub(crate) fn add_end_of_search(&mut self, position: usize) {
        self.witnesses.keep_ends_only();
        self.choose(|elements, witnesses, len| {
            let end = if position == NOT_FOUND {
                len
            } else {
                elements.layout.rank_of(position)
            };
            let has_match = end < len && elements.layout.run(end).position == position;
            let start = if witnesses.per_role().is_some() {
                end.saturating_sub(1)
            } else {
                0
            };
            for rank in start..end {
                elements.add(
                    witnesses,
                    if has_match {
                        Role::Before
                    } else {
                        Role::Sample
                    },
                    rank,
                );
            }
            if has_match {
                elements.add(witnesses, Role::Match, end);
            }
        });
    }

    /// Evenly spread samples, and two neighbours whose values differ.
    ///
    /// If the samples all have one value, `may_differ` is asked whether any other element could
    /// have another. Only then does it take a pass with `value_of`, which gives what the probe
    /// does.
    #[inline]
    pub(crate) fn add_values(
        &mut self,
        value_of: impl Fn(&T) -> Option<u64> + Sync,
        may_differ: impl FnOnce(u64) -> bool,
    ) {
        let Some(common) = self.add_samples().filter(|&common| may_differ(common)) else {
            return;
        };
        let operand = Operand::own(&self.range, self.elements.storage);
        let differs = |element: &T, _: &T| value_of(element) != Some(common);
        let first_other = |ranks: Range<usize>| {
            operand
                .slices(ranks)
                .find_map(|(rank, slice)| Some(rank + kernels::position(slice, slice, differs)?))
        };
        let len = self.range.layout.local_len();
        if let Some(rank) = Split::anywhere(self.ctx, len, len).fold(&first_other, &Option::or) {
            self.add_with_neighbour(rank);
        }
    }

    /// Evenly spread samples. If two differ, it adds a change between them, and otherwise returns
    /// their common value.
    pub(crate) fn add_samples(&mut self) -> Option<u64> {
        enum Samples {
            Enough,
            AllHave(u64),
            ChangeAt(usize),
        }
        let probe = self.probe;
        let samples = self.choose(|elements, witnesses, len| {
            let ranks = spread(len, witnesses.per_role());
            let values: Vec<_> = ranks
                .map(|rank| (rank, elements.add(witnesses, Role::Sample, rank)))
                .collect();
            let Some(first) = values[0].1.filter(|_| values.len() < len) else {
                return Samples::Enough;
            };
            let Some(other) = values.iter().position(|&(_, value)| value != Some(first)) else {
                return Samples::AllHave(first);
            };
            let mut same = values[other - 1].0;
            let mut different = values[other].0;
            while different - same > 1 {
                let middle = same.midpoint(different);
                if probe(elements.bytes(middle), None) == Some(first) {
                    same = middle
                } else {
                    different = middle
                }
            }
            Samples::ChangeAt(different)
        });
        match samples? {
            Samples::Enough => (),
            Samples::AllHave(value) => return Some(value),
            Samples::ChangeAt(rank) => self.add_with_neighbour(rank),
        }
        None
    }

    /// An element that stands out, and the one before it.
    pub(crate) fn add_with_neighbour(&mut self, rank: usize) {
        self.choose(|elements, witnesses, _| {
            elements.add(witnesses, Role::Match, rank);
            if rank > 0 {
                elements.add(witnesses, Role::Before, rank - 1);
            }
        });
    }

    /// Pairs of successive elements, for an operation.
    #[inline]
    pub(crate) fn add_pairs(&mut self) {
        self.choose(|elements, witnesses, len| {
            for rank in spread((len - 1).max(1), most_pairs(witnesses)) {
                elements.add_pair(witnesses, rank, (rank + 1).min(len - 1));
            }
        });
    }

    /// Pairs of the element `best` with its neighbours and with samples, for a comparison.
    pub(crate) fn add_rivals(&mut self, best: usize) {
        self.choose(|elements, witnesses, len| {
            let neighbours = [best.saturating_sub(1), (best + 1).min(len - 1)];
            for rival in spread(len, witnesses.per_role()).chain(neighbours) {
                elements.add_pair(witnesses, best, rival);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_include_both_ends() {
        assert_eq!(
            Vec::from_iter(spread(1001, Some(5))),
            [0, 250, 500, 750, 1000]
        );
        assert_eq!(Vec::from_iter(spread(7, Some(12))), [0, 6]);
        assert_eq!(Vec::from_iter(spread(3, None)), [0, 1, 2]);
        assert_eq!(
            (spread(1, Some(12)).count(), spread(0, Some(12)).count()),
            (1, 0)
        );
    }

    #[test]
    fn floats_are_alike_within_rounding() {
        let distance = |a: f64, b: f64| number_of(&a).unwrap().abs_diff(number_of(&b).unwrap());
        for (a, b) in [(0.1 + 0.2, 0.3), (0.0, -0.0), (f64::NAN, -f64::NAN)] {
            assert!(distance(a, b) <= tolerance_for::<f64>());
        }
        assert!(distance(1.0, 1.0 + 1e-11) > tolerance_for::<f64>());
    }
}
