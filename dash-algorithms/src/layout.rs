//! Where the elements of a range live.

use std::fmt::Display;
use std::ops::Range;

use crate::stretches::Stretches;
use dart::{Call, Context, Piece, Result};
use std::any::Any;

use crate::local_box::{LocalAxis, LocalBox, PerAxis, StridedBox};

/// The pattern of a 1-D or N-D range, as one unit sees it. All methods but one are local.
///
/// An element has three numbers:
/// - its *position*, `0..len()`, counts the whole range in row-major order;
/// - its *rank*, `0..local_len()`, counts its owner's elements of the range, in order of position;
/// - its *offset* is its place in its owner's storage, and rises with its rank.
///
/// `Display` describes the selection for error messages.
pub trait Layout: Display + Sync {
    /// The extent of each axis.
    fn shape(&self) -> &[usize];

    /// The array's own index of position 0.
    fn origin(&self) -> &[usize];

    /// How far the array's own index rises from one position to the next, on each axis.
    fn steps(&self) -> &[usize];

    /// This unit's elements, axis by axis.
    fn local_box(&self) -> LocalBox;

    /// This unit's elements along the axes that a loop walks: those whose extent is not 1. Every
    /// zip asks for it, so a layout may have a quicker way to the same.
    fn walked_strides(&self) -> StridedBox {
        StridedBox::from(&(&*self.boxed() as &dyn Layout).walked_box())
    }

    /// The number of elements on all units.
    fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether no unit has an element.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of elements on this unit.
    fn local_len(&self) -> usize;

    /// Lets [`locate`](Self::locate), [`owner_along`](Self::owner_along) and
    /// [`local_len_of`](Self::local_len_of) answer for all units. Call it before those, unless the
    /// layout is not in unit order. Collective for a list, which knows only its own stretch; nothing
    /// for any other range.
    fn learn_owners(&self, _: &Context, _: &Call<'_>) -> Result<()> {
        Ok(())
    }

    /// For the few algorithms that treat one kind of layout apart.
    fn as_any(&self) -> &dyn Any;

    /// The number of elements on a unit of the team.
    fn local_len_of(&self, unit: usize) -> usize;

    /// The rest of the run that holds `position < len()`: elements of one unit that are consecutive
    /// both in position and in storage. It passes the end of a row only if no unit's rows are cut.
    fn locate(&self, position: usize) -> Piece;

    /// The rest of the run that holds this unit's element `rank < local_len()`. It ends where
    /// [`Self::locate`] says.
    fn run(&self, rank: usize) -> Run;

    /// The offsets from element `rank < local_len()` on that have no gap. A span covers one or more
    /// runs.
    fn span(&self, rank: usize) -> Range<usize>;

    /// How many of this unit's elements come before `position <= len()`.
    fn rank_of(&self, position: usize) -> usize;

    /// Whether each unit's elements all come before those of the next unit. The same on every unit.
    fn is_in_unit_order(&self) -> bool;

    /// If the last axis is cyclic, how many positions apart a unit's elements are within a row. Its
    /// runs are single elements, so the algorithms take strides instead. The same on every unit.
    fn cycle(&self) -> Option<usize> {
        None
    }

    /// Who holds the `position` along one axis. The same on every unit.
    fn owner_along(&self, axis: usize, position: usize) -> AxisOwner;

    /// After how many positions the owners along `axis` repeat, if they do. The same on every unit.
    fn period_along(&self, _axis: usize) -> Option<usize> {
        None
    }

    /// No unit has more elements. The same on every unit.
    fn most_local_len(&self) -> usize;

    /// A hash that two layouts share only if they give every position the same owner. The same on
    /// every unit.
    fn owners(&self) -> u64;

    /// A copy that borrows nothing.
    fn boxed(&self) -> Box<dyn Layout + Send>;
}

/// One axis's say in who holds an element.
#[derive(Clone, Copy, Debug)]
pub struct AxisOwner {
    /// The owner's number is the sum of these over all axes.
    pub term: usize,
    /// How many positions, from this one on, have the same term; at least 1.
    pub run: usize,
}

/// Elements of this unit that are consecutive both in position and in storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The position of the first.
    pub position: usize,
    /// The offset of the first.
    pub offset: usize,
    /// How many there are; never 0.
    pub len: usize,
}

impl dyn Layout + '_ {
    /// The axes whose extent is not 1, or else the first.
    pub(crate) fn long_axes(&self) -> PerAxis<usize> {
        let shape = self.shape();
        let mut axes: PerAxis<_> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
        if axes.is_empty() {
            axes.push(0);
        }
        axes
    }

    /// Whether the shapes are equal but for axes of extent 1.
    /// Whether the two have the same extents, apart from those of 1.
    pub fn has_shape_of(&self, other: &dyn Layout) -> bool {
        let is_long = |len: &&usize| **len != 1;
        self.shape()
            .iter()
            .filter(is_long)
            .eq(other.shape().iter().filter(is_long))
    }

    /// Whether `other` has this shape, and every position has the same owner in both. The same on
    /// every unit.
    pub fn has_owners_of(&self, other: &dyn Layout) -> bool {
        if self.owners() == other.owners() {
            return true;
        }
        if !self.has_shape_of(other) {
            return false;
        }
        if self.is_empty() {
            return true;
        }
        match (
            self.as_any().downcast_ref::<Stretches>(),
            other.as_any().downcast_ref::<Stretches>(),
        ) {
            (Some(_), Some(_)) => return false,
            (Some(stretches), None) => return stretches.has_lengths_of(other),
            (None, Some(_)) => return other.has_owners_of(self),
            (None, None) => (),
        }
        let mut axes = self.long_axes().into_iter().zip(other.long_axes());
        self.locate(0).unit == other.locate(0).unit
            && axes.all(|(ours, theirs)| self.changes_owner_as(ours, other, theirs))
    }

    fn changes_owner_as(&self, axis: usize, other: &dyn Layout, their_axis: usize) -> bool {
        let mut len = self.shape()[axis];
        // Two periodic sequences that agree for both periods together agree for ever.
        if let (Some(ours), Some(theirs)) =
            (self.period_along(axis), other.period_along(their_axis))
        {
            len = len.min(ours.saturating_add(theirs));
        }
        let our_first = self.owner_along(axis, 0).term;
        let their_first = other.owner_along(their_axis, 0).term;
        let mut position = 0;
        while position < len {
            let ours = self.owner_along(axis, position);
            let theirs = other.owner_along(their_axis, position);
            if ours.term + their_first != theirs.term + our_first {
                return false;
            }
            position += ours.run.min(theirs.run);
        }
        true
    }

    /// This unit's elements along the [long axes](Self::long_axes).
    pub(crate) fn walked_box(&self) -> LocalBox {
        let LocalBox { offset, axes } = self.local_box();
        let mut walked: PerAxis<_> = self
            .long_axes()
            .into_iter()
            .map(|axis| axes[axis])
            .collect();
        // The unit may miss the range along an axis that is not walked.
        if self.local_len() == 0 {
            walked.iter_mut().for_each(|axis| axis.len = 0);
        }
        LocalBox {
            offset,
            axes: walked,
        }
    }

    /// This unit's places along `axis`, with positions for their indices.
    pub(crate) fn positions_along(&self, local: &LocalBox, axis: usize) -> LocalAxis {
        let own = local.axes[axis];
        let step = self.steps()[axis];
        LocalAxis {
            first: own.first.saturating_sub(self.origin()[axis]) / step,
            step: (own.step / step).max(1),
            ..own
        }
    }

    /// The runs of this unit's elements `ranks`, cut to fit.
    pub fn runs(&self, mut ranks: Range<usize>) -> impl Iterator<Item = Run> {
        std::iter::from_fn(move || {
            let run = (!ranks.is_empty()).then(|| self.run(ranks.start))?;
            let len = run.len.min(ranks.len());
            ranks.start += len;
            Some(Run { len, ..run })
        })
    }

    /// The spans of this unit's elements `ranks`, cut to fit.
    pub fn spans(&self, mut ranks: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let span = (!ranks.is_empty()).then(|| self.span(ranks.start))?;
            let len = span.len().min(ranks.len());
            ranks.start += len;
            Some(span.start..span.start + len)
        })
    }
}
