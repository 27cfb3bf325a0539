//! A fixed exchange among neighbours: each unit keeps copies, its *ghosts*, of some elements of the
//! others.
//!
//! Two units are neighbours if either has ghosts of the other. In each exchange both send, if only
//! an empty message. So neither gets more than one exchange ahead, and a wrong call is noticed on
//! both sides.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::call::Call;
use super::neighbours::Posted;
use crate::base::error::{Result, error};
use crate::collective::stream::context::Context;
use crate::collective::stream::ending::PanicGuard;
use crate::collective::stream::header::{Arg, fingerprint};
use crate::collective::stream::team::Team;
use crate::memory::span::Span;
use crate::sync::Relaxed;
use crate::transport::wire::codec::damaged;

/// Packing from a part of more than `CACHED_BYTES` prefetches `PACK_AHEAD` elements ahead.
const CACHED_BYTES: usize = 1 << 20;
const PACK_AHEAD: usize = 128;

#[derive(Clone, Debug, Default)]
struct Neighbour {
    unit: usize,
    /// The offsets, in this unit's part, of the elements that the neighbour keeps ghosts of.
    lent: Vec<u32>,
    /// Where the neighbour's elements lie among this unit's ghosts.
    ghosts: Range<usize>,
}

/// Who keeps ghosts of what.
#[derive(Clone, Debug)]
pub struct Plan {
    team: Team,
    identity: u64,
    /// In unit order.
    neighbours: Vec<Neighbour>,
    own_len: usize,
    ghost_len: usize,
}

/// One direction of an exchange. Elements are counted within what passes to or from one neighbour.
trait Flow<T> {
    /// How many elements go to the neighbour, and how many come from it.
    fn lengths(neighbour: &Neighbour) -> (usize, usize);
    fn pack(&mut self, neighbour: &Neighbour, elements: Range<usize>) -> &[T];
    fn unpack(&mut self, neighbour: &Neighbour, elements: Range<usize>, bytes: &[u8]);
}

struct Forwards<'a, T> {
    own: &'a [T],
    ghosts: &'a mut [T],
    packed: Vec<T>,
}

impl<T: Pod> Flow<T> for Forwards<'_, T> {
    fn lengths(neighbour: &Neighbour) -> (usize, usize) {
        (neighbour.lent.len(), neighbour.ghosts.len())
    }

    fn pack(&mut self, neighbour: &Neighbour, elements: Range<usize>) -> &[T] {
        let (offsets, own) = (&neighbour.lent[elements.clone()], self.own);
        if let [first, .., last] = *offsets
            && (last - first) as usize == offsets.len() - 1
        {
            return &own[first as usize..=last as usize];
        }
        // Offsets that are far apart defeat the CPU's own prefetcher.
        let ahead = neighbour
            .lent
            .get(elements.start + PACK_AHEAD..)
            .unwrap_or_default();
        let (front, back) = offsets.split_at(if size_of_val(own) > CACHED_BYTES {
            offsets.len().min(ahead.len())
        } else {
            0
        });
        self.packed.clear();
        self.packed.reserve(offsets.len());
        self.packed
            .extend(front.iter().zip(ahead).map(|(&offset, &ahead)| {
                Span::new(
                    own.as_ptr().wrapping_add(ahead as usize).cast_mut().cast(),
                    0,
                )
                .prefetch();
                own[offset as usize]
            }));
        self.packed
            .extend(back.iter().map(|&offset| own[offset as usize]));
        &self.packed
    }

    fn unpack(&mut self, neighbour: &Neighbour, elements: Range<usize>, bytes: &[u8]) {
        cast_slice_mut(&mut self.ghosts[neighbour.ghosts.clone()][elements]).copy_from_slice(bytes);
    }
}

struct Backwards<'a, T, F> {
    own: &'a mut [T],
    ghosts: &'a [T],
    combine: F,
}

impl<T: Pod, F: FnMut(T, T) -> T> Flow<T> for Backwards<'_, T, F> {
    fn lengths(neighbour: &Neighbour) -> (usize, usize) {
        (neighbour.ghosts.len(), neighbour.lent.len())
    }

    fn pack(&mut self, neighbour: &Neighbour, elements: Range<usize>) -> &[T] {
        &self.ghosts[neighbour.ghosts.clone()][elements]
    }

    fn unpack(&mut self, neighbour: &Neighbour, elements: Range<usize>, bytes: &[u8]) {
        for (&offset, value) in neighbour.lent[elements]
            .iter()
            .zip(bytes.chunks_exact(size_of::<T>()))
        {
            let element = &mut self.own[offset as usize];
            *element = (self.combine)(*element, pod_read_unaligned(value));
        }
    }
}

/// How far the receiving has come. It goes in unit order, so that the order of arrival decides
/// nothing.
#[derive(Default)]
struct Cursor {
    neighbour: usize,
    element: usize,
}

impl Plan {
    /// Collective. `wanted` has, in unit order, other units with the rising offsets of this unit's
    /// ghosts there.
    #[track_caller]
    pub fn new(ctx: &Context, own_len: usize, wanted: &[(usize, Vec<u32>)]) -> Result<Self> {
        let (mut neighbours, mut ghost_len) = (BTreeMap::<usize, Neighbour>::new(), 0);
        for (unit, lent) in ctx.all_to_all_sparse::<u32>(wanted)? {
            neighbours.entry(unit).or_default().lent = lent;
        }
        for (unit, offsets) in wanted {
            neighbours.entry(*unit).or_default().ghosts = ghost_len..ghost_len + offsets.len();
            ghost_len += offsets.len();
        }
        let neighbours = neighbours
            .into_iter()
            .map(|(unit, neighbour)| Neighbour { unit, ..neighbour })
            .collect();
        let identity = fingerprint(&(
            ctx.stream.token.load(Relaxed),
            ctx.stream.calls.load(Relaxed),
        ));
        Ok(Plan {
            team: ctx.team().clone(),
            identity,
            neighbours,
            own_len,
            ghost_len,
        })
    }

    /// The same on all units, and for no other plan.
    pub fn identity(&self) -> u64 {
        self.identity
    }

    /// The number of elements that this unit owns.
    pub fn own_len(&self) -> usize {
        self.own_len
    }

    /// Collective among neighbours: fills `ghosts` from the owners' `own`. `work` runs while they
    /// travel.
    #[track_caller]
    pub fn fetch<T: Pod, R>(
        &self,
        (op, valid): (&'static str, Result<()>),
        ctx: &Context,
        (own, ghosts): (&[T], &mut [T]),
        work: impl FnOnce() -> R,
    ) -> Result<R> {
        let posted = self.begin::<T>(op, ctx, valid, [own.len(), ghosts.len()])?;
        self.exchange(
            ctx,
            &posted,
            &mut Forwards {
                own,
                ghosts,
                packed: Vec::new(),
            },
            true,
            |_| work(),
        )
    }

    /// Collective among neighbours: each owner combines its element with every ghost of it, in unit
    /// order. If there is `work`, it runs first, while they travel.
    #[track_caller]
    pub fn send_back<T: Pod, R>(
        &self,
        (op, valid): (&'static str, Result<()>),
        ctx: &Context,
        (own, ghosts): (&mut [T], &[T]),
        combine: impl FnMut(T, T) -> T,
        work: Option<impl FnOnce(&mut [T]) -> R>,
    ) -> Result<Option<R>> {
        let posted = self.begin::<T>(op, ctx, valid, [own.len(), ghosts.len()])?;
        let flow = &mut Backwards {
            own,
            ghosts,
            combine,
        };
        self.exchange(ctx, &posted, flow, work.is_none(), |flow| {
            work.map(|work| work(flow.own))
        })
    }

    #[track_caller]
    fn begin<'c, T>(
        &self,
        op: &'static str,
        ctx: &'c Context,
        valid: Result<()>,
        lens: [usize; 2],
    ) -> Result<Posted<'c>> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let args = [Arg::number("plan", self.identity), Arg::of_type::<T>()];
        let posted = Posted::begin(&Call::new(op, &args), ctx, op.into())?;
        valid
            .and_then(|()| self.check(ctx, lens))
            .map_err(|error| posted.fail(error))?;
        Ok(posted)
    }

    fn check(&self, ctx: &Context, [own, ghosts]: [usize; 2]) -> Result<()> {
        let Plan {
            team,
            own_len,
            ghost_len,
            ..
        } = self;
        if ctx.team() != team {
            return Err(error!(
                WrongTeam,
                "the plan belongs to team {:?}. Use a context of that team.",
                team.name()
            ));
        }
        if [own, ghosts] != [*own_len, *ghost_len] {
            return Err(error!(
                InvalidArgument,
                "unit {} passed {own} elements and {ghosts} ghosts, but its plan has {own_len} \
                 and {ghost_len}. Pass the local part of an array with the plan's pattern, and a \
                 slice of `ghost_len()` elements.",
                team.unit()
            ));
        }
        Ok(())
    }

    /// With `may_unpack_early`, blocks that have come are taken in between sends, while they are in
    /// the cache.
    #[inline]
    fn exchange<T: Pod, F: Flow<T>, R>(
        &self,
        ctx: &Context,
        posted: &Posted<'_>,
        flow: &mut F,
        may_unpack_early: bool,
        work: impl FnOnce(&mut F) -> R,
    ) -> Result<R> {
        let (engine, guard, mut cursor) = (
            ctx.stream.engine(),
            PanicGuard(&ctx.stream, None),
            Cursor::default(),
        );
        for neighbour in &self.neighbours {
            let (len, block) = (
                F::lengths(neighbour).0,
                (posted.block_bytes(neighbour.unit) / size_of::<T>()).max(1),
            );
            for start in (0..len.max(1)).step_by(block) {
                if start > 0 {
                    engine.progress();
                    while may_unpack_early
                        && self.receive_block(posted, flow, &mut cursor, false)?
                    {
                    }
                }
                posted.send(
                    neighbour.unit,
                    cast_slice(flow.pack(neighbour, start..len.min(start + block))),
                );
            }
        }
        posted.leave_to_service();
        let value = work(flow);
        while self.receive_block(posted, flow, &mut cursor, true)? {}
        engine.linger();
        guard.disarm();
        Ok(value)
    }

    /// Returns false if none is left or, unless it `waits`, none has come.
    fn receive_block<T, F: Flow<T>>(
        &self,
        posted: &Posted<'_>,
        flow: &mut F,
        at: &mut Cursor,
        waits: bool,
    ) -> Result<bool> {
        let Some(neighbour) = self.neighbours.get(at.neighbour) else {
            return Ok(false);
        };
        let block = if waits {
            Some(posted.wait_for(neighbour.unit)?)
        } else {
            posted.take(neighbour.unit)?
        };
        let Some(block) = block else { return Ok(false) };
        let (end, len) = (
            at.element + block.len() / size_of::<T>(),
            F::lengths(neighbour).1,
        );
        if end > len {
            return Err(posted.abandon(damaged()));
        }
        flow.unpack(neighbour, at.element..end, &block);
        *at = if end == len {
            Cursor {
                neighbour: at.neighbour + 1,
                element: 0,
            }
        } else {
            Cursor {
                element: end,
                ..*at
            }
        };
        Ok(true)
    }
}
