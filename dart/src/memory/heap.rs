//! A unit's heap. Free memory is always zero, so a new block needs no clearing and commits no page.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::arenas::{Arenas, area_of};
use super::buddy::order_of;
use super::core_file::CoreFile;
use super::huge_pages::HugePages;
use super::ledger::Ledger;
use super::placer::{BlockSource, Placer, Region};
use super::span::Span;
use crate::base::bytes::Bytes;
use crate::base::error::{Result, error};
use crate::sync::Mutex;

/// From this size a freed block's pages return to the system. It is a multiple of every page size.
const GIVE_BACK_FROM: usize = 1 << 20;

/// Blocks of a page or more would all start on one, so a loop over many arrays would crowd a few
/// sets of the CPU's caches. So arrays start at these many places in turn, each this many bytes
/// after the one before.
const STARTS: usize = 14;
const STAGGER: usize = 4096 + 9 * 64;
/// A smaller array is too short to be worth it.
const STAGGER_FROM: usize = 16 << 10;

pub(crate) struct Heap {
    pub arenas: Arc<Arenas>,
    ledger: Ledger,
    huge_pages: HugePages,
    state: Mutex<HeapState>,
}

struct HeapState {
    placer: Placer,
    core_file: CoreFile,
    live_bytes: u64,
    /// How many arrays have been staggered.
    staggered: usize,
}

/// Zeroed bytes of a heap. Freed on drop.
///
/// They are aligned to 64 or to their rounded size, whichever is more (up to a page). An array's
/// are aligned only to 64, and for any element of its size.
pub(crate) struct HeapBlock {
    heap: Arc<Heap>,
    pub offset: u64,
    pub span: Span,
    /// What must be attached to the window for far units to read the block. `None` without a
    /// window.
    pub region: Option<Region>,
    /// Other units may still touch the block, so it is never reused.
    pub abandoned: bool,
    source: BlockSource,
    /// The unused bytes between the start of its buddy block and `span`.
    lead: usize,
    /// Allocating it changed the total that the ledger shows.
    is_posted: bool,
}

#[derive(Clone, Copy)]
enum Purpose {
    Plain,
    Control,
    Array { element_size: usize },
}

/// How far into its buddy block the `number`-th array starts, if the block has `spare` bytes more
/// than it needs.
fn lead_of(number: usize, spare: usize, element_size: usize) -> usize {
    // A type's alignment is a power of two that divides its size.
    let alignment = (1 << element_size.trailing_zeros()).max(64);
    number % STARTS * STAGGER % (spare + 1) / alignment * alignment
}

impl Heap {
    pub fn new(
        arenas: Arc<Arenas>,
        ledger: Ledger,
        has_window: bool,
        huge_pages: HugePages,
    ) -> Arc<Self> {
        let placer = Placer::new(has_window);
        let state = Mutex::new(HeapState {
            placer,
            core_file: CoreFile::default(),
            live_bytes: 0,
            staggered: 0,
        });
        Arc::new(Heap {
            arenas,
            ledger,
            huge_pages,
            state,
        })
    }

    pub fn live_bytes(&self) -> u64 {
        self.state.lock().live_bytes
    }

    pub fn allocate(self: &Arc<Self>, len: usize) -> Result<HeapBlock> {
        self.take(len, Purpose::Plain).inspect(HeapBlock::confirm)
    }

    /// A block for an array that other units may yet refuse. [`HeapBlock::confirm`] follows if they
    /// do not.
    pub fn set_aside(self: &Arc<Self>, len: usize, element_size: usize) -> Result<HeapBlock> {
        self.take(len, Purpose::Array { element_size })
    }

    /// A small block for the runtime's own use, which the neighbours can map whatever their limits.
    pub fn allocate_control(self: &Arc<Self>, len: usize) -> Result<HeapBlock> {
        self.take(len, Purpose::Control)
    }

    fn take(self: &Arc<Self>, len: usize, purpose: Purpose) -> Result<HeapBlock> {
        let refuse = |cause: String| {
            error!(
                OutOfMemory,
                "cannot allocate {}: {cause} Ask for less, or use more nodes.",
                Bytes(len as u64)
            )
        };
        let HeapState {
            placer,
            core_file,
            live_bytes,
            staggered,
        } = &mut *self.state.lock();
        let live = *live_bytes;
        let limit = self.ledger.limit();
        let Some(order) = order_of(len).filter(|_| live.saturating_add(len as u64) <= limit) else {
            return Err(refuse(format!(
                "the node has {} of memory and {} in use.",
                Bytes(limit),
                Bytes(live)
            )));
        };
        let placed = match purpose {
            Purpose::Control => placer.take_from_reserve(&self.arenas, order),
            _ => placer.take(&self.arenas, order),
        };
        let (start, source) = placed.map_err(refuse)?;
        let lead = match purpose {
            Purpose::Array { element_size } if len >= STAGGER_FROM => {
                *staggered += 1;
                lead_of(*staggered, (1 << order) - len, element_size)
            }
            _ => 0,
        };
        let offset = start + lead as u64;
        let span = self
            .arenas
            .span(offset, len)
            .expect("the arena is mapped and holds the block");
        core_file.add(&self.arenas, start, lead + len);
        *live_bytes += len as u64;
        let region = placer.region(source, span);
        let is_posted = self.ledger.post(live, *live_bytes);
        Ok(HeapBlock {
            heap: self.clone(),
            offset,
            span,
            region,
            abandoned: false,
            source,
            lead,
            is_posted,
        })
    }
}

impl HeapBlock {
    /// The allocation stands. Warns if the node could now run out of memory.
    #[inline]
    pub fn confirm(&self) {
        if self.is_posted {
            self.heap.ledger.warn_if_short(self.heap.live_bytes());
        }
    }

    /// This may commit the block's pages, which takes a while. It does so only while there is room
    /// for all units of the node to do the same, because arrays that are sparsely used may well
    /// exceed its memory.
    pub fn ask_for_huge_pages(&self) {
        self.heap.huge_pages.apply(self.with_lead(), || {
            self.heap.ledger.has_room(self.heap.live_bytes())
        });
    }

    /// From the start of the buddy block, which is on a page if the block is as large as one.
    fn with_lead(&self) -> Span {
        Span::new(
            self.span.base().wrapping_sub(self.lead),
            self.lead + self.span.len(),
        )
    }
}

impl Drop for HeapBlock {
    fn drop(&mut self) {
        if self.abandoned {
            return std::mem::forget(self.region.take());
        }
        // The window must see that the region is gone before another can be made in its place.
        self.region = None;
        let arenas = &self.heap.arenas;
        let len = self.span.len();
        let whole = self.with_lead();
        let mapping = || {
            arenas
                .area(area_of(self.offset))
                .expect("the arena is mapped")
        };
        // SAFETY: the block's owner is done with it, and the allocator does not have it back yet.
        // Its buddy block is a power of two, so it also covers the lead and the length, rounded up
        // to `GIVE_BACK_FROM`.
        unsafe {
            match self.source {
                _ if len < GIVE_BACK_FROM => self.span.base().write_bytes(0, len),
                // A slab stays attached, and the network may have registered its pages.
                BlockSource::Slab(_) => mapping().zero_in_place(self.span, arenas.file()),
                _ => mapping().give_back(Span::new(
                    whole.base(),
                    whole.len().next_multiple_of(GIVE_BACK_FROM),
                )),
            }
        }
        let start = self.offset - self.lead as u64;
        let HeapState {
            placer,
            core_file,
            live_bytes,
            ..
        } = &mut *self.heap.state.lock();
        core_file.remove(&self.heap.arenas, start, self.lead + len);
        placer.give(self.source, start, order_of(len).expect("it was allocated"));
        *live_bytes -= len as u64;
        self.heap.ledger.post(*live_bytes + len as u64, *live_bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::budget::Budgets;

    fn heap() -> Arc<Heap> {
        heap_with(Arenas::new(None), false)
    }

    fn heap_with(arenas: Arenas, has_window: bool) -> Arc<Heap> {
        let arenas = Arc::new(arenas);
        let ledger = Ledger::new(
            0,
            &Budgets::uniform(0, &[0], 1 << 30),
            &[(0, arenas.clone())].into(),
        );
        Heap::new(arenas, ledger, has_window, HugePages::Advised)
    }

    fn contents(block: &mut HeapBlock) -> &mut [u8] {
        // SAFETY: these tests reach a block's memory in no other way.
        unsafe { block.span.as_mut_slice() }
    }

    fn assert_disjoint(blocks: &mut [HeapBlock]) {
        blocks.sort_by_key(|block| block.offset);
        assert!(
            blocks
                .windows(2)
                .all(|pair| pair[0].offset + pair[0].span.len() as u64 <= pair[1].offset)
        );
    }

    fn assert_empty(heap: &Heap) {
        assert!(heap.state.lock().placer.is_coalesced());
        assert_eq!(heap.live_bytes(), 0);
    }

    #[cfg(not(dash_loom))]
    #[test]
    fn blocks_are_disjoint_and_coalesce() {
        let heap = heap();
        let mut blocks = vec![heap.allocate(12).unwrap(), heap.allocate(12).unwrap()];
        std::thread::scope(|s| {
            let sizes = || {
                (1..=257)
                    .map(|len| heap.allocate(len).unwrap())
                    .collect::<Vec<_>>()
            };
            let threads: Vec<_> = (0..8).map(|_| s.spawn(sizes)).collect();
            blocks.extend(
                threads
                    .into_iter()
                    .flat_map(|thread| thread.join().unwrap()),
            );
        });
        blocks.push(heap.allocate(17 << 20).unwrap());
        assert_disjoint(&mut blocks);
        drop(blocks);
        assert_empty(&heap);
    }

    #[cfg(not(dash_loom))]
    #[test]
    fn reused_memory_is_zero_and_too_much_is_refused() {
        let heap = heap();
        for len in [100, 100, 3 << 20, 3 << 20] {
            let mut block = heap.allocate(len).unwrap();
            let bytes = contents(&mut block);
            assert!(bytes.iter().all(|&byte| byte == 0));
            bytes.fill(7);
        }
        assert!(heap.allocate(2 << 30).is_err() && heap.allocate(usize::MAX).is_err());
    }

    #[cfg(not(dash_loom))]
    #[test]
    fn arrays_start_on_different_lines_of_a_page() {
        let heap = heap();
        let blocks = [(); 7].map(|()| heap.set_aside(600 << 10, 8).unwrap());
        let lines = std::collections::BTreeSet::from(
            blocks
                .each_ref()
                .map(|block| block.span.base().addr() % 4096),
        );
        assert!(lines.len() == 7 && lines.iter().all(|line| line % 64 == 0));
    }

    #[cfg(not(dash_loom))]
    #[test]
    fn staggered_arrays_are_aligned_and_disjoint_and_come_back_zero() {
        let heap = heap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut blocks = Vec::new();
        for _ in 0..300 {
            let element_size = [1, 24, 256, 4096, 3 << 12][random.usize(..5)];
            // Near the sizes at which a block is full, and at which its pages are given back.
            let near = [32 << 10, 1 << 20, 2 << 20, 3 << 20][random.usize(..4)];
            let len = (near - [0, 100, random.usize(..20_000)][random.usize(..3)]) / element_size
                * element_size;
            let mut block = heap.set_aside(len, element_size).unwrap();
            assert_eq!(
                block.span.base().addr() % (1 << element_size.trailing_zeros()).max(64),
                0
            );
            assert!(block.with_lead().len() <= len.next_power_of_two());
            let bytes = contents(&mut block);
            assert!(
                bytes
                    .chunks(4096)
                    .all(|page| *page == [0; 4096][..page.len()])
            );
            bytes.fill(7);
            blocks.push(block);
            if blocks.len() > 4 {
                blocks.swap_remove(random.usize(..4));
            }
            assert_disjoint(&mut blocks);
        }
        drop(blocks);
        assert_empty(&heap);
    }

    #[cfg(all(not(dash_loom), has_mpi, target_os = "linux"))]
    #[test]
    fn blocks_of_slabs_lie_in_their_regions_and_come_back_zero() {
        for file in [None, Some(crate::sys::pages::nameless_file().unwrap())] {
            let heap = heap_with(Arenas::new(file), true);
            let mut random = fastrand::Rng::with_seed(1);
            let mut blocks = Vec::new();
            for _ in 0..60 {
                let most = 1 << random.u32(20..25);
                let mut block = heap.set_aside(random.usize(1..most), 1).unwrap();
                let region = **block.region.as_ref().unwrap();
                assert!(
                    region
                        .part(
                            block.span.base().addr() - region.base().addr(),
                            block.span.len()
                        )
                        .is_some()
                );
                let bytes = contents(&mut block);
                assert!(
                    bytes
                        .chunks(4096)
                        .all(|page| *page == [0; 4096][..page.len()])
                );
                let len = bytes.len();
                [0, len - 1, random.usize(..len), random.usize(..len)]
                    .into_iter()
                    .for_each(|place| bytes[place] = 7);
                blocks.push(block);
                if blocks.len() > 8 {
                    blocks.swap_remove(random.usize(..8));
                }
                assert_disjoint(&mut blocks);
            }
        }
    }

    #[cfg(dash_loom)]
    #[test]
    fn loom_allocations_race_with_a_free() {
        crate::sync::model(3, || {
            let heap = heap();
            let early = heap.allocate(64).unwrap();
            let threads = [64, 100].map(|len| {
                let heap = heap.clone();
                loom::thread::spawn(move || {
                    let mut block = heap.allocate(len).unwrap();
                    contents(&mut block).fill(1);
                    block
                })
            });
            drop(early);
            let mut blocks = threads.map(|thread| thread.join().unwrap());
            assert_disjoint(&mut blocks);
            for block in &mut blocks {
                assert!(contents(block).iter().all(|&byte| byte == 1));
            }
            drop(blocks);
            assert_empty(&heap);
        });
    }
}
