//! Sums of floats whose bits depend on nothing but the elements.

use dart::internal::EnterExt;
use dart::{Call, Context, Result};

use super::norm::{DOWN, GREATEST_SAFE, LEAST_SAFE, UP};
use super::sum::Float;
use super::sum::sealed::Narrow;
use crate::local::exact::{ExactAdder, ExactSum, Rounding};
use crate::local::split::{LEAF, Split};
use crate::operand::{Input, Operand, batches};
use crate::range::{Descriptor, GlobalRange};

/// The exact sum of all elements, rounded once. Collective.
///
/// Its bits depend on nothing but the elements: not on their order, the pattern, or the number of
/// units or threads. On data in the cache it is slower than [`sum`](super::sum()). A sum of exactly zero is `+0.0`.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let a = dash::Array::from_local(ctx, "a", [1e100, 0.5, -1e100])?;
///     assert_eq!(dash::reproducible_sum(ctx, &a)?, 1.0);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn reproducible_sum<R: GlobalRange<Item: Float>>(ctx: &Context, range: &R) -> Result<R::Item> {
    let _entered = ctx.enter("reproducible_sum");
    exact_sum("reproducible_sum", ctx, range.parts(), |x| x).map(rounded)
}

/// As [`dot`](super::dot), with bits as steady as those of [`reproducible_sum`]. Collective.
///
/// Each product is rounded to an `f64`, and their exact sum is rounded once.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let a = dash::Array::from_local(ctx, "a", [1e100, 0.5, 1e100])?;
///     let b = dash::Array::from_local(ctx, "b", [1.0, 3.0, -1.0])?;
///     assert_eq!(dash::reproducible_dot(ctx, &a, &b)?, 3.0);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn reproducible_dot<T: Float>(
    ctx: &Context,
    a: &impl GlobalRange<Item = T>,
    b: &impl GlobalRange<Item = T>,
) -> Result<T> {
    let _entered = ctx.enter("reproducible_dot");
    let ((a, a_storage), (b, b_storage)) = (a.parts(), b.parts());
    let args = [a.arg("first range"), b.arg("second range")];
    let call = Call::new("reproducible_dot", &args);
    let left = Operand::own(&a, a_storage);
    let mut right = Input::paired(ctx, &call, &a, (&b, b_storage))?;
    let mut total = ExactAdder::new().total();
    for batch in batches(ctx, &call, a.layout, &[right.travel()])? {
        let right = right.fetch(ctx, &call, &batch)?;
        let leaf = |slots| {
            let pairs = batch
                .ranks(slots)
                .flat_map(|ranks| left.pairs(&right, ranks));
            let mut adder = ExactAdder::new();
            for (_, a, b) in pairs {
                adder.add_all(a, b, |a, b| a.into() * b.into());
            }
            adder.total()
        };
        total = total.join(
            Split::fixed(ctx, batch.len(), LEAF)
                .among(a.layout.local_len())
                .fold(&leaf, &ExactSum::join),
        );
    }
    call.reduce(ctx, Ok(total), ExactSum::join).map(rounded)
}

/// As [`norm`](super::norm()), with bits as steady as those of [`reproducible_sum`]. Collective.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let a = dash::Array::from_local(ctx, "a", [[3.0, 4.0][ctx.team().unit()]])?;
///     assert_eq!(dash::reproducible_norm(ctx, &a)?, 5.0);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn reproducible_norm<R: GlobalRange<Item: Float>>(ctx: &Context, range: &R) -> Result<R::Item> {
    let _entered = ctx.enter("reproducible_norm");
    let mut scale = 1.0;
    loop {
        let squares = exact_sum("reproducible_norm", ctx, range.parts(), |x| {
            (x * scale) * (x * scale)
        })?;
        // Only squares that leave the safe range take a second pass.
        match squares.round(Rounding::NearestEven) {
            sum if scale == 1.0 && sum < LEAST_SAFE => scale = UP,
            sum if scale == 1.0 && sum > GREATEST_SAFE => scale = DOWN,
            sum => return Ok(Narrow::narrow(sum.sqrt() / scale)),
        }
    }
}

#[track_caller]
fn exact_sum<T: Float>(
    name: &'static str,
    ctx: &Context,
    (range, storage): (Descriptor<'_>, &[T]),
    term: impl Fn(f64) -> f64 + Sync,
) -> Result<ExactSum> {
    let local = range.check(ctx).map(|()| {
        let elements = Operand::own(&range, storage);
        Split::fixed(ctx, range.layout.local_len(), LEAF).fold(
            &|ranks| {
                let mut adder = ExactAdder::new();
                for (_, slice) in elements.slices(ranks) {
                    adder.add_all(slice, slice, |x, _| term(x.into()));
                }
                adder.total()
            },
            &ExactSum::join,
        )
    });
    Call::new(name, &[range.arg("range")]).reduce(ctx, local, ExactSum::join)
}

fn rounded<T: Float>(total: ExactSum) -> T {
    T::narrow(total.round(if size_of::<T>() == size_of::<f64>() {
        Rounding::NearestEven
    } else {
        Rounding::Odd
    }))
}
