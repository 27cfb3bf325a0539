//! A unit's heap. Free memory is always zero, so a new block needs no clearing and commits no page.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::arenas::{AREAS, Arenas, area_of};
use super::buddy::{Buddy, arena_order, order_of};
use super::huge_pages::HugePages;
use super::limit::Bytes;
use super::span::Span;
use crate::base::error::{Result, error};
use crate::sync::Mutex;

/// From this size a freed block's pages return to the system. It is a multiple of every page size.
const GIVE_BACK_FROM: usize = 1 << 20;

pub(crate) struct Heap {
    pub arenas: Arc<Arenas>,
    /// The memory of the node or the cgroup.
    pub limit: u64,
    /// Pages attached to an MPI window must stay in place.
    keep_pages: bool,
    huge_pages: HugePages,
    /// This unit's even share of `limit`.
    share: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    buddy: Buddy,
    in_use: [bool; AREAS],
    live_bytes: u64,
}

/// Zeroed bytes of a heap, aligned to 64 or to their rounded size, whichever is more (up to a page). Freed on drop.
pub(crate) struct Block {
    heap: Arc<Heap>,
    pub offset: u64,
    pub span: Span,
    /// Other units may still touch the block, so it is never reused.
    pub abandoned: bool,
}

impl Heap {
    pub fn new(
        arenas: Arc<Arenas>,
        limit: u64,
        node_units: usize,
        keep_pages: bool,
        huge_pages: HugePages,
    ) -> Arc<Self> {
        let share = limit / node_units as u64;
        Arc::new(Heap { arenas, limit, keep_pages, huge_pages, share, state: Mutex::new(State::default()) })
    }

    pub fn live_bytes(&self) -> u64 {
        self.state.lock().live_bytes
    }

    pub fn allocate(self: &Arc<Self>, len: usize) -> Result<Block> {
        let refuse = |cause: &dyn std::fmt::Display| {
            error!(OutOfMemory, "cannot allocate {}: {cause}. Ask for less, or use more nodes.", Bytes(len as u64))
        };
        let mut state = self.state.lock();
        let live = state.live_bytes;
        let Some(order) = order_of(len).filter(|_| live.saturating_add(len as u64) <= self.limit) else {
            return Err(refuse(&format!("the node has {} of memory and {} in use", Bytes(self.limit), Bytes(live))));
        };
        let offset = loop {
            if let Some(offset) = state.buddy.take(order) {
                break offset;
            }
            let area = (1..AREAS).find(|&area| !state.in_use[area] && arena_order(area) >= order);
            let area = area.ok_or_else(|| refuse(&"every arena is full"))?;
            self.arenas.grow_to(area).map_err(|cause| refuse(&cause))?;
            state.in_use[area] = true;
            state.buddy.add_arena(area);
        };
        let span = self.arenas.span(offset, len).expect("the arena is mapped and holds the block");
        state.live_bytes += len as u64;
        Ok(Block { heap: self.clone(), offset, span, abandoned: false })
    }
}

impl Block {
    /// This may commit the block's pages, which takes a while. It does so only while there is room for all units of the
    /// node to do the same, because arrays that are sparsely used may well exceed its memory.
    pub fn ask_for_huge_pages(&self) {
        self.heap.huge_pages.apply(self.span, || self.heap.live_bytes() <= self.heap.share / 4 * 3);
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.abandoned {
            return;
        }
        let len = self.span.len();
        let give_back = len >= GIVE_BACK_FROM && !self.heap.keep_pages;
        // The buddy block is a power of two, so it covers the rounded length.
        let part = Span::new(self.span.base(), if give_back { len.next_multiple_of(GIVE_BACK_FROM) } else { len });
        let mapping = self.heap.arenas.area(area_of(self.offset)).expect("the arena is mapped");
        // SAFETY: the block's owner is done with it, and the allocator does not have it back yet.
        unsafe { mapping.clear(part, give_back) };
        let mut state = self.heap.state.lock();
        state.buddy.give(self.offset, order_of(len).expect("it was allocated"));
        state.live_bytes -= len as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap() -> Arc<Heap> {
        Heap::new(Arc::new(Arenas::new(None)), 1 << 30, 1, false, HugePages::Advised)
    }

    fn assert_disjoint(blocks: &mut [Block]) {
        blocks.sort_by_key(|block| block.offset);
        assert!(blocks.windows(2).all(|pair| pair[0].offset + pair[0].span.len() as u64 <= pair[1].offset));
    }

    fn assert_empty(heap: &Heap) {
        assert!(heap.state.lock().buddy.is_coalesced());
        assert_eq!(heap.live_bytes(), 0);
    }

    #[cfg(not(loom))]
    #[test]
    fn blocks_are_disjoint_and_coalesce() {
        let heap = heap();
        let mut blocks = vec![heap.allocate(12).unwrap(), heap.allocate(12).unwrap()];
        std::thread::scope(|s| {
            let sizes = || (1..=257).map(|len| heap.allocate(len).unwrap()).collect::<Vec<_>>();
            let threads: Vec<_> = (0..8).map(|_| s.spawn(sizes)).collect();
            blocks.extend(threads.into_iter().flat_map(|thread| thread.join().unwrap()));
        });
        blocks.push(heap.allocate(17 << 20).unwrap());
        assert_disjoint(&mut blocks);
        drop(blocks);
        assert_empty(&heap);
    }

    #[cfg(not(loom))]
    #[test]
    fn reused_memory_is_zero_and_too_much_is_refused() {
        let heap = heap();
        for len in [100, 100, 3 << 20, 3 << 20] {
            let block = heap.allocate(len).unwrap();
            // SAFETY: the block is ours.
            let bytes = unsafe { block.span.as_mut_slice::<u8>() };
            assert!(bytes.iter().all(|&byte| byte == 0));
            bytes.fill(7);
        }
        assert!(heap.allocate(2 << 30).is_err() && heap.allocate(usize::MAX).is_err());
    }

    #[cfg(loom)]
    #[test]
    fn loom_allocations_race_with_a_free() {
        crate::sync::model(3, || {
            let heap = heap();
            let early = heap.allocate(64).unwrap();
            let threads = [64, 100].map(|len| {
                let heap = heap.clone();
                loom::thread::spawn(move || {
                    let block = heap.allocate(len).unwrap();
                    // SAFETY: the block is ours.
                    unsafe { block.span.as_mut_slice::<u8>().fill(1) };
                    block
                })
            });
            drop(early);
            let mut blocks = threads.map(|thread| thread.join().unwrap());
            assert_disjoint(&mut blocks);
            // SAFETY: the blocks are ours.
            assert!(blocks.iter().all(|block| unsafe { block.span.as_slice::<u8>() }.iter().all(|&byte| byte == 1)));
            drop(blocks);
            assert_empty(&heap);
        });
    }
}
