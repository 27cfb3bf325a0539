//! The one loop over elements, for any number of ranges. All element-wise algorithms are zips.

pub mod access;
pub(crate) mod dots;
mod inner;
pub(crate) mod operands;
mod past_cache;
pub(crate) mod roster;
pub(crate) mod run;
mod samples;
pub(crate) mod sweep;

use std::fmt::Debug;

pub use access::Fields;
use dart::internal::{CallExt, EnterExt, Witnesses};
use dart::{Arg, Call, Context, Error, Result};
pub use operands::{Indices, Operands, Output, indices};

use self::access::Access;
use self::operands::ZipOperand;
use self::run::CallNames;
use self::samples::{Positions, ZipSamples};
use self::sweep::Sweep;
use crate::argument::Value;
use crate::local::split::serially;
use crate::local::total::Total;
use crate::payload::across_units;
use crate::payload::witnesses::{number_of, tolerance_for};
use crate::range::Element;

/// What the closure of a [`zip`] over `Z` gets. [`Operands`] has the table.
pub type Items<'a, Z> = <<Z as ZipOperand>::Access as Access>::Item<'a>;

/// Calls `f` at each position of some ranges, with what each has there. Collective.
///
/// The [`Operands`] need the same shape. If they have one layout, nothing travels and no unit waits
/// for another. Otherwise the inputs are brought to the owners of the outputs, through bounded
/// buffers; all outputs must be laid out alike.
///
/// The loop is vectorised if the compiler inlines `f`, so mark a long closure `#[inline(always)]`.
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
    let _entered = ctx.enter("zip");
    run::for_each(ctx, CallNames("zip", &[]), operands, f)
}

/// [`zip`] with a closure that may fail. Collective; an error on one unit is an error on all.
///
/// ```
/// dash::run_in_process(2, |ctx| {
///     let counts = dash::Array::from_local(ctx, "counts", [3i32, -1])?;
///     let mut sizes = dash::Array::<u32>::new(ctx.team(), "sizes", 4)?;
///     let outcome = dash::try_zip(ctx, (&counts, &mut sizes), |(count, size)| {
///         *size = u32::try_from(count).map_err(dash::Error::other)?;
///         dash::Result::Ok(())
///     });
///     assert!(outcome.is_err());
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn try_zip<Z: Operands, E: From<Error> + Debug + Send>(
    ctx: &Context,
    operands: Z,
    f: impl Fn(Items<'_, Z>) -> std::result::Result<(), E> + Sync,
) -> std::result::Result<(), E> {
    let _entered = ctx.enter("try_zip");
    run::try_for_each(ctx, CallNames("try_zip", &[]), operands, f)
}

/// As [`zip`], and combines `init` with all that `f` returns. Collective.
///
/// `op` must be associative and commutative, so no element travels if the operands have one layout.
/// The result's bits are as steady as those of [`sum`](crate::algorithms::sum). All units must pass
/// the same `init`.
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
    let _entered = ctx.enter("zip_reduce");
    let value = Value::of(&init);
    let args = [Arg::of_type::<U>(), value.arg("initial value")];
    let mut prepared = run::prepare(ctx, CallNames("zip_reduce", &[]), operands, &args, true)?;

    let value_of = |mut saved: &[u8]| f(Z::Access::lend(&mut Z::Access::load(&mut saved)));
    let probe = |first: &[u8], second: Option<&[u8]>| match second {
        None => number_of(&value_of(first)),
        Some(second) => number_of(&op(value_of(first), value_of(second))),
    };
    let saved_bytes = Z::Access::SAVED_BYTES + prepared.site.more_saved_bytes;
    let mut witnesses = Witnesses::new(ctx, prepared.site.positions, saved_bytes, &probe);
    witnesses.tolerate(tolerance_for::<U>());

    let call = Call::new("zip_reduce", &[]);
    let combine = |a: &mut U, b: &U| *a = op(*a, *b);
    let mut total = Total::new();
    // Inputs that travel are here for one batch only, so the witnesses come from the first.
    let mut wants_witnesses = witnesses.are_wanted();
    prepared.for_each_batch(ctx, &call, |access, shape, batch| {
        if batch.len() == 0 || !std::mem::take(&mut wants_witnesses) {
            return Sweep::new(ctx, access, shape, batch).reduce(&mut total, &f, &op);
        }
        let samples = ZipSamples::take(Positions::new(access, shape, batch), &witnesses);
        Sweep::new(ctx, access, shape, batch).reduce(&mut total, &f, &op);
        samples.add_to(ctx, &mut witnesses);
        // Values that change the total are worth a search, unless `f` captures nothing that could
        // tell queries apart.
        if size_of_val(&f) > 0 {
            let so_far = total.settle(&combine).first().and_then(number_of);
            Positions::new(access, shape, batch).add_change(ctx, &mut witnesses, &probe, so_far);
        }
    })?;

    let local = serially(ctx, || total.into_vec(&combine));
    let all = across_units(ctx, &call.with_witnesses(&witnesses), Ok(local), &combine)?;
    Ok(serially(ctx, || {
        all.first().map_or(init, |&all| op(init, all))
    }))
}
