//! Gets: with plain copies while nobody writes, and with atomic words otherwise.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::fence;

use bytemuck::{Pod, cast_slice_mut};

use super::far::{Blocking, Traffic};
use super::gather::Gather;
use super::map::{Piece, SegmentMap};
use super::requests::ask;
use super::tracker::{Started, Tell, Tracker};
use crate::base::error::Result;
use crate::base::wait::{Origin, Reliance};
use crate::engine::owner::seqlock::is_wide;
use crate::engine::pending::{Pending, PendingExt};
use crate::memory::span::{Span, word_width};
use crate::sync::{Acquire, SeqCst};
use crate::transport::wire::codec::damaged;
use crate::transport::wire::request::{Extent, Verb};

/// The right to get from a segment map's parts during `'a`. With `PLAIN`, nobody writes meanwhile;
/// without, all accesses are atomic words of `T`'s width, under the sequence locks if an element
/// has several.
pub(super) struct PhaseAccess<'a, T, const PLAIN: bool> {
    pub segment_map: Arc<SegmentMap>,
    pub tracker: Arc<Tracker>,
    period: PhantomData<&'a fn() -> T>,
}

impl<T: Pod, const PLAIN: bool> PhaseAccess<'_, T, PLAIN> {
    pub const VERB: Verb = if PLAIN { Verb::Read } else { Verb::Get };
    pub const NEEDS_LOCKS: bool = !PLAIN && is_wide(size_of::<T>());

    /// # Safety
    /// During `'a`, on every unit: with `PLAIN` nobody writes to the parts, and without it every
    /// access is by atomic words of `word_width::<T>()`. The segment map's elements have `T`'s
    /// size.
    pub unsafe fn new(segment_map: Arc<SegmentMap>, tracker: Arc<Tracker>) -> Self {
        PhaseAccess {
            segment_map,
            tracker,
            period: PhantomData,
        }
    }

    /// A copy without the lifetime, for a call that the scheduler delays. The call must be
    /// registered with the tracker, which keeps the phase from ending before it has run.
    pub fn detach(&self) -> PhaseAccess<'static, T, PLAIN> {
        PhaseAccess {
            segment_map: self.segment_map.clone(),
            tracker: self.tracker.clone(),
            period: PhantomData,
        }
    }

    /// # Safety
    /// `span` is a piece of this segment map from `offset` of `unit` on, as long as `out`.
    #[inline(always)]
    unsafe fn copy(&self, unit: usize, offset: usize, span: Span, out: &mut [u8]) {
        if const { Self::NEEDS_LOCKS } {
            let (locks, place) = self.segment_map.seqlocks(unit, offset, size_of::<T>());
            follow_earlier_atomics();
            // SAFETY: the caller guarantees that the span lies there, and every access to wide
            // elements uses the locks.
            unsafe { locks.load(place, span, out) }
        } else {
            // SAFETY: the caller guarantees that the span lies in the segment map, and is as long
            // as `out`.
            unsafe { Self::copy_without_locks(span, out) }
        }
    }

    /// # Safety
    /// `span` is a piece of this segment map, as long as `out`.
    #[inline(always)]
    unsafe fn copy_without_locks(span: Span, out: &mut [u8]) {
        // SAFETY: the caller guarantees that the span lies in the segment map. By the contract of
        // `new`, nobody writes it if `PLAIN`, and otherwise all accesses are atomic words of this
        // width.
        unsafe {
            if !PLAIN {
                follow_earlier_atomics();
                span.load_words(word_width::<T>(), out);
                fence(Acquire);
            } else if out.len() == size_of::<T>() {
                // A copy of constant size compiles to moves, with no call of `memcpy`.
                out[..size_of::<T>()].copy_from_slice(&span.as_slice::<u8>()[..size_of::<T>()]);
            } else {
                out.copy_from_slice(span.as_slice());
            }
        }
    }

    #[inline(always)]
    #[track_caller]
    pub fn get(&self, unit: usize, offset: usize) -> Result<T> {
        let Some(span) = self.segment_map.direct(unit, offset, size_of::<T>()) else {
            return self.get_slowly(unit, offset);
        };
        // SAFETY: the span was just resolved, for one element.
        Ok(unsafe { self.element(unit, offset, span) })
    }

    /// # Safety
    /// `span` is the element of this segment map at `offset` of `unit`.
    #[inline(always)]
    pub unsafe fn element(&self, unit: usize, offset: usize, span: Span) -> T {
        let mut value = T::zeroed();
        // SAFETY: the caller guarantees that `span` is that element, so it is as long as `value`.
        unsafe { self.copy(unit, offset, span, bytemuck::bytes_of_mut(&mut value)) };
        value
    }

    /// As [`Self::element`], unless the access `NEEDS_LOCKS`.
    ///
    /// # Safety
    /// `span` is one element of this segment map, or of a copy.
    #[inline(always)]
    pub unsafe fn element_without_locks(span: Span) -> T {
        let mut value = T::zeroed();
        // SAFETY: the caller guarantees that `span` is one element of the segment map, so it is as
        // long as `value`.
        unsafe { Self::copy_without_locks(span, bytemuck::bytes_of_mut(&mut value)) };
        value
    }

    #[inline(never)]
    #[track_caller]
    fn get_slowly(&self, unit: usize, offset: usize) -> Result<T> {
        let near = self.segment_map.resolve(
            Piece {
                unit,
                offset,
                len: 1,
            },
            size_of::<T>(),
        )?;
        // A near get in a read phase needs no scheduling point: nobody writes, so the order cannot
        // change its result.
        let _call = if !PLAIN || near.is_none() {
            Some(self.segment_map.step("get")?)
        } else {
            None
        };
        if let Some(span) = near {
            // SAFETY: the span was just resolved, for one element.
            return Ok(unsafe { self.element(unit, offset, span) });
        }
        let segment_map = &self.segment_map;
        let part = self.segment_map.part(unit);
        let mut value = [T::zeroed()];
        let engine = segment_map.team.engine();
        // One small element needs no batch.
        if size_of::<T>() <= 256 && engine.site().settings.rma != Some(true) {
            let extent = Some(Extent::new(
                part.skip + offset * size_of::<T>(),
                size_of::<T>(),
            ));
            let wait = segment_map.wait(Origin::here("get"), Reliance::Service);
            let answer = ask(
                engine,
                wait,
                part.owner,
                segment_map.target,
                Self::VERB,
                (extent, word_width::<T>()),
            )?;
            return bytemuck::try_pod_read_unaligned(&answer).map_err(|_| damaged());
        }
        self.get_pieces(
            [Piece {
                unit,
                offset,
                len: 1,
            }],
            &mut value,
        )
        .map(|()| value[0])
    }

    #[inline]
    #[track_caller]
    pub fn get_pieces(&self, pieces: impl IntoIterator<Item = Piece>, out: &mut [T]) -> Result<()> {
        let _call = self.segment_map.step("get")?;
        let mut far = Blocking::new(
            &self.segment_map,
            Origin::here("get"),
            Self::VERB,
            word_width::<T>(),
        );
        let (out, mut place) = (cast_slice_mut::<T, u8>(out), 0);
        for piece in pieces {
            let near = self.segment_map.resolve(piece, size_of::<T>())?;
            let end = place + piece.len * size_of::<T>();
            let room = out
                .get_mut(place..end)
                .ok_or_else(|| self.segment_map.unequal_lengths())?;
            match near {
                // SAFETY: the span was just resolved, for as many bytes.
                Some(span) => unsafe { self.copy(piece.unit, piece.offset, span, room) },
                None => far.add(piece, place, &[], out)?,
            }
            place = end;
        }
        far.finish(out)?;
        if place == out.len() {
            Ok(())
        } else {
            Err(self.segment_map.unequal_lengths())
        }
    }

    #[track_caller]
    pub fn get_pieces_async(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        buffer: Vec<T>,
    ) -> Pending<Vec<T>>
    where
        T: Send,
    {
        let origin = Origin::here("get");
        let _call = match self.segment_map.step("get_async") {
            Ok(call) => call,
            Err(error) => return Pending::ready(Err(error)),
        };
        if !PLAIN && self.segment_map.is_delayed() {
            let access = self.detach();
            let pieces = Vec::from_iter(pieces);
            return self
                .tracker
                .delay(&self.segment_map, Tell::HandleAndFlush, move || {
                    access.start_get(origin, pieces, buffer)
                });
        }
        match self.start_get(origin, pieces, buffer) {
            Ok((far, values)) => self.tracker.spawn(far, values, Tell::HandleAndFlush),
            Err(error) => Pending::ready(Err(error)),
        }
    }

    /// Gets the near pieces, and plans the far ones.
    fn start_get(
        &self,
        origin: Origin,
        pieces: impl IntoIterator<Item = Piece>,
        mut values: Vec<T>,
    ) -> Result<Started<T>> {
        let mut far = Traffic::new(
            self.segment_map.clone(),
            origin,
            Self::VERB,
            word_width::<T>(),
        );
        values.clear();
        for piece in pieces {
            let near = self.segment_map.resolve(piece, size_of::<T>())?;
            let start = values.len();
            values.resize(start + piece.len, T::zeroed());
            match near {
                // SAFETY: the span was just resolved, for as many bytes.
                Some(span) => unsafe {
                    self.copy(
                        piece.unit,
                        piece.offset,
                        span,
                        cast_slice_mut(&mut values[start..]),
                    )
                },
                None => far.plan(piece, start * size_of::<T>(), &[]),
            }
        }
        Ok((far, values))
    }
}

/// Keeps the loads of a get behind this thread's earlier atomic updates. A put ends with a fence of
/// its own, and on x86 so does every update.
#[inline(always)]
fn follow_earlier_atomics() {
    if !cfg!(target_arch = "x86_64") {
        fence(SeqCst);
    }
}

/// Lets any thread get any element of a segment during a [`read`](crate::Segment::read) phase. All
/// calls are one-sided.
pub struct ReadAccess<'a, T>(pub(super) PhaseAccess<'a, T, true>);

impl<T: Pod> ReadAccess<'_, T> {
    /// The element at `offset` in the part of `unit`.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, unit: usize, offset: usize) -> Result<T> {
        self.0.get(unit, offset)
    }

    /// Fills `out` with the pieces, one after another.
    #[inline]
    #[track_caller]
    pub fn get_pieces(&self, pieces: impl IntoIterator<Item = Piece>, out: &mut [T]) -> Result<()> {
        self.0.get_pieces(pieces, out)
    }
}

/// The gets that read handles need beyond those of [`ReadAccess`].
pub trait ReadExt<T: Pod> {
    /// [`get_pieces`](ReadAccess::get_pieces) without waiting, into the memory of `buffer`.
    /// The phase's exit completes it.
    fn get_pieces_async(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        buffer: Vec<T>,
    ) -> Pending<Vec<T>>
    where
        T: Send;

    /// Lends `work` a gather of many single elements. It cannot forget that, so no request outlives
    /// the phase.
    fn gather<R>(&self, work: impl FnOnce(&mut Gather<'_, T, true>) -> Result<R>) -> Result<R>;

    /// A unit's whole part, if this unit maps it.
    fn near(&self, unit: usize) -> Option<&[T]>;
}

impl<T: Pod> ReadExt<T> for ReadAccess<'_, T> {
    #[track_caller]
    fn get_pieces_async(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        buffer: Vec<T>,
    ) -> Pending<Vec<T>>
    where
        T: Send,
    {
        self.0.get_pieces_async(pieces, buffer)
    }

    #[inline]
    #[track_caller]
    fn gather<R>(&self, work: impl FnOnce(&mut Gather<'_, T, true>) -> Result<R>) -> Result<R> {
        work(&mut Gather::new(&self.0)?)
    }

    #[inline]
    fn near(&self, unit: usize) -> Option<&[T]> {
        // SAFETY: nobody writes during the phase, which outlasts the borrow of `self`; blocks are
        // aligned for `T`.
        self.0
            .segment_map
            .find(unit)?
            .near
            .map(|span| unsafe { span.as_slice() })
    }
}

impl<T> fmt::Debug for ReadAccess<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadAccess")
            .field(&self.0.segment_map.key.id)
            .finish()
    }
}
