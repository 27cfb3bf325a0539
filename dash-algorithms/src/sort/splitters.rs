//! Where to cut each unit's sorted run so that every unit receives exactly as many elements as it
//! holds.
//!
//! Each cut lies in a *gap*: the *candidates* between two elements whose places in the whole order
//! are known. A round draws a few *probes* for each unit from all gaps, evenly, and counts the
//! candidates below each, which narrows the gaps to about a third. When they are small, each cut's
//! candidates go to one unit, which picks the cut.
//!
//! Equal elements are told apart by their unit and offset, so the search takes as long for any
//! keys. The gaps' places follow from sums that all units share, so the units stay in step even if
//! the comparison is not a total order.

use std::cmp::Ordering;
use std::ops::Range;

use super::buckets::Buckets;
use bytemuck::{bytes_of, cast_slice, pod_collect_to_vec};
use dart::{Context, Result, fingerprint};

use super::order::Order;
use super::relay;
use super::watch::SortWatch;
use crate::local::split::serially;
use crate::range::Element;
use crate::redistribute::rounds::window_for;

/// The probes of a round, for each unit.
const PROBES: usize = 4;
/// Another round would send more than it saves once a cut has this many candidates for each unit.
const CANDIDATES: usize = 2;
/// On few units messages cost more than bytes, so they search as if they were this many.
const FEW_UNITS: usize = 8;

/// What is known of the cut that has `rank` elements of all units below it.
#[derive(Clone)]
struct Cut {
    rank: usize,
    /// The places of its candidates in the whole order.
    gap: Range<usize>,
    /// The offsets of this unit's candidates.
    ours: Range<usize>,
}

impl Cut {
    fn is_open(&self) -> bool {
        self.gap.start < self.rank && self.rank < self.gap.end
    }
}

/// The probes that one unit drew.
struct Probes<T> {
    /// The number of each one's gap.
    gaps: Vec<usize>,
    elements: Vec<T>,
}

pub(super) struct SplitterSearch<'a, T> {
    pub(super) ctx: &'a Context,
    /// In the order of their buckets, and sorted within each bucket that a cut divides.
    pub(super) sorted: &'a [T],
    pub(super) order: &'a dyn Order<T>,
    pub(super) watch: &'a SortWatch,
    /// Fails on all units if the comparison has panicked or contradicted itself on any. Collective.
    pub(super) agree: &'a dyn Fn() -> Result<()>,
}

impl<T: Element> SplitterSearch<'_, T> {
    /// For each of `ranks`, which are the units' first places and then the total, how many elements
    /// of `sorted` are among that many least of all. Collective.
    pub(super) fn find_cuts(&self, ranks: &[usize], buckets: &Buckets) -> Result<Vec<usize>> {
        let units = ranks.len() - 1;
        let room = window_for(size_of::<T>());
        let probes = (PROBES * units.max(FEW_UNITS)).min(room.max(units));
        let few_enough = (units - 1) * (CANDIDATES * units.max(FEW_UNITS)).min(room);
        let start = |&rank| Cut {
            rank,
            gap: buckets.whole_range(buckets.at(rank)),
            ours: buckets.own_range(buckets.at(rank)),
        };
        let mut cuts: Vec<Cut> = ranks.iter().map(start).collect();
        for round in 0.. {
            if cuts
                .iter()
                .filter(|cut| cut.is_open())
                .map(|cut| cut.gap.len())
                .sum::<usize>()
                <= few_enough
            {
                break;
            }
            self.narrow(&mut cuts, probes, round)?;
        }
        self.pick(&cuts)
    }

    /// One round, with about `wanted` probes. Collective.
    fn narrow(&self, cuts: &mut [Cut], wanted: usize, round: u64) -> Result<()> {
        let me = self.ctx.team().unit();
        let mut gaps: Vec<_> = cuts
            .chunk_by_mut(|a, b| a.is_open() && b.is_open() && a.gap == b.gap)
            .collect();
        gaps.retain(|cuts| cuts[0].is_open());
        let before: Vec<Cut> = gaps.iter().map(|cuts| cuts[0].clone()).collect();
        let (offsets, drawn) = self.draw(&before, wanted, round);
        let probes: Vec<Probes<T>> = relay::all_gather(self.ctx, drawn)?
            .iter()
            .map(|bytes| read(bytes))
            .collect();
        let below = self.count_below(&before, &probes, &offsets);
        // A unit whose comparison panicked has no valid counts. Fail now, or the others would blame
        // the order.
        (self.agree)()?;
        let all_below = relay::all_sum(self.ctx, below.clone())?;

        for (unit, probes) in probes.iter().enumerate() {
            for (n, &gap) in probes.gaps.iter().enumerate() {
                let place = before[gap].gap.start + all_below[unit][n];
                self.watch.expect(place < before[gap].gap.end);
                let offset = before[gap].ours.start + below[unit][n];
                for cut in gaps[gap]
                    .iter_mut()
                    .filter(|cut| cut.is_open() && cut.gap.contains(&place))
                {
                    if place < cut.rank {
                        (cut.gap.start, cut.ours.start) =
                            (place + 1, offset + usize::from(unit == me));
                    } else {
                        (cut.gap.end, cut.ours.end) = (place, offset);
                    }
                }
            }
        }
        self.watch
            .expect(cuts.iter().all(|cut| cut.ours.start <= cut.ours.end));
        Ok(())
    }

    /// Takes candidates at even steps from a random start. Returns their offsets, and the message
    /// that [`read`] reads.
    fn draw(&self, gaps: &[Cut], wanted: usize, round: u64) -> (Vec<usize>, Vec<u8>) {
        let step = gaps
            .iter()
            .map(|cut| cut.gap.len())
            .sum::<usize>()
            .div_ceil(wanted);
        let mut skip = fingerprint(&(self.ctx.team().unit(), round)) as usize % step;
        let (mut offsets, mut message) = (Vec::new(), Vec::new());
        for (gap, cut) in gaps.iter().enumerate() {
            while skip < cut.ours.len() {
                offsets.push(cut.ours.start + skip);
                relay::push_number(&mut message, gap);
                message.extend_from_slice(bytes_of(&self.sorted[cut.ours.start + skip]));
                skip += step;
            }
            skip -= cut.ours.len();
        }
        (offsets, message)
    }

    /// For each probe, how many of this unit's candidates in its gap come before it.
    fn count_below(
        &self,
        gaps: &[Cut],
        probes: &[Probes<T>],
        own_offsets: &[usize],
    ) -> Vec<Vec<usize>> {
        let &Self {
            ctx,
            sorted,
            order,
            watch,
            ..
        } = self;
        let me = ctx.team().unit();
        let count = |unit: usize, n: usize| {
            let ours = gaps[probes[unit].gaps[n]].ours.clone();
            let probe = &probes[unit].elements[n];
            if unit == me {
                return own_offsets[n] - ours.start;
            }
            let comes_before = |element: &T| {
                order
                    .compare(element, probe, watch)
                    .then(me.cmp(&unit))
                    .is_lt()
            };
            watch
                .attempt(|| sorted[ours].partition_point(comes_before))
                .unwrap_or(0)
        };
        let of_unit = |unit: usize| {
            (0..probes[unit].gaps.len())
                .map(|n| count(unit, n))
                .collect()
        };
        serially(ctx, || (0..probes.len()).map(of_unit).collect())
    }

    /// Each unit picks the cut at which its own elements begin, and tells every unit its part of
    /// it. Collective.
    fn pick(&self, cuts: &[Cut]) -> Result<Vec<usize>> {
        let &Self {
            ctx,
            sorted,
            order,
            watch,
            ..
        } = self;
        let mine = &cuts[ctx.team().unit()];
        let units = ctx.team().size();
        let mut taken = vec![0; units + 1];
        if cuts.iter().any(Cut::is_open) {
            let ours = |cut: &Cut| {
                sorted
                    .get(cut.ours.clone())
                    .filter(|_| cut.is_open())
                    .unwrap_or_default()
            };
            let parcel = |cut: &Cut| cast_slice(ours(cut)).to_vec();
            let runs = relay::all_to_all(ctx, cuts[..units].iter().map(parcel).collect())?;
            let runs: Vec<Vec<T>> = runs
                .into_iter()
                .map(|bytes| pod_collect_to_vec(&bytes))
                .collect();
            let mut candidates: Vec<(usize, usize)> = runs
                .iter()
                .enumerate()
                .flat_map(|(unit, run)| (0..run.len()).map(move |n| (unit, n)))
                .collect();
            if mine.is_open() && watch.expect(candidates.len() == mine.gap.len()) {
                let compare = |a: &(usize, usize), b: &(usize, usize)| -> Ordering {
                    order
                        .compare(&runs[a.0][a.1], &runs[b.0][b.1], watch)
                        .then(a.cmp(b))
                };
                let below = mine.rank - mine.gap.start;
                serially(ctx, || {
                    watch.attempt(|| _ = candidates.select_nth_unstable_by(below, compare))
                });
                candidates[..below]
                    .iter()
                    .for_each(|&(unit, _)| taken[unit] += 1);
            }
            (self.agree)()?;
            taken = relay::swap_numbers(ctx, &taken[..units])?;
            taken.push(0);
        }
        let offset = |(cut, taken): (&Cut, usize)| {
            if cut.rank == cut.gap.end {
                cut.ours.end
            } else {
                cut.ours.start + taken
            }
        };
        Ok(cuts.iter().zip(taken).map(offset).collect())
    }
}

fn read<T: Element>(mut message: &[u8]) -> Probes<T> {
    let (mut gaps, mut elements) = (Vec::new(), Vec::new());
    while let Some(gap) = relay::take_number(&mut message) {
        gaps.push(gap);
        elements.extend_from_slice(
            message
                .split_off(..size_of::<T>())
                .expect("an element follows its gap"),
        );
    }
    Probes {
        gaps,
        elements: pod_collect_to_vec(&elements),
    }
}
