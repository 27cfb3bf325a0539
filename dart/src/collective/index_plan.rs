//! A fixed exchange among neighbours: each unit keeps copies, its *ghosts*, of some elements of the
//! others.
//!
//! Two units are neighbours if either has ghosts of the other. In each exchange both send, if only
//! an empty message. So neither gets more than one exchange ahead, and a wrong call is noticed on
//! both sides.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::call::Call;
use super::entry::EnterExt;
use super::swap::{Flow, Swap, SwapLane};
use crate::base::error::{Result, error};
use crate::base::id::SEQ_STRIDE;
use crate::collective::stream::context::Context;

use crate::collective::stream::header::{Arg, fingerprint};
use crate::collective::stream::team::Team;
use crate::sync::Relaxed;
use crate::sys::prefetch;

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
pub struct IndexPlan {
    team: Team,
    identity: u64,
    /// For a mismatch.
    name: String,
    /// In unit order.
    neighbours: Vec<Neighbour>,
    own_len: usize,
    ghost_len: usize,
}

/// From the owners to the ghosts.
struct Forwards<'a, T> {
    neighbours: &'a [Neighbour],
    own: &'a [T],
    ghosts: &'a mut [T],
}

impl<T: Pod> Flow for Forwards<'_, T> {
    type Element = T;

    fn lane(&self, number: usize) -> Option<SwapLane> {
        let Neighbour { unit, lent, ghosts } = self.neighbours.get(number)?;
        Some(SwapLane {
            unit: *unit,
            sent: lent.len(),
            received: ghosts.len(),
        })
    }

    fn pack(&mut self, lane: usize, elements: Range<usize>, room: &mut [u8]) {
        let own = self.own;
        let lent = &self.neighbours[lane].lent;
        let offsets = &lent[elements.clone()];
        if let [first, .., last] = *offsets
            && (last - first) as usize == offsets.len() - 1
        {
            return room.copy_from_slice(cast_slice(&own[first as usize..=last as usize]));
        }
        // Offsets that are far apart defeat the CPU's own prefetcher.
        let ahead = match lent.get(elements.start + PACK_AHEAD..) {
            Some(ahead) if size_of_val(own) > CACHED_BYTES => ahead,
            _ => &[],
        };
        let (front, back) = offsets.split_at(offsets.len().min(ahead.len()));
        let (front_room, back_room) = room.split_at_mut(front.len() * size_of::<T>());
        let slots = front_room.chunks_exact_mut(size_of::<T>());
        for ((slot, &offset), &ahead) in slots.zip(front).zip(ahead) {
            prefetch(own.as_ptr().wrapping_add(ahead as usize), 0);
            slot.copy_from_slice(bytes_of(&own[offset as usize]));
        }
        for (slot, &offset) in back_room.chunks_exact_mut(size_of::<T>()).zip(back) {
            slot.copy_from_slice(bytes_of(&own[offset as usize]));
        }
    }

    fn unpack(&mut self, lane: usize, elements: Range<usize>, bytes: &[u8]) {
        let ghosts = &mut self.ghosts[self.neighbours[lane].ghosts.clone()];
        cast_slice_mut(&mut ghosts[elements]).copy_from_slice(bytes);
    }
}

/// From the ghosts to their owners.
struct Backwards<'a, T, F> {
    neighbours: &'a [Neighbour],
    own: &'a mut [T],
    ghosts: &'a [T],
    combine: F,
}

impl<T: Pod, F: FnMut(T, T) -> T> Flow for Backwards<'_, T, F> {
    type Element = T;

    fn lane(&self, number: usize) -> Option<SwapLane> {
        let Neighbour { unit, lent, ghosts } = self.neighbours.get(number)?;
        Some(SwapLane {
            unit: *unit,
            sent: ghosts.len(),
            received: lent.len(),
        })
    }

    fn pack(&mut self, lane: usize, elements: Range<usize>, room: &mut [u8]) {
        let ghosts = &self.ghosts[self.neighbours[lane].ghosts.clone()];
        room.copy_from_slice(cast_slice(&ghosts[elements]));
    }

    fn unpack(&mut self, lane: usize, elements: Range<usize>, bytes: &[u8]) {
        let offsets = &self.neighbours[lane].lent[elements];
        for (&offset, value) in offsets.iter().zip(bytes.chunks_exact(size_of::<T>())) {
            let element = &mut self.own[offset as usize];
            *element = (self.combine)(*element, pod_read_unaligned(value));
        }
    }
}

impl IndexPlan {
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
        Ok(IndexPlan {
            team: ctx.team().clone(),
            identity,
            name: format!(
                "the one made at {} by exchange {} of {}",
                Call::new("plan", &[]).origin_in(ctx).at,
                ctx.stream.next_header() / SEQ_STRIDE,
                ctx.stream.key
            ),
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
    #[inline]
    pub fn own_len(&self) -> usize {
        self.own_len
    }

    /// Collective among neighbours: fills `ghosts` from the owners' `own`. If there is `work`, it
    /// runs while they travel.
    #[track_caller]
    pub fn fetch<T: Pod, R>(
        &self,
        (op, valid): (&'static str, Result<()>),
        ctx: &Context,
        (own, ghosts): (&[T], &mut [T]),
        work: Option<impl FnOnce() -> R>,
    ) -> Result<Option<R>> {
        let _entered = ctx.enter(op);
        let mut swap = self.begin::<T>(op, ctx, valid, [own.len(), ghosts.len()])?;
        let mut flow = Forwards {
            neighbours: &self.neighbours,
            own,
            ghosts,
        };
        swap.send(&mut flow, true)?;
        let value = work.map(|work| {
            swap.leave_to_service();
            work()
        });
        swap.finish(&mut flow)?;
        Ok(value)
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
        let _entered = ctx.enter(op);
        let mut swap = self.begin::<T>(op, ctx, valid, [own.len(), ghosts.len()])?;
        let mut flow = Backwards {
            neighbours: &self.neighbours,
            own,
            ghosts,
            combine,
        };
        swap.send(&mut flow, work.is_none())?;
        let value = work.map(|work| {
            swap.leave_to_service();
            work(flow.own)
        });
        swap.finish(&mut flow)?;
        Ok(value)
    }

    #[track_caller]
    fn begin<'c, T>(
        &self,
        op: &'static str,
        ctx: &'c Context,
        valid: Result<()>,
        lens: [usize; 2],
    ) -> Result<Swap<'c>> {
        let args = [
            Arg::shown("plan", self.identity, &self.name),
            Arg::of_type::<T>(),
        ];
        let valid = valid.and_then(|()| self.check(ctx, lens));
        Swap::begin(ctx, &Call::new(op, &args), valid)
    }

    fn check(&self, ctx: &Context, [own, ghosts]: [usize; 2]) -> Result<()> {
        let IndexPlan {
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
}
