//! The common part of the collectives that only move data. Short parts travel in the header
//! exchange, and long ones follow it.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::call::{Call, LINGER_FROM};
use crate::base::error::{Result, error};
use crate::collective::stream::channel::Channel;
use crate::collective::stream::context::Context;
use crate::collective::stream::router::{Arrival, EVERYONE, Router};
use crate::collective::stream::state::Turn;
use crate::transport::wire::codec::damaged;

/// Up to this total over all units, concatenating everything on every unit is quicker than
/// addressing each part.
pub(super) const TINY_BYTES: usize = 96;

/// A call on which all units have agreed. Every unit must then call one `into_` method, even if it
/// receives nothing, because that also sends its long parts.
pub(super) struct Delivery<'a, 'own> {
    ctx: &'a Context,
    turn: Turn,
    router: &'a Router<'own>,
    arrivals: SmallVec<[Arrival<'a>; 4]>,
    is_for_everyone: bool,
}

/// Whom a unit's parts are for.
pub(super) enum Parts<'a, I> {
    ForEveryone(&'a [u8]),
    /// Units and their bytes. They are only looked at if the call is valid.
    Addressed(I),
}

impl<'a> Parts<'a, std::iter::Empty<(usize, &'a [u8])>> {
    pub fn for_everyone<T: Pod>(values: &'a [T]) -> Self {
        Parts::ForEveryone(cast_slice(values))
    }
}

impl Call<'_> {
    /// `receive` gets what the units have sent to this one.
    #[inline]
    pub(super) fn ship<'a, R>(
        &self,
        ctx: &'a Context,
        valid: Result<()>,
        parts: Parts<'a, impl Iterator<Item = (usize, &'a [u8])>>,
        receive: impl FnOnce(Delivery<'_, '_>) -> Result<R>,
    ) -> Result<R> {
        let mut router = Router::new(ctx.team().members(), ctx.team().size() - 1);
        let is_for_everyone = matches!(parts, Parts::ForEveryone(_));
        match parts {
            _ if valid.is_err() => (),
            Parts::ForEveryone(bytes) => router.add(EVERYONE, bytes),
            Parts::Addressed(parts) => parts.for_each(|(unit, bytes)| router.add(unit, bytes)),
        }
        let turn = self.carry(ctx, valid, &mut router)?;
        receive(Delivery {
            ctx,
            turn,
            arrivals: router.arrivals(),
            router: &router,
            is_for_everyone,
        })
    }
}

/// Moves slices between any units of a team.
pub trait ExchangeExt {
    /// Collective: each slice of `sends` fills the slices that its unit lists for this one in
    /// `receives`, in their order. A unit appears at most once in `sends`, and empty slices may be
    /// left out.
    fn exchange<T: Pod>(
        &self,
        ctx: &Context,
        sends: &[(usize, &[T])],
        receives: &mut [(usize, &mut [T])],
    ) -> Result<()>;
}

impl ExchangeExt for Call<'_> {
    fn exchange<T: Pod>(
        &self,
        ctx: &Context,
        sends: &[(usize, &[T])],
        receives: &mut [(usize, &mut [T])],
    ) -> Result<()> {
        let mut units = sends
            .iter()
            .map(|send| send.0)
            .chain(receives.iter().map(|receive| receive.0));
        let valid = units.try_for_each(|unit| ctx.team().check_unit("a peer", unit));
        let parts = sends
            .iter()
            .map(|&(unit, values)| (unit, cast_slice(values)))
            .filter(|(_, bytes)| !bytes.is_empty());
        let mut rooms: Vec<_> = receives
            .iter_mut()
            .map(|(unit, values)| (*unit, cast_slice_mut::<T, u8>(values)))
            .collect();
        rooms.retain(|(_, room)| !room.is_empty());
        rooms.sort_by_key(|(unit, _)| *unit);
        self.with_type::<T>()
            .ship(ctx, valid, Parts::Addressed(parts), |delivery| {
                delivery.into_rooms(rooms)
            })
    }
}

impl Delivery<'_, '_> {
    fn into_rooms(self, rooms: Vec<(usize, &mut [u8])>) -> Result<()> {
        let sent = |place| {
            self.arrivals
                .get(place)
                .map(|arrival: &Arrival<'_>| (arrival.from, arrival.len))
        };
        let total_of = |rooms: &[(usize, &mut [u8])]| {
            (rooms[0].0, rooms.iter().map(|(_, room)| room.len()).sum())
        };
        let totals: SmallVec<[(usize, usize); 4]> =
            rooms.chunk_by(|a, b| a.0 == b.0).map(total_of).collect();
        let expected = |place| totals.get(place).copied();
        if let Some(place) = (0..=totals.len()).find(|&place| sent(place) != expected(place)) {
            let (unit, _) = sent(place)
                .into_iter()
                .chain(expected(place))
                .min()
                .expect("they differ");
            let error = error!(
                Mismatch,
                "unit {unit} sent another number of elements than this unit expects."
            );
            return Err(self.ctx.stream.abandon(self.turn, error));
        }
        self.fill(&mut rooms.into_iter().map(|(_, room)| room))
    }

    /// Lays the arrivals end to end. `values` has just the room for them.
    pub fn into_slice<T: Pod>(self, values: &mut [T]) -> Result<()> {
        let mut rest = cast_slice_mut::<T, u8>(values);
        self.fill(
            &mut self
                .arrivals
                .iter()
                .map_while(|arrival| rest.split_off_mut(..arrival.len)),
        )
    }

    /// Lays the arrivals end to end in `values`, and returns each unit's number of elements.
    pub fn into_resized<T: Pod>(self, values: &mut Vec<T>) -> Result<Vec<usize>> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let mut counts = vec![0; self.ctx.team().size()];
        self.arrivals
            .iter()
            .for_each(|arrival| counts[arrival.from] += arrival.len / size_of::<T>());
        values.resize(counts.iter().sum(), T::zeroed());
        self.into_slice(values).map(|()| counts)
    }

    /// Each arrival, with its sender.
    pub fn into_vectors<T: Pod>(self) -> Result<Vec<(usize, Vec<T>)>> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let vector = |arrival: &Arrival<'_>| {
            (
                arrival.from,
                bytemuck::zeroed_vec(arrival.len / size_of::<T>()),
            )
        };
        let mut vectors: Vec<(usize, Vec<T>)> = self.arrivals.iter().map(vector).collect();
        self.fill(&mut vectors.iter_mut().map(|(_, values)| cast_slice_mut(values)))?;
        Ok(vectors)
    }

    /// What each unit has sent, which may be nothing.
    pub fn into_one_for_each<T: Pod>(self) -> Result<Vec<Vec<T>>> {
        let mut all = vec![Vec::new(); self.ctx.team().size()];
        self.into_vectors()?
            .into_iter()
            .for_each(|(unit, values)| all[unit] = values);
        Ok(all)
    }

    /// Copies each arrival into one or more of the `rooms`, and sends this unit's long parts.
    fn fill(&self, rooms: &mut dyn Iterator<Item = &mut [u8]>) -> Result<()> {
        let stream = &self.ctx.stream;
        let mut awaited = Vec::new();
        let mut own = Vec::new();
        let mut total = 0;
        for arrival in &self.arrivals {
            let mut done = 0;
            loop {
                let room = rooms.next().filter(|room| room.len() <= arrival.len - done);
                let room = room.ok_or_else(|| stream.abandon(self.turn, damaged()))?;
                let part = done..done + room.len();
                done = part.end;
                match arrival.bytes {
                    Some(bytes) if arrival.rides => room.copy_from_slice(&bytes[part]),
                    Some(bytes) => own.push((room, &bytes[part])),
                    None => awaited.push((arrival.from, room)),
                }
                if done == arrival.len {
                    break;
                }
            }
            total += arrival.len;
        }
        let sends: Vec<_> = self.router.following().collect();
        if !sends.is_empty() || !awaited.is_empty() {
            stream.engine().block_on(self.follow(&sends, awaited))?;
        }
        if total + self.router.sent_bytes() > LINGER_FROM {
            stream.engine().linger();
        }
        // Copy this unit's long parts for itself last, so that no peer waits for the copy.
        own.into_iter()
            .for_each(|(room, bytes)| room.copy_from_slice(bytes));
        Ok(())
    }

    async fn follow(
        &self,
        sends: &[(usize, &[u8])],
        mut awaited: Vec<(usize, &mut [u8])>,
    ) -> Result<()> {
        let stream = &self.ctx.stream;
        let members = self.ctx.team().members();
        if !self.is_for_everyone {
            return Channel::open(stream, self.turn, 1, members.size() - 1)
                .copy_whole(sends, &mut awaited)
                .await;
        }
        // A long part for all units is forwarded along the edges that its label took in the header
        // exchange.
        let mut channel = Channel::open(stream, self.turn, 1, 2);
        let mut held: Vec<(usize, &[u8])> = sends
            .iter()
            .map(|(_, bytes)| (members.me, *bytes))
            .collect();
        for round in members
            .schedule
            .rounds
            .iter()
            .map(|round| &members.schedule.edges[round.clone()])
        {
            let mut sends = Vec::new();
            let mut rooms = Vec::new();
            let mut origins = Vec::new();
            for edge in round {
                let spreads = |origin: usize| edge.spreads(origin, &members.topology);
                sends.extend(
                    held.iter()
                        .filter(|(origin, _)| spreads(*origin).0)
                        .map(|(_, bytes)| (edge.unit, *bytes)),
                );
                for (origin, room) in awaited.extract_if(.., |(origin, _)| spreads(*origin).1) {
                    origins.push(origin);
                    rooms.push((edge.unit, room));
                }
            }
            channel.copy_whole(&sends, &mut rooms).await?;
            held.extend(
                origins
                    .into_iter()
                    .zip(rooms)
                    .map(|(origin, (_, room))| (origin, &*room)),
            );
            held.sort_by_key(|(origin, _)| *origin);
        }
        Ok(())
    }
}

impl Context {
    pub(super) fn check_one_for_each(&self, parts: usize) -> Result<()> {
        let units = self.team().size();
        if parts != units {
            return Err(error!(
                InvalidArgument,
                "{parts} parts were given for {units} units. Pass one for each unit."
            ));
        }
        Ok(())
    }

    /// Whether a buffer of `len` elements has `count` for each unit.
    pub(super) fn check_len(&self, name: &str, len: usize, count: usize) -> Result<()> {
        let units = self.team().size();
        if count.checked_mul(units) != Some(len) {
            return Err(error!(
                InvalidArgument,
                "`{name}` has {len} elements, but there are {units} units with {count} each. Give \
                 it that length."
            ));
        }
        Ok(())
    }

    /// Whether `counts` divides `len` elements among the units.
    pub(super) fn check_counts(&self, counts: &[usize], len: usize) -> Result<()> {
        self.check_one_for_each(counts.len())?;
        let sum: u128 = counts.iter().map(|&count| count as u128).sum();
        if sum != len as u128 {
            return Err(error!(
                InvalidArgument,
                "the counts add up to {sum}, but there are {len} elements. They must agree."
            ));
        }
        Ok(())
    }
}

/// Cuts `values` into consecutive parts for the units, and leaves out the empty ones.
pub(super) fn cut<T: Pod>(
    mut values: &[T],
    counts: impl Iterator<Item = usize>,
) -> impl Iterator<Item = (usize, &[u8])> {
    one_for_each(counts.map_while(move |count| values.split_off(..count)))
}

/// Addresses the parts to the units in turn, and leaves out the empty ones.
pub(super) fn one_for_each<'a, T: Pod>(
    parts: impl Iterator<Item = &'a [T]>,
) -> impl Iterator<Item = (usize, &'a [u8])> {
    parts
        .map(cast_slice)
        .enumerate()
        .filter(|(_, bytes)| !bytes.is_empty())
}
