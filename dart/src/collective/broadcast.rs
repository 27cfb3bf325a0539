//! From one unit to all.

use bytemuck::{Pod, bytes_of_mut, cast_slice_mut};

use super::call::{Call, LINGER_FROM};
use crate::base::error::Result;
use crate::base::members::Members;
use crate::base::schedule::Edge;
use crate::collective::stream::cargo::{Cargo, Parts, RIDE_BYTES};
use crate::collective::stream::channel::Channel;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Arg;
use crate::collective::stream::profiled::StopwatchExt;
use crate::collective::stream::state::Turn;
use crate::transport::wire::packet::Packet;

/// A long slice is passed on in stretches, so that the levels of the tree work at the same time.
const STRETCH_BYTES: usize = 240 << 10;
/// The stretch for a team on one node. It is longer because each one there costs an offer and its
/// reply.
const NEAR_STRETCH_BYTES: usize = 2 << 20;

impl Context {
    /// Collective: the value that `root` passes, on every unit.
    ///
    /// ```
    /// let values = dart::run_in_process(3, |ctx| ctx.broadcast(2, ctx.team().unit()));
    /// assert_eq!(values.unwrap(), [2, 2, 2]);
    /// ```
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, root: usize, mut value: T) -> Result<T> {
        let _timed = self.stopwatch("broadcast");
        let args = [Arg::of_type::<T>(), Arg::number("root", root as u64)];
        self.spread(
            Call::new("broadcast", &args),
            root,
            bytes_of_mut(&mut value),
        )
        .map(|()| value)
    }

    /// Collective: overwrites each unit's slice with that of `root`. A long slice travels in
    /// blocks.
    #[track_caller]
    pub fn broadcast_slice<T: Pod>(&self, root: usize, values: &mut [T]) -> Result<()> {
        let _timed = self.stopwatch("broadcast_slice");
        let args = [
            Arg::of_type::<T>(),
            Arg::number("root", root as u64),
            Arg::number("length", values.len() as u64),
        ];
        self.spread(
            Call::new("broadcast_slice", &args),
            root,
            cast_slice_mut(values),
        )
    }

    fn spread(&self, call: Call<'_>, root: usize, bytes: &mut [u8]) -> Result<()> {
        let (team, len) = (self.team(), bytes.len());
        let valid = team.check_unit("the root", root);
        if len <= RIDE_BYTES {
            call.carry(
                self,
                valid,
                &mut Riding {
                    team: team.members(),
                    root,
                    bytes,
                    held: None,
                },
            )?;
        } else {
            let turn = call.carry(self, valid, &mut ())?;
            team.engine().block_on(self.pass_down(turn, root, bytes))?;
        }
        if len > LINGER_FROM {
            team.engine().linger();
        }
        Ok(())
    }

    /// Sends a long slice down a binary tree of nodes, and then down a binary tree of each node's
    /// units. On its own node the root takes the leader's place.
    async fn pass_down(&self, turn: Turn, root: usize, bytes: &mut [u8]) -> Result<()> {
        let (topology, me) = (&self.team().members().topology, self.team().unit());
        let mut speakers = topology.leaders.clone();
        speakers[topology.node_of(root)] = root;
        let (mut parent, mut children) = (None, Vec::new());
        for (units, first) in [
            (&speakers, root),
            (&topology.neighbours, speakers[topology.node]),
        ] {
            let find = |unit| units.iter().position(|&other| other == unit);
            let (Some(own), Some(first)) = (find(me), find(first)) else {
                continue;
            };
            let (place, unit_at) = ((own + units.len() - first) % units.len(), |place| {
                units[(place + first) % units.len()]
            });
            parent = parent.or((place > 0).then(|| unit_at((place - 1) / 2)));
            children.extend((2 * place + 1..units.len().min(2 * place + 3)).map(unit_at));
        }
        let (mut channel, mut sends) = (Channel::open(&self.stream, turn, 1, 1), Vec::new());
        // Each stretch goes on while the next comes in.
        for stretch in bytes.chunks_mut(if speakers.len() == 1 {
            NEAR_STRETCH_BYTES
        } else {
            STRETCH_BYTES
        }) {
            channel
                .copy(
                    &sends,
                    parent.map(|parent| (parent, &mut *stretch)).as_mut_slice(),
                )
                .await?;
            let stretch = &*stretch;
            sends = children.iter().map(|&child| (child, stretch)).collect();
        }
        channel.copy(&sends, &mut []).await
    }
}

/// A short slice. It crosses only the edges by which a unit first hears of the root.
struct Riding<'a> {
    team: &'a Members,
    root: usize,
    bytes: &'a mut [u8],
    /// The root's bytes, kept out of the caller's slice until all units have agreed on the call.
    held: Option<Packet>,
}

impl Cargo for Riding<'_> {
    #[cfg(feature = "tracing")]
    fn own_bytes(&self) -> usize {
        if self.team.me == self.root {
            self.bytes.len()
        } else {
            0
        }
    }

    fn load(&mut self, edge: &Edge) -> Parts<'_> {
        let crosses = edge.spreads(self.root, &self.team.topology).0;
        Parts::from_slice(&[self.held.as_deref().unwrap_or(self.bytes)][..usize::from(crosses)])
    }

    fn unload(&mut self, edge: &Edge, payload: &mut Packet, is_last: bool) -> Option<()> {
        if edge.spreads(self.root, &self.team.topology).1 {
            self.held = Some(
                Some(std::mem::take(payload))
                    .filter(|payload| payload.len() == self.bytes.len())?,
            );
        }
        self.held
            .take_if(|_| is_last)
            .inspect(|held| self.bytes.copy_from_slice(held));
        Some(())
    }
}
