//! Where in a heap a block goes, and which region of it MPI is shown for that block.
//!
//! A network may pin all that is attached to the window, and MPI allows only a few dozen
//! attachments. So a large block is a region of its own, exactly as long as it is, and small blocks
//! share slabs, which double in size.

use std::sync::Arc;

use super::arenas::{AREAS, Arenas};
use super::buddy::{Buddy, arena_order};
use super::control::{RESERVE_OFFSET, RESERVE_ORDER};
use super::span::Span;
use crate::base::bytes::Bytes;
use crate::sys::ulimit;

/// Blocks above this order get a region each.
const LARGEST_IN_SLAB: u32 = 25;
const FIRST_SLAB_ORDER: u32 = 24;

/// Memory to attach to the window in one piece. Once its last holder has gone it is due to be
/// detached.
pub(crate) type Region = Arc<Span>;

/// The allocator to which a block goes back.
#[derive(Clone, Copy)]
pub(super) enum BlockSource {
    Arenas,
    Slab(usize),
    Reserve,
}

struct Slab {
    buddy: Buddy,
    region: Region,
}

pub(super) struct Placer {
    arenas: Buddy,
    in_use: [bool; AREAS],
    /// `None` without a window.
    slabs: Option<Vec<Slab>>,
    reserve: Buddy,
}

/// An offset and its source, or the end of a sentence that says why there is none.
type Placed = Result<(u64, BlockSource), String>;

impl Placer {
    pub fn new(has_window: bool) -> Self {
        let reserve = Buddy::over(RESERVE_OFFSET, RESERVE_ORDER);
        Placer {
            arenas: Buddy::default(),
            in_use: [false; AREAS],
            slabs: has_window.then(Vec::new),
            reserve,
        }
    }

    pub fn take(&mut self, arenas: &Arenas, order: u32) -> Placed {
        let Some(slabs) = self.slabs.as_mut().filter(|_| order <= LARGEST_IN_SLAB) else {
            return Ok((self.take_from_arenas(arenas, order)?, BlockSource::Arenas));
        };
        let take = |(place, slab): (usize, &mut Slab)| {
            Some((slab.buddy.take(order)?, BlockSource::Slab(place)))
        };
        if let Some(placed) = slabs.iter_mut().enumerate().find_map(take) {
            return Ok(placed);
        }
        let so_far: usize = slabs.iter().map(|slab| slab.region.len()).sum();
        let slab_order = so_far
            .checked_ilog2()
            .unwrap_or(FIRST_SLAB_ORDER)
            .max(order);
        let offset = self.take_from_arenas(arenas, slab_order)?;
        let region = Arc::new(
            arenas
                .span(offset, 1 << slab_order)
                .expect("the arena is mapped and holds the slab"),
        );
        self.slabs.get_or_insert_default().push(Slab {
            buddy: Buddy::over(offset, slab_order),
            region,
        });
        self.take(arenas, order)
    }

    /// From the control area while that has room.
    pub fn take_from_reserve(&mut self, arenas: &Arenas, order: u32) -> Placed {
        match arenas.area(0).ok().and_then(|_| self.reserve.take(order)) {
            Some(offset) => Ok((offset, BlockSource::Reserve)),
            None => self.take(arenas, order),
        }
    }

    fn take_from_arenas(&mut self, arenas: &Arenas, order: u32) -> Result<u64, String> {
        loop {
            if let Some(offset) = self.arenas.take(order) {
                return Ok(offset);
            }
            let area = (1..AREAS).find(|&area| !self.in_use[area] && arena_order(area) >= order);
            let area = area.ok_or("every arena is full.")?;
            let size = Bytes(1 << arena_order(area));
            arenas.grow_to(area).map_err(|cause| {
                format!("mapping {size} for it failed: {}", ulimit::explain(&cause))
            })?;
            self.in_use[area] = true;
            self.arenas.add_arena(area);
        }
    }

    /// The region that holds a block that was just taken, if there is a window.
    pub fn region(&self, source: BlockSource, block: Span) -> Option<Region> {
        let slabs = self.slabs.as_ref()?;
        match source {
            BlockSource::Arenas => Some(Arc::new(block)),
            BlockSource::Slab(place) => Some(slabs[place].region.clone()),
            BlockSource::Reserve => None,
        }
    }

    pub fn give(&mut self, source: BlockSource, offset: u64, order: u32) {
        let buddy = match source {
            BlockSource::Arenas => &mut self.arenas,
            BlockSource::Slab(place) => {
                &mut self.slabs.as_mut().expect("the block came from one")[place].buddy
            }
            BlockSource::Reserve => &mut self.reserve,
        };
        buddy.give(offset, order);
    }

    #[cfg(test)]
    pub fn is_coalesced(&mut self) -> bool {
        self.arenas.is_coalesced()
    }
}
