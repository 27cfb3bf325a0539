//! From triplets on any unit to compressed rows on their owners.

use dart::internal::PartLens;
use dart::internal::{CallExt, EnterExt, ErrorExt, SegmentExt};
use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result, Segment, fingerprint};
use dash_algorithms::internal::overflow;
use dash_algorithms::{Element, with_accumulator};
use ndarray::LinalgScalar;
use std::sync::Arc;

use super::entries::{ByRow, Entries, compress};
use super::intake::{Brought, ColumnNumbers, ForeignEntry, no_room};
use super::{SparseMatrix, has_room};
use crate::ghosts::{GhostPlan, check_units, too_many_to_number};
use crate::pattern::{Distribution, Pattern};

/// What a plan takes at most for each ghost column: its entry in a hash table that has just grown,
/// and in three lists.
const GHOST_BYTES: usize = 96;

impl<T: Element + LinalgScalar> SparseMatrix<T> {
    /// Assembles a matrix of `shape` from (row, column, value) triplets. Collective.
    ///
    /// Each unit brings any triplets, in any order. Those for one place are added up: in unit
    /// order, and each unit's as it lists them. A sum of integers is exact or an error, as in
    /// [`sum`](crate::sum). Rows and columns are spread as the elements of
    /// [`Array::new`](crate::NArray::new) are.
    #[track_caller]
    pub fn from_triplets(
        ctx: &Context,
        id: impl Into<AllocId>,
        shape: [usize; 2],
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let _entered = ctx.enter("SparseMatrix::from_triplets");
        let [rows, columns] =
            shape.map(|len| Pattern::new([len], Distribution::Blocked, ctx.team().size()));
        Self::assemble(
            ctx,
            id.into(),
            (rows.and_then(|rows| Ok([rows, columns?])), Ok(())),
            triplets.into_iter(),
        )
    }

    /// As [`Self::from_triplets`], with given patterns for the rows and for the columns.
    /// Collective.
    ///
    /// ```
    /// use dash::{Axis, Pattern, SparseMatrix};
    ///
    /// dash::run_in_process(2, |ctx| {
    ///     let uneven = Pattern::from_axes([Axis::irregular(&[1, 3])?])?;
    ///     let a = SparseMatrix::with_patterns(ctx, "a", [uneven.clone(), uneven], [(1, 0, 1.0)])?;
    ///     assert_eq!(a.local_triplets().count(), ctx.team().unit());
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn with_patterns(
        ctx: &Context,
        id: impl Into<AllocId>,
        patterns: [Pattern<1>; 2],
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let _entered = ctx.enter("SparseMatrix::with_patterns");
        Self::assemble(ctx, id.into(), (Ok(patterns), Ok(())), triplets.into_iter())
    }

    /// As [`Self::with_patterns`], from this unit's own rows in compressed form. Collective.
    ///
    /// `starts` has the first entry of each row that the unit holds, and then the number of entries.
    /// `columns` are global. They need no order within a row, and repeats are added up.
    ///
    /// ```
    /// use dash::{Pattern, SparseMatrix};
    ///
    /// dash::run_in_process(2, |ctx| {
    ///     let halves = Pattern::balanced([4], 2)?;
    ///     let patterns = [halves.clone(), halves];
    ///     let (starts, columns, values) = ([0, 2, 3], [3, 0, 1], [0.5, 1.0, 2.0]);
    ///     let a = SparseMatrix::from_rows(ctx, "a", patterns, &starts, &columns, &values)?;
    ///     assert_eq!(a.nonzeros(), 6);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn from_rows(
        ctx: &Context,
        id: impl Into<AllocId>,
        patterns: [Pattern<1>; 2],
        starts: &[usize],
        columns: &[usize],
        values: &[T],
    ) -> Result<Self> {
        let _entered = ctx.enter("SparseMatrix::from_rows");
        let me = ctx.team().unit();
        let valid = check_rows(
            patterns[0].local_len(me),
            starts,
            [columns.len(), values.len()],
        );
        let starts = if valid.is_ok() { starts } else { &[] };
        let rows = patterns[0].clone().into_indices(me).zip(starts.windows(2));
        let triplets = rows.flat_map(|([row], ends)| {
            let entries = columns[ends[0]..ends[1]].iter().zip(&values[ends[0]..]);
            entries.map(move |(&column, &value)| (row, column, value))
        });
        Self::assemble(ctx, id.into(), (Ok(patterns), valid), triplets)
    }

    #[track_caller]
    fn assemble(
        ctx: &Context,
        id: AllocId,
        (patterns, valid): (Result<[Pattern<1>; 2]>, Result<()>),
        triplets: impl Iterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let shown = patterns.as_ref().map_or(String::new(), |[rows, columns]| {
            format!("{rows} by {columns}")
        });
        let args = [
            Arg::shown("ID", fingerprint(&id), &id),
            Arg::shown("patterns", fingerprint(&patterns.as_ref().ok()), &shown),
            Arg::of_type::<T>(),
        ];
        let assembly = Assembly {
            ctx,
            call: Call::new("SparseMatrix::from_triplets", &args),
            id: &id,
        };
        let me = ctx.team().unit();
        let patterns = valid
            .and(patterns)
            .and_then(|patterns| check_patterns(ctx, patterns));
        let [row_pattern, column_pattern] = assembly.agree(patterns)?;

        let mut numbers = ColumnNumbers::new(&column_pattern, me);
        let brought = assembly.agree(Brought::new(&row_pattern, &mut numbers, triplets))?;
        let rows = row_pattern.local_len(me);
        let pattern = row_pattern.clone();
        let lens: PartLens = Arc::new(move |unit| pattern.local_len(unit) + 1);
        let mut starts = Segment::with_lens(ctx.team(), &id, Ok(lens), &[Arg::of_type::<Self>()])?;
        let mut by_row = assembly.gather_rows(brought, &mut numbers, starts.local_mut())?;
        let mut ghosts = GhostPlan::new(ctx, &column_pattern, numbers.ghosts)?;
        let ghost_numbers = std::mem::take(&mut ghosts.numbers);
        let own_len = ghosts.own_len();
        let too_large = with_accumulator!(
            T,
            compress(&mut by_row, starts.local_mut(), own_len, &ghost_numbers)
        );

        let ByRow { columns, values } = by_row;
        let has_ghost = |&row: &u32| {
            let ends = &starts.local()[row as usize..];
            let last = columns[ends[0]..ends[1]].last();
            last.is_some_and(|&last| last as usize >= own_len)
        };
        let first_column = column_pattern
            .global_index(me, 0)
            .filter(|_| column_pattern.axes()[0].is_contiguous());
        let mut matrix = Self {
            boundary: (0..rows as u32).filter(has_ghost).collect(),
            starts,
            columns,
            values,
            row_pattern,
            column_pattern,
            first_column: first_column.map(|[first]| first),
            nonzeros: 0,
            ghosts,
            panels: Default::default(),
            outdated: Default::default(),
            has_changed: false,
            scratch: Default::default(),
        };
        let own_nonzeros = too_large.map_or(Ok(matrix.values.len()), |entry| {
            Err(matrix.overflow_at(entry))
        });
        matrix.nonzeros = assembly.call.reduce(ctx, own_nonzeros, |a, b| a + b)?;
        Ok(matrix)
    }

    #[cold]
    fn overflow_at(&self, entry: usize) -> Error {
        let (row, column, _) = self
            .local_triplets()
            .nth(entry)
            .expect("the unit holds the entry");
        overflow::<T>(format_args!(
            "matrix {}: the sum of the triplets for ({row}, {column})",
            self.id()
        ))
    }
}

/// The collective steps of one assembly.
struct Assembly<'a> {
    ctx: &'a Context,
    call: Call<'a>,
    id: &'a AllocId,
}

impl Assembly<'_> {
    /// Makes one unit's error that of all.
    fn agree<R>(&self, outcome: Result<R>) -> Result<R> {
        let outcome = outcome.map_err(|error| error.at(format_args!("matrix {}", self.id)));
        self.call.agree(self.ctx, outcome)
    }

    /// Sends the entries to their rows' owners, and puts this unit's into their rows, in unit order.
    fn gather_rows<T: Element>(
        &self,
        Brought { own, foreign }: Brought<T>,
        numbers: &mut ColumnNumbers<'_>,
        starts: &mut [usize],
    ) -> Result<ByRow<T>> {
        let ctx = self.ctx;
        let parts = Vec::from_iter(foreign);
        let counts = Vec::from_iter(parts.iter().map(|(unit, entries)| (*unit, [entries.len()])));
        let counts = ctx.all_to_all_sparse::<usize>(&counts)?;
        let count = counts.iter().map(|(_, count)| count[0]).sum();
        self.agree(room_for(count, size_of::<ForeignEntry<T>>()))?;
        let arrived = ctx.all_to_all_sparse::<ForeignEntry<T>>(&parts)?;
        drop(parts);

        let own_place = arrived.partition_point(|(unit, _)| *unit < ctx.team().unit());
        let into_rows = || {
            let lists = arrived
                .into_iter()
                .map(|(_, entries)| numbers.take_in(&entries));
            let mut lists = lists.collect::<Result<Vec<_>>>()?;
            lists.insert(own_place, own);
            let by_row = Entries::by_row(lists, starts).map_err(|_| no_room())?;
            // A row is sorted in a copy, and the sort takes as much again.
            let longest = starts.windows(2).map(|ends| ends[1] - ends[0]).max();
            room_for(longest.unwrap_or(0), 2 * size_of::<(u32, T)>())?;
            room_for(numbers.ghosts.len(), GHOST_BYTES).map(|()| by_row)
        };
        self.agree(into_rows())
    }
}

fn room_for(count: usize, bytes: usize) -> Result<()> {
    has_room(count, bytes).then_some(()).ok_or_else(no_room)
}

fn check_patterns(ctx: &Context, patterns: [Pattern<1>; 2]) -> Result<[Pattern<1>; 2]> {
    let me = ctx.team().unit();
    for pattern in &patterns {
        check_units(ctx, pattern)?;
        u32::try_from(pattern.local_len(me)).map_err(|_| too_many_to_number(me))?;
    }
    Ok(patterns)
}

/// Whether `starts` divides the entries among this unit's `rows`.
fn check_rows(rows: usize, starts: &[usize], [columns, values]: [usize; 2]) -> Result<()> {
    let flaw = if starts.len() != rows + 1 {
        format!(
            "`starts` has {} numbers, but this unit holds {rows} rows. Pass one more than that.",
            starts.len()
        )
    } else if columns != values {
        format!(
            "there are {columns} columns, but {values} values. Pass one of each for every entry."
        )
    } else if starts[0] != 0 || !starts.is_sorted() || starts[rows] != values {
        format!("`starts` must rise from 0 to the number of entries, {values}.")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidArgument, flaw))
}
