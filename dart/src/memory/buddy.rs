//! A buddy allocator over offsets. Its lists live outside the arenas, so it commits none of their pages.

use std::collections::BTreeSet;

use super::arenas::{area_of, extent};

/// Blocks are at least a cache line, so that two allocations never share one.
const MIN_ORDER: u32 = 6;

pub(crate) fn order_of(len: usize) -> Option<u32> {
    Some(len.checked_next_power_of_two()?.ilog2().max(MIN_ORDER))
}

/// Free blocks as (order, offset): the first at or above an order is the smallest that fits, lowest first.
#[derive(Default)]
pub(crate) struct Buddy(BTreeSet<(u32, u64)>);

pub(crate) fn arena_order(area: usize) -> u32 {
    extent(area).start.ilog2()
}

impl Buddy {
    pub fn add_arena(&mut self, area: usize) {
        self.0.insert((arena_order(area), extent(area).start));
    }

    pub fn take(&mut self, order: u32) -> Option<u64> {
        let (found, offset) = *self.0.range((order, 0)..).next()?;
        self.0.remove(&(found, offset));
        self.0.extend((order..found).map(|half| (half, offset + (1 << half))));
        Some(offset)
    }

    pub fn give(&mut self, mut offset: u64, mut order: u32) {
        let whole = arena_order(area_of(offset));
        while order < whole && self.0.remove(&(order, offset ^ (1 << order))) {
            offset &= !(1 << order);
            order += 1;
        }
        self.0.insert((order, offset));
    }

    #[cfg(test)]
    pub fn is_coalesced(&self) -> bool {
        self.0.iter().all(|&(order, offset)| order == arena_order(area_of(offset)))
    }
}
