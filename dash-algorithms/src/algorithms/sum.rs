//! Sums, which may add in any grouping and order.

use std::fmt::Arguments;
use std::ops::{Mul, Neg};

use bytemuck::cast_ref;
use dart::internal::EnterExt;
use dart::{Call, Context, Result};
use num_complex::Complex;
use num_traits::{Num, Zero};

use crate::integer::{Accumulator, QUICK_LEN, overflow};
use crate::local::kernels;
use crate::local::split::{LEAF, Split, serially};
use crate::local::total::Total;
use crate::operand::{Input, Operand, batches};
use crate::payload::{across_units, is_large};
use crate::range::{Descriptor, Element, GlobalRange};
use crate::with_accumulator;

/// The sum of all elements. Collective.
///
/// Every unit gets the same bits, whatever the policy, the number of threads and the CPU. For
/// floats they do depend on the pattern, though they are added pairwise on any; see
/// [`reproducible_sum`](super::reproducible_sum).
///
/// A sum of integers is exact if it fits the type, even if a partial sum does not. Otherwise the
/// call fails on all units with [`Overflow`](dart::ErrorKind::Overflow), in every build profile.
/// For a total that may not fit, widen the elements with
/// [`transform_reduce`](super::transform_reduce).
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
    let _entered = ctx.enter("sum");
    let (range, storage) = range.parts();
    with_accumulator!(R::Item, sum_in(ctx, &range, storage))
}

#[track_caller]
fn sum_in<T: Element, W: Accumulator<T> + Zero>(
    ctx: &Context,
    range: &Descriptor<'_>,
    storage: &[T],
) -> Result<T> {
    let local = range.check(ctx).map(|()| {
        let elements = Operand::own(range, storage);
        let leaf = |ranks| {
            let pairs = elements.slices(ranks).map(|(_, slice)| (slice, slice));
            total_of(pairs, |&x, _| W::from(x), |slice, _| W::quick_sum(slice))
        };
        split(ctx, range.layout.local_len())
            .fold(&leaf, &|a, b| a.join(b, &add))
            .into_vec(&add)
    });
    finish(
        ctx,
        &Call::new("sum", &[range.arg("range")]),
        local,
        format_args!("{range}: the sum"),
    )
}

/// The sum of the products of matching elements. Collective.
///
/// Its bits are as steady as those of [`sum`], and integers are exact or an error, as there. The
/// ranges need the same shape; if their patterns differ, `b` travels, through bounded buffers. For
/// the length of a vector use [`norm`](super::norm()), whose squares do not overflow.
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
    let _entered = ctx.enter("dot");
    let ((a, a_storage), (b, b_storage)) = (a.parts(), b.parts());
    with_accumulator!(T, dot_in(ctx, (&a, a_storage), (&b, b_storage)))
}

#[track_caller]
fn dot_in<T: Element, W: Accumulator<T> + Zero + Mul<Output = W>>(
    ctx: &Context,
    a: (&Descriptor<'_>, &[T]),
    b: (&Descriptor<'_>, &[T]),
) -> Result<T> {
    sum_of_products(
        "dot",
        ctx,
        a,
        b,
        |&a, &b| W::from(a) * W::from(b),
        W::quick_dot,
    )
}

/// As [`dot`], with the complex conjugate of each element of `a`, as in NumPy's `vdot`. Collective.
///
/// ```
/// use dash::Complex;
///
/// dash::run_in_process(2, |ctx| {
///     let a = dash::Array::from_local(ctx, "a", [Complex::new(3.0, 4.0)])?;
///     assert_eq!(dash::conjugate_dot(ctx, &a, &a)?, Complex::new(50.0, 0.0));
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn conjugate_dot<T: Float + Num + Neg<Output = T>>(
    ctx: &Context,
    a: &impl GlobalRange<Item = Complex<T>>,
    b: &impl GlobalRange<Item = Complex<T>>,
) -> Result<Complex<T>> {
    let _entered = ctx.enter("conjugate_dot");
    let ((a, a_storage), (b, b_storage)) = (a.parts(), b.parts());
    let product = |a: &Complex<T>, b: &Complex<T>| a.conj() * b;
    sum_of_products(
        "conjugate_dot",
        ctx,
        (&a, a_storage),
        (&b, b_storage),
        product,
        |_, _| None,
    )
}

/// `product` and `quick` are as for [`total_of`].
#[track_caller]
fn sum_of_products<T: Element, W: Accumulator<T> + Zero>(
    name: &'static str,
    ctx: &Context,
    (a, a_storage): (&Descriptor<'_>, &[T]),
    (b, b_storage): (&Descriptor<'_>, &[T]),
    product: impl Fn(&T, &T) -> W + Copy + Sync,
    quick: impl Fn(&[T], &[T]) -> Option<W> + Copy + Sync,
) -> Result<T> {
    let args = [a.arg("first range"), b.arg("second range")];
    let call = Call::new(name, &args);
    let mut right = Input::paired(ctx, &call, a, (b, b_storage))?;
    let left = Operand::own(a, a_storage);
    let mut total = Total::new();
    for batch in batches(ctx, &call, a.layout, &[right.travel()])? {
        let right = right.fetch(ctx, &call, &batch)?;
        let leaf = |slots| {
            let pairs = batch
                .ranks(slots)
                .flat_map(|ranks| left.pairs(&right, ranks));
            total_of(pairs.map(|(_, a, b)| (a, b)), product, quick)
        };
        let part = split(ctx, batch.len())
            .among(a.layout.local_len())
            .fold(&leaf, &|a, b| a.join(b, &add));
        serially(ctx, || total.append(part, &add));
    }
    let local = serially(ctx, || total.into_vec(&add));
    finish(
        ctx,
        &call,
        Ok(local),
        format_args!("the dot product of {a} and {b}"),
    )
}

/// Long ranges get long leaves, as memory serves the kernel's streams at full speed only once they
/// have run a while.
fn split(ctx: &Context, len: usize) -> Split<'_> {
    Split::fixed(ctx, len, LEAF * (len / (64 * LEAF)).clamp(1, 256))
}

fn add<T: Zero + Copy>(total: &mut T, term: &T) {
    *total = *total + *term;
}

/// The sum of `term` over pairs of equally long slices, combined into a single partial result. For
/// integers, `quick` may give the same for a short pair.
fn total_of<'a, T: Element, W: Accumulator<T> + Zero>(
    pairs: impl Iterator<Item = (&'a [T], &'a [T])>,
    term: impl Fn(&T, &T) -> W + Copy,
    quick: impl Fn(&[T], &[T]) -> Option<W>,
) -> Total<W> {
    let mut total = Total::new();
    for (a, b) in pairs {
        if const { W::IS_WIDE } {
            for (a, b) in a.chunks(QUICK_LEN).zip(b.chunks(QUICK_LEN)) {
                let one_by_one = || {
                    a.iter()
                        .zip(b)
                        .fold(W::zero(), |sum, (a, b)| sum + term(a, b))
                };
                total.push(&quick(a, b).unwrap_or_else(one_by_one), &add);
            }
        } else if const { is_large::<T>() } {
            a.iter()
                .zip(b)
                .for_each(|(a, b)| total.push(&term(a, b), &add));
        } else {
            kernels::sum(a, b, term, |part| total.push(part, &add));
        }
    }
    total.settle(&add);
    total
}

/// Adds up the units' sums. `what` names the total, in case it overflows. Collective.
fn finish<T: Element, W: Accumulator<T> + Zero>(
    ctx: &Context,
    call: &Call<'_>,
    local: Result<Vec<W>>,
    what: Arguments<'_>,
) -> Result<T> {
    let mut total = across_units(ctx, call, local, &add)?;
    total.resize_with(1, W::zero);
    // Only one of these is compiled. An element may be large, and an `Option` would put more copies
    // on the stack.
    if const { W::IS_WIDE } {
        total[0].narrow().ok_or_else(|| overflow::<T>(what))
    } else {
        Ok(*cast_ref(&total[0]))
    }
}

/// `f32` or `f64`.
pub trait Float: Element + Into<f64> + sealed::Narrow {}

impl Float for f32 {}
impl Float for f64 {}

pub(super) mod sealed {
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
