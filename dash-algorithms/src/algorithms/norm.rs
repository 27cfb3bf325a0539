//! The Euclidean norm, without needless overflow or underflow.

use dart::internal::EnterExt;
use dart::{Call, Context, Result};

use super::sum::Float;
use super::sum::sealed::Narrow;
use crate::local::kernels;
use crate::local::split::{LEAF, Split};
use crate::local::total::Total;
use crate::operand::Operand;
use crate::range::GlobalRange;

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// Sums of squares within these bounds have lost nothing that counts, and 2^64 of them still fit an
/// `f64`.
pub(super) const LEAST_SAFE: f64 = power_of_two(-900);
pub(super) const GREATEST_SAFE: f64 = power_of_two(900);
/// Scaling by these is exact, and brings the squares of any other slice into range.
pub(super) const UP: f64 = power_of_two(600);
pub(super) const DOWN: f64 = power_of_two(-600);

/// Sums of the squares of tiny numbers scaled [`UP`], of ordinary ones, and of huge ones scaled
/// [`DOWN`].
type Squares = [f64; 3];

/// The square root of the sum of all elements' squares; for a matrix, the Frobenius norm.
/// Collective.
///
/// It is NaN if any element is, and it overflows or underflows only if the norm itself does. As
/// with [`sum`](super::sum()), its bits depend on the pattern, but not on the policy, the threads
/// or the CPU.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let a = dash::Array::from_local(ctx, "a", [[3e30f32, 4e30][ctx.team().unit()]])?;
///     assert_eq!(dash::dot(ctx, &a, &a)?, f32::INFINITY);
///     assert!((dash::norm(ctx, &a)? / 5e30 - 1.0).abs() < 1e-6);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn norm<R: GlobalRange<Item: Float>>(ctx: &Context, range: &R) -> Result<R::Item> {
    let _entered = ctx.enter("norm");
    let (range, storage) = range.parts();
    let add = |a: Squares, b: Squares| [a[0] + b[0], a[1] + b[1], a[2] + b[2]];
    let local = range.check(ctx).map(|()| {
        let (elements, add_to) = (
            Operand::own(&range, storage),
            |a: &mut Squares, b: &Squares| *a = add(*a, *b),
        );
        let leaf = |ranks| {
            let mut total = Total::new();
            elements
                .slices(ranks)
                .for_each(|(_, slice)| total.push(&squares(slice), &add_to));
            total.settle(&add_to).first().copied().unwrap_or_default()
        };
        Split::fixed(ctx, range.layout.local_len(), LEAF).fold(&leaf, &add)
    });
    let [tiny, ordinary, huge] =
        Call::new("norm", &[range.arg("range")]).reduce(ctx, local, add)?;
    Ok(Narrow::narrow(if huge > 0.0 {
        (huge + ordinary * DOWN * DOWN).sqrt() * UP
    } else if ordinary == 0.0 {
        tiny.sqrt() * DOWN
    } else {
        (ordinary + tiny * DOWN * DOWN).sqrt()
    }))
}

/// The slice is at most a leaf, so its parts need no pairwise total.
fn sum_of_squares<T: Float>(slice: &[T], scale: impl Fn(f64) -> f64) -> f64 {
    let mut sum = 0.0;
    kernels::sum(
        slice,
        slice,
        |&x, _| scale(x.into()) * scale(x.into()),
        |part| sum += part,
    );
    sum
}

/// Only a slice whose plain sum is out of range is read twice. A NaN counts as ordinary.
fn squares<T: Float>(slice: &[T]) -> Squares {
    let scaled = |scale: f64| sum_of_squares(slice, |x| x * scale);
    match sum_of_squares(slice, |x| x) {
        sum if sum < LEAST_SAFE => [scaled(UP), 0.0, 0.0],
        sum if sum > GREATEST_SAFE => [0.0, 0.0, scaled(DOWN)],
        sum => [0.0, sum, 0.0],
    }
}
