//! The positions of a selection, stored or numbered in another way.

use std::any::Any;
use std::fmt::{self, Display};
use std::ops::Range;

use dart::Piece;
use dash_algorithms::internal::{AxisOwner, Layout, LocalBox, Run};

use super::selection::Selection;

/// A layout for a redistribution to read or write.
#[derive(Clone)]
pub(crate) struct Reframed<const N: usize> {
    selection: Selection<N>,
    frame: Reframing,
}

#[derive(Clone)]
enum Reframing {
    /// A unit's storage holds the selected elements and no others.
    Packed,
    /// The number of each of the pattern's units in a larger team. Owners are then no sums over the
    /// axes, so the elements must go by their positions.
    Renumbered(Vec<usize>),
}

impl<const N: usize> Selection<N> {
    pub(crate) fn packed(&self) -> Reframed<N> {
        Reframed {
            selection: self.clone(),
            frame: Reframing::Packed,
        }
    }

    pub(crate) fn renumbered(self, units: Vec<usize>) -> Reframed<N> {
        Reframed {
            selection: self,
            frame: Reframing::Renumbered(units),
        }
    }
}

impl<const N: usize> Layout for Reframed<N> {
    fn shape(&self) -> &[usize] {
        self.selection.shape()
    }

    fn origin(&self) -> &[usize] {
        self.selection.origin()
    }

    fn steps(&self) -> &[usize] {
        self.selection.steps()
    }

    fn local_box(&self) -> LocalBox {
        let mut local = self.selection.local_box();
        if let Reframing::Packed = self.frame {
            local.offset = 0;
            let mut stride = 1;
            for axis in local.axes.iter_mut().rev() {
                axis.stride = stride;
                stride *= axis.len;
            }
        }
        local
    }

    fn local_len(&self) -> usize {
        self.selection.local_len()
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn local_len_of(&self, unit: usize) -> usize {
        let own_number = match &self.frame {
            Reframing::Packed => Some(unit),
            Reframing::Renumbered(units) => units.iter().position(|&other| other == unit),
        };
        own_number.map_or(0, |unit| self.selection.local_len_of(unit))
    }

    fn locate(&self, position: usize) -> Piece {
        let piece = self.selection.locate(position);
        match &self.frame {
            Reframing::Packed => Piece {
                offset: self.selection.seen_by(piece.unit).rank_of(position),
                ..piece
            },
            Reframing::Renumbered(units) => Piece {
                unit: units[piece.unit],
                ..piece
            },
        }
    }

    fn run(&self, rank: usize) -> Run {
        let run = self.selection.run(rank);
        match self.frame {
            Reframing::Packed => Run {
                offset: rank,
                ..run
            },
            Reframing::Renumbered(_) => run,
        }
    }

    fn span(&self, rank: usize) -> Range<usize> {
        match self.frame {
            Reframing::Packed => rank..self.local_len(),
            Reframing::Renumbered(_) => self.selection.span(rank),
        }
    }

    fn rank_of(&self, position: usize) -> usize {
        self.selection.rank_of(position)
    }

    fn is_in_unit_order(&self) -> bool {
        matches!(self.frame, Reframing::Packed) && self.selection.is_in_unit_order()
    }

    fn cycle(&self) -> Option<usize> {
        self.selection.cycle()
    }

    fn owner_along(&self, axis: usize, position: usize) -> AxisOwner {
        self.selection.owner_along(axis, position)
    }

    fn period_along(&self, axis: usize) -> Option<usize> {
        self.selection.period_along(axis)
    }

    fn most_local_len(&self) -> usize {
        self.selection.most_local_len()
    }

    fn owners(&self) -> u64 {
        match &self.frame {
            Reframing::Packed => self.selection.owners(),
            Reframing::Renumbered(units) => dart::fingerprint(&(self.selection.owners(), units)),
        }
    }

    fn boxed(&self) -> Box<dyn Layout + Send> {
        Box::new(self.clone())
    }
}

impl<const N: usize> Display for Reframed<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.selection.fmt(f)
    }
}
