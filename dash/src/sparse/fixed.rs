//! Boundary conditions that give some unknowns their values.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, EnterExt};
use dart::{Call, Context, Error, ErrorKind, Result};
use dash_algorithms::Element;
use num_complex::ComplexFloat;

use super::SparseMatrix;

/// A row's value, on the way to its owner.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct FixedRow<T> {
    offset: usize,
    value: T,
}

impl<T: Element + ComplexFloat + 'static> SparseMatrix<T> {
    /// Replaces the equation of each `fixed` (row, value) by "this unknown is that value". The row
    /// becomes the identity's, and `rhs`, this unit's part of the right-hand side, gets the value.
    /// Collective.
    ///
    /// Any unit may name any row. Of several values for one row the last counts, in unit order. The
    /// rows and the columns must have one pattern, and a fixed row must store its diagonal entry.
    /// The sparsity stays. After an error nothing has changed.
    #[track_caller]
    pub fn fix_rows(
        &mut self,
        ctx: &Context,
        fixed: impl IntoIterator<Item = (usize, T)>,
        rhs: &mut [T],
    ) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::fix_rows");
        let fixed = self.gather_fixed("SparseMatrix::fix_rows", ctx, fixed.into_iter(), rhs)?;
        self.replace_rows(&fixed, rhs);
        Ok(())
    }

    /// As [`Self::fix_rows`], and moves the fixed unknowns' terms of all other rows to the
    /// right-hand side, so that a symmetric matrix stays so. The bits are the same on any number of
    /// units. Collective.
    ///
    /// ```
    /// dash::run_in_process(1, |ctx| {
    ///     let triplets = [(0, 0, 2.0), (0, 1, -1.0), (1, 0, -1.0), (1, 1, 2.0)];
    ///     let mut a = dash::SparseMatrix::from_triplets(ctx, "a", [2, 2], triplets)?;
    ///     let mut rhs = [0.0, 1.0];
    ///     a.fix_rows_and_columns(ctx, [(0, 7.0)], &mut rhs)?;
    ///     assert_eq!(a.local_rows().values, [1.0, 0.0, 0.0, 2.0]);
    ///     assert_eq!(rhs, [7.0, 8.0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn fix_rows_and_columns(
        &mut self,
        ctx: &Context,
        fixed: impl IntoIterator<Item = (usize, T)>,
        rhs: &mut [T],
    ) -> Result<()> {
        const NAME: &str = "SparseMatrix::fix_rows_and_columns";
        let _entered = ctx.enter(NAME);
        let fixed = self.gather_fixed(NAME, ctx, fixed.into_iter(), rhs)?;
        // For each column, a one if it is fixed, and its value.
        let mut known = vec![[T::zero(); 2]; self.local_rows().shape[1]];
        for (&offset, &(_, value)) in &fixed {
            known[offset] = [T::one(), value];
        }
        let (own, ghosts) = known.split_at_mut(self.ghosts.own_len());
        self.ghosts.fetch(ctx, own, ghosts)?;

        let mut moved = Vec::new();
        for (row, rhs) in rhs.iter_mut().enumerate() {
            let starts = &self.starts.local()[row..];
            for entry in starts[0]..starts[1] {
                let number = self.columns[entry] as usize;
                let [is_fixed, value] = known[number];
                if !is_fixed.is_zero() {
                    moved.push((self.global_column(number), entry, value));
                }
            }
            moved.sort_by_key(|&(column, ..)| column);
            for (_, entry, value) in moved.drain(..) {
                let factor = std::mem::replace(&mut self.local_values_mut()[entry], T::zero());
                *rhs = *rhs - factor * value;
            }
        }
        self.replace_rows(&fixed, rhs);
        Ok(())
    }

    fn replace_rows(&mut self, fixed: &BTreeMap<usize, (usize, T)>, rhs: &mut [T]) {
        for (&row, &(diagonal, value)) in fixed {
            let starts = &self.starts.local()[row..];
            let entries = starts[0]..starts[1];
            let values = self.local_values_mut();
            values[entries].fill(T::zero());
            values[diagonal] = T::one();
            rhs[row] = value;
        }
    }

    /// The diagonal entry and the value of each of this unit's fixed rows, by offset. Collective.
    #[track_caller]
    fn gather_fixed(
        &self,
        op: &'static str,
        ctx: &Context,
        mut fixed: impl Iterator<Item = (usize, T)>,
        rhs: &[T],
    ) -> Result<BTreeMap<usize, (usize, T)>> {
        let args = [self.arg()];
        let call = Call::new(op, &args);
        let me = self.team().unit();
        let refuse = |kind, flaw: String| Error::new(kind, format!("matrix {}: {flaw}", self.id()));
        let mut parts = BTreeMap::<usize, Vec<FixedRow<T>>>::new();
        let valid = self
            .check_slice(ctx, rhs, "row", &self.row_pattern)
            .and_then(|()| {
                self.expect_one_pattern()?;
                fixed.try_for_each(|(row, value)| {
                    let (unit, offset) = self.row_pattern.locate([row]).ok_or_else(|| {
                        let rows = self.shape()[0];
                        let flaw = format!("unit {me} fixes row {row}. It must be below {rows}.");
                        refuse(ErrorKind::OutOfBounds, flaw)
                    })?;
                    parts
                        .entry(unit)
                        .or_default()
                        .push(FixedRow { offset, value });
                    Ok(())
                })
            });
        call.check(ctx, valid)?;

        let arrived = ctx.all_to_all_sparse::<FixedRow<T>>(&Vec::from_iter(parts))?;
        let mut rows = BTreeMap::new();
        let mut arrived = arrived.into_iter().flat_map(|(_, rows)| rows);
        let found = arrived.try_for_each(|FixedRow { offset, value }| {
            let row = self.global_column(offset);
            let diagonal = self.find_entry(offset, row).ok_or_else(|| {
                let flaw = format!(
                    "row {row}, on unit {me}, stores no diagonal entry, and so cannot be fixed. \
                     Assemble the matrix with a zero there."
                );
                refuse(ErrorKind::InvalidArgument, flaw)
            })?;
            rows.insert(offset, (diagonal, value));
            Ok(())
        });
        call.agree(ctx, found.map(|()| rows))
    }
}

impl<T: Element> SparseMatrix<T> {
    /// Fails unless each unit owns the unknowns of its equations.
    pub(crate) fn expect_one_pattern(&self) -> Result<()> {
        if self.row_pattern == self.column_pattern {
            return Ok(());
        }
        let message = format!(
            "matrix {} is {:?}, with rows that are {} and columns that are {}. Assemble it with \
             one pattern for both.",
            self.id(),
            self.shape(),
            self.row_pattern,
            self.column_pattern
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}
