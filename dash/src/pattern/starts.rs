//! Where the parts of an axis begin, if each is one block and they differ in length.

use std::sync::Arc;

use super::axis::Spot;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Starts {
    /// Each part has `share` indices, and the first `longer` parts one more.
    Balanced { share: usize, longer: usize },
    /// The first index of each part, and then the length of the axis.
    Listed(Arc<[usize]>),
}

impl Starts {
    /// The first index of `part`, or the axis's length if that is the number of parts.
    #[inline]
    pub fn of(&self, part: usize) -> usize {
        match self {
            Starts::Balanced { share, longer } => part * share + part.min(*longer),
            Starts::Listed(starts) => starts[part],
        }
    }

    /// Kept out of line, so that an element access stays small.
    #[inline(never)]
    pub fn locate(&self, index: usize) -> Spot {
        let part = match *self {
            Starts::Balanced { share, longer } if index < longer * (share + 1) => {
                index / (share + 1)
            }
            Starts::Balanced { share, longer } => (index - longer) / share,
            Starts::Listed(ref starts) => starts.partition_point(|&start| start <= index) - 1,
        };
        Spot {
            part,
            offset: index - self.of(part),
            run: self.of(part + 1) - index,
        }
    }
}
