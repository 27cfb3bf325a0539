//! Where the elements of a range live.

use std::fmt::{self, Display};
use std::ops::Range;

use dart::Piece;

use crate::local_box::{LocalAxis, LocalBox};

/// The pattern of a 1-D or N-D range, as one unit sees it. All methods are local.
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

    /// For a cyclic layout with one axis, how many positions apart a unit's elements are. Its runs
    /// are single elements, so the algorithms take strides instead. The same on every unit.
    fn cycle(&self) -> Option<usize> {
        None
    }

    /// A hash that two layouts share only if they give every position the same owner. The same on
    /// every unit.
    fn owners(&self) -> u64;

    /// A copy that borrows nothing.
    fn boxed(&self) -> Box<dyn Layout + Send>;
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

/// The layout of plain local slices, laid end to end in unit order.
#[derive(Clone, Debug)]
pub struct Stretches {
    starts: Vec<usize>,
    mine: Range<usize>,
    shape: [usize; 1],
}

impl Stretches {
    /// The layout, as `unit` sees it, in which each unit holds its entry of `lengths`. Local.
    ///
    /// # Panics
    /// If `lengths` has no entry for `unit`.
    pub fn new(lengths: impl IntoIterator<Item = usize>, unit: usize) -> Self {
        let mut starts = vec![0];
        let mut len = 0;
        for length in lengths {
            len += length;
            starts.push(len);
        }
        Self {
            mine: starts[unit]..starts[unit + 1],
            starts,
            shape: [len],
        }
    }

    /// `len` elements in blocks of `ceil(len / units)`. Local.
    pub(crate) fn blocked(len: usize, units: usize, unit: usize) -> Self {
        let block = len.div_ceil(units);
        Self::new(
            (0..units).map(|u| len.saturating_sub(u * block).min(block)),
            unit,
        )
    }
}

impl Layout for Stretches {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn origin(&self) -> &[usize] {
        &[0]
    }

    fn steps(&self) -> &[usize] {
        &[1]
    }

    fn local_box(&self) -> LocalBox {
        let axis = LocalAxis {
            len: self.mine.len(),
            stride: 1,
            first: self.mine.start,
            step: 1,
            ..LocalAxis::default()
        };
        LocalBox {
            offset: 0,
            axes: vec![axis],
        }
    }

    fn local_len(&self) -> usize {
        self.mine.len()
    }

    fn locate(&self, position: usize) -> Piece {
        let unit = self.starts.partition_point(|&start| start <= position) - 1;
        Piece {
            unit,
            offset: position - self.starts[unit],
            len: self.starts[unit + 1] - position,
        }
    }

    fn run(&self, rank: usize) -> Run {
        Run {
            position: self.mine.start + rank,
            offset: rank,
            len: self.mine.len() - rank,
        }
    }

    fn span(&self, rank: usize) -> Range<usize> {
        rank..self.mine.len()
    }

    fn rank_of(&self, position: usize) -> usize {
        position.clamp(self.mine.start, self.mine.end) - self.mine.start
    }

    fn is_in_unit_order(&self) -> bool {
        true
    }

    fn owners(&self) -> u64 {
        dart::fingerprint(&self.starts)
    }

    fn boxed(&self) -> Box<dyn Layout + Send> {
        Box::new(self.clone())
    }
}

impl Display for Stretches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[0..{}]", self.shape[0])
    }
}
