//! A unit's block of a sparse matrix.

/// A block of a [`SparseMatrix`](crate::SparseMatrix) in the usual CSR arrays, which other crates take without a copy.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let diagonal = (0..4).map(|i| (i, i, 1.0));
///     let a = dash::SparseMatrix::from_triplets(ctx, "a", [4, 4], diagonal)?;
///     let block = a.own_block();
///     let view = sprs::CsMatViewI::new(block.shape.into(), block.starts, block.columns, block.values);
///     assert_eq!(view.diag().to_dense().to_vec(), [2.0, 2.0]);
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
    /// The column and the value of each entry of a row.
    #[inline(always)]
    pub(super) fn row(self, row: usize) -> impl Iterator<Item = (usize, T)> + Clone + use<'a, T> {
        let entries = self.starts[row]..self.starts[row + 1];
        self.columns[entries.clone()]
            .iter()
            .zip(&self.values[entries])
            .map(|(&column, &value)| (column as usize, value))
    }
}
