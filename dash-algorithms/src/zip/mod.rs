//! One loop over any number of ranges.
//!
//! The compiler vectorises a loop over many arrays only if it knows that the outputs alias nothing.
//! So the loop goes over a *block* of elements along one axis, and its outputs go to a buffer that
//! is copied to the arrays afterwards.

pub mod access;
mod geometry;
mod operands;
mod samples;
mod sweep;

use dart::internal::{CallExt, StopwatchExt, Witnesses};
use dart::{Arg, Call, Context, Result};
pub use geometry::Geometry;
pub use operands::{Indices, Members, Operands, Output, Sealed, indices};

use self::access::Access;
use self::samples::{Positions, Samples};
use self::sweep::Sweep;
use crate::argument::Value;
use crate::local::split::serially;
use crate::payload::across_units;
use crate::payload::witnesses::{number_of, tolerance_for};
use crate::range::Element;

/// What the closure of a [`zip`] over `Z` gets. [`Operands`] has the table.
pub type Items<'a, Z> = <<Z as Operands>::Access as Access>::Item<'a>;

/// Calls `f` at each position of some ranges, with what each has there. Collective.
///
/// The [`Operands`] need the same shape, and each unit must hold the same positions of all: nothing
/// travels. The loop is vectorised if the compiler inlines `f`, so mark a long closure
/// `#[inline(always)]`.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let array = |id| dash::Array::<f64>::new(ctx.team(), id, 3);
///     let (mut x, mut v, mut mass) = (array("x")?, array("v")?, array("mass")?);
///     dash::fill(ctx, &mut mass, 2.0)?;
///     dash::zip(
///         ctx,
///         (dash::indices(&x), &mass, &mut v, &mut x),
///         |(i, mass, v, x)| {
///             *v += i as f64 / mass;
///             *x += 4.0 * *v;
///         },
///     )?;
///     assert_eq!(x.to_vec(ctx)?, [0.0, 2.0, 4.0]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn zip<Z: Operands>(ctx: &Context, operands: Z, f: impl Fn(Items<'_, Z>) + Sync) -> Result<()> {
    let _timed = ctx.stopwatch("zip");
    let members = Members::of(&operands);
    Call::new("zip", &members.args()).check(ctx, members.check(ctx))?;
    let (shape, access) = (members.local_shape(), operands.into_access());
    Sweep::new(&access, shape).for_each(ctx, &f);
    Ok(())
}

/// As [`zip`], and combines `init` with all that `f` returns. Collective.
///
/// `op` must be associative and commutative, so no element travels on any pattern. The result's
/// bits are as steady as those of [`sum`](crate::algorithms::sum). All units must pass the same
/// `init`.
///
/// On a thread of the program's own, `f` also runs on copies of a few positions of each unit,
/// unless the context is [tagged](Context::tagged). That checks that all units mean the same by it.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let array = |id| dash::Array::<f64>::new(ctx.team(), id, 4);
///     let (mut r, mut q) = (array("r")?, array("q")?);
///     dash::fill(ctx, &mut q, 3.0)?;
///     let update = |(r, q): (&mut f64, f64)| {
///         *r -= 0.5 * q;
///         *r * *r
///     };
///     assert_eq!(
///         dash::zip_reduce(ctx, (&mut r, &q), 0.0, update, |a, b| a + b)?,
///         9.0
///     );
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn zip_reduce<Z: Operands, U: Element>(
    ctx: &Context,
    operands: Z,
    init: U,
    f: impl Fn(Items<'_, Z>) -> U + Sync,
    op: impl Fn(U, U) -> U + Sync,
) -> Result<U> {
    let _timed = ctx.stopwatch("zip_reduce");
    let (members, value) = (Members::of(&operands), Value::of(&init));
    let args = [
        members.args(),
        vec![Arg::of_type::<U>(), value.arg("initial value")],
    ]
    .concat();
    Call::new("zip_reduce", &args).check(ctx, members.check(ctx))?;
    drop(args);
    let (shape, positions) = (members.local_shape(), members.positions());
    let mut access = operands.into_access();

    let value_of = |mut saved: &[u8]| f(Z::Access::lend(&mut Z::Access::load(&mut saved)));
    let probe = |first: &[u8], second: Option<&[u8]>| match second {
        None => number_of(&value_of(first)),
        Some(second) => number_of(&op(value_of(first), value_of(second))),
    };
    let mut witnesses = Witnesses::new(ctx, positions, Z::Access::SAVED_BYTES, &probe);
    witnesses.tolerate(tolerance_for::<U>());
    let samples = Samples::take(&mut access, &shape, &witnesses);
    let local = Sweep::new(&access, shape.clone()).reduce(ctx, &f, &op);
    samples.add_to(ctx, &mut witnesses);
    // Values that change the total are worth a search, unless `f` captures nothing that could tell
    // queries apart.
    if witnesses.are_wanted() && size_of_val(&f) > 0 {
        let positions = Positions::new(&mut access, &shape);
        positions.add_change(
            ctx,
            &mut witnesses,
            &probe,
            local.first().and_then(number_of),
        );
    }

    let call = Call::new("zip_reduce", &[]).with_witnesses(&witnesses);
    let all = across_units(ctx, &call, Ok(local), &|a, b| *a = op(*a, *b))?;
    Ok(serially(ctx, || {
        all.first().map_or(init, |&all| op(init, all))
    }))
}
