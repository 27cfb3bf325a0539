//! How this unit reaches each part of a segment: through mapped memory (*near*), or by messages to
//! its owner (*far*).
#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};

use super::parts::{KeptParts, Part, PartLens};
use crate::base::error::{Error, Result, error};
use crate::base::id::StreamKey;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::team::{Team, TeamExt};
use crate::engine::Engine;
use crate::engine::owner::seqlock::{Seqlocks, is_wide};
use crate::memory::control::{SEQLOCKS_BYTES, SEQLOCKS_OFFSET};
use crate::memory::heap::HeapBlock;
use crate::memory::pins::Pin;
use crate::memory::span::Span;
use crate::transport::wire::request::Target;

/// A run of elements in one unit's part of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Whose part.
    pub unit: usize,
    /// The first element, from the part's start.
    pub offset: usize,
    /// The number of elements.
    pub len: usize,
}

/// What keeps the memory of a shared segment from being reused while a `SegmentMap` points to it.
pub(super) enum Hold {
    /// This unit's block of a collective segment, released on drop.
    Collective(HeapBlock),
    /// This unit's non-collective allocation, closed on drop.
    Local(HeapBlock),
    Pin(#[expect(dead_code)] Pin),
    SegmentMap(#[expect(dead_code)] Arc<SegmentMap>),
}

pub(super) struct SegmentMap {
    /// Keeps every near part mapped.
    pub team: Team,
    pub key: StreamKey,
    pub target: Target,
    pub element_size: usize,
    kept: KeptParts,
    /// For the parts that are not kept. `None` if all are.
    lens: Option<PartLens>,
    /// If the elements are wide, the table of locks of each kept part's owner; it is empty for a far
    /// part.
    seqlocks: Box<[Span]>,
    /// Unset where phases keep the parts alive, and where the owner checks each request.
    pub hold: OnceLock<Hold>,
    /// The engine has a scheduler.
    is_scheduled: bool,
}

/// A one-sided call under way. In a deterministic run, other threads may go on when this is
/// dropped.
#[must_use]
pub(crate) struct InCall<'a>(Option<&'a Engine>);

impl Drop for InCall<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(engine) = self.0 {
            engine.after_call();
        }
    }
}

impl SegmentMap {
    pub fn new(
        team: &Team,
        key: StreamKey,
        target: Target,
        element_size: usize,
        mut kept: KeptParts,
        lens: Option<PartLens>,
    ) -> Self {
        let is_scheduled = team.is_deterministic();
        let mut seqlocks = Vec::new();
        if is_wide(element_size) {
            for part in &mut kept.parts {
                let table = team
                    .engine()
                    .site()
                    .map(part.owner, SEQLOCKS_OFFSET, SEQLOCKS_BYTES);
                part.near = table.and(part.near);
                seqlocks.push(table.unwrap_or(Span::EMPTY));
            }
        }
        kept.parts.iter_mut().for_each(|part| {
            part.direct_len = if part.near.is_none() || is_scheduled {
                0
            } else {
                part.len
            }
        });
        SegmentMap {
            team: team.clone(),
            key,
            target,
            element_size,
            kept,
            lens,
            seqlocks: seqlocks.into(),
            hold: OnceLock::new(),
            is_scheduled,
        }
    }

    pub fn part_count(&self) -> usize {
        match self.lens {
            Some(_) => self.team.size(),
            None => self.kept.parts.len(),
        }
    }

    #[inline(always)]
    pub fn find(&self, unit: usize) -> Option<Part> {
        match self.kept.get(unit) {
            Some(part) => Some(*part),
            None => self.far_part(unit),
        }
    }

    #[inline(never)]
    fn far_part(&self, unit: usize) -> Option<Part> {
        let lens = self.lens.as_ref().filter(|_| unit < self.team.size())?;
        Some(Part::far(self.team.members().world_unit(unit), lens(unit)))
    }

    /// For a unit that has been checked.
    #[inline(always)]
    pub fn part(&self, unit: usize) -> Part {
        self.find(unit).expect("the unit has a part")
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        (0..self.part_count()).map(|unit| self.part(unit))
    }

    /// 0 if there is no such unit.
    pub fn len_of(&self, unit: usize) -> usize {
        self.find(unit).map_or(0, |part| part.len)
    }

    /// For a near part of wide elements of `size` bytes: its locks, and the place in its block of
    /// the one at `offset`.
    #[inline(always)]
    pub fn seqlocks(&self, unit: usize, offset: usize, size: usize) -> (Seqlocks<'_>, usize) {
        let slot = self.kept.slot_of(unit);
        // SAFETY: `new` took the table from the part's owner, and the team keeps it mapped.
        let locks = unsafe { Seqlocks::new(self.seqlocks[slot], self.target.segment, size) };
        (locks, self.kept.parts[slot].skip / size + offset)
    }

    /// The fast path: the memory of one element, if it is near and in bounds and there is no
    /// scheduler. After `None` the caller falls back to `step` and `resolve`. `size` must be the
    /// element size.
    #[inline(always)]
    pub fn direct(&self, unit: usize, offset: usize, size: usize) -> Option<Span> {
        let part = self
            .kept
            .get(unit)
            .filter(|part| offset < part.direct_len)?;
        // SAFETY: only a near part has a `direct_len`.
        let near = unsafe { part.near.unwrap_unchecked() };
        Some(Span::new(near.base().wrapping_add(offset * size), size))
    }

    /// Scheduling points for deterministic runs, around each one-sided call that only reads.
    #[inline(always)]
    #[track_caller]
    pub fn step(&self, op: &'static str) -> Result<InCall<'_>> {
        if self.is_scheduled {
            self.scheduled_step(op, false)
        } else {
            Ok(InCall(None))
        }
    }

    #[inline(always)]
    #[track_caller]
    pub fn step_to_write(&self, op: &'static str) -> Result<InCall<'_>> {
        if self.is_scheduled {
            self.scheduled_step(op, true)
        } else {
            Ok(InCall(None))
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn scheduled_step(&self, op: &'static str, writes: bool) -> Result<InCall<'_>> {
        let engine = self.team.engine();
        engine.step(Origin::here(op), Some(&self.key.id))?;
        if writes {
            engine.note_write();
        }
        Ok(InCall(Some(engine)))
    }

    /// Whether the scheduler wants this asynchronous call to take effect later, as it may on
    /// another network.
    #[inline]
    pub fn is_delayed(&self) -> bool {
        self.is_scheduled
            && self
                .team
                .engine()
                .scheduler()
                .is_some_and(|scheduler| scheduler.delays_call())
    }

    /// Checks a piece's bounds. Returns its memory if the part is near, and `None` if it is far.
    #[inline(always)]
    pub fn resolve(&self, piece: Piece, size: usize) -> Result<Option<Span>> {
        match self.find(piece.unit) {
            Some(part) if piece.offset <= part.len && piece.len <= part.len - piece.offset => {
                Ok(part.near.map(|span| {
                    Span::new(
                        span.base().wrapping_add(piece.offset * size),
                        piece.len * size,
                    )
                }))
            }
            _ => Err(self.out_of_bounds(piece.unit, piece.offset, piece.len)),
        }
    }

    #[cold]
    fn out_of_bounds(&self, unit: usize, offset: usize, len: usize) -> Error {
        let held = self.len_of(unit);
        error!(
            OutOfBounds,
            "{}: {len} element(s) from offset {offset} of unit {unit} were asked for, but it \
             holds {held}.",
            self.key
        )
    }

    #[cold]
    pub fn unequal_lengths(&self) -> Error {
        error!(
            InvalidArgument,
            "{}: the buffer and the places differ in length. Pass one value for each place.",
            self.key
        )
    }

    pub fn wait(&self, origin: Origin, reliance: Reliance) -> Wait<'_> {
        Wait::outside(self.team.members(), Some(&self.key), origin, reliance)
    }
}

impl Drop for SegmentMap {
    fn drop(&mut self) {
        match self.hold.take() {
            Some(Hold::Collective(block)) => self.team.engine().segments().release(
                &self.team.state.directory,
                self.target.segment,
                Some(block),
            ),
            Some(Hold::Local(block)) => self
                .team
                .engine()
                .segments()
                .close_local(Some((self.target.segment, block))),
            _ => (),
        }
    }
}
