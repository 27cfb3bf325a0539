//! The n-th element, the median and quantiles.

use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use num_traits::AsPrimitive;

use super::places::elements_at;
use crate::algorithms::max;
use crate::integer::is_integer;
use crate::number::Number;
use crate::ordered::Ordered;
use crate::range::GlobalRange;

/// The element that [`sort`](crate::algorithms::sort) would put at place `n`, counted from 0. The
/// range stays as it is. Collective.
///
/// It reads the range about once, and a unit needs a few MiB whatever the keys are.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::nth_smallest(ctx, &a, 3)?, 4);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn nth_smallest<R: GlobalRange<Item: Ordered>>(
    ctx: &Context,
    range: &R,
    n: usize,
) -> Result<R::Item> {
    let _entered = ctx.enter("nth_smallest");
    let (range, storage) = range.parts();
    let args = [range.arg("range"), Arg::number("place", n as u64)];
    let call = Call::new("nth_smallest", &args);
    let len = range.layout.len();
    let valid = range.check(ctx).and_then(|()| {
        if n < len {
            return Ok(());
        }
        let message =
            format!("{range} has {len} elements, and so none at place {n}. Name a lower place.");
        Err(Error::new(ErrorKind::OutOfBounds, message))
    });
    call.check_with_next_step(ctx, valid)?;
    Ok(elements_at(ctx, &call, &range, storage, &[n])?[0])
}

/// The middle element in rising order, or the mean of the two middle ones. Collective.
///
/// It is NaN if any element is, and an empty range is an error. See [`nth_smallest`] for the cost.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::median(ctx, &a)?, 3.0);
/// assert_eq!(dash::median(ctx, &a.slice(1..))?, 2.5);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn median<R: GlobalRange<Item: Number + AsPrimitive<f64>>>(
    ctx: &Context,
    range: &R,
) -> Result<f64> {
    let _entered = ctx.enter("median");
    Ok(
        interpolate("median", ctx, range, &[0.5], |lower, upper, _| {
            lower.midpoint(upper)
        })?[0],
    )
}

/// For each of `fractions`, from 0 to 1, the value that far along the sorted range. Collective.
///
/// Between two elements it interpolates linearly, as NumPy does by default. All values are NaN if
/// any element is, and an empty range is an error.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::quantiles(ctx, &a, &[0.0, 0.625, 1.0])?, [1.0, 3.5, 5.0]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn quantiles<R: GlobalRange<Item: Number + AsPrimitive<f64>>>(
    ctx: &Context,
    range: &R,
    fractions: &[f64],
) -> Result<Vec<f64>> {
    let _entered = ctx.enter("quantiles");
    // Measuring from the nearer end keeps the result between the two.
    interpolate(
        "quantiles",
        ctx,
        range,
        fractions,
        |lower, upper, share| match upper - lower {
            span if !span.is_finite() => lower * (1.0 - share) + upper * share,
            span if share < 0.5 => lower + span * share,
            span => upper - span * (1.0 - share),
        },
    )
}

#[track_caller]
fn interpolate<R: GlobalRange<Item: Number + AsPrimitive<f64>>>(
    name: &'static str,
    ctx: &Context,
    range: &R,
    fractions: &[f64],
    between: fn(f64, f64, f64) -> f64,
) -> Result<Vec<f64>> {
    let (about, storage) = range.parts();
    let shown = format!("{fractions:?}");
    let args = [
        about.arg("range"),
        Arg::shown("fractions", fingerprint(&shown), &shown),
    ];
    let call = Call::new(name, &args);
    let len = about.layout.len();
    let valid = about.check(ctx).and_then(|()| {
        let message = match fractions
            .iter()
            .find(|fraction| !(0.0..=1.0).contains(*fraction))
        {
            Some(fraction) => {
                format!("{about} has no quantile {fraction}. Pass fractions from 0 to 1.")
            }
            None if len == 0 => {
                format!("{about} is empty, and so has no {name}. Test its length first.")
            }
            None => return Ok(()),
        };
        Err(Error::new(ErrorKind::InvalidArgument, message))
    });
    call.check(ctx, valid)?;
    if !is_integer::<R::Item>() && max(ctx, range)?.is_some_and(|most| most.as_().is_nan()) {
        return Ok(vec![f64::NAN; fractions.len()]);
    }

    let exact = fractions.iter().map(|fraction| fraction * (len - 1) as f64);
    let around =
        |place: f64| [place.floor(), place.ceil()].map(|place| (place as usize).min(len - 1));
    let mut places = Vec::from_iter(exact.clone().flat_map(around));
    places.sort_unstable();
    places.dedup();
    let elements = elements_at(ctx, &call, &about, storage, &places)?;
    let value_at = |place| elements[places.partition_point(|&other| other < place)].as_();
    let value = |place: f64| match around(place).map(value_at) {
        [lower, upper] if lower == upper => lower,
        [lower, upper] => between(lower, upper, place.fract()),
    };
    Ok(exact.map(value).collect())
}
