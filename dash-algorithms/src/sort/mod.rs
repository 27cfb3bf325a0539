//! Distributed sorting: sort locally, find exact cuts, exchange once, merge.

mod buffer;
mod merge;
mod radix;
mod splitters;

use std::cmp::Ordering;

use dart::{Arg, Call, Context, Error, ErrorKind, Result, Workers};
use rayon::prelude::*;

use self::buffer::Buffer;
use crate::layout::Stretches;
use crate::ordered::Ordered;
use crate::range::{Descriptor, Element, GlobalRangeMut};
use crate::redistribute::redistribute;

/// Sorts a range in rising order, row-major if it has several axes. Collective.
///
/// Floats sort in their total order. Every unit does an equal share of the work whatever the keys are, and needs a
/// buffer as large as its part of the range (two, for a view with gaps such as a column).
///
/// ```
/// dash::run_in_process(3, |ctx| {
///     let mut a = dash::Array::<u32>::new(ctx.team(), "a", 100)?;
///     dash::generate(ctx, &mut a, |i| (i as u32 * 37) % 100)?;
///     dash::sort(ctx, &mut a)?;
///     assert_eq!(dash::find(ctx, &a, 42)?, Some(42));
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn sort<R: GlobalRangeMut<Item: Ordered>>(ctx: &Context, range: &mut R) -> Result<()> {
    sort_range("sort", ctx, range.parts_mut(), &ByKey(itself))
}

/// Sorts a range by `key`, as [`sort`] does. Elements with equal keys end in any order. Collective.
///
/// Integer and float keys take a radix sort, so this is faster than [`sort_by`].
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<i32>::new(ctx.team(), "a", 5)?;
///     dash::generate(ctx, &mut a, |i| [-4, 3, 0, -1, 2][i])?;
///     dash::sort_by_key(ctx, &mut a, |x| x.abs())?;
///     assert_eq!(a.to_vec(ctx)?, [0, -1, 2, 3, -4]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn sort_by_key<R: GlobalRangeMut, K: Ordered>(
    ctx: &Context,
    range: &mut R,
    key: impl Fn(&R::Item) -> K + Sync,
) -> Result<()> {
    sort_range("sort_by_key", ctx, range.parts_mut(), &ByKey(key))
}

/// Sorts a range by `compare`, as [`sort`] does. Elements that compare equal end in any order. Collective.
///
/// If `compare` is not one total order on all units, the call fails or leaves the elements in some order.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let mut a = dash::Array::<usize>::new(ctx.team(), "a", 4)?;
///     dash::generate(ctx, &mut a, |i| i)?;
///     dash::sort_by(ctx, &mut a, |x, y| y.cmp(x))?;
///     assert_eq!(a.to_vec(ctx)?, [3, 2, 1, 0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn sort_by<R: GlobalRangeMut>(
    ctx: &Context,
    range: &mut R,
    compare: impl Fn(&R::Item, &R::Item) -> Ordering + Sync,
) -> Result<()> {
    sort_range("sort_by", ctx, range.parts_mut(), &ByComparison(compare))
}

/// An order, with the local kernels compiled for it. The rest of the sort is compiled once for each element type.
trait Order<T>: Sync {
    fn less(&self, a: &T, b: &T) -> bool;

    /// Sorts `data`, with a `spare` slice of the same length.
    fn sort(&self, data: &mut [T], spare: &mut [T]);

    /// See [`merge::merge_runs`].
    fn merge(&self, runs: &mut [T], spare: &mut [T], bounds: Vec<usize>, parallel: bool) -> bool
    where
        T: Element,
    {
        merge::merge_runs(runs, spare, bounds, parallel, &|a, b| self.less(a, b))
    }
}

fn itself<T: Copy>(element: &T) -> T {
    *element
}

struct ByKey<F>(F);

impl<T: Element, K: Ordered, F: Fn(&T) -> K + Sync> Order<T> for ByKey<F> {
    #[inline]
    fn less(&self, a: &T, b: &T) -> bool {
        self.0(a).key() < self.0(b).key()
    }

    fn sort(&self, data: &mut [T], spare: &mut [T]) {
        if data.first().is_some_and(|first| self.0(first).radix().is_some()) {
            radix::sort(data, spare, &|element| self.0(element).radix().unwrap_or(0));
        } else {
            data.sort_unstable_by_key(|element| self.0(element).key());
        }
    }
}

struct ByComparison<F>(F);

impl<T, F: Fn(&T, &T) -> Ordering + Sync> Order<T> for ByComparison<F> {
    #[inline]
    fn less(&self, a: &T, b: &T) -> bool {
        self.0(a, b).is_lt()
    }

    fn sort(&self, data: &mut [T], _: &mut [T]) {
        data.sort_unstable_by(&self.0);
    }
}

#[track_caller]
fn sort_range<T: Element>(
    op: &'static str,
    ctx: &Context,
    (range, storage): (Descriptor<'_>, &mut [T]),
    order: &dyn Order<T>,
) -> Result<()> {
    let args = [range.arg("range"), Arg::of_type::<T>()];
    let call = Call::new(op, &args);
    let layout = range.layout;
    let buffers = range.check(ctx).and_then(|()| {
        let len = layout.local_len();
        let span = layout.spans(0..len).next().unwrap_or(0..0);
        let packed = (span.len() < len).then(|| Buffer::new(len, &range)).transpose()?;
        Ok((span, packed, Buffer::new(len, &range)?))
    });
    call.check(ctx, buffers.as_ref().map(|_| ()).map_err(Error::clone))?;
    let (span, mut packed, mut spare) = buffers?;
    let spare = spare.as_mut_slice();

    call.scope(ctx, || {
        let lengths = ctx.all_gather(spare.len())?;
        let has_gaps = packed.is_some();
        let data = match &mut packed {
            None => &mut storage[span],
            Some(packed) => {
                let elements = layout.spans(0..spare.len()).flat_map(|span| &storage[span]);
                packed.as_mut_slice().iter_mut().zip(elements).for_each(|(slot, element)| *slot = *element);
                packed.as_mut_slice()
            }
        };
        let in_spare = sort_stretches(ctx, &call, &range, &lengths, data, spare, order)?;
        if layout.is_in_unit_order() && !has_gaps {
            if in_spare {
                data.copy_from_slice(spare);
            }
            return Ok(());
        }
        if !in_spare {
            spare.copy_from_slice(data);
        }
        if !layout.is_in_unit_order() {
            return redistribute(ctx, &call, &Stretches::new(lengths, ctx.team().unit()), spare, layout, storage);
        }
        let mut rest = &*spare;
        for span in layout.spans(0..rest.len()) {
            let elements;
            (elements, rest) = rest.split_at(span.len());
            storage[span].copy_from_slice(elements);
        }
        Ok(())
    })
}

/// Sorts the units' `data` as if laid end to end. Returns whether this unit's stretch of the result is in `spare`.
fn sort_stretches<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    range: &Descriptor<'_>,
    lengths: &[usize],
    data: &mut [T],
    spare: &mut [T],
    order: &dyn Order<T>,
) -> Result<bool> {
    let workers = Workers::of(ctx, data.len());
    let parallel = workers.is_parallel();
    let in_spare = workers.run(|| sort_local(data, spare, parallel, order));
    if lengths.len() == 1 {
        return Ok(in_spare);
    }
    let (sorted, arrived) = if in_spare { (spare, data) } else { (data, spare) };

    let ranks = bounds_of(lengths);
    let cuts = splitters::find_cuts(ctx, sorted, &ranks, ranks[lengths.len()], &|a, b| order.less(a, b))?;
    call.check(ctx, if cuts.is_sorted() { Ok(()) } else { Err(no_total_order(range)) })?;
    let counts: Vec<usize> = cuts.windows(2).map(|cut| cut[1] - cut[0]).collect();
    let counts = ctx.all_to_all(&counts)?;

    let sends = cuts.windows(2).map(|cut| &sorted[cut[0]..cut[1]]).enumerate();
    let sends: Vec<_> = sends.filter(|(_, run)| !run.is_empty()).collect();
    let mut room = &mut *arrived;
    let receives = counts.iter().map(|&count| room.split_off_mut(..count).expect("the cuts are exact")).enumerate();
    let mut receives: Vec<_> = receives.filter(|(_, run)| !run.is_empty()).collect();
    call.exchange(ctx, &sends, &mut receives)?;

    let moved_back = Workers::of(ctx, sorted.len()).run(|| order.merge(arrived, sorted, bounds_of(&counts), parallel));
    Ok(in_spare == moved_back)
}

/// Returns whether the result is in `spare`.
fn sort_local<T: Element>(data: &mut [T], spare: &mut [T], parallel: bool, order: &dyn Order<T>) -> bool {
    if !parallel {
        order.sort(data, spare);
        return false;
    }
    let share = data.len().div_ceil(rayon::current_num_threads()).max(1);
    data.par_chunks_mut(share).zip(spare.par_chunks_mut(share)).for_each(|(data, spare)| order.sort(data, spare));
    let bounds = (0..data.len()).step_by(share).chain([data.len()]).collect();
    order.merge(data, spare, bounds, true)
}

/// Zero, and then the running totals.
fn bounds_of(lengths: &[usize]) -> Vec<usize> {
    let mut bounds = vec![0];
    for (i, length) in lengths.iter().enumerate() {
        bounds.push(bounds[i] + length);
    }
    bounds
}

fn no_total_order(range: &Descriptor<'_>) -> Error {
    let message = format!(
        "{range} cannot be sorted: the comparison is not a total order, or differs between units. The range still \
         holds all its elements. Compare floats with total_cmp, and pass the same closure on every unit."
    );
    Error::new(ErrorKind::InvalidArgument, message)
}
