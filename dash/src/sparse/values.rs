//! Reaching the values of a matrix whose sparsity stays.

use dash_algorithms::Element;

use super::SparseMatrix;

impl<T: Element> SparseMatrix<T> {
    /// The values of this unit's entries, in the order of [`local_rows`](Self::local_rows) and of
    /// [`local_triplets`](Self::local_triplets). The next product uses them. Local.
    pub fn local_values_mut(&mut self) -> &mut [T] {
        self.has_changed = true;
        if let Some(panels) = self.panels.take() {
            self.outdated = Some(panels).filter(|panels| panels.can_refresh).into();
        }
        &mut self.values
    }

    /// The diagonal element of each row that this unit holds, which is zero if it is not stored.
    /// Local.
    pub fn local_diagonal(&self) -> Vec<T> {
        let value_of = |entry: Option<usize>| entry.map_or(T::zeroed(), |entry| self.values[entry]);
        Vec::from_iter(self.diagonal_entries().map(|(_, entry)| value_of(entry)))
    }

    /// The global row and the value of each diagonal entry that this unit stores. Local.
    ///
    /// ```
    /// dash::run_in_process(1, |ctx| {
    ///     let triplets = [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 3.0)];
    ///     let mut a = dash::SparseMatrix::from_triplets(ctx, "a", [2, 2], triplets)?;
    ///     a.local_values_mut().iter_mut().for_each(|value| *value *= 10.0);
    ///     a.local_diagonal_mut().for_each(|(_, value)| *value += 1.0);
    ///     assert_eq!(a.local_diagonal(), [11.0, 0.0]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    pub fn local_diagonal_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        let entries = Vec::from_iter(self.diagonal_entries());
        let mut values = self.local_values_mut().iter_mut();
        let mut passed = 0;
        entries.into_iter().filter_map(move |(row, entry)| {
            let value = values.nth(entry? - passed)?;
            passed = entry? + 1;
            Some((row, value))
        })
    }

    /// Each of this unit's rows, with its diagonal entry if that is stored.
    pub(super) fn diagonal_entries(&self) -> impl Iterator<Item = (usize, Option<usize>)> {
        let rows = self.row_pattern.clone().into_indices(self.team().unit());
        rows.enumerate()
            .map(|(offset, [row])| (row, self.find_entry(offset, row)))
    }

    /// The entry in a global `column` of the row at `offset`.
    pub(super) fn find_entry(&self, offset: usize, column: usize) -> Option<usize> {
        let place = self.column_pattern.locate([column])?;
        let number = if place.0 == self.team().unit() {
            place.1
        } else {
            let place_of = |&ghost: &usize| self.column_pattern.locate([ghost]);
            let ghosts = self.ghosts.ghost_indices();
            self.ghosts.own_len() + ghosts.binary_search_by_key(&Some(place), place_of).ok()?
        };
        let starts = &self.starts.local()[offset..];
        let columns = &self.columns[starts[0]..starts[1]];
        Some(starts[0] + columns.binary_search(&(number as u32)).ok()?)
    }

    /// Fills `terms` with the global columns and the values of the row at `offset`, by rising
    /// column. A sum in that order does not depend on who owns what.
    pub(crate) fn row_in_order(&self, offset: usize, terms: &mut Vec<(usize, T)>) {
        let entries = self.local_rows().row(offset);
        terms.clear();
        terms.extend(entries.map(|(number, value)| (self.global_column(number), value)));
        terms.sort_by_key(|&(column, _)| column);
    }
}
