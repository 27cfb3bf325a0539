//! Sending every element to the unit where it belongs, and putting what arrives in order.

use std::ops::Range;

use dart::Result;
use dart::internal::{ExchangeExt, Workers};

use super::buckets::Buckets;
use super::order::Order;
use super::splitters::SplitterSearch;
use super::watch::SortWatch;
use super::{Sort, SortBuffers, bounds_of, relay, sort_local};
use crate::range::Element;

/// Below this, buckets are not worth a second thread.
const TASK_LEN: usize = 1 << 16;

/// A bucket, or this unit's part of one, as it has arrived.
pub(super) struct ArrivedBucket {
    len: usize,
    /// If its senders have sorted their pieces, the bounds of those.
    sorted_runs: Option<Vec<usize>>,
}

impl<T: Element> Sort<'_, T> {
    /// Sorts this unit's parts of the buckets that several units share.
    pub(super) fn sort_shared(
        &self,
        buffers: &mut SortBuffers<'_, T>,
        buckets: &Buckets,
        ranks: &[usize],
    ) {
        let Sort { order, watch, .. } = self;
        let whole_len = buffers.full.len();
        for bucket in (0..buckets.own.len() - 1).filter(|&bucket| buckets.is_shared(bucket, ranks))
        {
            let part = buckets.own_range(bucket);
            let data = &mut buffers.full[part.clone()];
            let spare = &mut buffers.free[part.clone()];
            let workers = Workers::of(self.ctx, part.len());
            let is_parallel = workers.is_parallel();
            let have_moved = workers.run(|| sort_local(data, spare, is_parallel, *order, watch));
            if part.len() == whole_len {
                buffers.swap_if(have_moved);
            } else if have_moved {
                data.copy_from_slice(spare);
            }
        }
    }

    /// The pieces of a bucket arrive side by side, in unit order. Collective.
    pub(super) fn exchange(
        &self,
        buffers: &mut SortBuffers<'_, T>,
        buckets: &Buckets,
        ranks: &[usize],
    ) -> Result<Vec<ArrivedBucket>> {
        let ctx = self.ctx;
        let me = ctx.team().unit();
        let elements = &*buffers.full;
        let search = SplitterSearch {
            ctx,
            sorted: elements,
            order: self.order,
            watch: &self.watch,
            agree: &|| self.agree(),
        };
        let cuts = search.find_cuts(ranks, buckets)?;
        let buckets_of = |unit: usize| buckets.among(ranks[unit]..ranks[unit + 1]);
        let pieces_for = |unit: usize| {
            let mut message = Vec::new();
            for bucket in buckets_of(unit) {
                let Range { start, end } = buckets.own_range(bucket);
                let len = end
                    .min(cuts[unit + 1])
                    .saturating_sub(start.max(cuts[unit]));
                relay::push_number(&mut message, len);
            }
            message
        };
        let messages = relay::all_to_all(ctx, (0..ranks.len() - 1).map(pieces_for).collect())?;
        // For each sender, the length of its piece of each of this unit's buckets.
        let numbers_in = |message: &Vec<u8>| {
            let mut message = &message[..];
            Vec::from_iter(std::iter::from_fn(|| relay::take_number(&mut message)))
        };
        let pieces = Vec::from_iter(messages.iter().map(numbers_in));
        let arriving: usize = pieces.iter().flatten().sum();
        let covers_all = cuts.is_sorted() && cuts[cuts.len() - 1] - cuts[0] == elements.len();
        self.watch.expect(covers_all && arriving == elements.len());
        self.agree()?;

        let runs = cuts
            .windows(2)
            .map(|cut| &elements[cut[0]..cut[1]])
            .enumerate();
        let sends = Vec::from_iter(runs.filter(|(_, run)| !run.is_empty()));
        let mut free = &mut *buffers.free;
        let mut rooms = Vec::new();
        let mut arrived = Vec::new();
        for (number, bucket) in buckets_of(me).enumerate() {
            let lens = Vec::from_iter(pieces.iter().map(|pieces| pieces[number]));
            for (unit, &len) in lens.iter().enumerate().filter(|(_, len)| **len > 0) {
                rooms.push((unit, free.split_off_mut(..len).expect("the cuts are exact")));
            }
            arrived.push(ArrivedBucket {
                len: lens.iter().sum(),
                sorted_runs: buckets.is_shared(bucket, ranks).then(|| bounds_of(&lens)),
            });
        }
        self.call.exchange(ctx, &sends, &mut rooms)?;
        buffers.swap_if(true);
        Ok(arrived)
    }

    pub(super) fn sort_arrived(&self, buffers: &mut SortBuffers<'_, T>, arrived: &[ArrivedBucket]) {
        let workers = Workers::of(self.ctx, buffers.full.len());
        let finish = Finish {
            order: self.order,
            watch: &self.watch,
            is_parallel: workers.is_parallel(),
        };
        let have_moved = workers.run(|| match arrived {
            [only] => finish.one(only, buffers.full, buffers.free),
            _ => {
                finish.all(arrived, buffers.full, buffers.free);
                false
            }
        });
        buffers.swap_if(have_moved);
    }
}

struct Finish<'a, T> {
    order: &'a dyn Order<T>,
    watch: &'a SortWatch,
    is_parallel: bool,
}

impl<T: Element> Finish<'_, T> {
    /// Returns whether the result is in `spare`.
    fn one(&self, bucket: &ArrivedBucket, data: &mut [T], spare: &mut [T]) -> bool {
        let is_parallel = self.is_parallel && data.len() > TASK_LEN;
        match &bucket.sorted_runs {
            Some(bounds) => self
                .order
                .merge(data, spare, bounds.clone(), is_parallel, self.watch),
            None => sort_local(data, spare, is_parallel, self.order, self.watch),
        }
    }

    fn all(&self, buckets: &[ArrivedBucket], mut data: &mut [T], spare: &mut [T]) {
        if self.is_parallel && buckets.len() > 1 && data.len() > TASK_LEN {
            let (lower, upper) = buckets.split_at(buckets.len() / 2);
            let middle = lower.iter().map(|bucket| bucket.len).sum();
            let (lower_data, upper_data) = data.split_at_mut(middle);
            let (lower_spare, upper_spare) = spare.split_at_mut(middle);
            rayon::join(
                || self.all(lower, lower_data, lower_spare),
                || self.all(upper, upper_data, upper_spare),
            );
            return;
        }
        for bucket in buckets {
            let data = data.split_off_mut(..bucket.len).expect("they were counted");
            // All use the front of `spare`, which so stays in the cache.
            let spare = &mut spare[..bucket.len];
            if self.one(bucket, data, spare) {
                data.copy_from_slice(spare);
            }
        }
    }
}
