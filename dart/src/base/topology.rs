//! How a team's units are spread over nodes. Units are the team's own numbers here.

use foldhash::HashMap;

#[derive(Debug)]
pub(crate) struct Topology {
    /// Each unit's node. Nodes are numbered in the order of their lowest units.
    nodes: Box<[u32]>,
    /// Each node's lowest unit, which speaks for it on the network.
    pub leaders: Vec<usize>,
    /// This unit's node, and the units on it in order.
    pub node: usize,
    pub neighbours: Vec<usize>,
    /// The greatest number of separate runs of consecutive units on one node. It is 1 if ranks are
    /// placed in blocks.
    pub most_runs: usize,
}

impl Topology {
    /// `labels` has one number for each unit. Units with equal labels share a node.
    pub fn new(me: usize, labels: impl Iterator<Item = u32>) -> Self {
        let mut numbers = HashMap::default();
        let mut leaders = Vec::new();
        let mut runs = Vec::new();
        let mut previous = None;
        let number = |(unit, label)| {
            let node = *numbers.entry(label).or_insert_with(|| {
                leaders.push(unit);
                runs.push(0);
                runs.len() - 1
            });
            runs[node] += usize::from(previous.replace(node) != Some(node));
            node as u32
        };
        let nodes: Box<[u32]> = labels.enumerate().map(number).collect();
        let neighbours = (0..nodes.len())
            .filter(|&unit| nodes[unit] == nodes[me])
            .collect();
        Topology {
            node: nodes[me] as usize,
            most_runs: runs.into_iter().max().unwrap_or(1),
            nodes,
            leaders,
            neighbours,
        }
    }

    #[inline]
    pub fn node_of(&self, unit: usize) -> usize {
        self.nodes[unit] as usize
    }

    /// A unit's index in `neighbours`, if it is on this unit's node.
    #[inline]
    pub fn place_of(&self, unit: usize) -> Option<usize> {
        self.neighbours.binary_search(&unit).ok()
    }

    /// Whether the team has several nodes, and some node has several units.
    #[inline]
    pub fn has_two_levels(&self) -> bool {
        1 < self.leaders.len() && self.leaders.len() < self.nodes.len()
    }
}
