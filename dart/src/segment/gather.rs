//! Gets of many single elements, in any order and with repeats.
#![allow(unsafe_code)]

use std::fmt;

use bytemuck::{Pod, cast_slice_mut};

use super::far::Blocking;
use super::reach::Piece;
use super::read::Access;
use crate::base::error::Result;
use crate::memory::span::word_width;
use crate::waiting::wait::Origin;

/// What one gather may spend on copies of whole parts.
const COPY_BYTES: usize = 8 << 20;

/// A far part. Once it has been asked for as many elements as it holds, fetching it whole is the cheaper way to go on.
#[derive(Clone, Default)]
struct FarPart<T> {
    asked: usize,
    copy: Vec<T>,
}

/// One gather. Far elements travel in batches, and reach the output when those return.
pub struct Gather<'a, T, const PLAIN: bool> {
    access: &'a Access<'a, T, PLAIN>,
    far: Blocking<'a>,
    /// By unit, from the first far element on.
    parts: Vec<FarPart<T>>,
    copied_bytes: usize,
}

impl<'a, T: Pod, const PLAIN: bool> Gather<'a, T, PLAIN> {
    #[inline]
    #[track_caller]
    pub(super) fn new(access: &'a Access<'a, T, PLAIN>) -> Result<Self> {
        access.reach.step("get")?;
        let far = Blocking::new(&access.reach, Origin::here("get"), Access::<T, PLAIN>::VERB, word_width::<T>());
        Ok(Gather { access, far, parts: Vec::new(), copied_bytes: 0 })
    }

    /// The element that follows `earlier` in the output. For a far one that may be a stand-in, which a later call replaces.
    #[inline(always)]
    pub fn next(&mut self, unit: usize, offset: usize, earlier: &mut [T]) -> Result<T> {
        if let Some(span) = self.access.reach.direct(unit, offset, size_of::<T>()) {
            // SAFETY: the span was just resolved, for one element.
            return Ok(unsafe { Access::<T, PLAIN>::element(span) });
        }
        match self.parts.get(unit).and_then(|part| part.copy.get(offset)) {
            Some(value) => Ok(*value),
            None => self.ask(unit, offset, earlier),
        }
    }

    #[inline]
    fn ask(&mut self, unit: usize, offset: usize, earlier: &mut [T]) -> Result<T> {
        let (reach, piece) = (&*self.access.reach, Piece { unit, offset, len: 1 });
        if let Some(span) = reach.resolve(piece, size_of::<T>())? {
            // SAFETY: as above.
            return Ok(unsafe { Access::<T, PLAIN>::element(span) });
        }
        if self.parts.is_empty() {
            self.parts = vec![FarPart { asked: 0, copy: Vec::new() }; reach.parts.len()];
        }
        self.parts[unit].asked += 1;
        if self.parts[unit].asked == reach.parts[unit].len + 1 {
            self.copy_part(unit)?;
        }
        self.far.add_element(unit, offset, size_of_val(earlier), cast_slice_mut(earlier)).map(|()| T::zeroed())
    }

    #[cold]
    fn copy_part(&mut self, unit: usize) -> Result<()> {
        let len = self.access.reach.parts[unit].len;
        if self.copied_bytes + len * size_of::<T>() <= COPY_BYTES {
            let mut copy = bytemuck::zeroed_vec(len);
            self.access.get_pieces([Piece { unit, offset: 0, len }], &mut copy)?;
            self.copied_bytes += size_of_val(&copy[..]);
            self.parts[unit].copy = copy;
        }
        Ok(())
    }

    /// Replaces the stand-ins that are left in `output`.
    #[inline]
    pub fn finish(mut self, output: &mut [T]) -> Result<()> {
        self.far.finish(cast_slice_mut(output))
    }
}

impl<T, const PLAIN: bool> fmt::Debug for Gather<'_, T, PLAIN> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gather").field(&self.access.reach.key.id).finish()
    }
}
