//! Who is in a team, and whom each unit meets in a header exchange.
//!
//! The team is halved again and again. From the smallest groups up, each unit swaps its group's partial result with a
//! unit of the other half. So operands stay in unit order, every unit builds the same tree and gets the same bits, and
//! there are ceil(log2 P) rounds for any P.

use std::ops::Range;

/// The ID of the team of all units.
pub(crate) const WORLD: u64 = 1;

/// One meeting. Two units meet at most once in an exchange.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    /// The other unit, in the world team.
    pub peer: usize,
    pub peer_is_lower: bool,
    /// False where the peer is the odd one out of a larger half: its value also comes by another edge.
    pub counts: bool,
}

#[derive(Debug)]
pub(crate) struct Members {
    /// Never reused in a job.
    pub id: u64,
    pub name: String,
    pub me: usize,
    world: Box<[u32]>,
    pub edges: Vec<Edge>,
    /// Ranges of `edges`, in the order in which they are run.
    pub rounds: Vec<Range<usize>>,
}

impl Members {
    pub fn new(id: u64, name: String, me: usize, world: Box<[u32]>) -> Self {
        let mut levels = Vec::new();
        let mut group = 0..world.len();
        while group.len() > 1 {
            let middle = group.start + group.len() / 2;
            let (lower, upper) = (group.start..middle, middle..group.end);
            let edge = |unit: usize, counts| Edge { peer: world[unit] as usize, peer_is_lower: unit < me, counts };
            if me < middle {
                let odd_one = (me + 1 == middle && upper.len() > lower.len()).then(|| edge(upper.end - 1, false));
                levels.push([Some(edge(me + lower.len(), true)), odd_one]);
                group = lower;
            } else {
                levels.push([Some(edge((me - lower.len()).min(middle - 1), true)), None]);
                group = upper;
            }
        }
        let (mut edges, mut rounds) = (Vec::new(), Vec::new());
        for level in levels.into_iter().rev() {
            let start = edges.len();
            edges.extend(level.into_iter().flatten());
            rounds.push(start..edges.len());
        }
        Members { id, name, me, world, edges, rounds }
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

    /// The other members, in the world team.
    pub fn others(&self) -> impl Iterator<Item = usize> {
        self.world_units().filter(|&unit| unit != self.world_unit(self.me))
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

#[cfg(all(test, not(loom)))]
#[test]
fn every_unit_gathers_all_in_order_by_mutual_edges() {
    fn gathered(all: &[Members], unit: usize, rounds: usize) -> Vec<usize> {
        let Some(round) = rounds.checked_sub(1) else { return vec![unit] };
        let edge = all[unit].edges[all[unit].rounds[round].start];
        let theirs =
            all[edge.peer].rounds.iter().position(|r| all[edge.peer].edges[r.clone()].iter().any(|e| e.peer == unit));
        let (mine, theirs) = (gathered(all, unit, round), gathered(all, edge.peer, theirs.unwrap()));
        if edge.peer_is_lower { [theirs, mine].concat() } else { [mine, theirs].concat() }
    }
    for size in 1..70usize {
        let all: Vec<_> = (0..size).map(|me| Members::new(0, String::new(), me, (0..size as u32).collect())).collect();
        for members in &all {
            assert!(members.rounds.len() <= size.next_power_of_two().ilog2() as usize);
            assert!(members.edges.iter().all(|edge| all[edge.peer].edges.iter().any(|back| back.peer == members.me)));
            assert!(gathered(&all, members.me, members.rounds.len()).into_iter().eq(0..size));
        }
    }
}
