//! Mapped memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use super::span::Span;
use crate::sys::pages::{self, Advice, Pages};
use crate::sys::ulimit;

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// What a mapping must leave under `ulimit`, as Rust and MPI end the process when their own
/// allocations fail.
const SPARE_BYTES: u64 = 32 << 20;

/// Zeroed pages that are committed when first touched, and unmapped on drop.
pub(crate) struct Mapping {
    pages: Pages,
    /// Where the span starts in its file. `None` for private memory.
    file_offset: Option<u64>,
}

impl Mapping {
    /// Maps `len` bytes of `file` from `offset`, or private memory if there is no file.
    pub fn new(file: Option<&File>, offset: u64, len: usize) -> io::Result<Self> {
        ulimit::check_address_space(|_| len as u64 + SPARE_BYTES)?;
        if file.is_none() {
            // The kernel does not check `ulimit -d` for a mapping that replaces another, as this
            // one does. It would let this one exceed the limit, and then refuse all later ones.
            ulimit::check_data(len as u64 + SPARE_BYTES)?;
        }
        // Huge pages need the address to be aligned like the offset, which the kernel does not see
        // to by itself.
        let pages = Pages::map(file, offset, len, HUGE_PAGE)?;
        let mapping = Mapping {
            pages,
            file_offset: file.map(|_| offset),
        };
        mapping.show_in_core_files(mapping.span(), false);
        Ok(mapping)
    }

    /// Says whether a core file gets `part`, which starts on a page. A crash would write all of a
    /// file's mapping, holes and the neighbours' heaps included, so none is shown at first. Of
    /// private memory it writes only the pages in use.
    pub fn show_in_core_files(&self, part: Span, is_shown: bool) {
        if self.file_offset.is_some() {
            let advice = if is_shown {
                Advice::ShowInCoreFiles
            } else {
                Advice::HideFromCoreFiles
            };
            pages::advise(part.base(), part.len(), advice);
        }
    }

    #[inline]
    pub fn span(&self) -> Span {
        Span::new(self.pages.base(), self.pages.len())
    }

    /// Zeroes whole pages by returning them to the system.
    ///
    /// # Safety
    /// `part` lies in this mapping, and nobody else uses it.
    pub unsafe fn give_back(&self, part: Span) {
        // SAFETY: the caller owns these pages.
        unsafe { pages::discard(part.base(), part.len(), self.file_offset.is_some()) }
    }

    /// Zeroes a part, so that the pages in use stay in place and the others stay uncommitted.
    /// `file` is the heap's.
    ///
    /// # Safety
    /// `part` lies in this mapping, and nobody else uses it.
    pub unsafe fn zero_in_place(&self, part: Span, file: Option<&File>) {
        // SAFETY: the caller owns these bytes.
        let bytes = unsafe { part.as_mut_slice::<u8>() };
        let Some((file, file_offset)) = file.zip(self.file_offset) else {
            // Reading private memory commits nothing.
            static ZEROS: [u8; 4096] = [0; 4096];
            let used = bytes
                .chunks_mut(ZEROS.len())
                .filter(|page| **page != ZEROS[..page.len()]);
            return used.for_each(|page| page.fill(0));
        };
        // Reading shared memory would commit its pages, so ask the file where its holes are, and
        // skip them.
        let start = file_offset as usize + (part.base().addr() - self.pages.base().addr());
        let mut rest = start..start + part.len();
        while let Some(data) = pages::next_data(file, rest.clone()) {
            bytes[data.start - start..data.end - start].fill(0);
            rest.start = data.end;
        }
    }
}
