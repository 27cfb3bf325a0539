//! A unit's rows in the form that products use. It is made from the compressed rows at the first.
//!
//! A product makes one pass. *Inner* rows need no ghost, and are multiplied with the caller's vector
//! while the ghosts travel. *Outer* rows are then multiplied with a *gathered* vector: the ghosts,
//! followed by the own elements that these rows need. Every row adds its terms in the order of
//! their global columns, so the sum does not depend on who owns what.

use std::ops::{Mul, Range};

use bytemuck::cast_slice_mut;
use dash_algorithms::Element;
use dash_algorithms::internal::{Accumulator, widest_into};
use ndarray::LinalgScalar;
use num_traits::Zero;

use super::SparseMatrix;
use super::slices::{LANES, SlicedRows, Term, is_float, is_nan};

/// The rows of a panel, which is what one thread takes at a time.
pub(super) const PANEL_ROWS: usize = 512;
/// Copying so many unwanted elements is faster than starting another copy.
const LONGEST_GAP: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RowKind {
    Inner,
    Outer,
}

/// The rows of one kind in a panel. Rows are numbered within that.
struct RowGroup<T> {
    sliced: SlicedRows<T>,
    /// The other rows, each with the end of its `terms`.
    loose: Vec<(u32, usize)>,
    /// The places and values of loose outer rows. Inner ones are read from the compressed rows.
    terms: Vec<(u32, T)>,
    /// For a matrix whose values change, the panel's entry behind each of the `terms`.
    sources: Option<Vec<u32>>,
}

pub(super) struct Panel<T> {
    first_row: usize,
    inner: RowGroup<T>,
    outer: RowGroup<T>,
    /// Bit `n` is set if the `n`-th eight rows are outer.
    outer_rows: u64,
}

pub(super) struct Panels<T> {
    pub panels: Vec<Panel<T>>,
    /// The own elements in the gathered vector, each run with its place there.
    own_runs: Vec<(Range<usize>, usize)>,
    pub gathered_len: usize,
    /// They know the entry behind each value.
    pub can_refresh: bool,
}

impl<T: Element + LinalgScalar> Panels<T> {
    pub fn new(matrix: &SparseMatrix<T>) -> Self {
        let mut panels = Panels {
            panels: Vec::new(),
            own_runs: Vec::new(),
            gathered_len: matrix.ghosts.ghost_len(),
            can_refresh: matrix.has_changed && matrix.values.len() < u32::MAX as usize,
        };
        panels.choose_own_runs(matrix);
        let mut terms = Vec::new();
        for first_row in (0..matrix.local_rows().shape[0]).step_by(PANEL_ROWS) {
            let panel = panels.make_panel(matrix, first_row, &mut terms);
            panels.panels.push(panel);
        }
        panels
    }

    /// Takes the values anew from the compressed rows.
    pub fn refresh(&mut self, matrix: &SparseMatrix<T>) {
        let rows = matrix.local_rows();
        for panel in &mut self.panels {
            let end = rows.shape[0].min(panel.first_row + PANEL_ROWS);
            let starts = &rows.starts[panel.first_row..=end];
            let entries = &rows.values[starts[0]..rows.starts[end]];
            for group in [&mut panel.inner, &mut panel.outer] {
                group.sliced.refresh(starts, entries);
                for ((_, value), &entry) in
                    group.terms.iter_mut().zip(group.sources.iter().flatten())
                {
                    *value = entries[entry as usize];
                }
            }
        }
    }

    fn choose_own_runs(&mut self, matrix: &SparseMatrix<T>) {
        let rows = matrix.local_rows();
        let mut is_needed = vec![false; matrix.ghosts.own_len()];
        for outer in matrix
            .boundary
            .chunk_by(|a, b| a / LANES as u32 == b / LANES as u32)
        {
            let first = outer[0] as usize / LANES * LANES;
            let end = rows.shape[0].min(first + LANES);
            for &column in &rows.columns[rows.starts[first]..rows.starts[end]] {
                if let Some(is_needed) = is_needed.get_mut(column as usize) {
                    *is_needed = true;
                }
            }
        }
        for column in (0..is_needed.len()).filter(|&column| is_needed[column]) {
            match self.own_runs.last_mut() {
                Some((run, _)) if column - run.end <= LONGEST_GAP => {
                    self.gathered_len += column + 1 - run.end;
                    run.end = column + 1;
                }
                _ => {
                    self.own_runs.push((column..column + 1, self.gathered_len));
                    self.gathered_len += 1;
                }
            }
        }
    }

    /// Where the column with this local number lies in the gathered vector.
    fn gathered_place(&self, number: usize, own_len: usize) -> usize {
        number.checked_sub(own_len).unwrap_or_else(|| {
            let run = self.own_runs.partition_point(|(run, _)| run.end <= number);
            let (run, place) = &self.own_runs[run];
            place + number - run.start
        })
    }

    /// `terms` is working memory.
    fn make_panel(
        &self,
        matrix: &SparseMatrix<T>,
        first_row: usize,
        terms: &mut Vec<Term<T>>,
    ) -> Panel<T> {
        let rows = matrix.local_rows();
        let own_len = matrix.ghosts.own_len();
        let len = PANEL_ROWS.min(rows.shape[0] - first_row);
        let boundary = &matrix.boundary[matrix
            .boundary
            .partition_point(|&row| (row as usize) < first_row)..];
        let within = boundary.iter().map(|&row| row as usize - first_row);
        let outer_rows = within
            .take_while(|&row| row < len)
            .fold(0, |bits, row| bits | 1 << (row / LANES));
        let mut panel = Panel {
            first_row,
            inner: RowGroup::new(own_len, self.can_refresh),
            outer: RowGroup::new(self.gathered_len, self.can_refresh),
            outer_rows,
        };
        for kind in [RowKind::Inner, RowKind::Outer] {
            let firsts = (0..len)
                .step_by(LANES)
                .filter(|&row| panel.kind_of(row) == kind);
            let eights = Vec::from_iter(firsts.map(|first| first..len.min(first + LANES)));
            let group = match kind {
                RowKind::Inner => &mut panel.inner,
                RowKind::Outer => &mut panel.outer,
            };
            terms.clear();
            // The rows that form no band, each with its part of `terms`.
            let mut others = Vec::new();
            for eight in eights {
                let may_be_band = is_float::<T>() && eight.len() == LANES;
                let first = eight.start as u32;
                let starts = &rows.starts[first_row + eight.start..=first_row + eight.end];
                let entries = starts[0]..starts[eight.len()];
                let is_even = may_be_band
                    && kind == RowKind::Inner
                    && starts
                        .windows(2)
                        .all(|ends| LANES * (ends[1] - ends[0]) == entries.len());
                if is_even
                    && group.sliced.add_even_band(
                        first,
                        &rows.columns[entries.clone()],
                        &rows.values[entries],
                    )
                {
                    continue;
                }
                let before = others.len();
                for row in eight {
                    others.push((
                        row as u32,
                        self.add_terms(matrix, first_row + row, kind, terms),
                    ));
                }
                let terms_of = |lane: usize| &terms[others[before + lane].1.clone()];
                if may_be_band && group.sliced.add_band(first, std::array::from_fn(terms_of)) {
                    terms.truncate(others[before].1.start);
                    others.truncate(before);
                }
            }
            let others = others.into_iter().map(|(row, part)| (row, &terms[part]));
            group.add_others(others.collect(), kind);
        }
        panel
    }

    /// Appends a row's terms in the order of their columns, and returns where they are.
    fn add_terms(
        &self,
        matrix: &SparseMatrix<T>,
        row: usize,
        kind: RowKind,
        terms: &mut Vec<Term<T>>,
    ) -> Range<usize> {
        let start = terms.len();
        let rows = matrix.local_rows();
        let first = rows.starts[row] - rows.starts[row - row % PANEL_ROWS];
        let entries = rows.row(row).zip(first..);
        if kind == RowKind::Inner {
            // The numbers of own columns rise as the columns do.
            terms.extend(entries.map(|((number, value), entry)| Term {
                entry: entry as u32,
                column: number,
                place: number as u32,
                value,
            }));
        } else {
            let own_len = matrix.ghosts.own_len();
            terms.extend(entries.map(|((number, value), entry)| Term {
                entry: entry as u32,
                column: matrix.global_column(number),
                place: self.gathered_place(number, own_len) as u32,
                value,
            }));
            terms[start..].sort_by_key(|term| term.column);
        }
        start..terms.len()
    }

    /// Copies the elements of `x` that outer rows need into the `gathered` vector.
    #[inline]
    pub fn gather_own(&self, x: &[T], gathered: &mut [T]) {
        for (run, place) in &self.own_runs {
            gathered[*place..][..run.len()].copy_from_slice(&x[run.clone()]);
        }
    }

    /// Sets the elements of `y`, a panel's part of the product, whose rows are of this `kind`.
    /// `factors` is the vector for those.
    #[inline]
    pub fn multiply<W: Accumulator<T> + Zero + Mul<Output = W>>(
        &self,
        matrix: &SparseMatrix<T>,
        panel: &Panel<T>,
        kind: RowKind,
        factors: &[T],
        y: &mut [W],
    ) {
        let group = match kind {
            RowKind::Inner => &panel.inner,
            RowKind::Outer if panel.outer_rows == 0 => return,
            RowKind::Outer => &panel.outer,
        };
        let rows = matrix.local_rows();
        let mut start = 0;
        for &(row, end) in &group.loose {
            y[row as usize] = match kind {
                RowKind::Inner => sum_of(rows.row(panel.first_row + row as usize), factors),
                RowKind::Outer => {
                    let terms = group.terms[start..end].iter();
                    sum_of(
                        terms.map(|&(place, value)| (place as usize, value)),
                        factors,
                    )
                }
            };
            start = end;
        }
        if is_float::<T>() {
            let y: &mut [T] = cast_slice_mut(y);
            let has_nan = widest_into(
                y,
                #[inline(always)]
                |y| group.sliced.multiply(factors, y),
            );
            if has_nan {
                self.redo_nans(matrix, panel, kind, factors, y);
            }
        }
    }

    /// Works out without padding each row whose sum is a NaN.
    #[cold]
    fn redo_nans(
        &self,
        matrix: &SparseMatrix<T>,
        panel: &Panel<T>,
        kind: RowKind,
        factors: &[T],
        y: &mut [T],
    ) {
        let mut terms = Vec::new();
        for (row, sum) in y.iter_mut().enumerate() {
            if panel.kind_of(row) == kind && is_nan(*sum) {
                terms.clear();
                self.add_terms(matrix, panel.first_row + row, kind, &mut terms);
                *sum = sum_of(
                    terms.iter().map(|term| (term.place as usize, term.value)),
                    factors,
                );
            }
        }
    }
}

impl<T: Element + LinalgScalar> RowGroup<T> {
    /// For a vector of so many `factors`.
    fn new(factors: usize, will_change: bool) -> Self {
        RowGroup {
            sliced: SlicedRows::new(factors, will_change),
            sources: will_change.then(Vec::new),
            loose: Vec::new(),
            terms: Vec::new(),
        }
    }

    /// Takes all rows that are in no band.
    fn add_others(&mut self, mut rows: Vec<(u32, &[Term<T>])>, kind: RowKind) {
        if is_float::<T>() {
            self.sliced.add_slices(&mut rows);
            self.sliced.shrink_to_fit();
        }
        for (row, terms) in rows {
            if kind == RowKind::Outer {
                self.terms
                    .extend(terms.iter().map(|term| (term.place, term.value)));
                if let Some(sources) = &mut self.sources {
                    sources.extend(terms.iter().map(|term| term.entry));
                }
            }
            self.loose.push((row, self.terms.len()));
        }
    }
}

impl<T> Panel<T> {
    fn kind_of(&self, row: usize) -> RowKind {
        match self.outer_rows >> (row / LANES) & 1 {
            0 => RowKind::Inner,
            _ => RowKind::Outer,
        }
    }
}

#[inline(always)]
fn sum_of<T: Element, W: Accumulator<T> + Zero + Mul<Output = W>>(
    terms: impl Iterator<Item = (usize, T)>,
    factors: &[T],
) -> W {
    terms.fold(W::zero(), |sum, (place, value)| {
        sum + W::from(value) * W::from(factors[place])
    })
}
