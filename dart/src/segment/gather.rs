//! Gets of many single elements, in any order and with repeats.
#![allow(unsafe_code)]

use std::fmt;
use std::hint::select_unpredictable;

use bytemuck::{Pod, cast_slice_mut};

use super::far::Blocking;
use super::map::Piece;
use super::parts::Part;
use super::read::PhaseAccess;
use crate::base::error::Result;
use crate::base::wait::Origin;
use crate::memory::span::{Span, word_width};

/// What one gather may spend on copies of whole parts.
const COPY_BYTES: usize = 8 << 20;
/// Elements are read in runs of this many, those in mapped or copied parts first and without a
/// branch, so that their cache misses overlap.
const STRETCH: usize = 256;
/// The elements of a larger array are prefetched, a stretch at a time.
const CACHED_BYTES: usize = 4 << 20;
/// A shorter gather does not pay for a table of the parts.
const SHORT: usize = 16;
/// To avoid a branch, a far element is first read from a dummy buffer of this size. Larger types
/// skip that fast path.
const STAND_IN_BYTES: usize = 256;

/// What a long gather keeps of each part, as the segment map works out a far one anew each time.
struct PartUse {
    part: Part,
    /// The elements that it has been asked for.
    asked: usize,
}

/// One gather. Far elements travel in batches, and reach the output when those return.
///
/// Once a far part has been asked for more elements than it holds, it is fetched whole.
pub struct Gather<'a, T, const PLAIN: bool> {
    access: &'a PhaseAccess<'a, T, PLAIN>,
    far: Blocking<'a>,
    /// For each unit, its part if that is mapped, a local copy of it, or else an empty span. The
    /// list itself is empty while the gather is too short to pay for it, and for elements that need
    /// locks.
    at_hand: Vec<Span>,
    /// For each unit in `at_hand`.
    parts: Vec<PartUse>,
    is_all_at_hand: bool,
    copies: Vec<Vec<u64>>,
    copied_bytes: usize,
    /// How many elements of the output have been read or requested.
    done: usize,
}

impl<'a, T: Pod, const PLAIN: bool> Gather<'a, T, PLAIN> {
    #[inline]
    #[track_caller]
    pub(super) fn new(access: &'a PhaseAccess<'a, T, PLAIN>) -> Result<Self> {
        let _call = access.segment_map.step("get")?;
        let far = Blocking::new(
            &access.segment_map,
            Origin::here("get"),
            PhaseAccess::<T, PLAIN>::VERB,
            word_width::<T>(),
        );
        Ok(Gather {
            access,
            far,
            at_hand: Vec::new(),
            parts: Vec::new(),
            is_all_at_hand: false,
            copies: Vec::new(),
            copied_bytes: 0,
            done: 0,
        })
    }

    /// Gets the elements at `indices`, which `locate` turns into units and offsets. They belong at
    /// the end of `output`, after those of the earlier calls. Far ones may arrive only in a later
    /// call.
    #[inline]
    pub fn extend<I: Copy>(
        &mut self,
        indices: &[I],
        locate: impl Fn(I) -> (usize, usize) + Copy,
        output: &mut [T],
    ) -> Result<()> {
        let segment_map = &self.access.segment_map;
        let units = segment_map.part_count();
        let has_fast_path =
            size_of::<T>() <= STAND_IN_BYTES && !PhaseAccess::<T, PLAIN>::NEEDS_LOCKS;
        if has_fast_path && self.at_hand.is_empty() && output.len() >= units.max(SHORT) {
            self.parts = Vec::from_iter(segment_map.parts().map(|part| PartUse { part, asked: 0 }));
            let near = self.parts.iter().map(|used| used.part.near);
            self.at_hand = Vec::from_iter(near.clone().map(|span| span.unwrap_or(Span::EMPTY)));
            self.is_all_at_hand = near.flatten().count() == units;
        }
        let is_cached = units * segment_map.len_of(0) * size_of::<T>() <= CACHED_BYTES;
        for indices in indices.chunks(STRETCH) {
            let start = self.done;
            let mut ask = [true; STRETCH];
            self.done += indices.len();
            if self.is_all_at_hand
                && is_cached
                && self.take_all(indices, locate, &mut output[start..])
            {
                continue;
            }
            if !self.at_hand.is_empty() {
                self.take_some(indices, locate, &mut output[start..], &mut ask);
            }
            if !ask[..indices.len()].contains(&true) {
                continue;
            }
            let (mut places, mut count) = ([0; STRETCH], 0);
            for (place, &ask) in ask[..indices.len()].iter().enumerate() {
                places[count % STRETCH] = place as u8;
                count += usize::from(ask);
            }
            for place in places[..count].iter().map(|&place| usize::from(place)) {
                let (unit, offset) = locate(indices[place]);
                self.ask(
                    Piece {
                        unit,
                        offset,
                        len: 1,
                    },
                    start + place,
                    output,
                )?;
            }
        }
        Ok(())
    }

    /// Returns false at the first element that is not at hand.
    #[inline(always)]
    fn take_all<I: Copy>(
        &self,
        indices: &[I],
        locate: impl Fn(I) -> (usize, usize),
        output: &mut [T],
    ) -> bool {
        let at_hand = &self.at_hand[..];
        indices.iter().zip(output).all(|(&index, element)| {
            let (unit, offset) = locate(index);
            let span = at_hand
                .get(unit)
                .filter(|part| offset < part.len() / size_of::<T>());
            let span = span.map(|part| {
                Span::new(
                    part.base().wrapping_add(offset * size_of::<T>()),
                    size_of::<T>(),
                )
            });
            span.map(|span| {
                // SAFETY: this is one element of a near part, or of this gather's own copy.
                *element = unsafe { PhaseAccess::<T, PLAIN>::element_without_locks(span) }
            })
            .is_some()
        })
    }

    /// Takes the elements that are at hand, and notes which others to `ask` for.
    #[inline(always)]
    fn take_some<I: Copy>(
        &self,
        indices: &[I],
        locate: impl Fn(I) -> (usize, usize),
        output: &mut [T],
        ask: &mut [bool; STRETCH],
    ) {
        let mut stand_in = [0u64; STAND_IN_BYTES / 8];
        let at_hand = &self.at_hand[..];
        let stand_in = stand_in.as_mut_ptr().cast::<u8>();
        let mut addresses = [stand_in; STRETCH];
        for ((&index, address), ask) in indices.iter().zip(&mut addresses).zip(ask) {
            let (unit, offset) = locate(index);
            let element = at_hand[unit]
                .base()
                .wrapping_add(offset.wrapping_mul(size_of::<T>()));
            *ask = offset >= at_hand[unit].len() / size_of::<T>();
            *address = select_unpredictable(*ask, stand_in, element);
            Span::new(*address, size_of::<T>()).prefetch();
        }
        for (element, &address) in output.iter_mut().zip(&addresses[..indices.len()]) {
            // SAFETY: the address is that of an in-bounds element of a near part or of this
            // gather's copy, or else of `stand_in`, which `extend` has checked to be large enough.
            *element = unsafe {
                PhaseAccess::<T, PLAIN>::element_without_locks(Span::new(address, size_of::<T>()))
            };
        }
    }

    #[inline(always)]
    fn ask(&mut self, piece: Piece, place: usize, output: &mut [T]) -> Result<()> {
        let (segment_map, Piece { unit, offset, .. }) = (&*self.access.segment_map, piece);
        let part = match self.parts.get_mut(unit) {
            Some(PartUse { part, asked }) if part.near.is_none() && offset < part.len => {
                let part = *part;
                *asked += 1;
                if *asked == part.len + 1 {
                    self.copy_part(unit)?;
                }
                part
            }
            _ => {
                if let Some(span) = segment_map.resolve(piece, size_of::<T>())? {
                    // SAFETY: the span was just resolved, for one element.
                    output[place] = unsafe { self.access.element(unit, offset, span) };
                    return Ok(());
                }
                segment_map.part(unit)
            }
        };
        let place = place * size_of::<T>();
        self.far
            .add_element(piece, &part, place, cast_slice_mut(output))
    }

    #[cold]
    fn copy_part(&mut self, unit: usize) -> Result<()> {
        let len = self.parts[unit].part.len;
        let bytes = len * size_of::<T>();
        if self.copied_bytes + bytes <= COPY_BYTES && align_of::<T>() <= align_of::<u64>() {
            let mut words = vec![0u64; bytes.div_ceil(8)];
            let room = &mut cast_slice_mut::<u64, u8>(&mut words)[..bytes];
            self.access.get_pieces(
                [Piece {
                    unit,
                    offset: 0,
                    len,
                }],
                cast_slice_mut(room),
            )?;
            self.at_hand[unit] = Span::new(words.as_mut_ptr().cast(), bytes);
            self.copies.push(words);
            self.copied_bytes += bytes;
            let mut parts = self.parts.iter().zip(&self.at_hand);
            self.is_all_at_hand = parts.all(|(used, span)| used.part.len == 0 || span.len() > 0);
        }
        Ok(())
    }

    /// Waits for the far elements that `output` still lacks.
    #[inline]
    pub fn finish(&mut self, output: &mut [T]) -> Result<()> {
        self.far.finish(cast_slice_mut(output))
    }
}

impl<T, const PLAIN: bool> fmt::Debug for Gather<'_, T, PLAIN> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gather")
            .field(&self.access.segment_map.key.id)
            .finish()
    }
}
