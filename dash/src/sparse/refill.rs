//! New values for a matrix whose sparsity stays, by a plan that knows each value's entry.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::ops::Add;

use dart::internal::{CallExt, ContextExt, EnterExt, ErrorExt, IndexPlan, SegmentExt, prefetch};
use dart::{Arg, Call, Context, Error, ErrorKind, Result};
use dash_algorithms::internal::{Accumulator, Sums};
use dash_algorithms::{Element, with_accumulator};
use ndarray::LinalgScalar;
use num_traits::Zero;

use super::SparseMatrix;
use super::intake::no_room;

/// In place of an entry, for a value whose row another unit holds.
const ELSEWHERE: u32 = u32::MAX;
/// Entries are zeroed just before so many values are added, and so are still in the cache.
const VALUES_AT_ONCE: usize = 1024;
/// The values that share one prefetch, and how far ahead that is.
const GROUP: usize = 8;
const PREFETCHED_BYTES: usize = 2048;

/// Which entry of a [`SparseMatrix`] each value of a list is added to, for
/// [`refill`](SparseMatrix::refill).
///
/// ```
/// use dash::{RefillPlan, SparseMatrix};
///
/// dash::run_in_process(2, |ctx| {
///     // Each unit has one element of a line with three nodes.
///     let i = ctx.team().unit();
///     let places = [(i, i), (i, i + 1), (i + 1, i), (i + 1, i + 1)];
///     let zeros = places.map(|(row, column)| (row, column, 0.0));
///     let mut a = SparseMatrix::from_triplets(ctx, "a", [3, 3], zeros)?;
///     let plan = RefillPlan::new(ctx, &a, places)?;
///     for k in [1.0, 5.0] {
///         a.refill(ctx, &plan, &[k, -k, -k, k])?;
///         assert_eq!(a.local_diagonal(), [vec![k, 2.0 * k], vec![k]][i]);
///     }
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
pub struct RefillPlan {
    /// The identity of the matrix's ghost plan, which no other matrix has.
    matrix: u64,
    /// Its own elements are this unit's values, and its ghosts those that others bring for its rows.
    plan: IndexPlan,
    own: Targets,
    /// For the values of the units before this one, and for those of the units after it.
    others: [Targets; 2],
}

/// The entry of each value of a list.
#[derive(Default)]
struct Targets {
    entries: Vec<u32>,
    /// For each `VALUES_AT_ONCE` of them, one more than their last entry.
    ends: Vec<u32>,
}

impl Targets {
    fn push(&mut self, entry: u32) -> Result<()> {
        self.entries.try_reserve(1).map_err(|_| no_room())?;
        if self.entries.len().is_multiple_of(VALUES_AT_ONCE) {
            self.ends.push(0);
        }
        self.entries.push(entry);
        let end = self.ends.last_mut().expect("one was pushed");
        *end = entry.wrapping_add(1).max(*end);
        Ok(())
    }

    /// Adds the values to their sums. Those from `zeroed` on are yet to be zeroed.
    fn add<T: Element, W: Accumulator<T> + Zero>(
        &self,
        values: &[T],
        sums: &mut [W],
        zeroed: &mut usize,
    ) {
        let batches = self
            .entries
            .chunks(VALUES_AT_ONCE)
            .zip(values.chunks(VALUES_AT_ONCE));
        for ((entries, values), &end) in batches.zip(&self.ends) {
            if let Some(fresh) = sums.get_mut(*zeroed..end as usize) {
                fresh.fill(W::zero());
                *zeroed = end as usize;
            }
            let mut add = |entries: &[u32], values: &[T]| {
                for (&entry, &value) in entries.iter().zip(values) {
                    if let Some(sum) = sums.get_mut(entry as usize) {
                        *sum = *sum + W::from(value);
                    }
                }
            };
            let (entry_groups, last_entries) = entries.as_chunks::<GROUP>();
            let (value_groups, last_values) = values.as_chunks::<GROUP>();
            for (entries, values) in entry_groups.iter().zip(value_groups) {
                prefetch(entries.as_ptr(), PREFETCHED_BYTES);
                prefetch(values.as_ptr(), PREFETCHED_BYTES);
                add(entries, values);
            }
            add(last_entries, last_values);
        }
    }
}

/// For each other unit, the values that this one brings for its rows: each one's number, the offset
/// of its row, and its column.
type Foreign = BTreeMap<usize, Vec<[usize; 3]>>;

impl RefillPlan {
    /// Plans for lists of values with these (row, column) places, each of which `matrix` must store.
    /// Each unit brings any places, in any order and with repeats. Collective.
    ///
    /// A unit's places, and its entries, must be fewer than 2^32 - 1.
    #[track_caller]
    pub fn new<T: Element>(
        ctx: &Context,
        matrix: &SparseMatrix<T>,
        places: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<Self> {
        let _entered = ctx.enter("RefillPlan::new");
        let args = [matrix.arg()];
        let call = Call::new("RefillPlan::new", &args);
        let named = |error: Error| error.at(format_args!("matrix {}", matrix.id()));
        let sorted = ctx
            .expect_team(matrix.team(), matrix.id())
            .and_then(|()| matrix.sort_places(places.into_iter()).map_err(named));
        let (own, foreign) = call.agree(ctx, sorted)?;
        let arrived = ctx.all_to_all_sparse::<[usize; 3]>(&Vec::from_iter(foreign))?;

        let mut others = [Targets::default(), Targets::default()];
        let found = arrived.iter().try_for_each(|(unit, places)| {
            let targets = &mut others[usize::from(*unit > ctx.team().unit())];
            places.iter().try_for_each(|&[number, offset, column]| {
                targets.push(matrix.expect_entry((*unit, number), offset, column)?)
            })
        });
        call.check(ctx, found.map_err(named))?;
        let numbers = |places: &[[usize; 3]]| places.iter().map(|place| place[0] as u32).collect();
        let wanted = Vec::from_iter(
            arrived
                .iter()
                .map(|(unit, places)| (*unit, numbers(places))),
        );
        Ok(Self {
            matrix: matrix.ghosts.plan.identity(),
            plan: IndexPlan::new(ctx, own.entries.len(), &wanted)?,
            own,
            others,
        })
    }

    /// The number of values that this unit brings. Local.
    pub fn len(&self) -> usize {
        self.own.entries.len()
    }

    /// Whether this unit brings no value. Local.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Debug for RefillPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RefillPlan")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

impl<T: Element> SparseMatrix<T> {
    /// Finds the entries of the places in this unit's rows, and sets the others aside.
    fn sort_places(
        &self,
        places: impl Iterator<Item = (usize, usize)>,
    ) -> Result<(Targets, Foreign)> {
        let me = self.team().unit();
        let shape = self.shape();
        let mut own = Targets::default();
        let mut foreign = Foreign::new();
        for (number, (row, column)) in places.enumerate() {
            if number.max(self.values.len()) >= ELSEWHERE as usize {
                let message =
                    format!("unit {me} has 2^32 - 1 or more entries or places. Use more units.");
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            let Some((unit, offset)) = self.row_pattern.locate([row]).filter(|_| column < shape[1])
            else {
                let message = format!(
                    "place {number} of unit {me}, ({row}, {column}), is out of bounds. It must be \
                     within the shape, {shape:?}."
                );
                return Err(Error::new(ErrorKind::OutOfBounds, message));
            };
            if unit == me {
                own.push(self.expect_entry((me, number), offset, column)?)?;
                continue;
            }
            own.push(ELSEWHERE)?;
            let places = foreign.entry(unit).or_default();
            places.try_reserve(1).map_err(|_| no_room())?;
            places.push([number, offset, column]);
        }
        own.entries.shrink_to_fit();
        Ok((own, foreign))
    }

    /// The entry for the place with this `number` in the list of `unit`.
    fn expect_entry(
        &self,
        (unit, number): (usize, usize),
        offset: usize,
        column: usize,
    ) -> Result<u32> {
        let entry = self.find_entry(offset, column);
        entry
            .and_then(|entry| u32::try_from(entry).ok())
            .ok_or_else(|| {
                let row = self.row_pattern.global_index(self.team().unit(), offset);
                let [row] = row.expect("the unit holds the row");
                let message = format!(
                    "place {number} of unit {unit}, ({row}, {column}), is not stored. Assemble the \
                 matrix with a zero there."
                );
                Error::new(ErrorKind::InvalidArgument, message)
            })
    }
}

impl<T: Element + LinalgScalar> SparseMatrix<T> {
    /// Sets each entry to the sum of the `values` that `plan` has for it, or to zero if it has none.
    /// Each unit brings one value for each of its places. Collective. [`RefillPlan`] has an example.
    ///
    /// The sums are those of [`from_triplets`](Self::from_triplets), in the same order. Bad input is
    /// an error on all units, and leaves the matrix as it was.
    #[track_caller]
    pub fn refill(&mut self, ctx: &Context, plan: &RefillPlan, values: &[T]) -> Result<()> {
        let _entered = ctx.enter("SparseMatrix::refill");
        with_accumulator!(T, refill(ctx, self, plan, values))
    }

    fn check_refill(&self, ctx: &Context, plan: &RefillPlan, len: usize) -> Result<()> {
        ctx.expect_team(self.team(), self.id())?;
        let unit = self.team().unit();
        let flaw = if plan.matrix != self.ghosts.plan.identity() {
            format!("the plan of unit {unit} is another matrix's. Make one for this matrix.")
        } else if len != plan.len() {
            format!(
                "unit {unit} passed {len} values, but its plan has {} places. Pass one for each.",
                plan.len()
            )
        } else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("matrix {}: {flaw}", self.id()),
        ))
    }
}

fn refill<T: Element + LinalgScalar, W: Accumulator<T> + Zero + Add<Output = W>>(
    ctx: &Context,
    matrix: &mut SparseMatrix<T>,
    plan: &RefillPlan,
    values: &[T],
) -> Result<()> {
    const NAME: &str = "SparseMatrix::refill";
    let id = matrix.id().clone();
    let args = [
        Arg::shown("matrix", matrix.starts.fingerprint(), &id),
        Arg::number("plan", plan.plan.identity()),
    ];
    let call = Call::new(NAME, &args);
    let valid = matrix.check_refill(ctx, plan, values.len());
    // All units hear of a mistake before any value changes.
    let sums = valid.and_then(|()| Sums::<T, W>::new(matrix.local_values_mut(), &id));
    let mut sums = call.agree(ctx, sums)?;

    let [before, after] = &plan.others;
    let mut arrived = vec![T::zero(); before.entries.len() + after.entries.len()];
    plan.plan
        .fetch((NAME, Ok(())), ctx, (values, &mut arrived), None::<fn()>)?;
    let (from_before, from_after) = arrived.split_at(before.entries.len());
    let mut zeroed = 0;
    before.add(from_before, sums.as_mut_slice(), &mut zeroed);
    plan.own.add(values, sums.as_mut_slice(), &mut zeroed);
    after.add(from_after, sums.as_mut_slice(), &mut zeroed);
    sums.as_mut_slice()[zeroed..].fill(W::zero());
    let me = ctx.team().unit();
    sums.finish(ctx, &call, |entry| {
        format!("matrix {id}: the sum for entry {entry} of `local_triplets` on unit {me}")
    })
}
