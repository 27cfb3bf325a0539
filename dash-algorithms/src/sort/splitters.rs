//! Where to cut each unit's sorted run so that every unit receives exactly as many elements as it
//! holds.
//!
//! Each cut lies in a *gap*: the *candidates* between two elements whose places in the whole order
//! are known. A round draws *samples* from all gaps, evenly, and counts the candidates below each,
//! which narrows the gaps. When they are small, every unit gets all candidates and picks the cuts.
//!
//! Equal elements are told apart by their unit and offset, so the search takes as long for any
//! keys. The gaps' places follow from sums that all units share, so the units stay in step even if
//! the comparison is not a total order.

use std::ops::Range;

use bytemuck::{bytes_of, pod_read_unaligned};
use dart::{Result, fingerprint};

use super::buckets::Buckets;
use super::order::Order;
use super::watch::SortWatch;
use super::{Sort, relay};
use crate::local::split::serially;
use crate::range::Element;
use crate::redistribute::rounds::window_for;

/// A round draws at most one sample for so many of a unit's elements. That lets a small team do with
/// one round, and keeps the many rounds of a large one cheaper than sending the elements.
const ELEMENTS_A_SAMPLE_IF_SMALL: usize = 5;
const ELEMENTS_A_SAMPLE: usize = 16;
/// Fewer would cost as much time.
const FEWEST_SAMPLES: usize = 512;
/// With so many samples for each cut, a round still halves the gaps.
const FEWEST_A_CUT: usize = 4;

/// What is known of the cut that has `rank` elements of all units below it.
#[derive(Clone)]
struct CutSearch {
    rank: usize,
    /// The places of its candidates in the whole order.
    gap: Range<usize>,
    /// The offsets of this unit's candidates.
    ours: Range<usize>,
}

impl CutSearch {
    fn is_open(&self) -> bool {
        self.gap.start < self.rank && self.rank < self.gap.end
    }
}

/// The open cuts, grouped by their gaps.
fn open_gaps(cuts: &mut [CutSearch]) -> Vec<&mut [CutSearch]> {
    let groups = cuts.chunk_by_mut(|a, b| a.is_open() && b.is_open() && a.gap == b.gap);
    groups.filter(|cuts| cuts[0].is_open()).collect()
}

struct KeySample<T> {
    element: T,
    unit: usize,
    /// The number of its gap.
    gap: usize,
    /// Its offset, if it is this unit's own.
    offset: Option<usize>,
}

impl<T: Element> Sort<'_, T> {
    /// For each of `ranks`, which rise from 0 to the total, how many of this unit's `elements` are
    /// among that many least of all. They are in the order of their buckets, and sorted within each
    /// bucket that a cut divides. Collective.
    pub(super) fn find_cuts(
        &self,
        elements: &[T],
        ranks: &[usize],
        buckets: &Buckets,
    ) -> Result<Vec<usize>> {
        let start = |&rank| CutSearch {
            rank,
            gap: buckets.whole_range(buckets.at(rank)),
            ours: buckets.own_range(buckets.at(rank)),
        };
        let mut cuts = Vec::from_iter(ranks.iter().map(start));
        let most = self.most_samples(ranks);
        for round in 0.. {
            let mut gaps = open_gaps(&mut cuts);
            let open: usize = gaps.iter().map(|cuts| cuts.len()).sum();
            let candidates: usize = gaps.iter().map(|cuts| cuts[0].gap.len()).sum();
            if open == 0 {
                break;
            }
            if candidates <= most + most / 2 {
                let all = self.draw(elements, &gaps, 1, round)?;
                let judge = self.judge();
                serially(self.ctx, || judge.pick(&mut gaps, &all));
                break;
            }
            // So many samples leave about as many candidates.
            let wanted = candidates.saturating_mul(2 * open).isqrt().min(most);
            let samples = self.draw(elements, &gaps, candidates.div_ceil(wanted), round)?;
            self.narrow(elements, &mut gaps, &samples)?;
        }
        let offset = |cut: &CutSearch| {
            if cut.rank == cut.gap.end {
                cut.ours.end
            } else {
                cut.ours.start
            }
        };
        let offsets = Vec::from_iter(cuts.iter().map(offset));
        let covers_all =
            offsets.is_sorted() && offsets[offsets.len() - 1] - offsets[0] == elements.len();
        self.watch.expect(covers_all);
        Ok(offsets)
    }

    fn most_samples(&self, ranks: &[usize]) -> usize {
        let units = self.ctx.team().size();
        // A group of a large team has spent some of its bytes on the first level.
        let elements_a_sample = if self.range.team().size() <= relay::SMALL_TEAM {
            ELEMENTS_A_SAMPLE_IF_SMALL
        } else {
            ELEMENTS_A_SAMPLE
        };
        let affordable = ranks[ranks.len() - 1] / units / elements_a_sample;
        affordable
            .max(FEWEST_SAMPLES)
            .min(window_for(size_of::<T>()))
            .max(FEWEST_A_CUT * ranks.len())
    }

    /// Each unit takes every `step`th of its candidates, from a random start. Returns those of all
    /// units. Collective.
    fn draw(
        &self,
        elements: &[T],
        gaps: &[&mut [CutSearch]],
        step: usize,
        round: u64,
    ) -> Result<Vec<KeySample<T>>> {
        let me = self.ctx.team().unit();
        let mut skip = fingerprint(&(me, round)) as usize % step;
        let mut offsets = Vec::new();
        let mut message = Vec::new();
        for (gap, cuts) in gaps.iter().enumerate() {
            let ours = &cuts[0].ours;
            while skip < ours.len() {
                offsets.push(ours.start + skip);
                relay::push_number(&mut message, gap);
                message.extend_from_slice(bytes_of(&elements[ours.start + skip]));
                skip += step;
            }
            skip -= ours.len();
        }

        let mut offsets = offsets.into_iter();
        let mut samples = Vec::new();
        for (unit, message) in relay::all_gather(self.ctx, self.call, message)? {
            let mut rest = &message[..];
            while let Some(gap) = relay::take_number(&mut rest) {
                let bytes = rest.split_off(..size_of::<T>());
                samples.push(KeySample {
                    element: pod_read_unaligned(bytes.expect("an element follows its gap")),
                    unit,
                    gap,
                    offset: if unit == me { offsets.next() } else { None },
                });
            }
        }
        Ok(samples)
    }

    /// Collective.
    fn narrow(
        &self,
        elements: &[T],
        gaps: &mut [&mut [CutSearch]],
        samples: &[KeySample<T>],
    ) -> Result<()> {
        let before = Vec::from_iter(gaps.iter().map(|cuts| cuts[0].clone()));
        let judge = self.judge();
        let count = |sample: &KeySample<T>| {
            judge.count_below(elements, before[sample.gap].ours.clone(), sample)
        };
        let below = serially(self.ctx, || Vec::from_iter(samples.iter().map(count)));
        // A unit whose comparison panicked has no valid counts. Fail now, or the others would blame
        // the order.
        let all_below = relay::all_sum(self.ctx, self.call, self.status().map(|()| below.clone()))?;

        for (n, sample) in samples.iter().enumerate() {
            let old = &before[sample.gap];
            let place = old.gap.start + all_below[n];
            let offset = old.ours.start + below[n];
            self.watch.expect(place < old.gap.end);
            for cut in gaps[sample.gap]
                .iter_mut()
                .filter(|cut| cut.is_open() && cut.gap.contains(&place))
            {
                if place < cut.rank {
                    cut.gap.start = place + 1;
                    cut.ours.start = offset + usize::from(sample.offset.is_some());
                } else {
                    cut.gap.end = place;
                    cut.ours.end = offset;
                }
            }
        }
        let mut cuts = gaps.iter().flat_map(|cuts| cuts.iter());
        self.watch
            .expect(cuts.all(|cut| cut.ours.start <= cut.ours.end));
        Ok(())
    }

    fn judge(&self) -> Judge<'_, T> {
        Judge {
            me: self.ctx.team().unit(),
            order: self.order,
            watch: self.watch,
        }
    }
}

/// The steps of the search that call the program's comparison.
struct Judge<'a, T> {
    me: usize,
    order: &'a dyn Order<T>,
    watch: &'a SortWatch,
}

impl<T: Element> Judge<'_, T> {
    /// How many of this unit's `candidates` come before the sample.
    fn count_below(
        &self,
        elements: &[T],
        candidates: Range<usize>,
        sample: &KeySample<T>,
    ) -> usize {
        if let Some(offset) = sample.offset {
            return offset - candidates.start;
        }
        let tie = self.me.cmp(&sample.unit);
        let comes_before = |element: &T| {
            self.order
                .compare(element, &sample.element, self.watch)
                .then(tie)
                .is_lt()
        };
        self.watch
            .attempt(|| elements[candidates].partition_point(comes_before))
            .unwrap_or(0)
    }

    /// Moves each cut's `ours.start` to its place, knowing all candidates.
    fn pick(&self, gaps: &mut [&mut [CutSearch]], candidates: &[KeySample<T>]) {
        let mut by_gap = vec![Vec::new(); gaps.len()];
        for (n, candidate) in candidates.iter().enumerate() {
            by_gap[candidate.gap].push(n);
        }
        // The candidates came in the order of their units and offsets.
        let compare = |&a: &usize, &b: &usize| {
            self.order
                .compare(&candidates[a].element, &candidates[b].element, self.watch)
                .then(a.cmp(&b))
        };
        for (cuts, numbers) in gaps.iter_mut().zip(&mut by_gap) {
            if !self.watch.expect(numbers.len() == cuts[0].gap.len()) {
                return;
            }
            for cut in cuts.iter_mut() {
                let below = cut.rank - cut.gap.start;
                self.watch
                    .attempt(|| _ = numbers.select_nth_unstable_by(below, compare));
                cut.ours.start += numbers[..below]
                    .iter()
                    .filter(|&&n| candidates[n].offset.is_some())
                    .count();
            }
        }
    }
}
