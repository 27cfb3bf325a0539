//! From triplets on any unit to compressed rows on their owners.

use std::ops::Add;

use bytemuck::{Pod, Zeroable};
use dart::internal::{EnterExt, ErrorExt, SegmentExt};
use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result, Segment, fingerprint};
use dash_algorithms::internal::{Accumulator, overflow};
use dash_algorithms::{Element, with_accumulator};
use ndarray::LinalgScalar;

use super::{SparseMatrix, has_room};
use crate::ghosts::{GhostPlan, check_units, too_many_to_number};
use crate::pattern::{Distribution, Pattern};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Entry<T> {
    /// The offset on the row's owner.
    row: u32,
    column: usize,
    value: T,
}

/// What numbering a ghost column takes at most: its entry in a hash table that has just grown, and
/// in three lists.
const GHOST_BYTES: usize = 96;

fn no_room() -> Error {
    let cure = "Use more units, or raise `ulimit -v` or `ulimit -d` if they are set.";
    Error::new(
        ErrorKind::OutOfMemory,
        format!("there is not enough memory for this unit's entries. {cure}"),
    )
}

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
            rows.and_then(|rows| Ok([rows, columns?])),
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
        Self::assemble(ctx, id.into(), Ok(patterns), triplets.into_iter())
    }

    #[track_caller]
    fn assemble(
        ctx: &Context,
        id: AllocId,
        patterns: Result<[Pattern<1>; 2]>,
        triplets: impl Iterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let shown = patterns.as_ref().map_or(String::new(), |[rows, columns]| {
            format!("{rows} by {columns}")
        });
        let hash = fingerprint(&patterns.as_ref().ok());
        let args = [
            Arg::shown("ID", fingerprint(&id), &id),
            Arg::shown("patterns", hash, &shown),
            Arg::of_type::<T>(),
        ];
        let call = Call::new("SparseMatrix::from_triplets", &args);
        let me = ctx.team().unit();
        let sorted =
            patterns.and_then(|patterns| Ok((sort_by_owner(ctx, &patterns, triplets)?, patterns)));
        let sorted = sorted.map_err(|error| error.at(format_args!("matrix {id}")));
        call.check(ctx, sorted.as_ref().map(drop).map_err(Error::clone))?;
        let (parts, [row_pattern, column_pattern]) = sorted?;
        let mut starts = Segment::with_args(
            ctx.team(),
            &id,
            Ok(row_pattern.local_len(me) + 1),
            &[Arg::of_type::<Self>()],
        )?;
        let check_room = |has_room: bool| {
            call.check(
                ctx,
                if has_room {
                    Ok(())
                } else {
                    Err(no_room().at(format_args!("matrix {id}")))
                },
            )
        };
        let counts = Vec::from_iter(parts.iter().map(|(unit, entries)| (*unit, [entries.len()])));
        let count: usize = ctx
            .all_to_all_sparse::<usize>(&counts)?
            .iter()
            .map(|(_, count)| count[0])
            .sum();
        check_room(has_room(count, size_of::<Entry<T>>()))?;
        let arrived = ctx.all_to_all_sparse::<Entry<T>>(&parts)?;
        drop(parts);

        let entries = || arrived.iter().flat_map(|(_, entries)| entries);
        check_room(has_room_to_sort(entries(), count, &column_pattern, me))?;
        let mut ghosts = GhostPlan::new(ctx, &column_pattern, entries().map(|entry| entry.column))?;
        let mut by_row = sort_by_row(
            entries(),
            std::mem::take(&mut ghosts.numbers),
            starts.local_mut(),
        );
        drop(arrived);
        let Compressed {
            columns,
            values,
            too_large,
        } = with_accumulator!(T, compress(&mut by_row, starts.local_mut()));
        let has_ghost = |ends: &[usize]| {
            columns[ends[0]..ends[1]]
                .last()
                .is_some_and(|&last| last as usize >= ghosts.own_len())
        };
        let boundary = starts
            .local()
            .windows(2)
            .zip(0..)
            .filter(|(ends, _)| has_ghost(ends))
            .map(|(_, row)| row)
            .collect();

        let first_column = column_pattern
            .global_index(me, 0)
            .filter(|_| column_pattern.axes()[0].is_contiguous());
        let first_column = first_column.map(|[first]| first);
        let scratch = Default::default();
        let mut matrix = Self {
            starts,
            columns,
            values,
            boundary,
            row_pattern,
            column_pattern,
            first_column,
            nonzeros: 0,
            ghosts,
            scratch,
        };
        let own_nonzeros = too_large.map_or(Ok(matrix.values.len()), |entry| {
            Err(matrix.overflow_at(entry))
        });
        matrix.nonzeros = call.reduce(ctx, own_nonzeros, |a, b| a + b)?;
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

fn sort_by_owner<T>(
    ctx: &Context,
    patterns: &[Pattern<1>; 2],
    triplets: impl Iterator<Item = (usize, usize, T)>,
) -> Result<Vec<(usize, Vec<Entry<T>>)>> {
    let ([rows, columns], me) = (patterns, ctx.team().unit());
    for pattern in patterns {
        check_units(ctx, pattern)?;
        u32::try_from(pattern.local_len(me)).map_err(|_| too_many_to_number(me))?;
    }
    let mut parts = Vec::from_iter((0..ctx.team().size()).map(|unit| (unit, Vec::new())));
    for (row, column, value) in triplets {
        let Some((unit, offset)) = rows.locate([row]).filter(|_| column < columns.len()) else {
            let shape = [rows.len(), columns.len()];
            let message = format!(
                "the entry ({row}, {column}) is out of bounds. It must be within the shape, \
                 {shape:?}."
            );
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        };
        parts[unit].1.try_reserve(1).map_err(|_| no_room())?;
        parts[unit].1.push(Entry {
            row: offset as u32,
            column,
            value,
        });
    }
    parts.retain(|(_, entries)| !entries.is_empty());
    Ok(parts)
}

/// Whether the memory suffices for the peak of assembly, at which each of the `count` entries also
/// has its column's number, in a list that doubles, and its place in a row.
fn has_room_to_sort<'a, T: Element>(
    entries: impl Iterator<Item = &'a Entry<T>>,
    count: usize,
    columns: &Pattern<1>,
    me: usize,
) -> bool {
    let fits = |ghosts: usize| {
        let ghosts = ghosts.min(columns.len() - columns.local_len(me));
        has_room(
            1,
            count * (2 * size_of::<u32>() + size_of::<(u32, T)>()) + ghosts * GHOST_BYTES,
        )
    };
    let is_remote = |entry: &&Entry<T>| {
        columns
            .locate([entry.column])
            .is_some_and(|(unit, _)| unit != me)
    };
    // Counting takes a pass, which the worst case mostly spares.
    fits(count) || fits(entries.filter(is_remote).count())
}

/// Returns each entry's local column number and value, by row and otherwise in the given order.
/// Leaves the end of each row in `ends`, which starts as zeros.
fn sort_by_row<'a, T: Element>(
    entries: impl Iterator<Item = &'a Entry<T>> + Clone,
    numbers: Vec<u32>,
    ends: &mut [usize],
) -> Vec<(u32, T)> {
    entries
        .clone()
        .for_each(|entry| ends[entry.row as usize + 1] += 1);
    (1..ends.len()).for_each(|row| ends[row] += ends[row - 1]);
    let mut by_row = vec![(0, T::zeroed()); numbers.len()];
    for (entry, number) in entries.zip(numbers) {
        let next = &mut ends[entry.row as usize];
        by_row[*next] = (number, entry.value);
        *next += 1;
    }
    by_row
}

/// A unit's entries, row by row.
struct Compressed<T> {
    columns: Vec<u32>,
    values: Vec<T>,
    /// The first entry whose sum does not fit `T`.
    too_large: Option<usize>,
}

/// Sorts each row and adds up its repeats. `starts` comes with the ends of the rows in `by_row`.
fn compress<T: Element, W: Accumulator<T> + Add<Output = W>>(
    by_row: &mut [(u32, T)],
    starts: &mut [usize],
) -> Compressed<T> {
    let mut columns = Vec::with_capacity(by_row.len());
    let mut values = Vec::with_capacity(by_row.len());
    let mut too_large = None;
    let mut start = 0;
    for place in starts {
        let end = std::mem::replace(place, values.len());
        let entries = &mut by_row[start..end];
        start = end;
        entries.sort_by_key(|&(number, _)| number);
        for repeats in entries.chunk_by(|a, b| a.0 == b.0) {
            let (column, first) = repeats[0];
            let sum = repeats[1..]
                .iter()
                .fold(W::from(first), |sum, &(_, value)| sum + W::from(value))
                .narrow();
            if sum.is_none() {
                too_large.get_or_insert(values.len());
            }
            columns.push(column);
            values.push(sum.unwrap_or(first));
        }
    }
    columns.shrink_to_fit();
    values.shrink_to_fit();
    Compressed {
        columns,
        values,
        too_large,
    }
}
