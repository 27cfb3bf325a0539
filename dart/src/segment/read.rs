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
use crate::memory::atomic_span::AtomicSpan;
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

/// Whole elements that this unit can touch during `'a`, under the rules of a [`PhaseAccess`].
pub(super) struct NearElements<'a, T, const PLAIN: bool> {
    span: Span,
    period: PhantomData<&'a fn() -> T>,
}

impl<'a, T: Pod> NearElements<'a, T, false> {
    #[inline(always)]
    pub fn words(&self) -> AtomicSpan<'a> {
        self.as_shared()
    }
}

impl<'a, T: Pod, const PLAIN: bool> NearElements<'a, T, PLAIN> {
    #[inline(always)]
    fn as_shared(&self) -> AtomicSpan<'a> {
        assert!(!PLAIN);
        // SAFETY: by the contract of `PhaseAccess::new` all accesses are atomic words of this
        // width, to which whole elements are aligned.
        unsafe { AtomicSpan::new(self.span, word_width::<T>()) }
    }

    #[inline(always)]
    fn as_unwritten(&self) -> &'a [u8] {
        assert!(PLAIN);
        // SAFETY: by the contract of `PhaseAccess::new` nobody writes.
        unsafe { self.span.as_slice() }
    }

    /// `out` is as long as the elements.
    #[inline(always)]
    fn copy_without_locks(&self, out: &mut [u8]) {
        if const { !PLAIN } {
            follow_earlier_atomics();
            self.as_shared().load(out);
            fence(Acquire);
        } else if out.len() == size_of::<T>() {
            // A copy of constant size compiles to moves, with no call of `memcpy`.
            out[..size_of::<T>()].copy_from_slice(&self.as_unwritten()[..size_of::<T>()]);
        } else {
            out.copy_from_slice(self.as_unwritten());
        }
    }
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

    /// [`SegmentMap::direct`], with the right to touch the element.
    #[inline(always)]
    pub fn direct(&self, unit: usize, offset: usize) -> Option<NearElements<'_, T, PLAIN>> {
        Some(NearElements {
            span: self.segment_map.direct(unit, offset, size_of::<T>())?,
            period: PhantomData,
        })
    }

    /// [`SegmentMap::resolve`], with the right to touch the elements.
    #[inline(always)]
    pub fn resolve(&self, piece: Piece) -> Result<Option<NearElements<'_, T, PLAIN>>> {
        let near = self.segment_map.resolve(piece, size_of::<T>())?;
        Ok(near.map(|span| NearElements {
            span,
            period: PhantomData,
        }))
    }

    /// Copies `near`, which starts at `offset` of `unit` and is as long as `out`.
    #[inline(always)]
    fn copy(&self, unit: usize, offset: usize, near: NearElements<'_, T, PLAIN>, out: &mut [u8]) {
        if const { Self::NEEDS_LOCKS } {
            let (locks, place) = self.segment_map.seqlocks(unit, offset, size_of::<T>());
            follow_earlier_atomics();
            locks.load(place, near.as_shared(), out);
        } else {
            near.copy_without_locks(out);
        }
    }

    #[inline(always)]
    fn copy_one(&self, unit: usize, offset: usize, near: NearElements<'_, T, PLAIN>) -> T {
        let mut value = T::zeroed();
        self.copy(unit, offset, near, bytemuck::bytes_of_mut(&mut value));
        value
    }

    #[inline(always)]
    #[track_caller]
    pub fn get(&self, unit: usize, offset: usize) -> Result<T> {
        match self.direct(unit, offset) {
            Some(near) => Ok(self.copy_one(unit, offset, near)),
            None => self.get_slowly(unit, offset),
        }
    }

    /// # Safety
    /// `span` is the element of this segment map at `offset` of `unit`.
    #[inline(always)]
    pub unsafe fn element(&self, unit: usize, offset: usize, span: Span) -> T {
        let period = PhantomData;
        self.copy_one(unit, offset, NearElements { span, period })
    }

    /// As [`Self::element`], unless the access `NEEDS_LOCKS`.
    ///
    /// # Safety
    /// `span` is one element of this segment map, or of a copy.
    #[inline(always)]
    pub unsafe fn element_without_locks(span: Span) -> T {
        let period = PhantomData;
        let near = NearElements::<T, PLAIN> { span, period };
        let mut value = T::zeroed();
        near.copy_without_locks(bytemuck::bytes_of_mut(&mut value));
        value
    }

    #[inline(never)]
    #[track_caller]
    fn get_slowly(&self, unit: usize, offset: usize) -> Result<T> {
        let near = self.resolve(Piece {
            unit,
            offset,
            len: 1,
        })?;
        // A near get in a read phase needs no scheduling point: nobody writes, so the order cannot
        // change its result.
        let _call = if !PLAIN || near.is_none() {
            Some(self.segment_map.step("get")?)
        } else {
            None
        };
        if let Some(near) = near {
            return Ok(self.copy_one(unit, offset, near));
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
            let near = self.resolve(piece)?;
            let end = place + piece.len * size_of::<T>();
            let room = out
                .get_mut(place..end)
                .ok_or_else(|| self.segment_map.unequal_lengths())?;
            match near {
                Some(near) => self.copy(piece.unit, piece.offset, near, room),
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
            let near = self.resolve(piece)?;
            let start = values.len();
            values.resize(start + piece.len, T::zeroed());
            match near {
                Some(near) => {
                    let room = cast_slice_mut(&mut values[start..]);
                    self.copy(piece.unit, piece.offset, near, room);
                }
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
        let span = self.0.segment_map.find(unit)?.near?;
        // SAFETY: nobody writes during the phase, which outlasts the borrow of `self`; blocks are
        // aligned for `T`.
        Some(unsafe { span.as_slice() })
    }
}

impl<T> fmt::Debug for ReadAccess<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadAccess")
            .field(&self.0.segment_map.key.id)
            .finish()
    }
}
