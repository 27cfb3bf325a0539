//! Sorting in a large team whose units would send each other only short pieces.
//!
//! The units form groups of about sqrt(P). The elements first go to the right group, and then each
//! group sorts by itself. They travel twice, but a unit has O(sqrt P) partners, and knows as many cuts.

use dart::Result;
use dart::internal::ScanExt;

use super::buckets::Buckets;
use super::exchange::OutgoingKeys;
use super::{Sort, SortBuffers};
use crate::range::Element;

impl<T: Element> Sort<'_, T> {
    /// As `on_one_level`. Collective.
    pub(super) fn by_two_levels(
        &self,
        buffers: &mut SortBuffers<'_, T>,
        ranks: &[usize],
    ) -> Result<()> {
        let units = ranks.len() - 1;
        let width = units.isqrt().next_power_of_two();
        let mut group_ranks = Vec::from_iter(ranks[..units].iter().copied().step_by(width));
        group_ranks.push(ranks[units]);
        self.send_to_groups(buffers, ranks, &group_ranks)?;

        let group = self.ctx.team().unit() / width;
        let ctx = &self.ctx.split(group, 0)?.context("sort")?;
        ctx.set_policy(self.ctx.policy());
        let members = &ranks[group * width..=units.min((group + 1) * width)];
        let ranks_in_group = Vec::from_iter(members.iter().map(|rank| rank - members[0]));
        let outcome = Sort { ctx, ..*self }.on_one_level(buffers, &ranks_in_group);
        self.call.check(self.ctx, outcome.and(self.status()))
    }

    /// A group's elements are laid over its units in the order of their senders, which keeps the sort
    /// stable.
    fn send_to_groups(
        &self,
        buffers: &mut SortBuffers<'_, T>,
        ranks: &[usize],
        group_ranks: &[usize],
    ) -> Result<()> {
        let buckets = Buckets::one(buffers.full.len(), ranks[ranks.len() - 1]);
        self.sort_shared(buffers, &buckets, group_ranks);
        let cuts = self.find_cuts(buffers.full, group_ranks, &buckets)?;
        let lens = Vec::from_iter(cuts.windows(2).map(|cut| cut[1].saturating_sub(cut[0])));
        let scanned = self
            .call
            .scan_counts(self.ctx, self.status().map(|()| &lens[..]))?;
        let room = group_ranks.windows(2).map(|group| group[1] - group[0]);
        if !self.watch.expect(room.eq(scanned.total)) {
            return self.status();
        }

        let mut shipments = Vec::new();
        for (group, cut) in cuts.windows(2).enumerate() {
            let mut place =
                group_ranks[group] + scanned.below.as_ref().map_or(0, |below| below[group]);
            let mut start = cut[0];
            while start < cut[1] {
                let unit = ranks.partition_point(|&rank| rank <= place) - 1;
                let len = (cut[1] - start).min(ranks[unit + 1] - place);
                shipments.push(OutgoingKeys {
                    unit,
                    elements: start..start + len,
                    pieces: vec![len],
                });
                start += len;
                place += len;
            }
        }
        self.deliver(buffers, &shipments, 1).map(drop)
    }
}
