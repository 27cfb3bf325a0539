//! The 128-bit global pointer.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;

use crate::memory::table::SegmentId;

const IS_LOCAL: u32 = 1 << 31;

/// The address of an element of shared memory, valid on every unit. It is plain data, so it can be
/// sent and stored.
///
/// Opening it checks its generation: a pointer to freed memory is refused. All zeroes is the null
/// pointer.
#[repr(C)]
pub struct GlobalPtr<T> {
    /// The owner's number in the world team, with `IS_LOCAL` set for a non-collective allocation.
    owner: u32,
    generation: u32,
    /// The segment's 16-bit ID above a 48-bit offset in elements.
    place: u64,
    element: PhantomData<fn() -> T>,
}

// SAFETY: the fields are integers without padding.
unsafe impl<T> bytemuck::Zeroable for GlobalPtr<T> {}
// SAFETY: the fields are integers without padding, and any bits are valid: a pointer is checked
// when it is opened.
unsafe impl<T: 'static> bytemuck::Pod for GlobalPtr<T> {}

impl<T> GlobalPtr<T> {
    pub(super) fn new(owner: usize, is_local: bool, segment: SegmentId, offset: usize) -> Self {
        let owner = owner as u32 | if is_local { IS_LOCAL } else { 0 };
        GlobalPtr {
            owner,
            generation: segment.generation,
            place: u64::from(segment.index) << 48 | offset as u64,
            element: PhantomData,
        }
    }

    /// A pointer to nothing.
    pub fn null() -> Self {
        bytemuck::Zeroable::zeroed()
    }

    /// Whether it points to nothing.
    pub fn is_null(self) -> bool {
        self.generation == 0
    }

    pub(super) fn owner(self) -> usize {
        (self.owner & !IS_LOCAL) as usize
    }

    pub(super) fn is_local(self) -> bool {
        self.owner & IS_LOCAL != 0
    }

    pub(super) fn segment(self) -> SegmentId {
        SegmentId {
            index: (self.place >> 48) as u16,
            generation: self.generation,
        }
    }

    pub(super) fn offset(self) -> usize {
        (self.place << 16 >> 16) as usize
    }
}

impl<T> Clone for GlobalPtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for GlobalPtr<T> {}

impl<T> PartialEq for GlobalPtr<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.owner, self.generation, self.place) == (other.owner, other.generation, other.place)
    }
}

impl<T> Eq for GlobalPtr<T> {}

impl<T> fmt::Debug for GlobalPtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GlobalPtr")
            .field("unit", &self.owner())
            .field("segment", &self.segment())
            .field("offset", &self.offset())
            .finish()
    }
}
