//! A unit's rows of a sparse matrix.

/// A unit's rows of a [`SparseMatrix`](crate::SparseMatrix) in the usual CSR arrays, which other
/// crates take without a copy. Columns have the local numbers of the matrix's
/// [`ghost_plan`](crate::SparseMatrix::ghost_plan).
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let ring = (0..4)
///         .flat_map(|i| [(i, i, 1.0), (i, (i + 1) % 4, 0.5)])
///         .filter(|_| ctx.team().unit() == 0);
///     let a = dash::SparseMatrix::from_triplets(ctx, "a", [4, 4], ring)?;
///     let rows = a.local_rows();
///     let view = sprs::CsMatViewI::new(rows.shape.into(), rows.starts, rows.columns, rows.values);
///     // Two columns of its own, and one ghost.
///     assert_eq!(
///         view.to_dense().into_raw_vec_and_offset().0,
///         [1.0, 0.5, 0.0, 0.0, 1.0, 0.5]
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CompressedRows<'a, T> {
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// Where each row's entries start, and at the end how many there are.
    pub starts: &'a [usize],
    /// Each entry's column. They rise within a row.
    pub columns: &'a [u32],
    /// Each entry's value.
    pub values: &'a [T],
}

impl<'a, T: Copy> CompressedRows<'a, T> {
    /// The column and the value of each entry of the row at `offset`. Local.
    ///
    /// # Panics
    /// If there are no more than `offset` rows.
    #[inline(always)]
    pub fn row(
        self,
        offset: usize,
    ) -> impl DoubleEndedIterator<Item = (usize, T)> + ExactSizeIterator + Clone + use<'a, T> {
        let entries = self.starts[offset]..self.starts[offset + 1];
        self.columns[entries.clone()]
            .iter()
            .zip(&self.values[entries])
            .map(|(&column, &value)| (column as usize, value))
    }
}
