//! Payloads that are combined at each step of a header exchange.
//!
//! Values are grouped by one tree, in which the team is halved again and again. So a result's bits
//! depend on the number of units, and not on their nodes. Where the schedule has one level it
//! follows that tree, and a step carries one value. Where it has two, a step carries the values of
//! all whole subtrees that its sender stands for.

use std::ops::Range;

use super::payload::{Parts, StepPayload};
use crate::base::members::Members;
use crate::base::schedule::{Edge, Leg, groups_around, halves};
use crate::transport::wire::codec::Buffer;
use crate::transport::wire::packet::Packet;

/// Folds another group's value into this one's. The flag says that the other group's units are the
/// lower ones.
pub(crate) trait Combine: FnMut(&mut Buffer, &[u8], bool) {}
impl<F: FnMut(&mut Buffer, &[u8], bool) + ?Sized> Combine for F {}

/// A subtree's first unit, its end, and the length of its value.
pub(super) type Label = [u64; 3];

struct Subtree {
    label: Label,
    value: Buffer,
}

impl Subtree {
    fn units(&self) -> Range<usize> {
        self.label[0] as usize..self.label[1] as usize
    }
}

pub(crate) struct StepReduction<F> {
    combine: F,
    /// The partial result, if the schedule has one level or the order does not matter.
    value: Buffer,
    /// Otherwise the partial results of the subtrees known so far, in unit order.
    subtrees: Vec<Subtree>,
    units: usize,
}

impl<F: Combine> StepReduction<F> {
    #[inline]
    pub fn in_unit_order(team: &Members, value: Buffer, combine: F) -> Self {
        if !team.topology.has_two_levels() {
            return Self::in_any_order(value, combine);
        }
        Self::of_subtrees(team, value, combine)
    }

    /// For partial results that may arrive in any order, and are still combined in unit order.
    pub fn of_subtrees(team: &Members, value: Buffer, combine: F) -> Self {
        let label = [team.me, team.me + 1, value.len()].map(|number| number as u64);
        StepReduction {
            combine,
            value: Buffer::new(),
            subtrees: vec![Subtree { label, value }],
            units: team.size(),
        }
    }

    /// For a `combine` whose result does not depend on the order or the grouping.
    #[inline]
    pub fn in_any_order(value: Buffer, combine: F) -> Self {
        StepReduction {
            combine,
            value,
            subtrees: Vec::new(),
            units: 0,
        }
    }

    #[inline]
    pub fn result(&self) -> &[u8] {
        self.subtrees
            .first()
            .map_or(&self.value, |whole| &whole.value)
    }

    /// Takes the result from the leader, which includes this unit's own value.
    pub(super) fn adopt(&mut self, labelled: &[u8]) -> Option<()> {
        self.subtrees.clear();
        self.add_subtrees(labelled)
    }

    pub fn labelled_subtrees(&self) -> Parts<'_> {
        let subtrees = self.subtrees.iter();
        subtrees
            .flat_map(|subtree| [bytemuck::bytes_of(&subtree.label), &subtree.value])
            .collect()
    }

    /// Takes in another unit's `labelled_subtrees`. `None` if they are malformed.
    pub fn add_subtrees(&mut self, payload: &[u8]) -> Option<()> {
        self.add_subtrees_and_tell(payload, &mut |_, _| ())
    }

    /// Before two subtrees are joined, `tell` gets the lower one's value and the upper one's units.
    pub(super) fn add_subtrees_and_tell(
        &mut self,
        mut payload: &[u8],
        tell: &mut dyn FnMut(&[u8], Range<usize>),
    ) -> Option<()> {
        let mut all = self.subtrees.split_off(0);
        while !payload.is_empty() {
            let (label, value) = next_subtree(&mut payload)?;
            all.push(Subtree {
                label,
                value: Buffer::from_slice(value),
            });
        }
        all.sort_by_key(|subtree| subtree.label[0]);
        for mut upper in all {
            let is_sibling = |lower: &Subtree, upper: &Subtree| {
                groups_around(lower.units().start, self.units)
                    .any(|group| halves(&group) == [lower.units(), upper.units()])
            };
            while let Some(mut lower) = self.subtrees.pop_if(|lower| is_sibling(lower, &upper)) {
                tell(&lower.value, upper.units());
                (self.combine)(&mut lower.value, &upper.value, false);
                upper = Subtree {
                    label: [lower.label[0], upper.label[1], lower.value.len() as u64],
                    value: lower.value,
                };
            }
            self.subtrees.push(upper);
        }
        Some(())
    }
}

pub(super) fn next_subtree<'a>(payload: &mut &'a [u8]) -> Option<(Label, &'a [u8])> {
    let label: Label = bytemuck::pod_read_unaligned(payload.split_off(..size_of::<Label>())?);
    Some((label, payload.split_off(..label[2] as usize)?))
}

/// The partial results in a step of a reduction in unit order.
pub(crate) fn partial_results<'a>(
    team: &Members,
    mut payload: &'a [u8],
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let has_subtrees = team.topology.has_two_levels();
    std::iter::from_fn(move || match has_subtrees {
        true => next_subtree(&mut payload).map(|(_, value)| value),
        false => Some(std::mem::take(&mut payload)).filter(|value| !value.is_empty()),
    })
}

impl<F: Combine> StepPayload for StepReduction<F> {
    #[cfg(feature = "tracing")]
    fn own_bytes(&self) -> usize {
        self.result().len()
    }

    #[inline]
    fn load(&mut self, _: &Edge) -> Parts<'_> {
        if self.subtrees.is_empty() {
            return Parts::from_slice(&[&self.value]);
        }
        self.labelled_subtrees()
    }

    #[inline]
    fn unload(&mut self, edge: &Edge, payload: &mut Packet, _: bool) -> Option<()> {
        if !self.subtrees.is_empty() {
            return match edge.leg {
                Leg::Down => self.adopt(payload),
                _ => self.add_subtrees(payload),
            };
        }
        match edge.leg {
            Leg::Down => self.value = Buffer::from_slice(payload),
            _ => (self.combine)(&mut self.value, payload, edge.peer_is_lower),
        }
        Some(())
    }
}

/// Folds the second run of elements into the first. The flag says that the second is the lower
/// units'.
pub(crate) type Fold<'a> = dyn Fn(&mut [u8], &[u8], bool) + 'a;

/// A reduction of slices on a schedule of one level, whose last fold is made in the caller's own
/// slice.
pub(crate) struct InPlace<'a> {
    pub values: &'a mut [u8],
    pub partial: Option<Vec<u8>>,
    pub fold: &'a Fold<'a>,
}

impl StepPayload for InPlace<'_> {
    #[cfg(feature = "tracing")]
    fn own_bytes(&self) -> usize {
        self.values.len()
    }

    fn load(&mut self, _: &Edge) -> Parts<'_> {
        Parts::from_slice(&[self.partial.as_deref().unwrap_or(self.values)])
    }

    fn unload(&mut self, edge: &Edge, payload: &mut Packet, is_last: bool) -> Option<()> {
        let target = if is_last {
            self.partial
                .take()
                .inspect(|partial| self.values.copy_from_slice(partial));
            &mut *self.values
        } else {
            self.partial.get_or_insert_with(|| self.values.to_vec())
        };
        (target.len() == payload.len()).then(|| (self.fold)(target, payload, edge.peer_is_lower))
    }
}

/// Joins values in unit order.
pub(crate) fn concatenate(mine: &mut Buffer, theirs: &[u8], is_lower: bool) {
    mine.insert_from_slice(if is_lower { 0 } else { mine.len() }, theirs);
}
