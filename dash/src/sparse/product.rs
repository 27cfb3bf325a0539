//! Products of a sparse matrix and a vector.

use dart::{Context, Error, ErrorKind, Result, Workers};
use dash_algorithms::Element;
use ndarray::LinalgScalar;
use rayon::prelude::*;

use super::{CompressedRows, SparseMatrix};
use crate::array::Array;
use crate::pattern::Pattern;

/// What one thread takes at a time.
const ROWS_PER_TASK: usize = 512;

#[inline(always)]
fn row_times<T: LinalgScalar>(block: CompressedRows<'_, T>, row: usize, x: &[T]) -> T {
    block.row(row).fold(T::zero(), |sum, (column, value)| sum + value * x[column])
}

#[inline(always)]
fn add_scaled_row<T: LinalgScalar>(block: CompressedRows<'_, T>, row: usize, factor: T, y: &mut [T]) {
    block.row(row).for_each(|(column, value)| y[column] = y[column] + value * factor);
}

/// Calls `work` with stretches of `y`, each with the number of its first row.
fn for_stretches<T: Send>(workers: &Workers<'_>, y: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    let is_parallel = workers.is_parallel();
    workers.run(|| match is_parallel {
        true => y.par_chunks_mut(ROWS_PER_TASK).enumerate().for_each(|(task, y)| work(task * ROWS_PER_TASK, y)),
        false => work(0, y),
    });
}

impl<T: Element + LinalgScalar> SparseMatrix<T> {
    /// Sets `y` to this matrix times `x`. Collective among neighbours, as an exchange of a
    /// [`GhostPlan`](crate::GhostPlan) is. [`SparseMatrix`] has an example.
    ///
    /// `x` has the column pattern, and `y` the row pattern. The result has the same bits in every run on as many units.
    #[track_caller]
    pub fn multiply(&self, ctx: &Context, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let valid =
            self.check(ctx, x, "column", &self.column_pattern).and(self.check(ctx, y, "row", &self.row_pattern));
        let (x, y, own, ghost) = (x.local(), y.local_mut(), self.own_block(), self.ghost_block());
        let workers = Workers::of(ctx, own.values.len() + ghost.values.len());
        self.with_ghosts(|ghosts| {
            self.ghosts.plan.fetch(("SparseMatrix::multiply", valid), ctx, (x, ghosts), || {
                for_stretches(&workers, y, |first, y| {
                    y.iter_mut().zip(first..).for_each(|(y, row)| *y = row_times(own, row, x));
                });
            })?;
            for_stretches(&workers, y, |first, y| {
                let [from, to] =
                    [first, first + y.len()].map(|end| self.boundary.partition_point(|&row| (row as usize) < end));
                for row in self.boundary[from..to].iter().map(|&row| row as usize) {
                    y[row - first] = y[row - first] + row_times(ghost, row, ghosts);
                }
            });
            Ok(())
        })
    }

    /// Sets `y` to the transpose of this matrix times `x`, on one thread a unit. Otherwise as [`Self::multiply`].
    ///
    /// `x` has the row pattern, and `y` the column pattern.
    #[track_caller]
    pub fn multiply_transposed(&self, ctx: &Context, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let valid =
            self.check(ctx, x, "row", &self.row_pattern).and(self.check(ctx, y, "column", &self.column_pattern));
        let (x, own, ghost) = (x.local(), self.own_block(), self.ghost_block());
        self.with_ghosts(|ghosts| {
            ghosts.fill(T::zero());
            if valid.is_ok() {
                self.boundary.iter().for_each(|&row| add_scaled_row(ghost, row as usize, x[row as usize], ghosts));
            }
            let work = |y: &mut [T]| {
                y.fill(T::zero());
                x.iter().enumerate().for_each(|(row, &factor)| add_scaled_row(own, row, factor, y));
            };
            let call = ("SparseMatrix::multiply_transposed", valid);
            self.ghosts.plan.send_back(call, ctx, (y.local_mut(), ghosts), |a, b| a + b, Some(work)).map(drop)
        })
    }

    fn with_ghosts<R>(&self, work: impl FnOnce(&mut [T]) -> R) -> R {
        let swap =
            |ghosts| self.scratch.lock().map_or(Vec::new(), |mut scratch| std::mem::replace(&mut *scratch, ghosts));
        let mut ghosts = swap(Vec::new());
        ghosts.resize(self.ghosts.ghost_len(), T::zero());
        let outcome = work(&mut ghosts);
        swap(ghosts);
        outcome
    }

    fn check(&self, ctx: &Context, vector: &Array<T>, side: &str, pattern: &Pattern<1>) -> Result<()> {
        ctx.expect_team(vector.team(), vector.id())?;
        if vector.pattern() == pattern {
            return Ok(());
        }
        let message = format!(
            "array {} is spread as {}, but the {side}s of matrix {} as {pattern}. Make it with `Array::with_pattern` and the \
             matrix's `{side}_pattern`.",
            vector.id(),
            vector.pattern(),
            self.id()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}
