//! The lanes along which a unit sends: one to each unit of its node, and one to each other node.
//!
//! A lane to another node ends at the unit with the sender's own place there, which passes the messages on. So a unit
//! fills about 2 sqrt(P) batches and not P, and they stay long.

use crate::base::members::Members;
use crate::stream::cargo::RIDE_BYTES;

/// What one thread's unfinished batches hold together, unless that would make them shorter than the second size.
const UNFINISHED_BYTES: usize = 1 << 20;
const SHORTEST_BATCH: usize = 2 << 10;
/// With more lanes than this the window is halved.
const FEW_LANES: usize = 8;

/// How a message starts out for one unit.
#[derive(Clone, Copy)]
pub(super) struct Hop {
    pub lane: u32,
    /// On a lane that relays, the unit's place on its node. It goes before the message.
    pub place: Option<u16>,
}

#[derive(Clone, Copy)]
pub(super) struct Lane {
    /// In the world team.
    pub peer: usize,
    pub relays: bool,
}

/// The same on all units.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub batch_bytes: usize,
    /// So many batches of one stage may be on their way to one peer, or wait there.
    pub window: u8,
    /// Arrivals wait while the batches that they could add to hold this much.
    pub backlog_bytes: usize,
}

pub(super) struct Routes {
    /// For each unit of the team.
    pub hops: Vec<Hop>,
    /// A neighbour's lane has the number of its place.
    pub lanes: Vec<Lane>,
    pub limits: Limits,
}

impl Routes {
    pub fn new(team: &Members, block_bytes: usize) -> Self {
        let topology = &team.topology;
        let mut nodes = vec![Vec::new(); topology.leaders.len()];
        (0..team.size()).for_each(|unit| nodes[topology.node_of(unit)].push(unit));
        let own_place = topology.place_of(team.me).expect("a unit is on its node");
        let (mut hops, mut lanes) = (vec![Hop { lane: 0, place: None }; team.size()], Vec::new());
        for &unit in &topology.neighbours {
            hops[unit].lane = lanes.len() as u32;
            lanes.push(Lane { peer: team.world_unit(unit), relays: false });
        }
        for (_, units) in nodes.iter().enumerate().filter(|(node, _)| *node != topology.node) {
            let relays = units.len() > 1;
            for (place, &unit) in units.iter().enumerate() {
                hops[unit] = Hop { lane: lanes.len() as u32, place: relays.then_some(place as u16) };
            }
            lanes.push(Lane { peer: team.world_unit(units[own_place % units.len()]), relays });
        }
        let most_lanes = nodes.iter().map(Vec::len).max().unwrap_or(1) + nodes.len() - 1;
        let batch_bytes = (UNFINISHED_BYTES / most_lanes).max(SHORTEST_BATCH).min(block_bytes).min(RIDE_BYTES);
        let window = if most_lanes <= FEW_LANES { 8 } else { 4 };
        Routes { hops, lanes, limits: Limits { batch_bytes, window, backlog_bytes: batch_bytes * most_lanes } }
    }
}
