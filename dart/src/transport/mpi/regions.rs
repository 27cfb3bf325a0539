//! The program's own memory that MPI has been shown.
//!
//! A network registers each region that it sends from or receives into, and keeps it registered.
//! Many slices of one large array have exhausted real adapters that way. So their number is bounded,
//! and data in any other region goes through the transport's buffers.

use std::collections::VecDeque;
use std::ops::Range;

/// So many regions are taken at first sight.
const TAKEN_AT_ONCE: usize = 32;
/// The rest is kept for those that come back. Slices that sweep through an array never do.
const MOST_REGIONS: usize = 64;
/// How many refused regions are remembered.
const MOST_REFUSED: usize = 16;

#[derive(Default)]
pub(super) struct ShownRegions {
    shown: Vec<Range<usize>>,
    refused: VecDeque<Range<usize>>,
}

impl ShownRegions {
    pub fn len(&self) -> usize {
        self.shown.len()
    }

    /// Whether MPI may be handed these addresses.
    pub fn admit(&mut self, region: Range<usize>) -> bool {
        if self.shown.contains(&region) {
            return true;
        }
        let limit = if self.refused.contains(&region) {
            MOST_REGIONS
        } else {
            TAKEN_AT_ONCE
        };
        if self.shown.len() < limit {
            self.shown.push(region);
            return true;
        }
        self.refused.truncate(MOST_REFUSED - 1);
        self.refused.push_front(region);
        false
    }
}

#[cfg(test)]
#[test]
fn a_sweep_leaves_room_for_buffers_that_come_back() {
    let mut regions = ShownRegions::default();
    let taken = (0..10_000).filter(|&n| regions.admit(n..n + 1)).count();
    assert_eq!(taken, TAKEN_AT_ONCE);
    assert!(regions.admit(0..1));
    assert_eq!([(); 3].map(|()| regions.admit(5..50)), [false, true, true]);
    for n in 20_000..30_000 {
        regions.admit(n..n + 1);
        regions.admit(n..n + 1);
    }
    assert_eq!(regions.len(), MOST_REGIONS);
}
