#![doc = include_str!("plumbing.md")]

use dart::internal::ErrorExt;
use dart::{AllocId, Error, ErrorKind, Result, Team};
pub use dart::{Arg, Call, Piece, ReadAccess, Segment, ShareAccess, fingerprint};
pub use dash_algorithms::Descriptor;
use dash_algorithms::internal::DescriptorExt;

use crate::array::ArrayRequest;
use crate::pattern::{Pattern, Selection};

/// Which unit holds which elements of a container of your own. Its methods are local.
///
/// The container stores this unit's elements in one slice, in row-major order. See the
/// [module](self) for an example.
#[derive(Clone, Debug)]
pub struct Partition<const N: usize> {
    team: Team,
    id: AllocId,
    fingerprint: u64,
    whole: Selection<N>,
    /// What describes a slice of the wrong length: no elements, and the error.
    unfit: (Selection<N>, Error),
}

impl<const N: usize> Partition<N> {
    /// Fails if `pattern` is for more units than `team` has.
    ///
    /// Collectives compare the `id` and the `pattern` across units, so give each container an ID of
    /// its own. Unlike an allocation, this does not check that the ID is free.
    pub fn new(team: &Team, id: impl Into<AllocId>, pattern: Pattern<N>) -> Result<Self> {
        let id = id.into();
        let len = ArrayRequest::of(pattern.clone())
            .local_len(team)
            .map_err(|error| error.at(format_args!("partition {id}")))?;
        let fingerprint = fingerprint(&(&id, pattern.fingerprint()));
        let whole = Selection::whole(pattern, team.unit());
        let message = format!(
            "container {id} does not hold the {len} elements that its partition gives it. Make a \
             new partition."
        );
        let unfit = (
            whole.emptied(),
            Error::new(ErrorKind::InvalidArgument, message),
        );
        Ok(Self {
            team: team.clone(),
            id,
            fingerprint,
            whole,
            unfit,
        })
    }

    /// Who owns what.
    pub fn pattern(&self) -> &Pattern<N> {
        &self.whole.pattern
    }

    /// What [`GlobalRange::parts`](crate::GlobalRange::parts) returns beside this unit's
    /// `elements`. If those are not as many as the pattern says, the algorithms return an error on
    /// every unit.
    pub fn describe<T>(&self, elements: &[T]) -> Descriptor<'_> {
        let fits = elements.len() == self.whole.local.len();
        let (layout, error) = if fits {
            (&self.whole, None)
        } else {
            (&self.unfit.0, Some(&self.unfit.1))
        };
        let fingerprint = self.fingerprint ^ fingerprint(&std::any::type_name::<T>());
        Descriptor::new(&self.team, &self.id, fingerprint, layout).with_error(error)
    }
}
