//! Products of a sparse matrix and a vector.

use std::ops::Mul;
use std::sync::PoisonError;

use bytemuck::cast_slice_mut;
use dart::internal::{ContextExt, EnterExt, ErrorExt, Workers};
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::internal::{Accumulator, Sums};
use dash_algorithms::{Element, with_accumulator};
use ndarray::LinalgScalar;
use num_traits::Zero;
use rayon::prelude::*;

use super::intake::no_room;
use super::panels::{PANEL_ROWS, Panel, Panels, RowKind};
use super::{CompressedRows, SparseMatrix, has_room};
use crate::array::Array;
use crate::pattern::Pattern;

/// The ghost's number and the value of each entry of a row that lies beyond the `own_len` columns.
#[inline(always)]
fn ghost_entries<T: Copy>(
    rows: CompressedRows<'_, T>,
    row: usize,
    own_len: usize,
) -> impl Iterator<Item = (usize, T)> {
    rows.row(row)
        .rev()
        .map_while(move |(column, value)| Some((column.checked_sub(own_len)?, value)))
}

/// Calls `work` with each panel and its part of `y`.
#[inline]
fn for_panels<T: Sync, W: Send>(
    workers: &Workers<'_>,
    panels: &[Panel<T>],
    y: &mut [W],
    work: impl Fn((&Panel<T>, &mut [W])) + Sync,
) {
    let is_parallel = workers.is_parallel();
    workers.run(|| match is_parallel {
        true => panels
            .par_iter()
            .zip(y.par_chunks_mut(PANEL_ROWS))
            .for_each(&work),
        false => panels.iter().zip(y.chunks_mut(PANEL_ROWS)).for_each(&work),
    });
}

impl<T: Element + LinalgScalar> SparseMatrix<T> {
    /// Sets `y` to this matrix times `x`. Collective among neighbours, as an exchange of a
    /// [`GhostPlan`](crate::GhostPlan) is. [`SparseMatrix`] has an example.
    ///
    /// `x` has the column pattern, and `y` the row pattern. Each row adds its terms in the order
    /// of their columns, so the result has the same bits on any number of units and threads. The
    /// first product makes a second copy of the entries, laid out for speed.
    ///
    /// Integers are exact or an error, as in [`sum`](crate::sum), and after that error `y` is as it
    /// was. So for them the call ends with a check among all units.
    #[track_caller]
    pub fn multiply(&self, ctx: &Context, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::multiply");
        let valid = self
            .check(ctx, x, "column", &self.column_pattern)
            .and(self.check(ctx, y, "row", &self.row_pattern));
        with_accumulator!(T, multiply(ctx, self, valid, x.local(), y.local_mut()))
    }

    /// As [`Self::multiply`], on this unit's parts of the two vectors, wherever they are stored.
    /// Collective among neighbours. [`Solver`](crate::Solver) has an example.
    #[track_caller]
    pub fn multiply_slice(&self, ctx: &Context, x: &[T], y: &mut [T]) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::multiply_slice");
        let valid = self
            .check_slice(ctx, x, "column", &self.column_pattern)
            .and(self.check_slice(ctx, y, "row", &self.row_pattern));
        with_accumulator!(T, multiply(ctx, self, valid, x, y))
    }

    /// Sets `y` to the transpose of this matrix times `x`, on one thread a unit. Otherwise as
    /// [`Self::multiply`].
    ///
    /// `x` has the row pattern, and `y` the column pattern. The result has the same bits in every
    /// run on as many units.
    #[track_caller]
    pub fn multiply_transposed(&self, ctx: &Context, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::multiply_transposed");
        let valid = self.check(ctx, x, "row", &self.row_pattern).and(self.check(
            ctx,
            y,
            "column",
            &self.column_pattern,
        ));
        with_accumulator!(
            T,
            multiply_transposed(ctx, self, valid, x.local(), y.local_mut())
        )
    }

    /// As [`Self::multiply_transposed`], on this unit's parts of the two vectors. Collective among
    /// neighbours.
    #[track_caller]
    pub fn multiply_transposed_slice(&self, ctx: &Context, x: &[T], y: &mut [T]) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::multiply_transposed_slice");
        let valid = self
            .check_slice(ctx, x, "row", &self.row_pattern)
            .and(self.check_slice(ctx, y, "column", &self.column_pattern));
        with_accumulator!(T, multiply_transposed(ctx, self, valid, x, y))
    }

    /// Lends `work` a buffer of `len` values, of `T` or of its accumulator.
    fn with_scratch<W: Accumulator<T>, R>(
        &self,
        len: usize,
        work: impl FnOnce(&mut [W]) -> R,
    ) -> R {
        if W::IS_WIDE {
            return work(&mut vec![W::zeroed(); len]);
        }
        let swap = |buffer| {
            self.scratch.lock().map_or(Vec::new(), |mut scratch| {
                std::mem::replace(&mut *scratch, buffer)
            })
        };
        let mut buffer = swap(Vec::new());
        buffer.resize(len.max(buffer.len()), T::zero());
        let outcome = work(cast_slice_mut(&mut buffer[..len]));
        swap(buffer);
        outcome
    }

    fn panels(&self) -> Result<&Panels<T>> {
        // Padding adds half at most.
        let entry_bytes = (size_of::<u32>() + size_of::<T>()) * 3 / 2;
        let outdated = || self.outdated.lock().unwrap_or_else(PoisonError::into_inner);
        if self.panels.get().is_none()
            && outdated().is_none()
            && !has_room(self.values.len(), entry_bytes)
        {
            return Err(no_room().at(format_args!("matrix {}", self.id())));
        }
        Ok(self.panels.get_or_init(|| {
            let Some(mut panels) = outdated().take() else {
                return Panels::new(self);
            };
            panels.refresh(self);
            panels
        }))
    }

    /// Names the element of a product that this unit holds at `offset` of `pattern`.
    fn describe_product(&self, pattern: &Pattern<1>, offset: usize) -> String {
        let [index] = pattern
            .global_index(self.team().unit(), offset)
            .expect("the unit holds the element");
        format!("matrix {}: element {index} of its product", self.id())
    }

    pub(super) fn check_slice(
        &self,
        ctx: &Context,
        part: &[T],
        side: &str,
        pattern: &Pattern<1>,
    ) -> Result<()> {
        ctx.expect_team(self.team(), self.id())?;
        let unit = self.team().unit();
        if part.len() == pattern.local_len(unit) {
            return Ok(());
        }
        let message = format!(
            "matrix {}: unit {unit} passed a slice of {} elements for its {} {side}s. Pass one \
             element for each.",
            self.id(),
            part.len(),
            pattern.local_len(unit)
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    fn check(
        &self,
        ctx: &Context,
        vector: &Array<T>,
        side: &str,
        pattern: &Pattern<1>,
    ) -> Result<()> {
        ctx.expect_team(vector.team(), vector.id())?;
        if vector.pattern() == pattern {
            return Ok(());
        }
        let message = format!(
            "array {} is spread as {}, but the {side}s of matrix {} as {pattern}. Make it with \
             `Array::with_pattern` and the matrix's `{side}_pattern`.",
            vector.id(),
            vector.pattern(),
            self.id()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}

/// What a unit brings to the exchange: its verdict on the arguments, and its sums, or none after an
/// error.
fn verdict_and_sums<'a, T: Element, W: Accumulator<T>>(
    sums: &'a mut Result<Sums<'_, T, W>>,
) -> (Result<()>, &'a mut [W]) {
    match sums {
        Ok(sums) => (Ok(()), sums.as_mut_slice()),
        Err(error) => (Err(error.clone()), &mut []),
    }
}

fn multiply<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    matrix: &SparseMatrix<T>,
    valid: Result<()>,
    x: &[T],
    y: &mut [T],
) -> Result<()> {
    const NAME: &str = "SparseMatrix::multiply";
    let panels = valid.and_then(|()| matrix.panels());
    let mut sums = panels
        .clone()
        .and_then(|_| Sums::<T, W>::new(y, matrix.id()));
    let (valid, y) = verdict_and_sums(&mut sums);
    let workers = Workers::of(ctx, matrix.values.len());
    // After an error the exchange only tells the neighbours, and runs no work.
    let mut multiply_rows = |kind, factors: &[T]| {
        if let Ok(all) = panels {
            for_panels(&workers, &all.panels, y, |(panel, y)| {
                all.multiply(matrix, panel, kind, factors, y)
            });
        }
    };
    let ghost_len = matrix.ghosts.ghost_len();
    let gathered_len = panels
        .as_ref()
        .map_or(ghost_len, |panels| panels.gathered_len);
    matrix.with_scratch(gathered_len, |gathered: &mut [T]| {
        let ghosts = &mut gathered[..ghost_len];
        let plan = &matrix.ghosts.plan;
        let inner_rows = || multiply_rows(RowKind::Inner, x);
        plan.fetch((NAME, valid), ctx, (x, ghosts), Some(inner_rows))?;
        panels.clone()?.gather_own(x, gathered);
        multiply_rows(RowKind::Outer, gathered);
        Result::Ok(())
    })?;
    sums?.finish(ctx, &Call::new(NAME, &[]), |offset| {
        matrix.describe_product(&matrix.row_pattern, offset)
    })
}

fn multiply_transposed<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    matrix: &SparseMatrix<T>,
    valid: Result<()>,
    x: &[T],
    y: &mut [T],
) -> Result<()> {
    const NAME: &str = "SparseMatrix::multiply_transposed";
    let mut sums = valid.and_then(|()| Sums::<T, W>::new(y, matrix.id()));
    let (valid, y) = verdict_and_sums(&mut sums);
    let rows = matrix.local_rows();
    let own_len = matrix.ghosts.own_len();
    matrix.with_scratch(matrix.ghosts.ghost_len(), |ghosts: &mut [W]| {
        ghosts.fill(W::zero());
        for row in matrix
            .boundary
            .iter()
            .map(|&row| row as usize)
            .filter(|_| valid.is_ok())
        {
            for (ghost, value) in ghost_entries(rows, row, own_len) {
                ghosts[ghost] = ghosts[ghost] + W::from(value) * W::from(x[row]);
            }
        }
        let work = |y: &mut [W]| {
            y.fill(W::zero());
            for (row, &x) in x.iter().enumerate() {
                for (column, value) in rows.row(row).take_while(|&(column, _)| column < own_len) {
                    y[column] = y[column] + W::from(value) * W::from(x);
                }
            }
        };
        matrix
            .ghosts
            .plan
            .send_back((NAME, valid), ctx, (y, ghosts), W::add, Some(work))
    })?;
    sums?.finish(ctx, &Call::new(NAME, &[]), |offset| {
        matrix.describe_product(&matrix.column_pattern, offset)
    })
}
