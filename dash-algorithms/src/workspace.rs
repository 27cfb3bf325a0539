//! Working memory as large as a unit's part of an array.

use dart::{AllocId, Result};
use memmap2::MmapMut;

use crate::buffer::{AlignedBuffer, no_room};
use crate::range::Element;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed elements. A large buffer asks for huge pages: faulting in small ones would take a fifth
/// of a sort's time.
#[derive(Debug)]
pub enum Workspace<T> {
    /// On the heap.
    Small(AlignedBuffer<T>),
    /// In a mapping of its own.
    Mapped(MmapMut),
}

impl<T> Default for Workspace<T> {
    fn default() -> Self {
        Self::Small(AlignedBuffer::default())
    }
}

impl<T: Element> Workspace<T> {
    /// For work on the array `id`. Local.
    pub fn new(len: usize, id: &AllocId) -> Result<Self> {
        let bytes = len * size_of::<T>();
        if bytes < HUGE_PAGE || align_of::<T>() > 4096 {
            return AlignedBuffer::new(len, id).map(Self::Small);
        }
        let map = MmapMut::map_anon(bytes).map_err(|_| no_room::<T>(len, id))?;
        // Only a hint, which kernels without huge pages refuse.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self::Mapped(map))
    }

    /// The elements.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        match self {
            Self::Small(elements) => elements,
            Self::Mapped(map) => bytemuck::cast_slice_mut(map),
        }
    }
}
