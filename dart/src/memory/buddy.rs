//! A buddy allocator over offsets. Its lists live outside the arenas, so it commits none of their
//! pages.

use std::collections::BTreeSet;

use super::arenas::extent;

/// Blocks are at least a cache line, so that two allocations never share one.
const MIN_ORDER: u32 = 6;

pub(crate) fn order_of(len: usize) -> Option<u32> {
    Some(len.checked_next_power_of_two()?.ilog2().max(MIN_ORDER))
}

#[derive(Default)]
pub(crate) struct Buddy {
    /// As (order, offset): the first at or above an order is the smallest that fits, lowest first.
    free: BTreeSet<(u32, u64)>,
    /// The block freed last, left unmerged so that a loop that allocates and frees one size does
    /// not split each time.
    recent: Option<(u32, u64)>,
}

pub(crate) fn arena_order(area: usize) -> u32 {
    extent(area).start.ilog2()
}

impl Buddy {
    /// An allocator of one block, which is aligned to its size.
    pub fn over(offset: u64, order: u32) -> Self {
        Buddy {
            free: [(order, offset)].into(),
            recent: None,
        }
    }

    pub fn add_arena(&mut self, area: usize) {
        self.free.insert((arena_order(area), extent(area).start));
    }

    pub fn take(&mut self, order: u32) -> Option<u64> {
        match self.recent.take() {
            Some((found, offset)) if found == order => return Some(offset),
            other => self.merge(other),
        }
        let (found, offset) = *self.free.range((order, 0)..).next()?;
        self.free.remove(&(found, offset));
        self.free
            .extend((order..found).map(|half| (half, offset + (1 << half))));
        Some(offset)
    }

    pub fn give(&mut self, offset: u64, order: u32) {
        let earlier = self.recent.replace((order, offset));
        self.merge(earlier);
    }

    fn merge(&mut self, block: Option<(u32, u64)>) {
        let Some((mut order, mut offset)) = block else {
            return;
        };
        // This stops at a whole arena, whose buddy would start at offset 0.
        while self.free.remove(&(order, offset ^ (1 << order))) {
            offset &= !(1 << order);
            order += 1;
        }
        self.free.insert((order, offset));
    }

    #[cfg(test)]
    pub fn is_coalesced(&mut self) -> bool {
        let recent = self.recent.take();
        self.merge(recent);
        self.free
            .iter()
            .all(|&(order, offset)| order == arena_order(super::arenas::area_of(offset)))
    }
}
