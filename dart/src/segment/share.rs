//! Puts and atomic updates.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::atomic::fence;

use bytemuck::{Pod, bytes_of, cast_slice};

use super::far::{Blocking, Traffic};
use super::gather::Gather;
use super::map::Piece;
use super::read::PhaseAccess;
use super::requests::ask;
use super::tracker::{Started, Tell};
use crate::base::error::{Error, ErrorExt, Result, error};
use crate::base::wait::{Origin, Reliance};
use crate::engine::owner::seqlock::is_wide;
use crate::engine::pending::{Pending, PendingExt};
use crate::memory::atomic_span::AtomicSpan;
use crate::memory::span::{PREFETCH_DISTANCE, Span, word_width};
use crate::memory::word::{self, Action, Atomic, Class, Op};
use crate::sync::{Release, SeqCst};
use crate::transport::wire::codec::decode;
use crate::transport::wire::request::{Extent, Verb};

/// Lets any thread get, put and update any element of a segment. All calls are one-sided, and
/// complete on return unless they are asynchronous. Each element is read and written whole,
/// whatever its size.
pub struct ShareAccess<'a, T>(pub(super) PhaseAccess<'a, T, false>);

impl<T: Pod> ShareAccess<'_, T> {
    /// One element.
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

    /// Writes one element. Every unit can see it before this thread makes its next call.
    #[inline(always)]
    #[track_caller]
    pub fn put(&self, unit: usize, offset: usize, value: T) -> Result<()> {
        let piece = Piece {
            unit,
            offset,
            len: 1,
        };
        let Some(near) = self.0.direct(unit, offset) else {
            return self.put_pieces([piece], &[value]);
        };
        fence(Release);
        self.store(piece, near.words(), bytes_of(&value));
        complete_stores();
        Ok(())
    }

    /// `words` is the memory of `piece`, and as long as `data`.
    #[inline(always)]
    fn store(&self, piece: Piece, words: AtomicSpan<'_>, data: &[u8]) {
        if const { is_wide(size_of::<T>()) } {
            let segment_map = &self.0.segment_map;
            let (locks, place) = segment_map.seqlocks(piece.unit, piece.offset, size_of::<T>());
            locks.store(place, words, data);
        } else if piece.len == 1 {
            words.store(data);
        } else {
            words.store_run(data);
        }
    }

    /// Writes `values` to the pieces, one after another.
    #[inline(never)]
    #[track_caller]
    pub fn put_pieces(&self, pieces: impl IntoIterator<Item = Piece>, values: &[T]) -> Result<()> {
        let _call = self.0.segment_map.step_to_write("put")?;
        let mut far = Blocking::new(
            &self.0.segment_map,
            Origin::here("put"),
            Verb::Put,
            word_width::<T>(),
        );
        let data = cast_slice(values);
        self.write(Verb::Put, pieces, data, |piece, place| {
            far.add(piece, place, data, &mut [])
        })?;
        far.finish(&mut [])
    }

    #[inline]
    fn start_put(
        &self,
        origin: Origin,
        pieces: impl IntoIterator<Item = Piece>,
        data: &[u8],
    ) -> Result<Started<u8>> {
        let mut far = Traffic::new(
            self.0.segment_map.clone(),
            origin,
            Verb::Put,
            word_width::<T>(),
        );
        self.write(Verb::Put, pieces, data, |piece, place| {
            far.plan(piece, place, data);
            Ok(())
        })?;
        Ok((far, Vec::new()))
    }

    /// Puts or accumulates the near pieces, and hands the far ones to `far` with their places in
    /// `data`.
    #[inline(always)]
    fn write(
        &self,
        verb: Verb,
        pieces: impl IntoIterator<Item = Piece>,
        data: &[u8],
        mut far: impl FnMut(Piece, usize) -> Result<()>,
    ) -> Result<()> {
        let (segment_map, mut place) = (&self.0.segment_map, 0);
        let mut has_wrapped = false;
        fence(Release);
        for piece in pieces {
            let near = self.0.resolve(piece)?;
            let bytes = data
                .get(place..place + piece.len * size_of::<T>())
                .ok_or_else(|| segment_map.unequal_lengths())?;
            match (near, verb) {
                (Some(near), Verb::Accumulate(class, op)) => {
                    has_wrapped |= word::accumulate(near.words(), class, op, bytes)
                }
                (Some(near), _) => self.store(piece, near.words(), bytes),
                (None, _) => far(piece, place)?,
            }
            place += bytes.len();
        }
        complete_stores();
        if has_wrapped {
            return Err(self.overflow());
        }
        if place == data.len() {
            Ok(())
        } else {
            Err(segment_map.unequal_lengths())
        }
    }

    #[cold]
    fn overflow(&self) -> Error {
        word::overflow().at(&self.0.segment_map.key)
    }
}

/// The transfers that share handles need beyond those of [`ShareAccess`].
pub trait ShareExt<T: Pod> {
    /// [`get_pieces`](ShareAccess::get_pieces) without waiting.
    fn get_pieces_async(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        buffer: Vec<T>,
    ) -> Pending<Vec<T>>
    where
        T: Send;

    /// Begins to get many single elements.
    fn gather<R>(&self, work: impl FnOnce(&mut Gather<'_, T, false>) -> Result<R>) -> Result<R>;

    /// [`put_pieces`](ShareAccess::put_pieces) without waiting. It copies `values`.
    fn put_pieces_async(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        values: &[T],
    ) -> Pending<()>;

    /// Waits for the asynchronous calls made through this access, and returns the first error among
    /// them.
    fn flush(&self) -> Result<()>;
}

impl<T: Pod> ShareExt<T> for ShareAccess<'_, T> {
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
    fn gather<R>(&self, work: impl FnOnce(&mut Gather<'_, T, false>) -> Result<R>) -> Result<R> {
        work(&mut Gather::new(&self.0)?)
    }

    #[track_caller]
    fn put_pieces_async(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        values: &[T],
    ) -> Pending<()> {
        let origin = Origin::here("put");
        let segment_map = &self.0.segment_map;
        let tracker = &self.0.tracker;
        let _call = match segment_map.step_to_write("put_async") {
            Ok(call) => call,
            Err(error) => return Pending::ready(Err(error)),
        };
        if segment_map.is_delayed() {
            let this = ShareAccess(self.0.detach());
            let pieces = Vec::from_iter(pieces);
            let data = cast_slice(values).to_vec();
            return tracker
                .delay(segment_map, Tell::HandleAndFlush, move || {
                    this.start_put(origin, pieces, &data)
                })
                .map(drop);
        }
        match self.start_put(origin, pieces, cast_slice(values)) {
            Ok((far, _)) => tracker.spawn_put(far),
            Err(error) => Pending::ready(Err(error)),
        }
    }

    #[track_caller]
    fn flush(&self) -> Result<()> {
        let _call = self.0.segment_map.step("flush")?;
        let _timed = self.0.segment_map.team.stopwatch("flush");
        self.0.tracker.flush(self.0.segment_map.team.engine())
    }
}

/// Makes this thread's puts to near parts complete. Without it they could wait in the CPU's store
/// buffer while later gets go ahead, so two units that each put a flag and get the other's could
/// both miss it.
#[inline(always)]
fn complete_stores() {
    fence(SeqCst);
}

impl<T: Atomic> ShareAccess<'_, T> {
    #[inline(always)]
    #[track_caller]
    fn act(&self, unit: usize, offset: usize, action: Action) -> Result<T> {
        match self.0.direct(unit, offset) {
            Some(near) => Ok(T::from_word(word::apply(near.words(), action))),
            None => self.act_slowly(unit, offset, action),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn act_slowly(&self, unit: usize, offset: usize, action: Action) -> Result<T> {
        let _call = match action {
            Action::Load => self.0.segment_map.step("load"),
            Action::Update(_, Op::Add, _) => self.0.segment_map.step_to_write("fetch_add"),
            Action::Update(_, Op::Replace, _) => self.0.segment_map.step_to_write("store"),
            Action::Update(..) => self.0.segment_map.step_to_write("fetch"),
            Action::CompareExchange { .. } => self.0.segment_map.step_to_write("compare_exchange"),
        }?;
        self.act_after_step(unit, offset, action)
    }

    #[track_caller]
    pub(super) fn act_after_step(&self, unit: usize, offset: usize, action: Action) -> Result<T> {
        let piece = Piece {
            unit,
            offset,
            len: 1,
        };
        if let Some(near) = self.0.resolve(piece)? {
            return Ok(T::from_word(word::apply(near.words(), action)));
        }
        let segment_map = &self.0.segment_map;
        let part = self.0.segment_map.part(unit);
        let wait = segment_map.wait(Origin::here("atomic"), Reliance::Service);
        let extent = Extent::new(part.skip + offset * size_of::<T>(), size_of::<T>());
        decode(&ask(
            segment_map.team.engine(),
            wait,
            part.owner,
            segment_map.target,
            Verb::Fetch(action),
            (Some(extent), size_of::<T>()),
        )?)
        .map(T::from_word)
    }

    /// A sequentially consistent load.
    #[inline(always)]
    #[track_caller]
    pub fn load(&self, unit: usize, offset: usize) -> Result<T> {
        self.act(unit, offset, Action::Load)
    }

    /// Updates one element atomically, and returns its old value.
    #[inline(always)]
    #[track_caller]
    pub fn fetch(&self, unit: usize, offset: usize, op: Op, value: T) -> Result<T> {
        self.check(op)?;
        self.act(unit, offset, Action::Update(T::CLASS, op, value.to_word()))
    }

    /// Stores `new` if the element has the bits of `current`. Returns the old value: as `Ok` if it
    /// was replaced.
    #[inline(always)]
    #[track_caller]
    pub fn compare_exchange(
        &self,
        unit: usize,
        offset: usize,
        current: T,
        new: T,
    ) -> Result<std::result::Result<T, T>> {
        let old = self.act(
            unit,
            offset,
            Action::CompareExchange {
                current: current.to_word(),
                new: new.to_word(),
            },
        )?;
        Ok(if old.to_word() == current.to_word() {
            Ok(old)
        } else {
            Err(old)
        })
    }

    /// Applies many (unit, offset, value) updates, each atomically. After an error, some may have
    /// been applied.
    #[inline]
    #[track_caller]
    pub fn update(
        &self,
        op: Op,
        updates: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<()> {
        let _call = self.0.segment_map.step_to_write("update")?;
        let verb = Verb::Accumulate(T::CLASS, op);
        let mut far = Blocking::new(
            &self.0.segment_map,
            Origin::here("update"),
            verb,
            size_of::<T>(),
        );
        self.update_near(op, updates, |unit, offset, value| {
            far.add_word(unit, offset, bytes_of(&value))
        })?;
        far.finish(&mut [])
    }

    #[inline(always)]
    fn start_update(
        &self,
        origin: Origin,
        op: Op,
        updates: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Started<u8>> {
        let mut far = Traffic::new(
            self.0.segment_map.clone(),
            origin,
            Verb::Accumulate(T::CLASS, op),
            size_of::<T>(),
        );
        self.update_near(op, updates, |unit, offset, value| {
            far.plan_word(unit, offset, bytes_of(&value));
            Ok(())
        })?;
        Ok((far, Vec::new()))
    }

    /// Applies the near updates, and hands the others to `far`.
    #[inline(always)]
    fn update_near(
        &self,
        op: Op,
        updates: impl IntoIterator<Item = (usize, usize, T)>,
        mut far: impl FnMut(usize, usize, T) -> Result<()>,
    ) -> Result<()> {
        self.check(op)?;
        let segment_map = &*self.0.segment_map;
        let mut has_wrapped = false;
        // The queue holds bare addresses, so that the compiler still knows the width here.
        let mut apply = |(address, value): (*mut u8, T)| {
            let span = Span::new(address, size_of::<T>());
            // SAFETY: each address is one resolved element of one word, and all accesses are
            // atomic at that width.
            let element = unsafe { AtomicSpan::new(span, size_of::<T>()) };
            has_wrapped |= word::update(element, T::CLASS, op, value.to_word());
        };
        let mut queue = [(std::ptr::null_mut(), T::zeroed()); PREFETCH_DISTANCE];
        let mut count = 0;
        for (unit, offset, value) in updates {
            let piece = Piece {
                unit,
                offset,
                len: 1,
            };
            let Some(span) = segment_map.resolve(piece, size_of::<T>())? else {
                far(unit, offset, value)?;
                continue;
            };
            span.prefetch();
            let due =
                std::mem::replace(&mut queue[count % PREFETCH_DISTANCE], (span.base(), value));
            if count >= PREFETCH_DISTANCE {
                apply(due);
            }
            count += 1;
        }
        (count.saturating_sub(PREFETCH_DISTANCE)..count)
            .for_each(|place| apply(queue[place % PREFETCH_DISTANCE]));
        if has_wrapped {
            Err(self.overflow())
        } else {
            Ok(())
        }
    }
}

/// The updates that share handles need beyond those of [`ShareAccess`].
pub trait AtomicExt<T: Atomic> {
    /// Whether `op` suits the elements.
    fn check(&self, op: Op) -> Result<()>;

    /// Updates each element of the pieces, atomically, with its counterpart in `values`.
    fn accumulate(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        op: Op,
        values: &[T],
    ) -> Result<()>;

    /// [`update`](ShareAccess::update) without waiting for other nodes. Only the handle tells of a
    /// failure.
    fn update_async(
        &self,
        op: Op,
        updates: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Pending<()>;
}

impl<T: Atomic> AtomicExt<T> for ShareAccess<'_, T> {
    #[inline(always)]
    fn check(&self, op: Op) -> Result<()> {
        if T::CLASS == Class::Float && matches!(op, Op::And | Op::Or | Op::Xor) {
            return Err(error!(
                InvalidArgument,
                "{}: {op:?} is for integers, and the elements are floats.", self.0.segment_map.key
            ));
        }
        Ok(())
    }

    #[track_caller]
    fn accumulate(
        &self,
        pieces: impl IntoIterator<Item = Piece>,
        op: Op,
        values: &[T],
    ) -> Result<()> {
        self.check(op)?;
        let _call = self.0.segment_map.step_to_write("accumulate")?;
        let verb = Verb::Accumulate(T::CLASS, op);
        let data = cast_slice(values);
        let mut far = Blocking::new(
            &self.0.segment_map,
            Origin::here("accumulate"),
            verb,
            size_of::<T>(),
        );
        self.write(verb, pieces, data, |piece, place| {
            far.add(piece, place, data, &mut [])
        })?;
        far.finish(&mut [])
    }

    #[inline]
    #[track_caller]
    fn update_async(
        &self,
        op: Op,
        updates: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Pending<()> {
        let origin = Origin::here("update");
        let segment_map = &self.0.segment_map;
        let tracker = &self.0.tracker;
        let _call = match segment_map.step_to_write("update_async") {
            Ok(call) => call,
            Err(error) => return Pending::ready(Err(error)),
        };
        if segment_map.is_delayed() {
            let words = Vec::from_iter(
                updates
                    .into_iter()
                    .map(|(unit, offset, value)| (unit, offset, value.to_word())),
            );
            let updates = words
                .into_iter()
                .map(|(unit, offset, word)| (unit, offset, T::from_word(word)));
            let this = ShareAccess(self.0.detach());
            return tracker
                .delay(segment_map, Tell::Handle, move || {
                    this.start_update(origin, op, updates)
                })
                .map(drop);
        }
        match self.start_update(origin, op, updates) {
            Ok((far, none)) => tracker.spawn(far, none, Tell::Handle).map(drop),
            Err(error) => Pending::ready(Err(error)),
        }
    }
}

impl<T> fmt::Debug for ShareAccess<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ShareAccess")
            .field(&self.0.segment_map.key.id)
            .finish()
    }
}
