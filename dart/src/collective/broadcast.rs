//! From one unit to all.

use bytemuck::{Pod, bytes_of_mut, cast_slice_mut};

use super::call::Call;
use crate::base::error::Result;
use crate::collective::entry::EnterExt;
use crate::collective::stream::channel::Channel;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Arg;
use crate::collective::stream::payload::RIDE_BYTES;
use crate::collective::stream::state::Turn;

/// A long slice is passed on in stretches, so that the levels of the tree work at the same time.
const STRETCH_BYTES: usize = 240 << 10;
/// The stretch for a team on one node. It is longer because each one there costs an offer and its
/// reply.
const NEAR_STRETCH_BYTES: usize = 2 << 20;

impl Context {
    /// Collective: the value that `root` passes, on every unit. The root seldom waits for the
    /// others, so this is no barrier.
    ///
    /// ```
    /// let values = dart::run_in_process(3, |ctx| ctx.broadcast(2, ctx.team().unit()));
    /// assert_eq!(values.unwrap(), [2, 2, 2]);
    /// ```
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, root: usize, mut value: T) -> Result<T> {
        let _entered = self.enter("broadcast");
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
        let _entered = self.enter("broadcast_slice");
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
        if bytes.len() <= RIDE_BYTES {
            return call.broadcast_short(self, root, bytes);
        }
        let turn = call.carry(self, self.team().check_unit("the root", root), &mut ())?;
        let engine = self.team().engine();
        engine.block_on(self.pass_down(turn, root, bytes))?;
        engine.linger();
        Ok(())
    }

    /// Sends a long slice down a binary tree of nodes, and then down a binary tree of each node's
    /// units. On its own node the root takes the leader's place. A binary tree is deeper than that
    /// of a short broadcast, but no unit sends the slice more than twice on a level.
    async fn pass_down(&self, turn: Turn, root: usize, bytes: &mut [u8]) -> Result<()> {
        let topology = &self.team().members().topology;
        let me = self.team().unit();
        let root_node = topology.node_of(root);
        let speaker_of = |node| {
            if node == root_node {
                root
            } else {
                topology.leader_of(node)
            }
        };
        let speaker = speaker_of(topology.node);
        let place_of = |unit| topology.place_of(unit).expect("it is on this node");

        let mut parent = None;
        let mut children = Vec::new();
        let mut add_level =
            |own: usize, top: usize, count: usize, unit_at: &dyn Fn(usize) -> usize| {
                // Places count from the top, round the list.
                let place = (own + count - top) % count;
                let unit_at = |place| unit_at((place + top) % count);
                if place > 0 {
                    parent = Some(unit_at((place - 1) / 2));
                }
                children.extend((2 * place + 1..count.min(2 * place + 3)).map(unit_at));
            };
        if me == speaker {
            add_level(topology.node, root_node, topology.node_count(), &speaker_of);
        }
        let units = &topology.neighbours;
        add_level(place_of(me), place_of(speaker), units.len(), &|place| {
            units[place]
        });

        let mut channel = Channel::open(&self.stream, turn, 1, 1);
        let is_passed_on = self.team().size() > 3 || topology.has_two_levels();
        if !is_passed_on {
            return match parent {
                Some(parent) => channel.copy_whole(&[], &mut [(parent, bytes)]).await,
                None => {
                    let sends = Vec::from_iter(children.iter().map(|&child| (child, &*bytes)));
                    channel.copy_whole(&sends, &mut []).await
                }
            };
        }
        let stretch_bytes = if topology.node_count() == 1 {
            NEAR_STRETCH_BYTES
        } else {
            STRETCH_BYTES
        };
        let mut sends = Vec::new();
        // Each stretch goes on while the next comes in.
        for stretch in bytes.chunks_mut(stretch_bytes) {
            let mut from_parent = parent.map(|parent| (parent, &mut *stretch));
            channel.copy(&sends, from_parent.as_mut_slice()).await?;
            let stretch = &*stretch;
            sends = children.iter().map(|&child| (child, stretch)).collect();
        }
        channel.copy(&sends, &mut []).await
    }
}
