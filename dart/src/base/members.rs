//! Who is in a team.

use super::schedule::Schedule;
use super::topology::Topology;

/// The ID of the team of all units.
pub(crate) const WORLD: u64 = 1;

#[derive(Debug)]
pub(crate) struct Members {
    /// Never reused in a job.
    pub id: u64,
    pub name: String,
    pub me: usize,
    world: Box<[u32]>,
    pub topology: Topology,
    pub schedule: Schedule,
}

impl Members {
    /// `world` gives each member's number in the world team, and `nodes` the node of each world
    /// unit.
    pub fn new(id: u64, name: String, me: usize, world: Box<[u32]>, nodes: &[u32]) -> Self {
        let topology = Topology::new(me, world.iter().map(|&unit| nodes[unit as usize]));
        Members {
            id,
            name,
            me,
            schedule: Schedule::new(me, &topology, &world),
            topology,
            world,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.world.len()
    }

    #[inline]
    pub fn world_unit(&self, unit: usize) -> usize {
        self.world[unit] as usize
    }

    pub fn world_units(&self) -> impl Iterator<Item = usize> {
        self.world.iter().map(|&unit| unit as usize)
    }

    /// The other members, by their numbers in the world team.
    pub fn others(&self) -> impl Iterator<Item = usize> {
        self.world_units()
            .filter(|&unit| unit != self.world_unit(self.me))
    }

    pub fn unit_of(&self, world_unit: usize) -> Option<usize> {
        self.world_units().position(|unit| unit == world_unit)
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
