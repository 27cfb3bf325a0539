//! Whom a unit meets in a header exchange, and in what order.
//!
//! There are three legs. The units of a node exchange among themselves; then the nodes' leaders do,
//! over the network; then each leader hands the result down a tree. A team on one node, or with one
//! unit on each, needs only one leg.
//!
//! In the first two legs the participants are halved again and again. From the smallest groups up,
//! each swaps what its half knows with one of the other half. That takes ceil(log2 n) rounds for
//! any n.

use std::ops::Range;

use super::topology::Topology;
use super::unit_list::UnitList;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leg {
    /// Within a node. A *place* is an index into `Topology::neighbours`.
    Node,
    /// Among the leaders. A place is a node's number.
    Network,
    /// From a leader down to its node's units. Places are as in `Node`.
    Down,
}

/// One end of an edge. Two units meet at most twice: before the last leg, and in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Port {
    /// The other unit, in the world team.
    pub peer: usize,
    pub is_down: bool,
}

/// One meeting, in which each of the two units sends one step.
#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub port: Port,
    /// The other unit, in this team.
    pub unit: usize,
    pub leg: Leg,
    pub peer_is_lower: bool,
    /// `listens`: this unit needs the peer's partial result. `speaks`: the peer needs this unit's.
    pub listens: bool,
    pub speaks: bool,
    /// The halves of the group that this unit and the peer represent, as places. In `Down`, a
    /// child's is its subtree.
    pub own: Range<usize>,
    pub theirs: Range<usize>,
    peer_place: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    pub edges: Vec<Edge>,
    /// Ranges of `edges`, in order. A unit sends all steps of a round before it receives any.
    pub rounds: Vec<Range<usize>>,
}

/// The upper half is the larger one.
#[inline]
pub(crate) fn halves(group: &Range<usize>) -> [Range<usize>; 2] {
    let middle = group.start + group.len() / 2;
    [group.start..middle, middle..group.end]
}

/// The groups of two or more, out of `count` places, that hold `place`: the largest first.
pub(crate) fn groups_around(place: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let inner =
        move |group: &Range<usize>| halves(group).into_iter().find(|half| half.contains(&place));
    std::iter::successors(Some(0..count), inner).take_while(|group| group.len() > 1)
}

/// The place in the other half to which `place` listens.
fn partner(place: usize, group: &Range<usize>) -> usize {
    let [lower, _] = halves(group);
    if place < lower.end {
        place + lower.len()
    } else {
        (place - lower.len()).min(lower.end - 1)
    }
}

impl Schedule {
    pub fn new(me: usize, topology: &Topology, world: &UnitList) -> Self {
        let mut builder = ScheduleBuilder {
            schedule: Schedule::default(),
            me,
            world,
        };
        let place = topology.place_of(me).expect("a unit is on its own node");
        let neighbours = &topology.neighbours;
        builder.add_swaps(Leg::Node, place, neighbours.len(), |place| {
            neighbours[place]
        });
        if place == 0 {
            builder.add_swaps(Leg::Network, topology.node, topology.node_count(), |node| {
                topology.leader_of(node)
            });
        }
        if topology.has_two_levels() {
            builder.add_tree(&topology.neighbours, place);
        }
        builder.schedule
    }
}

struct ScheduleBuilder<'a> {
    schedule: Schedule,
    me: usize,
    world: &'a UnitList,
}

impl ScheduleBuilder<'_> {
    fn edge(
        &self,
        leg: Leg,
        unit: usize,
        peer_place: usize,
        own: &Range<usize>,
        theirs: &Range<usize>,
    ) -> Edge {
        let port = Port {
            peer: self.world.get(unit),
            is_down: leg == Leg::Down,
        };
        let own = own.clone();
        let theirs = theirs.clone();
        Edge {
            port,
            unit,
            leg,
            peer_is_lower: unit < self.me,
            listens: false,
            speaks: false,
            own,
            theirs,
            peer_place,
        }
    }

    fn add_round(&mut self, edges: Vec<Edge>) {
        let Schedule { edges: all, rounds } = &mut self.schedule;
        rounds.extend(Some(all.len()..all.len() + edges.len()).filter(|round| !round.is_empty()));
        all.extend(edges);
    }

    fn add_swaps(
        &mut self,
        leg: Leg,
        place: usize,
        count: usize,
        unit_at: impl Fn(usize) -> usize,
    ) {
        for group in Vec::from_iter(groups_around(place, count))
            .into_iter()
            .rev()
        {
            let [lower, upper] = halves(&group);
            let (own, theirs) = if lower.contains(&place) {
                (lower, upper)
            } else {
                (upper, lower)
            };
            let first = partner(place, &group);
            let last = theirs.end - 1;
            // In uneven halves the last of the upper half also listens to the last of the lower.
            let second = Some(last).filter(|&last| last != first && partner(last, &group) == place);
            let edge = |peer| Edge {
                listens: peer == first,
                speaks: partner(peer, &group) == place,
                ..self.edge(leg, unit_at(peer), peer, &own, &theirs)
            };
            self.add_round(std::iter::once(first).chain(second).map(edge).collect());
        }
    }

    /// The tree of the `Down` leg: in each group, the first place sends to the first place of the
    /// upper half.
    fn add_tree(&mut self, units: &[usize], place: usize) {
        let (mut parent, mut children) = (Vec::new(), Vec::new());
        for [lower, upper] in groups_around(place, units.len()).map(|group| halves(&group)) {
            if place == upper.start {
                parent.push(Edge {
                    listens: true,
                    ..self.edge(Leg::Down, units[lower.start], lower.start, &upper, &lower)
                });
            } else if place == lower.start {
                children.push(Edge {
                    speaks: true,
                    ..self.edge(Leg::Down, units[upper.start], upper.start, &lower, &upper)
                });
            }
        }
        self.add_round(parent);
        self.add_round(children);
    }
}

impl Edge {
    /// Whether payload that this unit holds for unit `to` must cross this edge. There is one route
    /// to each receiver.
    pub fn leads_to(&self, to: usize, topology: &Topology) -> bool {
        let (mut place, count) = match self.leg {
            Leg::Node => (
                topology.place_of(to).unwrap_or(0),
                topology.neighbours.len(),
            ),
            Leg::Network => (topology.node_of(to), topology.node_count()),
            Leg::Down => {
                return topology
                    .place_of(to)
                    .is_some_and(|place| self.theirs.contains(&place));
            }
        };
        // Follow `to`'s partners back from the last round to this one, to find the place that must
        // hold the payload next.
        let size = self.own.len() + self.theirs.len();
        for group in groups_around(self.peer_place, count).take_while(|group| group.len() > size) {
            let middle = halves(&group)[1].start;
            if (place < middle) != (self.peer_place < middle) {
                place = partner(place, &group);
            }
        }
        place == self.peer_place
    }

    /// Whether a broadcast from unit `from` crosses this edge: (towards the peer, towards this
    /// unit).
    pub fn spreads(&self, from: usize, topology: &Topology) -> (bool, bool) {
        let is_among = |places: &Range<usize>| match self.leg {
            Leg::Node => topology
                .place_of(from)
                .is_some_and(|place| places.contains(&place)),
            Leg::Network => places.contains(&topology.node_of(from)),
            Leg::Down => topology.node_of(from) != topology.node,
        };
        (
            self.speaks && is_among(&self.own),
            self.listens && is_among(&self.theirs),
        )
    }
}

#[cfg(all(test, not(dash_loom)))]
mod tests {
    use super::*;
    use crate::base::node_map::NodeMap;

    type Unit = (Topology, Schedule);

    /// In blocks, round-robin and at random.
    fn teams() -> impl Iterator<Item = Vec<Unit>> {
        let placements = (1..=24u32).chain([37, 64]).flat_map(|units| {
            [1, 2, 3, 5, units].into_iter().flat_map(move |nodes| {
                let mut random = fastrand::Rng::with_seed((units * 100 + nodes).into());
                let blocks = (0..units).map(|unit| unit * nodes / units).collect();
                let dealt = (0..units).map(|unit| unit % nodes).collect();
                [
                    blocks,
                    dealt,
                    Vec::from_iter((0..units).map(|_| random.u32(..nodes))),
                ]
            })
        });
        placements.map(|labels| {
            let world = UnitList::all(labels.len());
            let map = NodeMap::from_labels(labels.iter().map(|&label| label as usize));
            let unit = |me| {
                let topology = Topology::new(me, map.clone());
                let schedule = Schedule::new(me, &topology, &world);
                (topology, schedule)
            };
            (0..labels.len()).map(unit).collect()
        })
    }

    /// The number of the peer's round that has this edge, and the edge as the peer sees it.
    fn other_end<'a>(team: &'a [Unit], me: usize, edge: &Edge) -> (usize, &'a Edge) {
        let schedule = &team[edge.unit].1;
        let place = schedule
            .edges
            .iter()
            .position(|back| back.unit == me && back.leg == edge.leg)
            .unwrap();
        (
            schedule
                .rounds
                .iter()
                .position(|round| round.contains(&place))
                .unwrap(),
            &schedule.edges[place],
        )
    }

    fn edges_from(team: &[Unit], unit: usize, round: usize) -> &[Edge] {
        team[unit]
            .1
            .rounds
            .get(round)
            .map_or(&[], |round| &team[unit].1.edges[round.start..])
    }

    #[test]
    fn edges_are_mutual_and_only_leaders_use_the_network() {
        for team in teams() {
            for (me, (topology, schedule)) in team.iter().enumerate() {
                for edge in &schedule.edges {
                    let (_, back) = other_end(&team, me, edge);
                    assert_eq!((edge.speaks, edge.listens), (back.listens, back.speaks));
                    assert_eq!(
                        edge.leg == Leg::Network,
                        topology.node_of(edge.unit) != topology.node
                    );
                }
                let far = schedule
                    .edges
                    .iter()
                    .filter(|edge| edge.leg == Leg::Network)
                    .count() as u32;
                let most = 2 * topology.node_count().next_power_of_two().ilog2();
                assert!(
                    far <= if topology.leader_of(topology.node) == me {
                        most
                    } else {
                        0
                    }
                );
            }
        }
    }

    #[test]
    fn whatever_is_addressed_arrives_and_whatever_is_spread_arrives_once() {
        for team in teams() {
            for (from, to) in
                (0..team.len()).flat_map(|from| (0..team.len()).map(move |to| (from, to)))
            {
                let (mut holder, mut round) = (from, 0);
                while let Some(edge) = edges_from(&team, holder, round)
                    .iter()
                    .find(|edge| edge.speaks && edge.leads_to(to, &team[holder].0))
                {
                    (holder, round) = (edge.unit, other_end(&team, holder, edge).0 + 1);
                }
                assert_eq!(holder, to);

                let (topology, schedule) = &team[to];
                let inwards: Vec<_> = schedule
                    .edges
                    .iter()
                    .filter(|edge| edge.spreads(from, topology).1)
                    .collect();
                assert_eq!(inwards.len(), usize::from(from != to));
                assert!(inwards.iter().all(|edge| {
                    other_end(&team, to, edge)
                        .1
                        .spreads(from, &team[edge.unit].0)
                        .0
                }));
            }
        }
    }
}
