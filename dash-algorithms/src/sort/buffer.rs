//! The sort's working memory.

use dart::Result;
use memmap2::MmapMut;

use crate::buffer::{no_room, zeroed};
use crate::range::{Descriptor, Element};

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed elements. A large buffer asks for huge pages: faulting in small ones would take a fifth of the sort's time.
pub(super) enum Buffer<T> {
    Small(Vec<T>),
    Mapped(MmapMut),
}

impl<T: Element> Buffer<T> {
    pub(super) fn new(len: usize, range: &Descriptor<'_>) -> Result<Self> {
        let bytes = len * size_of::<T>();
        if bytes < HUGE_PAGE || align_of::<T>() > 4096 {
            return zeroed(len, range.id).map(Self::Small);
        }
        let map = MmapMut::map_anon(bytes).map_err(|_| no_room::<T>(len, range.id))?;
        // Only a hint, which kernels without huge pages refuse.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self::Mapped(map))
    }

    pub(super) fn as_mut_slice(&mut self) -> &mut [T] {
        match self {
            Self::Small(elements) => elements,
            Self::Mapped(map) => bytemuck::cast_slice_mut(map),
        }
    }
}
