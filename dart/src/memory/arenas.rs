//! One unit's heap as this process sees it.
//!
//! Area 0 of the file is the control area. Area `k > 0` is an arena that covers the offsets from
//! `CONTROL << (k - 1)` up to twice that, so an offset alone tells a neighbour what to map: no
//! directory is shared.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::mapping::Mapping;
use super::span::Span;
use crate::sys::ulimit::{self, Ulimit};

pub(crate) const CONTROL_BYTES: u64 = 16 << 20;
/// The control area and 24 arenas: offsets stay below 2^48.
pub(crate) const AREAS: usize = 25;

pub(crate) fn area_of(offset: u64) -> usize {
    (offset / CONTROL_BYTES)
        .checked_ilog2()
        .map_or(0, |log| log as usize + 1)
}

pub(crate) fn extent(area: usize) -> Range<u64> {
    let end = CONTROL_BYTES << area;
    if area == 0 { 0..end } else { end / 2..end }
}

fn len_of(area: usize) -> u64 {
    extent(area).end - extent(area).start
}

pub(crate) struct Arenas {
    /// `None` if no other process maps this heap.
    file: Option<File>,
    mapped: [OnceLock<Mapping>; AREAS],
    /// For a neighbour's heap: the system's error number for each area that could not be mapped.
    refused: [OnceLock<i32>; AREAS],
    /// For the own heap: the file never grows to cover this area, which is private memory.
    lowest_private: AtomicUsize,
}

impl Arenas {
    pub fn new(file: Option<File>) -> Self {
        let mapped = [const { OnceLock::new() }; AREAS];
        let refused = [const { OnceLock::new() }; AREAS];
        Arenas {
            file,
            mapped,
            refused,
            lowest_private: AREAS.into(),
        }
    }

    pub fn is_shared(&self) -> bool {
        self.file.is_some()
    }

    pub(super) fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// Extends the file to cover an area, and maps it. Only the heap's owner calls it, from one
    /// thread at a time. An arena that `ulimit -f` keeps out of the file is private memory: the
    /// neighbours find the file too short for it, and use messages.
    pub fn grow_to(&self, area: usize) -> io::Result<&Mapping> {
        let end = extent(area).end;
        let fits = area < self.lowest_private.load(Relaxed)
            && Ulimit::FileSize.get().is_none_or(|most| end <= most);
        match &self.file {
            Some(file) if file.metadata()?.len() >= end => self.map(area, Some(file)),
            Some(file) if fits => file.set_len(end).and_then(|()| self.map(area, Some(file))),
            Some(_) if area == 0 => Err(io::Error::from_raw_os_error(libc::EFBIG)),
            _ => {
                self.lowest_private.fetch_min(area, Relaxed);
                self.map(area, None)
            }
        }
    }

    /// Maps an area on first use. It then stays mapped as long as `self` lives.
    pub fn area(&self, area: usize) -> io::Result<&Mapping> {
        match (
            self.mapped
                .get(area)
                .ok_or(io::ErrorKind::InvalidInput)?
                .get(),
            &self.file,
        ) {
            (Some(mapping), _) => Ok(mapping),
            (None, Some(file)) => self.map_for_neighbour(area, file),
            (None, None) => self.map(area, None),
        }
    }

    #[cold]
    fn map_for_neighbour(&self, area: usize, file: &File) -> io::Result<&Mapping> {
        if let Some(&number) = self.refused[area].get() {
            return Err(io::Error::from_raw_os_error(number));
        }
        let attempt = || {
            if file.metadata()?.len() < extent(area).end {
                return Err(io::Error::from_raw_os_error(libc::EFBIG));
            }
            // Leave address space for this process's own memory. Messages can replace a neighbour's
            // mapping.
            ulimit::check_address_space(|limit| len_of(area) + (8 * len_of(area)).min(limit / 2))?;
            self.map(area, Some(file))
        };
        attempt().inspect_err(|error| {
            _ = error
                .raw_os_error()
                .map(|number| self.refused[area].set(number))
        })
    }

    fn map(&self, area: usize, file: Option<&File>) -> io::Result<&Mapping> {
        let mapping = Mapping::new(file, extent(area).start, len_of(area) as usize)?;
        Ok(self.mapped[area].get_or_init(|| mapping))
    }

    pub fn span(&self, offset: u64, len: usize) -> io::Result<Span> {
        if len == 0 {
            return Ok(Span::EMPTY);
        }
        let area = area_of(offset);
        let span = self
            .area(area)?
            .span()
            .part((offset - extent(area).start) as usize, len);
        span.ok_or(io::ErrorKind::InvalidInput.into())
    }
}
