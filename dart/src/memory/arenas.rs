//! One unit's heap as this process sees it.
//!
//! Area 0 of the file is the control area. Area `k > 0` is an arena that covers the offsets from `CONTROL << (k - 1)`
//! up to twice that, so an offset alone tells a neighbour what to map: no directory is shared.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use super::mapping::Mapping;
use super::span::Span;

pub(crate) const CONTROL_BYTES: u64 = 16 << 20;
/// The control area and 24 arenas: offsets stay below 2^48.
pub(crate) const AREAS: usize = 25;

pub(crate) fn area_of(offset: u64) -> usize {
    (offset / CONTROL_BYTES).checked_ilog2().map_or(0, |log| log as usize + 1)
}

pub(crate) fn extent(area: usize) -> Range<u64> {
    let end = CONTROL_BYTES << area;
    if area == 0 { 0..end } else { end / 2..end }
}

pub(crate) struct Arenas {
    /// `None` if no other process maps this heap.
    file: Option<File>,
    mapped: [OnceLock<Mapping>; AREAS],
}

impl Arenas {
    pub fn new(file: Option<File>) -> Self {
        Arenas { file, mapped: [const { OnceLock::new() }; AREAS] }
    }

    pub fn is_shared(&self) -> bool {
        self.file.is_some()
    }

    /// The owner's call before it uses an area.
    pub fn grow_to(&self, area: usize) -> io::Result<&Mapping> {
        if let Some(file) = &self.file
            && file.metadata()?.len() < extent(area).end
        {
            file.set_len(extent(area).end)?;
        }
        self.area(area)
    }

    /// Maps an area on first use. It then stays mapped as long as `self` lives.
    pub fn area(&self, area: usize) -> io::Result<&Mapping> {
        let slot = self.mapped.get(area).ok_or(io::ErrorKind::InvalidInput)?;
        if let Some(mapping) = slot.get() {
            return Ok(mapping);
        }
        let extent = extent(area);
        let mapping = Mapping::new(self.file.as_ref(), extent.start, (extent.end - extent.start) as usize)?;
        Ok(slot.get_or_init(|| mapping))
    }

    pub fn span(&self, offset: u64, len: usize) -> io::Result<Span> {
        if len == 0 {
            return Ok(Span::EMPTY);
        }
        let area = area_of(offset);
        let span = self.area(area)?.span().part((offset - extent(area).start) as usize, len);
        span.ok_or(io::ErrorKind::InvalidInput.into())
    }
}
