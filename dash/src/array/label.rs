//! Which allocation an array or a view refers to.

use dart::internal::SegmentExt;
use dart::{AllocId, Error, Segment, Team};
use dash_algorithms::internal::DescriptorExt;
use dash_algorithms::internal::Layout;
use dash_algorithms::{Descriptor, Element};

use crate::pattern::Selection;

/// A copy of the segment's identity, so that it can be borrowed while the segment's elements are
/// being written.
#[derive(Debug)]
pub(super) struct Label {
    pub(super) team: Team,
    pub(super) id: AllocId,
    fingerprint: u64,
}

impl Label {
    pub(super) fn of<T: Element>(segment: &Segment<T>) -> Self {
        Self {
            team: segment.team().clone(),
            id: segment.id().clone(),
            fingerprint: segment.fingerprint(),
        }
    }

    pub(super) fn describe<'a, const N: usize>(
        &'a self,
        selection: &'a Selection<N>,
        error: Option<&'a Error>,
    ) -> Descriptor<'a> {
        let fingerprint = self.fingerprint.rotate_left(1) ^ selection.owners();
        Descriptor::new(&self.team, &self.id, fingerprint, selection).with_error(error)
    }
}
