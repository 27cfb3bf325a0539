//! The lanes along which a unit sends: one to each unit of its node, and one to each other node.
//!
//! A lane to another node ends at the unit with the sender's own place there, which passes the
//! messages on. So a unit fills about 2 sqrt(P) batches and not P, and they stay long.

use crate::base::members::Members;
use crate::collective::stream::payload::RIDE_BYTES;

/// The total size of one thread's unfinished batches, unless that would make each shorter than
/// `SHORTEST_BATCH`.
const UNFINISHED_BYTES: usize = 1 << 20;
const SHORTEST_BATCH: usize = 2 << 10;
/// With more lanes than this the window is halved.
const FEW_LANES: usize = 8;

/// How a message starts out for one unit.
#[derive(Clone, Copy, Default)]
pub(super) struct Hop {
    pub lane: u32,
    /// The unit's place on its node.
    pub place: u16,
    /// The size of the prefix that carries `place` before each message: 2 on a lane that relays,
    /// and otherwise 0.
    pub place_bytes: u8,
}

#[derive(Clone, Copy)]
pub(super) struct Lane {
    /// In the world team.
    pub peer: usize,
    pub relays: bool,
}

/// The bounds on a phase's memory. They are the same on all units.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub batch_bytes: usize,
    first_window: u32,
    /// A stage is congested while its backlogs, and those of later stages, hold this many bytes.
    pub backlog_bytes: usize,
}

impl Limits {
    /// So many batches of one stage may be on their way to one peer, or wait there. The stages of
    /// the body and of its answers stream. Later ones open only in a cascade, where many have work
    /// at once.
    pub fn window(&self, stage: usize) -> u32 {
        if stage < 4 { self.first_window } else { 2 }
    }
}

pub(super) struct Routes {
    /// For each unit of the team.
    pub hops: Vec<Hop>,
    pub lanes: Vec<Lane>,
    /// All units if each has the lane of its own number, as on one node or with one unit a node.
    /// Otherwise 0.
    pub direct_units: usize,
    pub limits: Limits,
}

impl Routes {
    pub fn new(team: &Members, block_bytes: usize) -> Self {
        let topology = &team.topology;
        let mut nodes = vec![Vec::new(); topology.node_count()];
        (0..team.size()).for_each(|unit| nodes[topology.node_of(unit)].push(unit));
        let own_place = topology.place_of(team.me).expect("a unit is on its node");
        let mut hops = vec![Hop::default(); team.size()];
        let mut lanes = Vec::new();
        for (node, units) in nodes.iter().enumerate() {
            let relays = node != topology.node && units.len() > 1;
            if relays {
                lanes.push(Lane {
                    peer: team.world_unit(units[own_place % units.len()]),
                    relays,
                });
            }
            for (place, &unit) in units.iter().enumerate() {
                if !relays {
                    lanes.push(Lane {
                        peer: team.world_unit(unit),
                        relays,
                    });
                }
                let place_bytes = if relays { size_of::<u16>() as u8 } else { 0 };
                hops[unit] = Hop {
                    lane: lanes.len() as u32 - 1,
                    place: place as u16,
                    place_bytes,
                };
            }
        }
        let is_direct = hops
            .iter()
            .zip(0..)
            .all(|(hop, unit)| hop.lane == unit && hop.place_bytes == 0);
        let direct_units = if is_direct { hops.len() } else { 0 };
        let most_lanes = nodes.iter().map(Vec::len).max().unwrap_or(1) + nodes.len() - 1;
        let batch_bytes = (UNFINISHED_BYTES / most_lanes)
            .max(SHORTEST_BATCH)
            .min(block_bytes)
            .min(RIDE_BYTES);
        let first_window = if most_lanes <= FEW_LANES { 8 } else { 4 };
        Routes {
            hops,
            lanes,
            direct_units,
            limits: Limits {
                batch_bytes,
                first_window,
                backlog_bytes: batch_bytes * most_lanes,
            },
        }
    }
}
