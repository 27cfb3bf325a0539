//! Sending every element to the unit where it belongs, and putting what arrives in order.

use std::ops::Range;

use dart::Result;
use dart::internal::{ExchangeExt, Workers};

use super::buckets::Buckets;
use super::order::Order;

use super::watch::SortWatch;
use super::{Sort, SortBuffers, relay, sort_local};
use crate::range::Element;
use crate::stretches::bounds_of;

/// Below this, buckets are not worth a second thread.
const TASK_LEN: usize = 1 << 16;

/// A bucket, or this unit's part of one, as it has arrived.
pub(super) struct ArrivedBucket {
    len: usize,
    /// If its senders have sorted their pieces, the bounds of those.
    sorted_runs: Option<Vec<usize>>,
}

/// What this unit sends to one other.
pub(super) struct OutgoingKeys {
    pub unit: usize,
    pub elements: Range<usize>,
    /// How many of them belong to each of the receiver's buckets.
    pub pieces: Vec<usize>,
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
        let cuts = self.find_cuts(buffers.full, ranks, buckets)?;
        let buckets_of = |unit: usize| buckets.among(ranks[unit]..ranks[unit + 1]);
        let mut shipments = Vec::new();
        for (unit, cut) in cuts
            .windows(2)
            .enumerate()
            .filter(|(_, cut)| cut[0] < cut[1])
        {
            let piece_of = |bucket| {
                let Range { start, end } = buckets.own_range(bucket);
                end.min(cut[1]).saturating_sub(start.max(cut[0]))
            };
            let pieces = Vec::from_iter(buckets_of(unit).map(piece_of));
            self.watch
                .expect(pieces.iter().sum::<usize>() == cut[1] - cut[0]);
            shipments.push(OutgoingKeys {
                unit,
                elements: cut[0]..cut[1],
                pieces,
            });
        }
        let own_buckets = buckets_of(self.ctx.team().unit());
        let pieces = self.deliver(buffers, &shipments, own_buckets.len())?;
        let arrived = own_buckets.zip(pieces).map(|(bucket, lens)| ArrivedBucket {
            len: lens.iter().sum(),
            sorted_runs: (!lens.is_empty() && buckets.is_shared(bucket, ranks))
                .then(|| bounds_of(&lens)),
        });
        Ok(arrived.collect())
    }

    /// Returns the lengths of the pieces in each of this unit's `buckets`. No element moves unless
    /// every unit gets as many as it gives. Collective.
    pub(super) fn deliver(
        &self,
        buffers: &mut SortBuffers<'_, T>,
        shipments: &[OutgoingKeys],
        buckets: usize,
    ) -> Result<Vec<Vec<usize>>> {
        let labels = shipments
            .iter()
            .map(|shipment| (shipment.unit, relay::encode(&shipment.pieces)));
        let labels = self.ctx.all_to_all_sparse::<u8>(&Vec::from_iter(labels))?;
        let senders = labels
            .iter()
            .map(|(unit, label)| (*unit, Vec::from_iter(relay::decode(label))));
        let senders = Vec::from_iter(senders);
        let arriving: usize = senders.iter().flat_map(|(_, pieces)| pieces).sum();
        self.watch.expect(arriving == buffers.full.len());
        if let Err(error) = self.status() {
            // It meets the others' exchange.
            self.call.check(self.ctx, Err(error))?;
        }

        let sends = shipments
            .iter()
            .map(|shipment| (shipment.unit, &buffers.full[shipment.elements.clone()]));
        let sends = Vec::from_iter(sends);
        let mut free = &mut *buffers.free;
        let mut rooms = Vec::new();
        let mut arrived = vec![Vec::new(); buckets];
        for (bucket, lens) in arrived.iter_mut().enumerate() {
            for (unit, pieces) in senders.iter().filter(|(_, pieces)| pieces[bucket] > 0) {
                let room = free.split_off_mut(..pieces[bucket]);
                rooms.push((*unit, room.expect("the cuts are exact")));
                lens.push(pieces[bucket]);
            }
        }
        self.call.exchange(self.ctx, &sends, &mut rooms)?;
        buffers.swap_if(true);
        buffers.has_travelled = true;
        Ok(arrived)
    }

    pub(super) fn sort_arrived(&self, buffers: &mut SortBuffers<'_, T>, arrived: &[ArrivedBucket]) {
        let workers = Workers::of(self.ctx, buffers.full.len());
        let finish = BucketSort {
            order: self.order,
            watch: self.watch,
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

struct BucketSort<'a, T> {
    order: &'a dyn Order<T>,
    watch: &'a SortWatch,
    is_parallel: bool,
}

impl<T: Element> BucketSort<'_, T> {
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
