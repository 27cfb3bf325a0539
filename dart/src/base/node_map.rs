//! The node of each unit. Launchers place ranks by a rule, and then no table is kept.

use std::sync::Arc;

use foldhash::HashMap;

/// Nodes are numbered in the order of their lowest units, the *leaders*.
#[derive(Clone, Debug)]
pub(crate) struct NodeMap {
    units: usize,
    nodes: usize,
    rule: NodeRule,
}

#[derive(Clone, Debug)]
enum NodeRule {
    /// Consecutive units share a node, and every `nodes` nodes hold `units` units.
    Blocks { nodes: usize, units: usize },
    /// One unit to each node in turn.
    Dealt,
    Listed {
        nodes: Arc<[u32]>,
        leaders: Arc<[u32]>,
    },
}

impl NodeMap {
    /// Blocks whose lengths differ by at most 1. No node is left empty.
    pub fn even(units: usize, nodes: usize) -> Self {
        let nodes = nodes.min(units);
        NodeMap {
            units,
            nodes,
            rule: NodeRule::Blocks { nodes, units },
        }
    }

    /// Each node but the last has `each` units.
    pub fn filled(units: usize, each: usize) -> Self {
        NodeMap {
            units,
            nodes: units.div_ceil(each),
            rule: NodeRule::Blocks {
                nodes: 1,
                units: each,
            },
        }
    }

    pub fn dealt(units: usize, nodes: usize) -> Self {
        NodeMap {
            units,
            nodes,
            rule: NodeRule::Dealt,
        }
    }

    /// `labels` has one number for each unit, and at least one. Units with equal labels share a node.
    pub fn from_labels(labels: impl Iterator<Item = usize>) -> Self {
        let mut numbers = HashMap::default();
        let mut leaders = Vec::new();
        let mut nodes = Vec::new();
        for (unit, label) in labels.enumerate() {
            nodes.push(*numbers.entry(label).or_insert_with(|| {
                leaders.push(unit as u32);
                leaders.len() as u32 - 1
            }));
        }
        let units = nodes.len();
        let on_first = nodes.iter().filter(|&&node| node == 0).count();
        let guesses = [
            NodeMap::filled(units, on_first),
            NodeMap::even(units, leaders.len()),
            NodeMap::dealt(units, leaders.len()),
        ];
        let fits =
            |guess: &NodeMap| (0..units).all(|unit| guess.node_of(unit) == nodes[unit] as usize);
        guesses.into_iter().find(fits).unwrap_or_else(|| NodeMap {
            units,
            nodes: leaders.len(),
            rule: NodeRule::Listed {
                nodes: nodes.into(),
                leaders: leaders.into(),
            },
        })
    }

    #[inline]
    pub fn unit_count(&self) -> usize {
        self.units
    }

    #[inline]
    pub fn node_count(&self) -> usize {
        self.nodes
    }

    #[inline]
    pub fn node_of(&self, unit: usize) -> usize {
        match &self.rule {
            _ if self.nodes == 1 => 0,
            NodeRule::Blocks { nodes, units } => unit * nodes / units,
            NodeRule::Dealt => unit % self.nodes,
            NodeRule::Listed { nodes, .. } => nodes[unit] as usize,
        }
    }

    #[inline]
    pub fn leader_of(&self, node: usize) -> usize {
        match &self.rule {
            NodeRule::Blocks { nodes, units } => (node * units).div_ceil(*nodes),
            NodeRule::Dealt => node,
            NodeRule::Listed { leaders, .. } => leaders[node] as usize,
        }
    }

    /// In rising order.
    pub fn units_on(&self, node: usize) -> Vec<usize> {
        let first = self.leader_of(node);
        match &self.rule {
            NodeRule::Blocks { .. } => (first..self.leader_of(node + 1).min(self.units)).collect(),
            NodeRule::Dealt => (first..self.units).step_by(self.nodes).collect(),
            NodeRule::Listed { .. } => (first..self.units)
                .filter(|&unit| self.node_of(unit) == node)
                .collect(),
        }
    }

    /// The greatest number of separate runs of consecutive units on one node.
    pub fn most_runs(&self) -> usize {
        match &self.rule {
            NodeRule::Dealt if self.nodes > 1 => self.units.div_ceil(self.nodes),
            NodeRule::Blocks { .. } | NodeRule::Dealt => 1,
            NodeRule::Listed { nodes, .. } => {
                let mut runs = vec![0; self.nodes];
                for run in nodes.chunk_by(|a, b| a == b) {
                    runs[run[0] as usize] += 1;
                }
                runs.into_iter().max().unwrap_or(1)
            }
        }
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn rules_are_found_and_agree_with_the_labels() {
    for units in 1..30 {
        for k in 1..=units {
            let placements: [(&dyn Fn(usize) -> usize, bool); 4] = [
                (&|unit| unit / k, true),
                (&|unit| unit % k, true),
                (&|unit| unit * k / units, true),
                (&|unit| unit * unit % k, false),
            ];
            for (label, is_regular) in placements {
                let map = NodeMap::from_labels((0..units).map(|unit| 100 - label(unit)));
                assert!(!is_regular || !matches!(map.rule, NodeRule::Listed { .. }));
                for unit in 0..units {
                    let sharers =
                        Vec::from_iter((0..units).filter(|&other| label(other) == label(unit)));
                    assert_eq!(map.units_on(map.node_of(unit)), sharers);
                    assert_eq!(map.leader_of(map.node_of(unit)), sharers[0]);
                }
            }
        }
    }
}
