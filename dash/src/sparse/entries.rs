//! A unit's entries during assembly, and their way into compressed rows.
//!
//! They are kept in the arrays that the matrix will have. If the rows come in order, as they mostly
//! do, no entry is ever copied.

use std::collections::TryReserveError;
use std::ops::Add;

use dart::internal::ask_for_huge_pages;
use dash_algorithms::Element;
use dash_algorithms::internal::Accumulator;

/// Entries that follow each other and have one row.
#[derive(Clone, Copy)]
struct RowRun {
    row: u32,
    len: u32,
}

/// Entries in the order in which they came. Rows and columns have local numbers.
pub(super) struct Entries<T> {
    runs: Vec<RowRun>,
    /// Where the last run starts. Its length is filled in when it ends.
    last_run_start: usize,
    columns: Vec<u32>,
    values: Vec<T>,
}

/// A unit's entries, row by row.
pub(super) struct ByRow<T> {
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Element> Entries<T> {
    pub fn new() -> Self {
        Entries {
            runs: Vec::new(),
            last_run_start: 0,
            columns: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Later entries belong to `row`.
    #[inline]
    pub fn begin_row(&mut self, row: u32) -> Result<(), TryReserveError> {
        self.end_run()?;
        self.runs.try_reserve(1)?;
        self.runs.push(RowRun { row, len: 0 });
        Ok(())
    }

    #[inline]
    fn end_run(&mut self) -> Result<(), TryReserveError> {
        let mut left = self.columns.len() - self.last_run_start;
        self.last_run_start = self.columns.len();
        while let Some(run) = self.runs.last_mut().filter(|_| left > 0) {
            run.len = u32::try_from(left).unwrap_or(u32::MAX);
            left -= run.len as usize;
            if left > 0 {
                let row = run.row;
                self.runs.try_reserve(1)?;
                self.runs.push(RowRun { row, len: 0 });
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push(&mut self, column: u32, value: T) -> Result<(), TryReserveError> {
        if !self.has_room() {
            self.grow()?;
        }
        self.push_into_room(column, value);
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<(), TryReserveError> {
        self.columns.try_reserve(1)?;
        self.values.try_reserve(1)?;
        ask_for_huge_pages(&self.columns);
        ask_for_huge_pages(&self.values);
        Ok(())
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.columns.len() < self.columns.capacity() && self.values.len() < self.values.capacity()
    }

    /// Without room it would abort if the memory ran out.
    #[inline(always)]
    pub fn push_into_room(&mut self, column: u32, value: T) {
        self.columns.push(column);
        self.values.push(value);
    }

    /// Orders the entries of all `lists` by row, and otherwise as they stand. `starts` comes as
    /// zeros, and is left with the start of each row and then the total.
    pub fn by_row(mut lists: Vec<Self>, starts: &mut [usize]) -> Result<ByRow<T>, TryReserveError> {
        lists.retain(|list| !list.columns.is_empty());
        for list in &mut lists {
            list.end_run()?;
            for run in &list.runs {
                starts[run.row as usize + 1] += run.len as usize;
            }
        }
        for row in 1..starts.len() {
            starts[row] += starts[row - 1];
        }
        if let [list] = &mut lists[..]
            && list.runs.is_sorted_by_key(|run| run.row)
        {
            return Ok(ByRow {
                columns: std::mem::take(&mut list.columns),
                values: std::mem::take(&mut list.values),
            });
        }
        // One array after the other, so that only one exists twice.
        let columns = Self::scatter(&mut lists, starts, |list| &mut list.columns)?;
        let values = Self::scatter(&mut lists, starts, |list| &mut list.values)?;
        Ok(ByRow { columns, values })
    }

    /// Takes one `field` from each list, and puts its items into their rows.
    fn scatter<F: Element>(
        lists: &mut [Self],
        starts: &mut [usize],
        field: impl Fn(&mut Self) -> &mut Vec<F>,
    ) -> Result<Vec<F>, TryReserveError> {
        let rows = starts.len() - 1;
        let mut sorted = Vec::new();
        sorted.try_reserve_exact(starts[rows])?;
        ask_for_huge_pages(&sorted);
        sorted.resize(starts[rows], F::zeroed());
        for list in lists {
            let items = std::mem::take(field(list));
            let mut rest = &items[..];
            for run in &list.runs {
                let items = rest
                    .split_off(..run.len as usize)
                    .expect("they were counted");
                let next = &mut starts[run.row as usize];
                sorted[*next..][..items.len()].copy_from_slice(items);
                *next += items.len();
            }
        }
        // Each start has moved on to that of the next row.
        starts.copy_within(..rows, 1);
        starts[0] = 0;
        Ok(sorted)
    }
}

/// Sorts each row and adds up its repeats, in place. Columns from `own_len` on get their final
/// numbers from `ghost_numbers`. Returns the first entry whose sum does not fit `T`.
pub(super) fn compress<T: Element, W: Accumulator<T> + Add<Output = W>>(
    ByRow { columns, values }: &mut ByRow<T>,
    starts: &mut [usize],
    own_len: usize,
    ghost_numbers: &[u32],
) -> Option<usize> {
    let mut too_large = None;
    let mut unsorted = Vec::new();
    let mut kept = 0;
    for row in 0..starts.len() - 1 {
        let entries = starts[row]..starts[row + 1];
        starts[row] = kept;
        let row_columns = &mut columns[entries.clone()];
        for column in row_columns.iter_mut() {
            if let Some(ghost) = (*column as usize).checked_sub(own_len) {
                *column = ghost_numbers[ghost];
            }
        }
        if row_columns.is_sorted_by(|a, b| a < b) {
            if kept < entries.start {
                columns.copy_within(entries.clone(), kept);
                values.copy_within(entries.clone(), kept);
            }
            kept += entries.len();
            continue;
        }

        unsorted.clear();
        unsorted.extend(entries.map(|entry| (columns[entry], values[entry])));
        unsorted.sort_by_key(|&(column, _)| column);
        for repeats in unsorted.chunk_by(|a, b| a.0 == b.0) {
            let (column, first) = repeats[0];
            let later = repeats[1..].iter().map(|&(_, value)| W::from(value));
            let sum = later.fold(W::from(first), W::add).narrow();
            if sum.is_none() {
                too_large.get_or_insert(kept);
            }
            columns[kept] = column;
            values[kept] = sum.unwrap_or(first);
            kept += 1;
        }
    }
    starts[starts.len() - 1] = kept;
    columns.truncate(kept);
    columns.shrink_to_fit();
    values.truncate(kept);
    values.shrink_to_fit();
    too_large
}
