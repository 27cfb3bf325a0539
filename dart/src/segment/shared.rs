//! A segment that is only ever touched through atomic words, and so needs no phases.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;

use super::allocate::{Allocated, Allocation, PartSizes, with_type};
use super::map::{Hold, Piece, SegmentMap};
use super::parts::{KeptParts, Part, PartLens};
use super::pointer::GlobalPtr;
use super::read::PhaseAccess;
use super::requests::ask;
use super::share::ShareAccess;
use super::tracker::Tracker;
use crate::base::error::{ErrorExt, Result};
use crate::base::id::{AllocId, Space};
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::header::Arg;
use crate::collective::stream::state::Name;
use crate::collective::stream::team::Team;
use crate::engine::owner::segments::stale;
use crate::memory::pins::{LocalPlacement, Pin};
use crate::transport::wire::codec::decode;
use crate::transport::wire::request::{Target, Verb};

/// Zeroed memory that any thread of any unit may get, put and update at any time.
///
/// ```
/// use dart::internal::SharedSegment;
/// dart::run_in_process(2, |ctx| {
///     let mine = SharedSegment::<u64>::new_local(ctx.team(), 1)?;
///     let first = SharedSegment::open(ctx.team(), ctx.broadcast(0, mine.ptr(0, 0)?)?)?;
///     first.access().fetch(0, 0, dart::Op::Add, 1)?;
///     ctx.barrier()?;
///     assert_eq!(first.access().get(0, 0)?, 2);
///     Ok(())
/// })
/// .unwrap();
/// ```
pub struct SharedSegment<T> {
    /// `None` if the segment was opened from a pointer. It must be dropped before `segment_map`,
    /// whose drop frees a local allocation's number, and so this name, for reuse.
    name: Option<Name>,
    pub(super) segment_map: Arc<SegmentMap>,
    tracker: Arc<Tracker>,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> SharedSegment<T> {
    /// Collective, as `Segment::with_lens`. The memory lives until every unit has dropped it.
    #[track_caller]
    pub fn new(
        team: &Team,
        id: impl Into<AllocId>,
        lens: Result<PartLens>,
        args: &[Arg<'_>],
    ) -> Result<Self> {
        let args = with_type::<T>(args);
        let Allocated {
            segment_map,
            block,
            name,
        } = Allocation::begin(
            team,
            id.into(),
            lens.map(PartSizes::Known),
            size_of::<T>(),
            &args,
            true,
        )?
        .wait(&args)?;
        block.ask_for_huge_pages();
        let _ = segment_map.hold.set(Hold::Collective(block));
        Ok(SharedSegment {
            segment_map,
            tracker: Arc::default(),
            name: Some(name),
            element: PhantomData,
        })
    }

    /// Local: one part, on this unit, that others reach by its pointers until it is dropped.
    pub fn new_local(team: &Team, len: usize) -> Result<Self> {
        let (engine, _) = (team.engine(), with_type::<T>(&[]));
        engine.admit(None)?;
        let (segment, block) = engine
            .segments()
            .allocate_local(len.saturating_mul(size_of::<T>()), size_of::<T>())?;
        let part = Part {
            near: Some(block.span),
            len,
            direct_len: 0,
            owner: engine.site().me,
            skip: 0,
            address: 0,
        };
        let id = local_id(engine.site().me);
        let target = Target {
            team: None,
            segment,
        };
        let name = Some(Name::of_local(team, segment.index));
        Ok(SharedSegment {
            name,
            ..Self::of_part(team, id, target, part, Some(Hold::Local(block)))
        })
    }

    /// One-sided: the elements from `ptr` to the end of its owner's part. A pointer into a
    /// collective allocation can be opened while this unit holds that allocation.
    #[track_caller]
    pub fn open(team: &Team, ptr: GlobalPtr<T>) -> Result<Self> {
        let (engine, owner, segment, _) = (
            team.engine(),
            ptr.owner(),
            ptr.segment(),
            with_type::<T>(&[]),
        );
        engine.step(Origin::here("open"), None)?;
        let stale = || stale(owner).at(format_args!("{ptr:?}"));
        let unit = team
            .members()
            .unit_of(owner)
            .filter(|_| !ptr.is_null())
            .ok_or_else(stale)?;
        let (id, target, whole, element_size, hold) = if ptr.is_local() {
            let target = Target {
                team: None,
                segment,
            };
            let (near, placement, hold) = match engine.site().near.get(&owner) {
                Some(arenas) => {
                    let pin = Pin::new(arenas, segment).ok_or_else(stale)?;
                    (
                        engine.site().map(
                            owner,
                            pin.placement.offset,
                            pin.placement.bytes as usize,
                        ),
                        pin.placement,
                        Some(Hold::Pin(pin)),
                    )
                }
                None => {
                    let wait = Wait::outside(
                        team.members(),
                        None,
                        Origin::here("open"),
                        Reliance::Service,
                    );
                    (
                        None,
                        decode::<LocalPlacement>(&ask(
                            engine,
                            wait,
                            owner,
                            target,
                            Verb::Describe,
                            (None, 1),
                        )?)?,
                        None,
                    )
                }
            };
            let whole = Part {
                near,
                len: placement.bytes as usize / size_of::<T>(),
                direct_len: 0,
                owner,
                skip: 0,
                address: 0,
            };
            (
                local_id(owner),
                target,
                whole,
                placement.element_size as usize,
                hold,
            )
        } else {
            let handle = team
                .state
                .directory
                .table
                .look_up(segment, |served| served.handle.as_ref()?.upgrade())
                .flatten();
            // A segment map without a hold is of an allocation that may yet fail, after which other
            // units free their parts.
            let segment_map = handle.and_then(|handle| handle.downcast::<SegmentMap>().ok());
            let segment_map = segment_map
                .filter(|segment_map| segment_map.hold.get().is_some())
                .ok_or_else(stale)?;
            (
                segment_map.key.id.clone(),
                segment_map.target,
                segment_map.part(unit),
                segment_map.element_size,
                Some(Hold::SegmentMap(segment_map)),
            )
        };
        // Refuse another element size: it could mean atomic words of another width on the same
        // memory.
        let len = whole
            .len
            .checked_sub(ptr.offset())
            .filter(|_| element_size == size_of::<T>())
            .ok_or_else(stale)?;
        let skip = ptr.offset() * element_size;
        let part = Part {
            near: whole
                .near
                .and_then(|span| span.part(skip, len * element_size)),
            len,
            skip,
            ..whole
        };
        Ok(Self::of_part(team, id, target, part, hold))
    }

    fn of_part(team: &Team, id: AllocId, target: Target, part: Part, hold: Option<Hold>) -> Self {
        let key = team.key(Space::Allocation, id);
        let kept = KeptParts::new(0..1, |_| part);
        let mut segment_map = SegmentMap::new(team, key, target, size_of::<T>(), kept, None);
        segment_map.hold = hold.map_or_else(OnceLock::new, OnceLock::from);
        SharedSegment {
            segment_map: Arc::new(segment_map),
            tracker: Arc::default(),
            name: None,
            element: PhantomData,
        }
    }

    /// The one-sided calls. The access keeps the memory alive by itself.
    pub fn access(&self) -> ShareAccess<'static, T> {
        // SAFETY: no plain slice of such a segment ever exists, and the segment map's hold keeps
        // its near parts from reuse.
        ShareAccess(unsafe { PhaseAccess::new(self.segment_map.clone(), self.tracker.clone()) })
    }

    /// A pointer to an element, or to the end of a part.
    pub fn ptr(&self, unit: usize, offset: usize) -> Result<GlobalPtr<T>> {
        self.segment_map.resolve(
            Piece {
                unit,
                offset,
                len: 0,
            },
            size_of::<T>(),
        )?;
        let part = self.segment_map.part(unit);
        let target = self.segment_map.target;
        Ok(GlobalPtr::new(
            part.owner,
            target.team.is_none(),
            target.segment,
            part.skip / size_of::<T>() + offset,
        ))
    }

    /// The owner of a local or an opened segment, whose only part is addressed as unit 0.
    pub fn owner(&self) -> Option<usize> {
        self.team()
            .members()
            .unit_of(self.segment_map.part(0).owner)
            .filter(|_| self.name.is_none() || self.segment_map.target.team.is_none())
    }

    /// The length of a unit's part; 0 if there is no such unit.
    pub fn len_of(&self, unit: usize) -> usize {
        self.segment_map.len_of(unit)
    }

    /// Its name.
    pub fn id(&self) -> &AllocId {
        &self.segment_map.key.id
    }

    /// The team through which it was made or opened.
    pub fn team(&self) -> &Team {
        &self.segment_map.team
    }
}

fn local_id(owner: usize) -> AllocId {
    ("local to unit", owner).into()
}

impl<T> fmt::Debug for SharedSegment<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedSegment")
            .field("id", &self.segment_map.key.id)
            .field("team", &self.segment_map.team.name())
            .finish()
    }
}
