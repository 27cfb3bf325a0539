//! Sums, which may add in any grouping and order.

use std::ops::Mul;

use dart::{Call, Context, Result};
use num_traits::Zero;

use crate::local::exact::{ExactSum, Rounding};
use crate::local::kernels;
use crate::local::split::{LEAF, Split};
use crate::operand::Operand;
use crate::range::{Element, GlobalRange};

/// The sum of all elements. Collective.
///
/// Every unit gets the same bits, whatever the policy, the number of threads and the CPU. For floats they do depend on
/// the pattern; see [`reproducible_sum`]. Integers overflow as `+` does.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::sum(ctx, &a)?, 14);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn sum<R: GlobalRange<Item: Zero>>(ctx: &Context, range: &R) -> Result<R::Item> {
    let (range, storage) = range.parts();
    let local = range.check(ctx).map(|()| {
        let elements = Operand::own(&range, storage);
        Split::fixed(ctx, range.layout.local_len(), LEAF).fold(
            &|ranks| total(elements.slices(ranks).map(|(_, slice)| kernels::sum(slice, slice, |&x, _| x))),
            &|a, b| a + b,
        )
    });
    let args = [range.arg("range")];
    Call::new("sum", &args).reduce(ctx, local, |a, b| a + b)
}

/// The sum of the products of matching elements. Collective.
///
/// Its bits are as steady as those of [`sum`]. The ranges need the same shape; if their patterns differ, each unit
/// buffers its share of `b`.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::dot(ctx, &a.slice(..2), &a.slice(3..))?, 3 * 1 + 1 * 5);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn dot<T, A, B>(ctx: &Context, a: &A, b: &B) -> Result<T>
where
    T: Element + Zero + Mul<Output = T>,
    A: GlobalRange<Item = T>,
    B: GlobalRange<Item = T>,
{
    let ((a, a_storage), (b, b_storage)) = (a.parts(), b.parts());
    let args = [a.arg("first range"), b.arg("second range")];
    let call = Call::new("dot", &args);
    let right = Operand::paired(ctx, &call, &a, (&b, b_storage))?;
    let left = Operand::own(&a, a_storage);
    let local = Split::fixed(ctx, a.layout.local_len(), LEAF).fold(
        &|ranks| total(left.pairs(&right, ranks).map(|(_, a, b)| kernels::sum(a, b, |&a, &b| a * b))),
        &|a, b| a + b,
    );
    call.reduce(ctx, Ok(local), |a, b| a + b)
}

fn total<T: Zero>(terms: impl Iterator<Item = T>) -> T {
    terms.fold(T::zero(), T::add)
}

/// `f32` or `f64`.
pub trait Float: Element + Into<f64> + sealed::Narrow {}

impl Float for f32 {}
impl Float for f64 {}

mod sealed {
    pub trait Narrow {
        fn narrow(wide: f64) -> Self;
    }

    impl Narrow for f32 {
        fn narrow(wide: f64) -> Self {
            wide as f32
        }
    }

    impl Narrow for f64 {
        fn narrow(wide: f64) -> Self {
            wide
        }
    }
}

/// The exact sum of all elements, rounded once. Collective.
///
/// Its bits depend on nothing but the elements: not on their order, the pattern, or the number of units or threads.
/// It is slower than [`sum`]. A sum of exactly zero is `+0.0`.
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
    let (range, storage) = range.parts();
    let local = range.check(ctx).map(|()| {
        let elements = Operand::own(&range, storage);
        Split::fixed(ctx, range.layout.local_len(), LEAF).fold(
            &|ranks| ExactSum::of(elements.slices(ranks).flat_map(|(_, slice)| slice).map(|&x| x.into())),
            &ExactSum::join,
        )
    });
    let args = [range.arg("range")];
    let total = Call::new("reproducible_sum", &args).reduce(ctx, local, ExactSum::join)?;
    let rounding = if size_of::<R::Item>() == size_of::<f64>() { Rounding::NearestEven } else { Rounding::Odd };
    Ok(sealed::Narrow::narrow(total.round(rounding)))
}
