//! A segment whose parts belong to their units, except during a phase.
//!
//! If a phase's entry or exit breaks off, other units may still touch this unit's block. The block
//! is then never written plainly or reused, and the local part moves to private memory before it
//! changes.
#![allow(unsafe_code)]

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytemuck::Pod;

use super::allocate::{Allocated, Allocation, PartSizes, with_type};
use super::map::SegmentMap;
use super::parts::PartLens;
use super::phase::Phase;
use super::read::{PhaseAccess, ReadAccess};
use super::share::ShareAccess;
use crate::base::error::{Error, Result};
use crate::base::id::AllocId;
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::{Arg, Args, describe};
use crate::collective::stream::state::Name;
use crate::collective::stream::team::Team;
use crate::engine::pending::Pending;
use crate::memory::atomic_span::AtomicSpan;
use crate::memory::heap::HeapBlock;
use crate::memory::span::word_width;

/// Global memory: one collective allocation, of which each unit holds a part. It starts as zeros.
///
/// Outside a phase a unit touches only its own part. In a [`read`](Self::read) phase anyone may get
/// any element, and in a [`share`](Self::share) phase also put and update it. Dropping a segment
/// frees this unit's part, and waits for nobody.
///
/// ```
/// use dart::{Op, Segment};
/// dart::run_in_process(3, |ctx| {
///     let (me, next) = (ctx.team().unit(), (ctx.team().unit() + 1) % 3);
///     let mut words = Segment::<u64>::new(ctx.team(), "words", 2)?;
///     words.share(ctx, |all| {
///         all.put(next, 0, 10 + me as u64)?; // unit, offset, value
///         all.fetch(0, 1, Op::Add, 1)
///     })?;
///     assert_eq!(words.local()[0], [12, 10, 11][me]);
///     assert_eq!(words.read(ctx, |all| all.get(0, 1))?, 3);
///     Ok(())
/// })
/// .unwrap();
/// ```
pub struct Segment<T> {
    segment_map: Arc<SegmentMap>,
    block: HeapBlock,
    fingerprint: u64,
    in_doubt: AtomicBool,
    private: Option<Vec<T>>,
    _name: Name,
}

impl<T: Pod> Segment<T> {
    /// Allocates `len` elements on this unit; the others may ask for other lengths. Collective,
    /// matched by `id`; any thread. Each unit keeps a table of all lengths, which an array does not.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>, len: usize) -> Result<Self> {
        Self::allocate(team, id.into(), Ok(PartSizes::Own(len)), &[])
    }

    #[track_caller]
    fn allocate(
        team: &Team,
        id: AllocId,
        sizes: Result<PartSizes>,
        args: &[Arg<'_>],
    ) -> Result<Self> {
        let args = with_type::<T>(args);
        Allocation::begin(team, id, sizes, size_of::<T>(), &args, false)?
            .wait(&args)
            .map(Self::from_parts)
    }

    /// Asking for huge pages can take long, so this runs on the caller's thread, never in the
    /// engine.
    fn from_parts(
        Allocated {
            segment_map,
            block,
            name,
        }: Allocated,
    ) -> Self {
        block.ask_for_huge_pages();
        Segment {
            fingerprint: segment_map.fingerprint(),
            segment_map,
            block,
            in_doubt: false.into(),
            private: None,
            _name: name,
        }
    }

    /// The team that allocated it. Local.
    #[inline]
    pub fn team(&self) -> &Team {
        &self.segment_map.team
    }

    /// Its name. Local.
    #[inline]
    pub fn id(&self) -> &AllocId {
        &self.segment_map.key.id
    }

    /// The length of a unit's part; 0 if there is no such unit. Local.
    pub fn len_of(&self, unit: usize) -> usize {
        self.segment_map.len_of(unit)
    }

    /// This unit's part. Local.
    #[inline]
    pub fn local(&self) -> &[T] {
        // SAFETY: others write only during `share`, which borrows `self` mutably and moves to
        // `private` if in doubt.
        self.private
            .as_deref()
            .unwrap_or_else(|| unsafe { self.block.span.as_slice() })
    }

    /// This unit's part, for writing. Local.
    #[inline]
    pub fn local_mut(&mut self) -> &mut [T] {
        self.withdraw_if_in_doubt();
        // SAFETY: no phase is open here, so none is anywhere, or else the part has moved to
        // `private`.
        self.private
            .as_deref_mut()
            .unwrap_or_else(|| unsafe { self.block.span.as_mut_slice() })
    }

    #[inline]
    fn withdraw_if_in_doubt(&mut self) {
        if *self.in_doubt.get_mut() && self.private.is_none() {
            self.withdraw();
        }
    }

    #[cold]
    fn withdraw(&mut self) {
        let mut copy = vec![T::zeroed(); self.block.span.len() / size_of::<T>()];
        // SAFETY: a unit that is still in a phase either only reads, which races with no load, or
        // uses atomic words of this width.
        let words = unsafe { AtomicSpan::new(self.block.span, word_width::<T>()) };
        words.load(bytemuck::cast_slice_mut(&mut copy));
        self.private = Some(copy);
    }

    /// Collective: a phase in which anyone may get and nobody writes. An error on one unit is an
    /// error on all.
    #[track_caller]
    pub fn read<R, E: From<Error> + Debug>(
        &self,
        ctx: &Context,
        body: impl FnOnce(ReadAccess<'_, T>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        // Until the part has moved, the block holds the data and nobody writes it.
        let is_barred = self.private.is_some();
        let phase = Phase {
            ctx,
            segment_map: &self.segment_map,
            in_doubt: &self.in_doubt,
            is_barred,
            origin: Origin::here("read"),
        };
        phase.run(|tracker| {
            // SAFETY: every unit has entered this phase of this segment, and keeps its shared
            // borrow until all have left, or never writes its block again. The access cannot leave
            // the closure.
            body(ReadAccess(unsafe {
                PhaseAccess::new(self.segment_map.clone(), tracker)
            }))
        })
    }

    /// Collective: a phase in which anyone may get, put and update. An error on one unit is an
    /// error on all.
    #[track_caller]
    pub fn share<R, E: From<Error> + Debug>(
        &mut self,
        ctx: &Context,
        body: impl FnOnce(ShareAccess<'_, T>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        struct Withdraw<'a, T: Pod>(&'a mut Segment<T>);
        impl<T: Pod> Drop for Withdraw<'_, T> {
            fn drop(&mut self) {
                self.0.withdraw_if_in_doubt();
            }
        }
        let is_barred = *self.in_doubt.get_mut();
        let this = Withdraw(self);
        let phase = Phase {
            ctx,
            segment_map: &this.0.segment_map,
            in_doubt: &this.0.in_doubt,
            is_barred,
            origin: Origin::here("share"),
        };
        phase.run(|tracker| {
            // SAFETY: every unit has entered this phase of this segment, and has no plain slice
            // until all have left, or never has one of its block again. The access cannot leave the
            // closure.
            body(ShareAccess(unsafe {
                PhaseAccess::new(this.0.segment_map.clone(), tracker)
            }))
        })
    }
}

/// Allocates a [`Segment`] on behalf of a container.
pub trait SegmentExt<T: Pod>: Sized {
    /// As `new`, for a container that knows all lengths. This unit may bring a reason to refuse, and
    /// all must agree on `args`, which settle the lengths.
    fn with_lens(
        team: &Team,
        id: impl Into<AllocId>,
        lens: Result<PartLens>,
        args: &[Arg<'_>],
    ) -> Result<Self>;

    /// Collective: `with_lens` without waiting.
    fn new_async(
        team: &Team,
        id: impl Into<AllocId>,
        lens: Result<PartLens>,
        args: &[Arg<'_>],
    ) -> Pending<Self>
    where
        T: Send;

    /// The same on all units, and different for each segment.
    fn fingerprint(&self) -> u64;
}

impl<T: Pod> SegmentExt<T> for Segment<T> {
    #[track_caller]
    fn with_lens(
        team: &Team,
        id: impl Into<AllocId>,
        lens: Result<PartLens>,
        args: &[Arg<'_>],
    ) -> Result<Self> {
        Self::allocate(team, id.into(), lens.map(PartSizes::Known), args)
    }

    #[track_caller]
    fn new_async(
        team: &Team,
        id: impl Into<AllocId>,
        lens: Result<PartLens>,
        args: &[Arg<'_>],
    ) -> Pending<Self>
    where
        T: Send,
    {
        let args = with_type::<T>(args);
        let allocation = Allocation::begin(
            team,
            id.into(),
            lens.map(PartSizes::Known),
            size_of::<T>(),
            &args,
            false,
        );
        let args = describe(&args);
        Pending::spawn(team.engine(), async move {
            allocation?.finish(Args::Kept(&args)).await
        })
        .map(Self::from_parts)
    }

    #[inline]
    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

impl<T> Drop for Segment<T> {
    fn drop(&mut self) {
        self.block.abandoned = *self.in_doubt.get_mut();
        let team = &self.segment_map.team;
        team.engine().segments().release(
            &team.state.directory,
            self.segment_map.target.segment,
            None,
        );
    }
}

impl<T> Debug for Segment<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segment")
            .field("id", &self.segment_map.key.id)
            .field("team", &self.segment_map.team.name())
            .finish()
    }
}
