//! Which parts of a unit's shared heap go into its core file: those that hold its blocks.
//!
//! The heap is shown in *chunks* of one huge page, so that no such page is split. A small block
//! lies within one chunk, which then stays shown, so it rarely costs a system call. A large block
//! starts on a chunk, and shares none.

use foldhash::HashSet;

use super::arenas::{Arenas, area_of};
use super::mapping::HUGE_PAGE;

const CHUNK: u64 = HUGE_PAGE as u64;

#[derive(Default)]
pub(super) struct CoreFile {
    /// The offsets of the chunks that are shown for small blocks.
    shown: HashSet<u64>,
}

impl CoreFile {
    /// `start` is that of a buddy block, of which `len` bytes are in use.
    pub fn add(&mut self, arenas: &Arenas, start: u64, len: usize) {
        let first_chunk = start - start % CHUNK;
        if arenas.is_shared() && (len > HUGE_PAGE || self.shown.insert(first_chunk)) {
            show(arenas, first_chunk, len.max(1), true);
        }
    }

    pub fn remove(&mut self, arenas: &Arenas, start: u64, len: usize) {
        if arenas.is_shared() && len > HUGE_PAGE {
            self.shown
                .retain(|chunk| !(start..start + len as u64).contains(chunk));
            show(arenas, start, len, false);
        }
    }
}

fn show(arenas: &Arenas, first_chunk: u64, len: usize, is_shown: bool) {
    let mapping = arenas
        .area(area_of(first_chunk))
        .expect("the arena is mapped");
    let chunks = arenas
        .span(first_chunk, len.next_multiple_of(HUGE_PAGE))
        .expect("the arena holds the block");
    mapping.show_in_core_files(chunks, is_shown);
}
