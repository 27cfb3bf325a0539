//! What the units tell each other in an allocation.
//!
//! Each *offer* gives the place of one unit's block. As a rule only units that can map the block need
//! that, so offers stay on their node, and a summary of fixed size crosses the network.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, pod_read_unaligned};
use smallvec::SmallVec;

use crate::base::members::Members;
use crate::base::schedule::{Edge, Leg};
use crate::collective::stream::payload::{Parts, StepPayload};
use crate::memory::budget::{Budgets, Excess};
use crate::memory::table::SegmentId;
use crate::transport::wire::packet::Packet;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PartOffer {
    pub unit: usize,
    pub offset: u64,
    pub len: usize,
    /// For RMA, or 0.
    pub address: u64,
}

/// What all units must know of all offers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct OfferSummary {
    /// The least and the greatest of a number that holds the element size and the kind of segment.
    /// Memory safety rests on those, so a hash is not enough.
    element_kinds: [u64; 2],
    pub excess: Excess,
    /// The segment's ID, from the first unit. The others bring zeros.
    generation: u32,
    index: u16,
    /// Some unit lacks memory or an ID that others' releases may yet bring.
    wants_retry: u16,
}

impl OfferSummary {
    pub fn new(element_kind: u64, id: Option<SegmentId>, wants_retry: bool) -> Self {
        OfferSummary {
            element_kinds: [element_kind; 2],
            excess: Excess::NONE,
            generation: id.map_or(0, |id| id.generation),
            index: id.map_or(0, |id| id.index),
            wants_retry: wants_retry.into(),
        }
    }

    pub fn has_one_element_kind(&self) -> bool {
        self.element_kinds[0] == self.element_kinds[1]
    }

    pub fn id(&self) -> SegmentId {
        SegmentId {
            index: self.index,
            generation: self.generation,
        }
    }

    pub fn wants_retry(&self) -> bool {
        self.wants_retry != 0
    }

    fn add(&mut self, other: OfferSummary) {
        self.element_kinds[0] = self.element_kinds[0].min(other.element_kinds[0]);
        self.element_kinds[1] = self.element_kinds[1].max(other.element_kinds[1]);
        self.excess = self.excess.min(other.excess);
        self.generation |= other.generation;
        self.index |= other.index;
        self.wants_retry |= other.wants_retry;
    }
}

/// The payload of an allocation's exchange.
pub(super) struct Offers<'a> {
    pub team: &'a Members,
    pub budgets: &'a Budgets,
    pub element_size: usize,
    /// Whether every unit gets every offer.
    pub cross_nodes: bool,
    pub summary: OfferSummary,
    /// In no order.
    pub known: SmallVec<[PartOffer; 4]>,
}

impl Offers<'_> {
    /// Each unit's share may fit while their node's total does not. The verdict is final once all
    /// of the node's offers are known.
    pub fn weigh(&mut self) {
        let shares = self.known.iter().map(|offer| {
            (
                self.team.world_unit(offer.unit),
                offer.len.saturating_mul(self.element_size) as u64,
            )
        });
        self.summary.excess = self.summary.excess.min(self.budgets.excess_of(shares));
    }
}

impl StepPayload for Offers<'_> {
    fn load(&mut self, edge: &Edge) -> Parts<'_> {
        if edge.leg != Leg::Node {
            self.weigh();
        }
        let mut parts = Parts::from_slice(&[bytes_of(&self.summary)]);
        if edge.leg == Leg::Node || self.cross_nodes {
            parts.push(cast_slice(&self.known));
        }
        parts
    }

    fn unload(&mut self, edge: &Edge, payload: &mut Packet, _: bool) -> Option<()> {
        let (summary, offers) = payload.split_at_checked(size_of::<OfferSummary>())?;
        self.summary.add(pod_read_unaligned(summary));
        // What comes down from the leader includes this node's offers.
        if edge.leg == Leg::Down && self.cross_nodes {
            self.known.clear();
        }
        let offers = offers.chunks_exact(size_of::<PartOffer>());
        self.known
            .extend(offers.map(pod_read_unaligned::<PartOffer>));
        Some(())
    }
}
