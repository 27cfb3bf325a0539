//! How a team's units are spread over nodes, as one of them sees it. Units are the team's own
//! numbers here.

use super::node_map::NodeMap;

#[derive(Debug)]
pub(crate) struct Topology {
    map: NodeMap,
    /// This unit's node, and the units on it in order.
    pub node: usize,
    pub neighbours: Vec<usize>,
    /// The greatest number of separate runs of consecutive units on one node. It is 1 if ranks are
    /// placed in blocks.
    pub most_runs: usize,
}

impl Topology {
    pub fn new(me: usize, map: NodeMap) -> Self {
        let node = map.node_of(me);
        Topology {
            node,
            neighbours: map.units_on(node),
            most_runs: map.most_runs(),
            map,
        }
    }

    #[inline]
    pub fn node_count(&self) -> usize {
        self.map.node_count()
    }

    #[inline]
    pub fn node_of(&self, unit: usize) -> usize {
        self.map.node_of(unit)
    }

    /// A node's lowest unit, which speaks for it on the network.
    #[inline]
    pub fn leader_of(&self, node: usize) -> usize {
        self.map.leader_of(node)
    }

    /// A unit's index in `neighbours`, if it is on this unit's node.
    #[inline]
    pub fn place_of(&self, unit: usize) -> Option<usize> {
        self.neighbours.binary_search(&unit).ok()
    }

    /// Whether the team has several nodes, and some node has several units.
    #[inline]
    pub fn has_two_levels(&self) -> bool {
        1 < self.node_count() && self.node_count() < self.map.unit_count()
    }
}
