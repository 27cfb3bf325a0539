//! A sparse matrix whose rows are spread over a team.

mod assemble;
mod entries;
mod fixed;
mod intake;
mod panels;
mod product;
mod refill;
mod room;
mod rows;
mod slices;
mod values;

use std::fmt::{self, Debug};
use std::sync::{Mutex, OnceLock};

use dart::internal::SegmentExt;
use dart::{AllocId, Segment, Team};
use dash_algorithms::Element;
pub use refill::RefillPlan;
pub(crate) use room::{assembly_bytes, has_room};
pub use rows::CompressedRows;

use self::panels::Panels;
use crate::ghosts::GhostPlan;
use crate::pattern::Pattern;

/// A sparse matrix in compressed rows. Each unit holds whole rows.
///
/// The [`row_pattern`](Self::row_pattern) says who holds which row, and so which element of a
/// product. The [`column_pattern`](Self::column_pattern) is that of the vectors which the matrix
/// multiplies. A unit numbers its columns as a [`GhostPlan`] does: those that it owns, and then its
/// ghosts. A product works on the rows that need no ghost while the ghosts travel.
///
/// ```
/// use dash::{Array, SparseMatrix};
///
/// dash::run_in_process(2, |ctx| {
///     // Any unit may bring any entry, and those for one place are added up.
///     let triplets = [
///         vec![(0, 0, 1.0), (2, 1, 5.0)],
///         vec![(0, 0, 1.0), (0, 3, 4.0)],
///     ];
///     let a = SparseMatrix::from_triplets(ctx, "a", [3, 4], triplets[ctx.team().unit()].clone())?;
///     assert_eq!((a.shape(), a.nonzeros()), ([3, 4], 3));
///
///     let (mut x, mut y) = (
///         Array::new(ctx.team(), "x", 4)?,
///         Array::new(ctx.team(), "y", 3)?,
///     );
///     dash::fill(ctx, &mut x, 1.0)?;
///     a.multiply(ctx, &x, &mut y)?;
///     assert_eq!(y.to_vec(ctx)?, [6.0, 0.0, 5.0]);
///     a.multiply_transposed(ctx, &y, &mut x)?;
///     assert_eq!(x.to_vec(ctx)?, [12.0, 25.0, 0.0, 24.0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct SparseMatrix<T: Element> {
    /// Where each local row's entries start, and then their number. It is a segment so that it also
    /// claims the ID, and refuses more rows than the memory can hold.
    starts: Segment<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
    /// The rows that have an entry in a ghost column.
    boundary: Vec<u32>,
    row_pattern: Pattern<1>,
    column_pattern: Pattern<1>,
    /// The first column that this unit owns, if the others follow it without a gap.
    first_column: Option<usize>,
    nonzeros: usize,
    ghosts: GhostPlan,
    /// Made by the first product.
    panels: OnceLock<Panels<T>>,
    /// Panels whose values are out of date, for the next product to refresh.
    outdated: Mutex<Option<Panels<T>>>,
    /// The values have changed since the assembly, and so will again.
    has_changed: bool,
    /// A product borrows this for its ghosts. Others at the same time make their own.
    scratch: Mutex<Vec<T>>,
}

impl<T: Element> SparseMatrix<T> {
    /// The team that holds the matrix. Local.
    pub fn team(&self) -> &Team {
        self.starts.team()
    }

    /// The matrix's name. Local.
    pub fn id(&self) -> &AllocId {
        self.starts.id()
    }

    /// The numbers of rows and of columns. Local.
    pub fn shape(&self) -> [usize; 2] {
        [self.row_pattern.len(), self.column_pattern.len()]
    }

    /// The number of entries on all units, stored zeros included. Local.
    pub fn nonzeros(&self) -> usize {
        self.nonzeros
    }

    /// Who holds which row. Local.
    pub fn row_pattern(&self) -> &Pattern<1> {
        &self.row_pattern
    }

    /// Who owns which column. Local.
    pub fn column_pattern(&self) -> &Pattern<1> {
        &self.column_pattern
    }

    /// The plan that numbers this unit's columns, and exchanges values for them. Local.
    pub fn ghost_plan(&self) -> &GhostPlan {
        &self.ghosts
    }

    /// This unit's rows. Local.
    #[inline]
    pub fn local_rows(&self) -> CompressedRows<'_, T> {
        let starts = self.starts.local();
        CompressedRows {
            shape: [
                starts.len() - 1,
                self.ghosts.own_len() + self.ghosts.ghost_len(),
            ],
            starts,
            columns: &self.columns,
            values: &self.values,
        }
    }

    /// The global index of the column with this local number. Local.
    ///
    /// # Panics
    /// If no column has that number.
    #[inline]
    pub fn global_column(&self, number: usize) -> usize {
        match (number.checked_sub(self.ghosts.own_len()), self.first_column) {
            (Some(ghost), _) => self.ghosts.ghost_indices()[ghost],
            (None, Some(first)) => first + number,
            (None, None) => self
                .column_pattern
                .global_index(self.team().unit(), number)
                .expect("the unit owns it")[0],
        }
    }

    /// The global row, the global column and the value of each entry that this unit holds, row by
    /// row. Local.
    pub fn local_triplets(&self) -> impl Iterator<Item = (usize, usize, T)> + Clone {
        let rows = self
            .row_pattern
            .clone()
            .into_indices(self.team().unit())
            .enumerate();
        rows.flat_map(move |(offset, [row])| {
            self.local_rows()
                .row(offset)
                .map(move |(number, value)| (row, self.global_column(number), value))
        })
    }

    pub(crate) fn arg(&self) -> dart::Arg<'_> {
        dart::Arg::shown("matrix", self.starts.fingerprint(), self.id())
    }
}

impl<T: Element> Debug for SparseMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SparseMatrix")
            .field("id", &format_args!("{}", self.id()))
            .field("shape", &self.shape())
            .field("nonzeros", &self.nonzeros)
            .finish_non_exhaustive()
    }
}
