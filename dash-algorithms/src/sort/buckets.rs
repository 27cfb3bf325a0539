//! Splitting before sorting. All units cut the keys' span into the same *buckets*, by the leading
//! digit. Most buckets then go whole to one unit, which sorts each while it is in the cache. Only a
//! bucket that two units share is sorted first, cut, and merged after the exchange.
//!
//! Where digits do not pay, all elements form one bucket, which all units share.

use std::ops::Range;
use std::slice::IterMut;

use bytemuck::{Pod, Zeroable};
use dart::Result;
use dart::internal::Workers;
use rayon::prelude::*;

use super::radix::Digit;
use super::{Sort, SortBuffers};
use crate::local::simd::{CACHE_LINE, prefetch};
use crate::local::split::serially;
use crate::range::Element;
use crate::stretches::bounds_of;

/// With fewer elements a unit, the buckets' counts would weigh too much beside the keys.
const SPLIT_FROM: usize = 1 << 16;
/// A bucket of this many elements is sorted within a core's own cache.
const BUCKET_LEN: usize = 1 << 13;
/// The most streams that a pass over main memory writes to at once.
const MOST_BUCKET_BITS: u32 = 11;
/// The keys that a unit looks at to find their span. Any beyond it join the outermost buckets.
const SAMPLES: usize = 1024;

/// What a unit, or all, know of their keys.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct KeySurvey {
    /// Above `most` if no key has digits.
    least: u64,
    most: u64,
    /// The units whose elements are not sorted yet.
    unsorted: u64,
    /// The least of the units' first keys, and the greatest of their last.
    first: u64,
    last: u64,
    /// 0 only if each unit's keys are known to end before those of the next begin.
    overlaps: u64,
}

impl KeySurvey {
    pub const EMPTY: Self = KeySurvey {
        least: u64::MAX,
        most: 0,
        unsorted: 0,
        first: u64::MAX,
        last: 0,
        overlaps: 1,
    };

    pub fn of<T>(data: &[T], key: impl Fn(&T) -> u64) -> Self {
        let samples = data.iter().step_by(data.len() / SAMPLES + 1).map(&key);
        KeySurvey {
            least: samples.clone().min().unwrap_or(u64::MAX),
            most: samples.max().unwrap_or(0),
            unsorted: (!data.is_sorted_by_key(&key)).into(),
            first: data.first().map_or(u64::MAX, &key),
            last: data.last().map_or(0, &key),
            overlaps: 0,
        }
    }

    fn join(self, other: Self) -> Self {
        KeySurvey {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            unsorted: self.unsorted + other.unsorted,
            first: self.first.min(other.first),
            last: self.last.max(other.last),
            overlaps: self.overlaps | other.overlaps | u64::from(self.last > other.first),
        }
    }
}

/// Each list has the start of every bucket, and then the total.
pub(super) struct Buckets {
    /// Among this unit's elements.
    pub own: Vec<usize>,
    /// Among those of all units.
    pub all: Vec<usize>,
}

impl Buckets {
    pub fn one(own: usize, all: usize) -> Self {
        Buckets {
            own: vec![0, own],
            all: vec![0, all],
        }
    }

    pub fn own_range(&self, bucket: usize) -> Range<usize> {
        self.own[bucket]..self.own[bucket + 1]
    }

    pub fn whole_range(&self, bucket: usize) -> Range<usize> {
        self.all[bucket]..self.all[bucket + 1]
    }

    /// The bucket that holds this place of the whole order, or else the last.
    pub fn at(&self, place: usize) -> usize {
        let ends = &self.all[1..self.all.len() - 1];
        ends.partition_point(|&end| end <= place)
    }

    /// Those that hold some of these places.
    pub fn among(&self, places: Range<usize>) -> Range<usize> {
        if places.is_empty() {
            return 0..0;
        }
        self.at(places.start)..self.at(places.end - 1) + 1
    }

    /// Whether each unit sorts its part of the bucket before the exchange. `ranks` are the units'
    /// first places.
    pub fn is_shared(&self, bucket: usize, ranks: &[usize]) -> bool {
        let places = self.whole_range(bucket);
        let next_cut = ranks.get(ranks.partition_point(|&rank| rank <= places.start));
        self.all.len() == 2 || next_cut.is_some_and(|&rank| rank < places.end)
    }
}

impl<T: Element> Sort<'_, T> {
    /// Orders this unit's elements by bucket. `None` if all are in order already. Collective.
    pub(super) fn split(
        &self,
        buffers: &mut SortBuffers<'_, T>,
        total: usize,
    ) -> Result<Option<Buckets>> {
        let Sort {
            ctx, order, watch, ..
        } = self;
        let len = buffers.full.len();
        let units = ctx.team().size();
        if units == 1 || total / units < SPLIT_FROM {
            return Ok(Some(Buckets::one(len, total)));
        }
        let data = &*buffers.full;
        let survey = serially(ctx, || order.survey(data, watch));
        let survey = self.call.reduce(ctx, Ok(survey), KeySurvey::join)?;
        if survey.unsorted == 0 && survey.overlaps == 0 {
            return Ok(None);
        }
        let bits = (total / BUCKET_LEN).ilog2().min(MOST_BUCKET_BITS);
        let digit = Digit::between(survey.least, survey.most, bits);
        let Some(digit) = digit.filter(|_| survey.unsorted > 0) else {
            return Ok(Some(Buckets::one(len, total)));
        };

        let workers = Workers::of(ctx, len);
        let is_parallel = workers.is_parallel();
        let counts: Vec<Vec<usize>> = workers.run(|| {
            let count = |share| order.count_digits(share, digit, watch);
            match is_parallel {
                true => data.par_chunks(share_len(len)).map(count).collect(),
                false => vec![count(data)],
            }
        });
        let own_count = |bucket: usize| counts.iter().map(|share| share[bucket]).sum();
        let own = Vec::from_iter((0..digit.buckets).map(own_count));
        let mut all = own.clone();
        self.agree()?;
        ctx.all_reduce_slice(&mut all, |a, b| a + b)?;
        if all.iter().any(|&count| count > total / 2) {
            return Ok(Some(Buckets::one(len, total)));
        }

        let mut rooms = rooms_in(buffers.free, &counts, digit.buckets);
        let is_complete = workers.run(|| {
            let deal = |(share, rooms): (&[T], &mut Vec<_>)| order.deal(share, rooms, digit, watch);
            match is_parallel {
                true => data.par_chunks(share_len(len)).zip(&mut rooms).all(deal),
                false => deal((data, &mut rooms[0])),
            }
        });
        // Otherwise `watch` knows why, and the call fails before any element travels.
        buffers.swap_if(is_complete);
        Ok(Some(Buckets {
            own: bounds_of(&own),
            all: bounds_of(&all),
        }))
    }
}

/// What each of the pool's threads takes.
fn share_len(len: usize) -> usize {
    len.div_ceil(rayon::current_num_threads()).max(1)
}

/// For each share, its room in each bucket. Earlier shares come first, which keeps the sort stable.
fn rooms_in<'a, T>(
    mut target: &'a mut [T],
    counts: &[Vec<usize>],
    buckets: usize,
) -> Vec<Vec<IterMut<'a, T>>> {
    let mut rooms = Vec::from_iter(counts.iter().map(|_| Vec::with_capacity(buckets)));
    for bucket in 0..buckets {
        for (rooms, counts) in rooms.iter_mut().zip(counts) {
            let room = target.split_off_mut(..counts[bucket]);
            rooms.push(room.expect("the elements were counted").iter_mut());
        }
    }
    rooms
}

pub(super) fn count_digits<T>(data: &[T], digit: Digit, key: impl Fn(&T) -> u64) -> Vec<usize> {
    let mut counts = vec![0; digit.buckets];
    for element in data {
        counts[digit.nearest(key(element))] += 1;
    }
    counts
}

/// Copies each element to the room of its bucket. `None` if one is full, as a key has changed.
pub(super) fn deal<T: Copy>(
    data: &[T],
    rooms: &mut [IterMut<'_, T>],
    digit: Digit,
    key: impl Fn(&T) -> u64,
) -> Option<()> {
    for element in data {
        let slot = rooms[digit.nearest(key(element))].next()?;
        *slot = *element;
        // The CPU cannot follow so many streams by itself.
        prefetch(slot, CACHE_LINE.max(size_of::<T>()));
    }
    Some(())
}
