//! Who is in a team.

use super::node_map::NodeMap;
use super::schedule::Schedule;
use super::topology::Topology;
use super::unit_list::UnitList;

/// The ID of the team of all units.
pub(crate) const WORLD: u64 = 1;

#[derive(Debug)]
pub(crate) struct Members {
    /// Never reused in a job.
    pub id: u64,
    pub name: String,
    pub me: usize,
    size: usize,
    /// Each member's number in the world team.
    pub world: UnitList,
    pub topology: Topology,
    pub schedule: Schedule,
}

impl Members {
    /// `nodes` are those of the world's units.
    pub fn new(id: u64, name: String, me: usize, world: UnitList, nodes: &NodeMap) -> Self {
        let map = if world == UnitList::all(nodes.unit_count()) {
            nodes.clone()
        } else {
            NodeMap::from_labels(world.iter().map(|unit| nodes.node_of(unit)))
        };
        let topology = Topology::new(me, map);
        Members {
            id,
            name,
            me,
            schedule: Schedule::new(me, &topology, &world),
            topology,
            size: world.len(),
            world,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn world_unit(&self, unit: usize) -> usize {
        self.world.get(unit)
    }

    /// The other members, by their numbers in the world team.
    pub fn others(&self) -> impl Iterator<Item = usize> {
        self.world
            .iter()
            .filter(|&unit| unit != self.world_unit(self.me))
    }

    pub fn unit_of(&self, world_unit: usize) -> Option<usize> {
        self.world.place_of(world_unit)
    }

    /// A unit as messages name it: by its number in this team, and in the world where that differs.
    pub fn call(&self, world_unit: usize) -> String {
        match self.unit_of(world_unit) {
            Some(unit) if unit == world_unit => format!("unit {unit}"),
            Some(unit) => format!("unit {unit} (world unit {world_unit})"),
            None => format!("world unit {world_unit}"),
        }
    }
}
