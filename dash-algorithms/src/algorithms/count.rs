//! Counting elements.

use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result};

use crate::buffer::zeroed;
use crate::local::kernels;
use crate::local::split::Split;
use crate::operand::Operand;
use crate::payload::witnesses::{Chooser, probe_of};
use crate::range::{Descriptor, GlobalRange};

/// So many counts ride on the exchange that compares the call. More follow it.
const FEW_BINS: usize = 2048;

/// How many elements satisfy `predicate`. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::count_if(ctx, &a, |&x| x > 1)?, 3);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn count_if<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    predicate: impl Fn(&R::Item) -> bool + Sync,
) -> Result<usize> {
    let _entered = ctx.enter("count_if");
    let (range, storage) = range.parts();
    let local = range.check(ctx).map(|()| {
        let elements = Operand::own(&range, storage);
        let len = range.layout.local_len();
        Split::anywhere(ctx, len, len).fold(
            &|ranks| {
                elements
                    .slices(ranks)
                    .map(|(_, slice)| kernels::count(slice, &predicate))
                    .sum()
            },
            &|a: usize, b| a + b,
        )
    });
    let value_of = |element: &R::Item| Some(predicate(element).into());
    let probe = probe_of(value_of);
    let mut chooser = Chooser::new(ctx, &range, storage, &probe);
    if let Ok(count) = local {
        chooser.add_values(value_of, |_| 0 < count && count < range.layout.local_len());
    }
    let args = [range.arg("range")];
    Call::new("count_if", &args)
        .with_witnesses(&chooser.witnesses)
        .reduce(ctx, local, |a, b| a + b)
}

/// How many elements `bin_of` puts in each of `bins` bins, on every unit. Collective.
///
/// A bin number of `bins` or more is an error on every unit.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::histogram(ctx, &a, 3, |&x| x as usize / 2)?, [2, 1, 2]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn histogram<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    bins: usize,
    bin_of: impl Fn(&R::Item) -> usize + Sync,
) -> Result<Vec<usize>> {
    let _entered = ctx.enter("histogram");
    let (range, storage) = range.parts();
    let local = range.check(ctx).and_then(|()| {
        let elements = Operand::own(&range, storage);
        let len = range.layout.local_len();
        let leaf = |ranks| {
            let mut counts = zeroed::<usize>(bins, range.id)?;
            for (rank, slice) in elements.slices(ranks) {
                for (offset, bin) in slice.iter().map(&bin_of).enumerate() {
                    *counts
                        .get_mut(bin)
                        .ok_or_else(|| no_such_bin::<R>(&range, rank + offset, bin, bins))? += 1;
                }
            }
            Ok(counts)
        };
        // A leaf must count far more elements than it has bins to clear and to merge.
        let leaf_len = (len / 64).max(bins.saturating_mul(16)).max(1);
        Split::fixed(ctx, len, leaf_len).fold(&leaf, &|a: Result<_>, b| Ok(add_counts(a?, b?)))
    });
    let value_of = |element: &R::Item| Some(bin_of(element) as u64);
    let probe = probe_of(value_of);
    let mut chooser = Chooser::new(ctx, &range, storage, &probe);
    if let Ok(counts) = &local {
        chooser.add_values(value_of, |bin| {
            counts.get(bin as usize) != Some(&range.layout.local_len())
        });
    }
    let args = [range.arg("range"), Arg::number("bins", bins as u64)];
    let call = Call::new("histogram", &args);
    let call = call.with_witnesses(&chooser.witnesses);
    if bins <= FEW_BINS {
        return call.reduce_vec(ctx, local, add_counts);
    }
    let mut counts = call.agree(ctx, local)?;
    ctx.all_reduce_slice(&mut counts, |a, b| a + b)?;
    Ok(counts)
}

fn add_counts(mut counts: Vec<usize>, more: Vec<usize>) -> Vec<usize> {
    for (count, more) in counts.iter_mut().zip(more) {
        *count += more;
    }
    counts
}

#[cold]
fn no_such_bin<R: GlobalRange>(
    range: &Descriptor<'_>,
    rank: usize,
    bin: usize,
    bins: usize,
) -> Error {
    let index: R::Index = range.index(range.layout.run(rank).position);
    let message = format!(
        "{range}: element {index:?} falls in bin {bin}, but there are {bins} bins. Clamp the bin \
         number, or ask for more bins."
    );
    Error::new(ErrorKind::OutOfBounds, message)
}
