//! Short broadcasts and reductions to one unit. They run along a tree, and each unit waits only for
//! those whose data it needs: a broadcast's root and a reduction's leaves wait for nobody.

use smallvec::SmallVec;

use super::call::{Call, LINGER_FROM};
use super::neighbours::Exchange;
use crate::base::error::Result;
use crate::base::members::Members;
use crate::base::schedule::{groups_around, halves};
use crate::collective::stream::context::Context;
use crate::collective::stream::ending::PanicGuard;
use crate::collective::stream::reduction::{Combine, StepReduction};
use crate::thread::pool::InAlgorithm;
use crate::transport::wire::codec::{Buffer, damaged};

/// This unit's place in a tree over the nodes, and below that over each node's units. On its own
/// node the root takes the leader's place.
///
/// On both levels the participants are halved again and again, as a reduction groups its operands.
/// So no path has more than ceil(log2 nodes) hops between nodes.
#[derive(Default)]
struct RootedTree {
    parent: Option<usize>,
    /// Those with the most below them come first.
    children: SmallVec<[usize; 8]>,
}

impl RootedTree {
    fn new(team: &Members, root: usize) -> Self {
        let topology = &team.topology;
        let root_node = topology.node_of(root);
        let speaker_of = |node| {
            if node == root_node {
                root
            } else {
                topology.leader_of(node)
            }
        };
        let place_of = |unit| topology.place_of(unit).expect("it is on this node");
        let speaker = speaker_of(topology.node);

        let mut tree = RootedTree::default();
        if speaker == team.me {
            tree.add_level(topology.node, root_node, topology.node_count(), speaker_of);
        }
        let units = &topology.neighbours;
        tree.add_level(place_of(team.me), place_of(speaker), units.len(), |place| {
            units[place]
        });
        tree
    }

    /// Among `count` places, of which `top` is the level's root and `own` is this unit's.
    fn add_level(
        &mut self,
        own: usize,
        top: usize,
        count: usize,
        unit_at: impl Fn(usize) -> usize,
    ) {
        let head = |group: &std::ops::Range<usize>| {
            if group.contains(&top) {
                top
            } else {
                group.start
            }
        };
        for group in groups_around(own, count) {
            let [lower, upper] = halves(&group);
            let (ours, theirs) = if lower.contains(&own) {
                (lower, upper)
            } else {
                (upper, lower)
            };
            if head(&group) == own {
                self.children.push(unit_at(head(&theirs)));
            } else if head(&ours) == own {
                self.parent = Some(unit_at(head(&group)));
            }
        }
    }
}

impl Call<'_> {
    fn begin_rooted<'c>(
        &self,
        ctx: &'c Context,
        root: usize,
        bytes: usize,
    ) -> Result<(Exchange<'c>, RootedTree)> {
        let exchange = Exchange::begin_one_way(self, ctx, bytes)?;
        exchange.trace(|| bytes);
        exchange.expect(ctx.team().check_unit("the root", root))?;
        Ok((exchange, RootedTree::new(ctx.team().members(), root)))
    }

    /// Overwrites `bytes` with those of `root`.
    pub(super) fn broadcast_short(
        &self,
        ctx: &Context,
        root: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        let (exchange, tree) = self.begin_rooted(ctx, root, bytes.len())?;
        if let Some(parent) = tree.parent {
            let message = exchange.wait_for(parent)?;
            if message.len() != bytes.len() {
                return Err(exchange.abandon(damaged()));
            }
            bytes.copy_from_slice(&message);
        }
        for &child in &tree.children {
            exchange.send(child, &[bytes]);
        }
        finish(ctx, &exchange, bytes.len());
        Ok(())
    }

    /// Combines the units' values as an all-reduce does. Only `root` gets the result.
    pub(super) fn reduce_short(
        &self,
        ctx: &Context,
        root: usize,
        value: &[u8],
        combine: impl Combine,
    ) -> Result<Option<Buffer>> {
        let (exchange, tree) = self.begin_rooted(ctx, root, value.len())?;
        let mut reduction = StepReduction::of_subtrees(ctx.team().members(), value.into(), combine);
        for &child in tree.children.iter().rev() {
            let message = exchange.wait_for(child)?;
            // The program's operation runs here. A collective in it would overtake this one.
            let _inside = InAlgorithm::enter();
            let guard = PanicGuard(&ctx.stream, Some(exchange.turn().seq));
            let outcome = reduction.add_subtrees(&message);
            guard.disarm();
            outcome.ok_or_else(|| exchange.abandon(damaged()))?;
        }
        let Some(parent) = tree.parent else {
            return Ok(Some(reduction.result().into()));
        };
        exchange.send(parent, &reduction.labelled_subtrees());
        finish(ctx, &exchange, value.len());
        Ok(None)
    }
}

/// Sees to it that what has been sent leaves, though the caller may now compute for long.
fn finish(ctx: &Context, exchange: &Exchange<'_>, bytes: usize) {
    if bytes > LINGER_FROM {
        ctx.stream.engine().linger();
    }
    exchange.leave_to_service();
    ctx.stream.engine().after_call();
}
