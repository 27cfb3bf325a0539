//! The ghosts around a unit's cells, whoever holds the storage: what they stand for, and filling
//! those beyond the array.

use std::array::from_fn;

use dart::internal::PartLens;
use dart::internal::{SwapLane, Workers};
use dart::{Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::Element;
use std::sync::Arc;

use super::Rule;
use super::places::PaddedAxis;
use super::plan::{GridPlan, Outside};
use super::{Border, Inside};
use crate::pattern::{Pattern, indices};

/// Which ghosts a grid has.
pub(crate) struct Padding<T, const N: usize> {
    /// For each axis, the ghosts before a block and after it.
    pub sides: [[usize; 2]; N],
    pub borders: [Border<T, N>; N],
    pub has_corners: bool,
}

impl<T: Element, const N: usize> Padding<T, N> {
    /// With as many ghosts on both sides.
    pub fn even(widths: [usize; N], borders: [Border<T, N>; N], has_corners: bool) -> Self {
        Padding {
            sides: widths.map(|width| [width; 2]),
            borders,
            has_corners,
        }
    }

    /// The room on both sides of a block, which is that of the wider one.
    pub fn widths(&self) -> [usize; N] {
        self.sides.map(|[before, after]| before.max(after))
    }

    pub fn widths_in_words(&self) -> String {
        if self.sides.iter().all(|[before, after]| before == after) {
            format!("{:?}", self.widths())
        } else {
            format!("{:?}", self.sides)
        }
    }

    /// In words, and as a hash that also covers every bit of the fixed values.
    pub fn identity(&self) -> (String, u64) {
        let corners = if self.has_corners { "with" } else { "without" };
        let mut words = format!(
            "widths {}, borders {:?}",
            self.widths_in_words(),
            self.borders
        );
        let mut hashes = Vec::new();
        let faces = self.borders.iter().flat_map(|border| {
            let count = if matches!(border, Border::Sides(_)) {
                2
            } else {
                1
            };
            border.faces().into_iter().take(count)
        });
        for value in faces.filter_map(Border::fixed_value) {
            words += &format!(", fixed at {value}");
            hashes.push(value.fingerprint());
        }
        words += &format!(", {corners} corners");
        let hash = fingerprint(&(&words, hashes));
        (words, hash)
    }

    /// Only a periodic axis can be wrapped round more than once.
    pub fn check(&self, shape: [usize; N]) -> Result<()> {
        for (axis, border) in self.borders.iter().enumerate() {
            let width = self.widths()[axis];
            let extent = shape[axis];
            let wraps = border.is_periodic() && extent > 0;
            let message = if !border.is_periodic()
                && border.faces().iter().any(|it| it.is_periodic())
            {
                format!("axis {axis} is periodic on one side only. Make both sides so, or neither.")
            } else if width > extent.max(1) && !wraps {
                format!(
                    "the width {width} on axis {axis} is more than the array's extent there. Use \
                     at most {extent}."
                )
            } else {
                continue;
            };
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }

    pub fn axes(&self, pattern: &Pattern<N>, unit: usize) -> [PaddedAxis; N] {
        padded_axes(pattern, unit, self.widths(), self.sides)
    }

    /// The number of cells that each unit stores. It saturates.
    pub fn stored_lens(&self, pattern: &Pattern<N>) -> PartLens {
        let (pattern, widths, sides) = (pattern.clone(), self.widths(), self.sides);
        Arc::new(move |unit| {
            if unit >= pattern.units() {
                return 0;
            }
            let axes = padded_axes(&pattern, unit, widths, sides);
            axes.iter()
                .map(PaddedAxis::len)
                .fold(1, usize::saturating_mul)
        })
    }
}

fn padded_axes<const N: usize>(
    pattern: &Pattern<N>,
    unit: usize,
    widths: [usize; N],
    sides: [[usize; 2]; N],
) -> [PaddedAxis; N] {
    let parts = pattern.parts_of(unit);
    from_fn(|n| PaddedAxis {
        axis: pattern.axes()[n].clone(),
        part: parts[n],
        width: widths[n],
        sides: sides[n],
    })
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
    /// Gives the ghosts beyond the array their borders' values.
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
            match padding.borders[*axis].beyond(steps[*axis].first) {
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

    /// Turns the mirror images that an exchange has just brought into their borders' values.
    #[inline]
    pub(super) fn reflect(&mut self, ctx: &Context) {
        if !self.margins.plan.reflected.is_empty() {
            Workers::of(ctx, 0).run(|| self.apply_rules());
        }
    }

    fn apply_rules(&mut self) {
        let margins = &*self.margins;
        let borders = &margins.padding.borders;
        for outside in &margins.plan.reflected {
            let Border::Reflected(rule) = outside.face(borders) else {
                continue;
            };
            for within in indices(outside.cells.shape) {
                let inside = Inside {
                    margins,
                    storage: self.storage,
                    index: from_fn(|n| outside.indices[n].at(within[n])),
                    offset: outside.cells.offset_of(within, margins.stored),
                };
                let folded =
                    |n: usize| match borders[n].fold(inside.index[n], margins.axes[n].axis.len()) {
                        Some(index) if n != outside.axis => index as isize,
                        _ => inside.index[n],
                    };
                let offset = inside.offset;
                self.storage[offset] = match rule {
                    Rule::OfMirror(rule) => rule(from_fn(folded), inside.mirror()),
                    Rule::OfInside(rule) => rule(from_fn(folded), &inside),
                };
            }
        }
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
