//! Products of a sparse matrix and a vector.

use std::ops::Mul;

use bytemuck::cast_slice_mut;
use dart::internal::EnterExt;
use dart::internal::{ContextExt, Workers};
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::internal::{Accumulator, Sums};
use dash_algorithms::{Element, with_accumulator};
use ndarray::LinalgScalar;
use num_traits::Zero;
use rayon::prelude::*;

use super::{CompressedRows, SparseMatrix};
use crate::array::Array;
use crate::pattern::Pattern;

/// What one thread takes at a time.
const ROWS_PER_TASK: usize = 512;

/// Sets `y` to the products of the rows from `first` on, in this unit's own columns.
///
/// A row's ghost columns come last and lie beyond `x`, so the bounds check also finds where they
/// begin.
#[inline]
fn multiply_own<T: Element, W: Accumulator<T> + Zero + Mul<Output = W>>(
    rows: CompressedRows<'_, T>,
    first: usize,
    x: &[T],
    y: &mut [W],
) {
    let columns = &rows.columns[..rows.values.len()];
    let values = rows.values;
    for (y, ends) in y.iter_mut().zip(rows.starts[first..].windows(2)) {
        let mut sum = W::zero();
        for entry in ends[0]..ends[1].min(values.len()) {
            let Some(&x) = x.get(columns[entry] as usize) else {
                break;
            };
            sum = sum + W::from(values[entry]) * W::from(x);
        }
        *y = sum;
    }
}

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

/// Calls `work` with stretches of `y`, each with the number of its first row.
fn for_stretches<T: Send>(
    workers: &Workers<'_>,
    y: &mut [T],
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    let is_parallel = workers.is_parallel();
    workers.run(|| match is_parallel {
        true => y
            .par_chunks_mut(ROWS_PER_TASK)
            .enumerate()
            .for_each(|(task, y)| work(task * ROWS_PER_TASK, y)),
        false => work(0, y),
    });
}

impl<T: Element + LinalgScalar> SparseMatrix<T> {
    /// Sets `y` to this matrix times `x`. Collective among neighbours, as an exchange of a
    /// [`GhostPlan`](crate::GhostPlan) is. [`SparseMatrix`] has an example.
    ///
    /// `x` has the column pattern, and `y` the row pattern. The result has the same bits in every
    /// run on as many units.
    ///
    /// Integers are exact or an error, as in [`sum`](crate::sum), and after that error `y` is as it
    /// was. So for them the call ends with a check among all units.
    #[track_caller]
    pub fn multiply(&self, ctx: &Context, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::multiply");
        with_accumulator!(T, multiply(ctx, self, x, y))
    }

    /// Sets `y` to the transpose of this matrix times `x`, on one thread a unit. Otherwise as
    /// [`Self::multiply`].
    ///
    /// `x` has the row pattern, and `y` the column pattern.
    #[track_caller]
    pub fn multiply_transposed(&self, ctx: &Context, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::multiply_transposed");
        with_accumulator!(T, multiply_transposed(ctx, self, x, y))
    }

    /// Lends `work` a value for each ghost, of `T` or of its accumulator.
    fn with_ghosts<W: Accumulator<T>, R>(&self, work: impl FnOnce(&mut [W]) -> R) -> R {
        if W::IS_WIDE {
            return work(&mut vec![W::zeroed(); self.ghosts.ghost_len()]);
        }
        let swap = |ghosts| {
            self.scratch.lock().map_or(Vec::new(), |mut scratch| {
                std::mem::replace(&mut *scratch, ghosts)
            })
        };
        let mut ghosts = swap(Vec::new());
        ghosts.resize(self.ghosts.ghost_len(), T::zero());
        let outcome = work(cast_slice_mut(&mut ghosts));
        swap(ghosts);
        outcome
    }

    /// Names the element of a product that this unit holds at `offset` of `pattern`.
    fn describe_product(&self, pattern: &Pattern<1>, offset: usize) -> String {
        let [index] = pattern
            .global_index(self.team().unit(), offset)
            .expect("the unit holds the element");
        format!("matrix {}: element {index} of its product", self.id())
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
    x: &Array<T>,
    y: &mut Array<T>,
) -> Result<()> {
    const NAME: &str = "SparseMatrix::multiply";
    let valid = matrix
        .check(ctx, x, "column", &matrix.column_pattern)
        .and(matrix.check(ctx, y, "row", &matrix.row_pattern));
    let mut sums = valid.and_then(|()| Sums::<T, W>::new(y.local_mut(), matrix.id()));
    let (valid, y) = verdict_and_sums(&mut sums);
    let x = x.local();
    let rows = matrix.local_rows();
    let workers = Workers::of(ctx, rows.values.len());
    matrix.with_ghosts(|ghosts: &mut [T]| {
        matrix
            .ghosts
            .plan
            .fetch((NAME, valid), ctx, (x, ghosts), || {
                for_stretches(&workers, y, |first, y| multiply_own(rows, first, x, y));
            })?;
        for_stretches(&workers, y, |first, y| {
            let [from, to] = [first, first + y.len()]
                .map(|end| matrix.boundary.partition_point(|&row| (row as usize) < end));
            for row in matrix.boundary[from..to].iter().map(|&row| row as usize) {
                let mut sum = y[row - first];
                for (ghost, value) in ghost_entries(rows, row, x.len()) {
                    sum = sum + W::from(value) * W::from(ghosts[ghost]);
                }
                y[row - first] = sum;
            }
        });
        Result::Ok(())
    })?;
    sums?.finish(ctx, &Call::new(NAME, &[]), |offset| {
        matrix.describe_product(&matrix.row_pattern, offset)
    })
}

fn multiply_transposed<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    matrix: &SparseMatrix<T>,
    x: &Array<T>,
    y: &mut Array<T>,
) -> Result<()> {
    const NAME: &str = "SparseMatrix::multiply_transposed";
    let valid = matrix
        .check(ctx, x, "row", &matrix.row_pattern)
        .and(matrix.check(ctx, y, "column", &matrix.column_pattern));
    let mut sums = valid.and_then(|()| Sums::<T, W>::new(y.local_mut(), matrix.id()));
    let (valid, y) = verdict_and_sums(&mut sums);
    let x = x.local();
    let rows = matrix.local_rows();
    let own_len = matrix.ghosts.own_len();
    matrix.with_ghosts(|ghosts: &mut [W]| {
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
