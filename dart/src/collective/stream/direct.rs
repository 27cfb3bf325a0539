//! Long data between nodes, by [direct transfers](crate::engine::verbs::direct).
//!
//! Each receiver readies its room and sends the tag, or an empty message if it wants blocks. Data
//! goes directly only if it lies in one piece on both sides.

use smallvec::SmallVec;

use super::intake::Runs;
use super::state::{Stream, Turn};
use super::tag;
use crate::base::error::Result;
use crate::engine::verbs::direct::{DIRECT_FROM, DirectTransfer};
use crate::transport::wire::codec::{WireField, damaged, decode};

/// What passes between this unit and a far one, in one direction.
struct FarFlow {
    unit: usize,
    bytes: usize,
    /// Its place in the list of runs, if it has only one.
    only_run: Option<usize>,
}

impl Stream {
    /// The far units whose `runs` are long enough in all. Single runs keep their order.
    fn far_flows(&self, runs: impl Iterator<Item = (usize, usize)>) -> SmallVec<[FarFlow; 4]> {
        let members = self.team.members();
        let near = &self.engine().site().near;
        let far_runs = runs.enumerate().filter(|&(_, (unit, bytes))| {
            bytes > 0 && !near.contains_key(&members.world_unit(unit))
        });
        let flow_of = |(place, (unit, bytes))| FarFlow {
            unit,
            bytes,
            only_run: Some(place),
        };
        let mut flows: SmallVec<[FarFlow; 4]> = far_runs.map(flow_of).collect();
        flows.sort_unstable_by_key(|flow| flow.unit);
        flows.dedup_by(|later, first| {
            let is_same_unit = later.unit == first.unit;
            if is_same_unit {
                first.bytes += later.bytes;
                first.only_run = None;
            }
            is_same_unit
        });
        flows.retain(|flow| flow.bytes >= DIRECT_FROM);
        flows.sort_unstable_by_key(|flow| flow.only_run);
        flows
    }

    /// Moves directly whatever can go that way. Sets the length of each run received to 0, and
    /// returns the units that have got their `sends`. The caller moves the rest.
    pub(super) async fn move_directly(
        &self,
        turn: Turn,
        sends: &[(usize, &[u8])],
        receives: &mut Runs,
        rooms: &mut [(usize, &mut [u8])],
    ) -> Result<Vec<usize>> {
        let engine = self.engine();
        let members = self.team.members();

        let mut inflows = Vec::new();
        let mut unused = &mut *rooms;
        let mut first_unused = 0;
        for flow in self.far_flows(receives.iter().copied()) {
            let from = members.world_unit(flow.unit);
            let readied = flow.only_run.and_then(|place| {
                let passed = unused.split_off_mut(..=place - first_unused)?;
                first_unused = place + 1;
                let (transfer, tag) = engine.receive_directly(from, passed.last_mut()?.1)?;
                inflows.push((place, transfer));
                Some(tag)
            });
            self.send_data(turn, tag::READY, from, &[&readied.encoded()]);
        }

        let mut outflows = Vec::new();
        for flow in self.far_flows(sends.iter().map(|(unit, bytes)| (*unit, bytes.len()))) {
            let to = members.world_unit(flow.unit);
            let ready = self.receive_data(turn, tag::READY, to).await?;
            let bytes = flow.only_run.map(|place| sends[place].1);
            let tag = decode::<Option<u32>>(&ready)?;
            let transfer = tag.and_then(|tag| engine.send_directly(to, tag, bytes));
            outflows.extend(transfer.map(|transfer| (flow.unit, transfer)));
        }

        for (place, transfer) in inflows {
            match self.finish_directly(turn, transfer).await? {
                0 => (),
                len if len == receives[place].1 => receives[place].1 = 0,
                _ => return Err(damaged()),
            }
        }
        let mut served = Vec::new();
        for (unit, transfer) in outflows {
            self.finish_directly(turn, transfer).await?;
            served.push(unit);
        }
        Ok(served)
    }

    async fn finish_directly(&self, turn: Turn, transfer: DirectTransfer<'_>) -> Result<usize> {
        let obstacle = |now| self.data_obstacle(turn, now);
        transfer.finish(self.wait(turn), obstacle).await
    }
}
