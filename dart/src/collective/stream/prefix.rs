//! A reduction that also tells each unit the total of the units below it.
//!
//! That total is made of the lower siblings of the subtrees that hold the unit. A unit sees those
//! that are joined on its node. Its leader sees the others, and hands them down with the result.

use std::ops::Range;

use super::payload::{Parts, StepPayload};
use super::reduction::{Combine, Label, StepReduction, next_subtree};
use crate::base::members::Members;
use crate::base::schedule::{Edge, Leg};
use crate::transport::wire::codec::Buffer;
use crate::transport::wire::packet::Packet;

/// The value of a subtree, under the label of its upper sibling.
struct LowerSibling {
    label: Label,
    value: Buffer,
}

pub(crate) struct StepScan<'a, F> {
    team: &'a Members,
    pub total: StepReduction<F>,
    /// Those that some unit of this node needs.
    siblings: Vec<LowerSibling>,
}

impl<'a, F: Combine> StepScan<'a, F> {
    pub fn new(team: &'a Members, value: Buffer, combine: F) -> Self {
        StepScan {
            team,
            total: StepReduction::of_subtrees(team, value, combine),
            siblings: Vec::new(),
        }
    }

    /// After the exchange: values that together cover the units below this one, the nearest first.
    pub fn below(&self) -> Vec<&[u8]> {
        let me = self.team.me as u64;
        let is_own = |sibling: &&LowerSibling| (sibling.label[0]..sibling.label[1]).contains(&me);
        let mut own = Vec::from_iter(self.siblings.iter().filter(is_own));
        own.sort_by_key(|sibling| std::cmp::Reverse(sibling.label[0]));
        own.dedup_by_key(|sibling| sibling.label[0]);
        own.into_iter().map(|sibling| &sibling.value[..]).collect()
    }
}

impl<F: Combine> StepPayload for StepScan<'_, F> {
    #[cfg(feature = "tracing")]
    fn own_bytes(&self) -> usize {
        self.total.own_bytes()
    }

    fn load(&mut self, edge: &Edge) -> Parts<'_> {
        let mut parts = self.total.labelled_subtrees();
        if edge.leg == Leg::Down {
            let receivers = &self.team.topology.neighbours[edge.theirs.clone()];
            for LowerSibling { label, value } in &self.siblings {
                if holds_any(label[0] as usize..label[1] as usize, receivers) {
                    parts.extend([bytemuck::bytes_of(label), value]);
                }
            }
        }
        parts
    }

    fn unload(&mut self, edge: &Edge, payload: &mut Packet, _: bool) -> Option<()> {
        if edge.leg == Leg::Down {
            let mut rest = &payload[..];
            next_subtree(&mut rest)?;
            self.total.adopt(&payload[..payload.len() - rest.len()])?;
            while !rest.is_empty() {
                let (label, value) = next_subtree(&mut rest)?;
                self.siblings.push(LowerSibling {
                    label,
                    value: Buffer::from_slice(value),
                });
            }
            return Some(());
        }
        self.total
            .add_subtrees_and_tell(payload, &mut |value, upper| {
                if holds_any(upper.clone(), &self.team.topology.neighbours) {
                    self.siblings.push(LowerSibling {
                        label: [upper.start, upper.end, value.len()].map(|number| number as u64),
                        value: Buffer::from_slice(value),
                    });
                }
            })
    }
}

/// `units` rise.
fn holds_any(subtree: Range<usize>, units: &[usize]) -> bool {
    let first = units.partition_point(|&unit| unit < subtree.start);
    units.get(first).is_some_and(|&unit| unit < subtree.end)
}
