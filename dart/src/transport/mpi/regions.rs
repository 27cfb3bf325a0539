//! The program's own memory that MPI has been shown.
//!
//! A network registers each region that it sends from or receives into, and keeps it registered.
//! Many slices of one large array have exhausted real adapters that way. So their number is bounded,
//! and data in any other region goes through the transport's buffers.
//!
//! MPI drops a registration when any of its pages is unmapped, or else it would later move data
//! through pages that the program no longer has. So such a region no longer counts. One that is
//! merely freed may stay registered, and does.

use std::collections::VecDeque;
use std::ops::Range;

use crate::sys::pages::has_hole;

/// So many regions are taken at first sight.
const TAKEN_AT_ONCE: usize = 32;
/// The rest is kept for those that come back. Slices that sweep through an array never do.
const MOST_REGIONS: usize = 64;
/// How many refused regions are remembered.
const MOST_REFUSED: usize = 16;
/// A search for unmapped regions takes a system call for each, so only one shortage in so many has one.
const SHORTAGES_PER_SEARCH: usize = 8;

#[derive(Default)]
pub(super) struct ShownRegions {
    shown: Vec<Range<usize>>,
    refused: VecDeque<Range<usize>>,
    /// How often a new region has found no room.
    shortages: usize,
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
        if self.shown.len() >= limit {
            if self.shortages.is_multiple_of(SHORTAGES_PER_SEARCH) {
                self.shown.retain(|shown| !has_hole(shown));
            }
            self.shortages += 1;
        }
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
mod tests {
    use super::*;

    fn part_of(memory: &[u8], offsets: Range<usize>) -> Range<usize> {
        let part = memory[offsets].as_ptr_range();
        part.start.addr()..part.end.addr()
    }

    #[test]
    fn a_sweep_leaves_room_for_buffers_that_come_back() {
        let memory = vec![0; 3000];
        let mut regions = ShownRegions::default();
        let mut admit = |offsets| regions.admit(part_of(&memory, offsets));
        let taken = (0..1000).filter(|&n| admit(n..n + 1)).count();
        assert_eq!(taken, TAKEN_AT_ONCE);
        assert!(admit(0..1));
        assert_eq!([(); 3].map(|()| admit(5..50)), [false, true, true]);
        for n in 2000..3000 {
            admit(n..n + 1);
            admit(n..n + 1);
        }
        assert_eq!(regions.len(), MOST_REGIONS);
    }

    #[test]
    fn unmapped_regions_no_longer_count() {
        let memory = vec![0; 100];
        let mut regions = ShownRegions::default();
        // No process maps the first page, whereas another test could map pages that this one frees.
        for n in 0..TAKEN_AT_ONCE {
            assert!(regions.admit(n..n + 1));
        }
        let taken = (0..100).filter(|&n| regions.admit(part_of(&memory, n..n + 1)));
        assert_eq!(taken.count(), TAKEN_AT_ONCE);
    }
}
