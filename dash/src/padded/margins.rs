//! The ghosts around a unit's cells, whoever holds the storage: what they stand for, and filling
//! those beyond the array.

use std::array::from_fn;

use dart::internal::{SwapLane, Workers};
use dart::{Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::Element;

use super::Border;
use super::places::PaddedAxis;
use super::plan::{GridPlan, Outside};
use crate::pattern::{Pattern, indices};

/// Which ghosts a grid has.
pub(crate) struct Padding<T, const N: usize> {
    pub widths: [usize; N],
    pub borders: [Border<T, N>; N],
    pub has_corners: bool,
}

impl<T: Element, const N: usize> Padding<T, N> {
    /// In words, and as a hash that also covers every bit of the fixed values.
    pub fn identity(&self) -> (String, u64) {
        let corners = if self.has_corners { "with" } else { "without" };
        let mut words = format!("widths {:?}, borders {:?}", self.widths, self.borders);
        let mut hashes = Vec::new();
        for value in self.borders.iter().filter_map(Border::fixed_value) {
            words += &format!(", fixed at {value}");
            hashes.push(value.fingerprint());
        }
        words += &format!(", {corners} corners");
        let hash = fingerprint(&(&words, hashes));
        (words, hash)
    }

    /// A ghost must stand for a cell at most one turn round the array away.
    pub fn check(&self, shape: [usize; N]) -> Result<()> {
        let Some(axis) = (0..N).find(|&axis| self.widths[axis] > shape[axis].max(1)) else {
            return Ok(());
        };
        let message = format!(
            "the width {} on axis {axis} is more than the array's extent there. Use at most {}.",
            self.widths[axis], shape[axis]
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    pub fn axes(&self, pattern: &Pattern<N>, unit: usize) -> [PaddedAxis; N] {
        let parts = pattern.parts_of(unit);
        from_fn(|n| PaddedAxis {
            axis: pattern.axes()[n].clone(),
            part: parts[n],
            width: self.widths[n],
        })
    }

    /// The number of cells that `unit` stores. It saturates.
    pub fn stored_len(&self, pattern: &Pattern<N>, unit: usize) -> usize {
        if unit >= pattern.units() {
            return 0;
        }
        self.axes(pattern, unit)
            .iter()
            .map(PaddedAxis::len)
            .fold(1, usize::saturating_mul)
    }
}

pub(crate) struct Margins<T, const N: usize> {
    pub padding: Padding<T, N>,
    pub axes: [PaddedAxis; N],
    /// The shape of the storage.
    pub stored: [usize; N],
    pub(super) plan: GridPlan<N>,
    /// The ghosts beyond the array's edges hold their borders' values.
    pub(super) has_border_values: bool,
    /// Cells on their way between this unit's own block and its ghosts.
    pub(super) packed: Vec<u8>,
    /// The list of neighbours in the last exchange, kept so that the next allocates none.
    pub(super) lanes: Vec<SwapLane>,
}

/// Some margins and the storage that they describe.
pub(crate) struct Grid<'a, T, const N: usize> {
    pub margins: &'a mut Margins<T, N>,
    pub storage: &'a mut [T],
}

impl<T: Element, const N: usize> Margins<T, N> {
    pub fn new(padding: Padding<T, N>, pattern: &Pattern<N>, unit: usize) -> Self {
        let axes = padding.axes(pattern, unit);
        let has_cells = |axis: usize, part| pattern.axes()[axis].len_of(part) > 0;
        Margins {
            plan: GridPlan::new(&axes, &padding.borders, padding.has_corners, has_cells),
            stored: axes.each_ref().map(PaddedAxis::len),
            axes,
            padding,
            has_border_values: false,
            packed: Vec::new(),
            lanes: Vec::new(),
        }
    }
}

impl<T: Element, const N: usize> Grid<'_, T, N> {
    pub(super) fn fill_outside(&mut self, ctx: &Context) {
        let Margins {
            padding,
            axes,
            stored,
            plan,
            has_border_values,
            ..
        } = &mut *self.margins;
        let storage = &mut *self.storage;
        for Outside {
            cells,
            indices: steps,
            axis,
        } in &plan.outside
        {
            match &padding.borders[*axis] {
                Border::Computed(value) => Workers::of(ctx, 0).run(|| {
                    for within in indices(cells.shape) {
                        let folded = |n: usize| {
                            let index = steps[n].at(within[n]);
                            let inside = padding.borders[n].fold(index, axes[n].axis.len());
                            inside.map_or(index, |index| index as isize)
                        };
                        storage[cells.offset_of(within, *stored)] = value(from_fn(folded));
                    }
                }),
                _ if *has_border_values => (),
                Border::Fixed(value) => cells.fill(storage, *stored, *value),
                _ => cells.fill(storage, *stored, T::zeroed()),
            }
        }
        *has_border_values = true;
    }

    pub(super) fn zero_ghosts(&mut self) {
        let Margins { stored, plan, .. } = &*self.margins;
        let inside = plan.links.values().flat_map(|link| &link.ghosts);
        for cells in inside.chain(plan.outside.iter().map(|outside| &outside.cells)) {
            cells.fill(self.storage, *stored, T::zeroed());
        }
        self.margins.has_border_values = false;
    }
}
