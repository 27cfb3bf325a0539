//! Products of a sparse matrix and a vector.

use dart::{Context, Error, ErrorKind, Result, Workers};
use dash_algorithms::{Element, wrapping_add, wrapping_add_product};
use ndarray::LinalgScalar;
use rayon::prelude::*;

use super::{CompressedRows, SparseMatrix};
use crate::array::Array;
use crate::pattern::Pattern;

/// What one thread takes at a time.
const ROWS_PER_TASK: usize = 512;

/// Sets `y` to the products of the rows from `first` on, in this unit's own columns.
///
/// A row's ghost columns come last and lie beyond `x`, so the bounds check also finds where they begin.
#[inline]
fn multiply_own<T: Element + LinalgScalar>(rows: CompressedRows<'_, T>, first: usize, x: &[T], y: &mut [T]) {
    let (columns, values) = (&rows.columns[..rows.values.len()], rows.values);
    for (y, ends) in y.iter_mut().zip(rows.starts[first..].windows(2)) {
        let mut sum = T::zero();
        for entry in ends[0]..ends[1].min(values.len()) {
            let Some(&x) = x.get(columns[entry] as usize) else { break };
            sum = wrapping_add_product(sum, values[entry], x);
        }
        *y = sum;
    }
}

/// The ghost's number and the value of each entry of a row that lies beyond the `own_len` columns.
#[inline(always)]
fn ghost_entries<T: Copy>(rows: CompressedRows<'_, T>, row: usize, own_len: usize) -> impl Iterator<Item = (usize, T)> {
    rows.row(row).rev().map_while(move |(column, value)| Some((column.checked_sub(own_len)?, value)))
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
    /// Integers wrap around, as in [`sum`](crate::sum).
    #[track_caller]
    pub fn multiply(&self, ctx: &Context, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let _timed = ctx.stopwatch("SparseMatrix::multiply");
        let valid =
            self.check(ctx, x, "column", &self.column_pattern).and(self.check(ctx, y, "row", &self.row_pattern));
        let (x, y, rows) = (x.local(), y.local_mut(), self.local_rows());
        let workers = Workers::of(ctx, rows.values.len());
        self.with_ghosts(|ghosts| {
            self.ghosts.plan.fetch(("SparseMatrix::multiply", valid), ctx, (x, ghosts), || {
                for_stretches(&workers, y, |first, y| multiply_own(rows, first, x, y));
            })?;
            for_stretches(&workers, y, |first, y| {
                let [from, to] =
                    [first, first + y.len()].map(|end| self.boundary.partition_point(|&row| (row as usize) < end));
                for row in self.boundary[from..to].iter().map(|&row| row as usize) {
                    let entries = ghost_entries(rows, row, x.len());
                    y[row - first] = entries
                        .fold(y[row - first], |sum, (ghost, value)| wrapping_add_product(sum, value, ghosts[ghost]));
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
        let _timed = ctx.stopwatch("SparseMatrix::multiply_transposed");
        let valid =
            self.check(ctx, x, "row", &self.row_pattern).and(self.check(ctx, y, "column", &self.column_pattern));
        let (x, rows, own_len) = (x.local(), self.local_rows(), self.ghosts.own_len());
        self.with_ghosts(|ghosts| {
            ghosts.fill(T::zero());
            for row in self.boundary.iter().map(|&row| row as usize).filter(|_| valid.is_ok()) {
                ghost_entries(rows, row, own_len)
                    .for_each(|(ghost, value)| ghosts[ghost] = wrapping_add_product(ghosts[ghost], value, x[row]));
            }
            let work = |y: &mut [T]| {
                y.fill(T::zero());
                for (row, &x) in x.iter().enumerate() {
                    let own = rows.row(row).take_while(|&(column, _)| column < own_len);
                    own.for_each(|(column, value)| y[column] = wrapping_add_product(y[column], value, x));
                }
            };
            let call = ("SparseMatrix::multiply_transposed", valid);
            self.ghosts.plan.send_back(call, ctx, (y.local_mut(), ghosts), wrapping_add, Some(work)).map(drop)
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
            "array {} is spread as {}, but the {side}s of matrix {} as {pattern}. Make it with `Array::with_pattern` \
             and the matrix's `{side}_pattern`.",
            vector.id(),
            vector.pattern(),
            self.id()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}
