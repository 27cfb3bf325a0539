//! Moving elements between ranges, and out of them.

use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result};

use crate::buffer::zeroed;
use crate::matches::Matches;
use crate::range::{Descriptor, Element, GlobalRange, GlobalRangeMut};
use crate::redistribute::redistribute;
use crate::stretches::Stretches;
use crate::zip::Output;
use crate::zip::operands::ByReference;
use crate::zip::run::{self, CallNames};

/// Copies `source` to `target`, which has the same shape and any pattern. Collective; the buffers
/// are bounded, and within one layout nothing travels.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut cyclic =
///     dash::Array::with_distribution(ctx.team(), "cyclic", 3, dash::Distribution::Cyclic)?;
/// dash::copy(ctx, &a.slice(2..), &mut cyclic)?;
/// assert_eq!(cyclic.to_vec(ctx)?, [4, 1, 5]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn copy<T: Element>(
    ctx: &Context,
    source: &impl GlobalRange<Item = T>,
    target: &mut impl GlobalRangeMut<Item = T>,
) -> Result<()> {
    let _entered = ctx.enter("copy");
    if source
        .parts()
        .0
        .layout
        .has_owners_of(target.parts().0.layout)
    {
        let names = CallNames("copy", &["source", "target"]);
        return run::for_each(
            ctx,
            names,
            (ByReference(source), Output(target)),
            |(from, to)| *to = *from,
        );
    }
    let (from, source) = source.parts();
    let (to, target) = target.parts_mut();
    let args = [from.arg("source"), to.arg("target")];
    let call = Call::new("copy", &args);
    call.check_later(ctx, from.check_with(ctx, &to))?;
    redistribute(ctx, &call, from.layout, source, to.layout, target)
}

/// Copies the elements that satisfy `predicate`, in order, to the start of `target`, and returns
/// how many they are. Collective.
///
/// The rest of `target` is left alone. If it is too short, that is an error and nothing is written.
/// A unit needs a bit for each element of its share of the source.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// let mut large = dash::Array::<i32>::new(ctx.team(), "large", 4)?;
/// assert_eq!(dash::copy_if(ctx, &a, &mut large, |&x| x > 1)?, 3);
/// assert_eq!(large.to_vec(ctx)?, [3, 4, 5, 0]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn copy_if<T: Element>(
    ctx: &Context,
    source: &impl GlobalRange<Item = T>,
    target: &mut impl GlobalRangeMut<Item = T>,
    predicate: impl Fn(&T) -> bool + Sync,
) -> Result<usize> {
    let _entered = ctx.enter("copy_if");
    let ((from, source), (to, target)) = (source.parts(), target.parts_mut());
    let args = [from.arg("source"), to.arg("target")];
    let call = Call::new("copy_if", &args);
    call.check(ctx, from.check(ctx).and_then(|()| to.check(ctx)))?;

    let matches = Matches::of(ctx, &call, (&from, source), predicate)?;
    let count = matches.count();
    let room = to.layout.len();
    if count > room {
        let message = format!(
            "copy_if: {count} elements of {from} match, but {to} holds only {room}. Size the \
             target with count_if."
        );
        return Err(Error::new(ErrorKind::OutOfBounds, message));
    }
    matches.copy(ctx, &call, (&from, source), (to.layout, target))?;
    Ok(count)
}

/// All elements in row-major order, on every unit. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// assert_eq!(dash::collect(ctx, &a.slice(1..4))?, [1, 4, 1]);
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn collect<R: GlobalRange>(ctx: &Context, range: &R) -> Result<Vec<R::Item>> {
    let _entered = ctx.enter("collect");
    let (range, storage) = range.parts();
    let args = [range.arg("range")];
    let call = Call::new("collect", &args);
    let mut all = call.agree(
        ctx,
        range
            .check(ctx)
            .and_then(|()| zeroed(range.layout.len(), range.id)),
    )?;
    gather(ctx, &call, &range, storage, 0, &mut all)?;
    ctx.broadcast_slice(0, &mut all)?;
    Ok(all)
}

/// All elements in row-major order on the unit `root`, and `None` on the others. Collective.
///
/// ```
/// # dash::run_in_process(2, |ctx| {
/// # let parts: [&[i32]; 2] = [&[3, 1, 4], &[1, 5]];
/// # let a = dash::Array::from_local(ctx, "a", parts[ctx.team().unit()])?;
/// // `a` holds [3, 1, 4, 1, 5].
/// if let Some(all) = dash::collect_on(ctx, &a, 1)? {
///     assert_eq!((ctx.team().unit(), all), (1, vec![3, 1, 4, 1, 5]));
/// }
/// # Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn collect_on<R: GlobalRange>(
    ctx: &Context,
    range: &R,
    root: usize,
) -> Result<Option<Vec<R::Item>>> {
    let _entered = ctx.enter("collect_on");
    let (range, storage) = range.parts();
    let args = [range.arg("range"), Arg::number("root", root as u64)];
    let call = Call::new("collect_on", &args);
    let is_root = ctx.team().unit() == root;
    let units = ctx.team().size();
    let buffer = range.check(ctx).and_then(|()| {
        if root >= units {
            let message = format!("{range}: there is no unit {root}. Name a root below {units}.");
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
        zeroed(if is_root { range.layout.len() } else { 0 }, range.id)
    });
    let mut all = call.agree(ctx, buffer)?;
    gather(ctx, &call, &range, storage, root, &mut all)?;
    Ok(is_root.then_some(all))
}

fn gather<T: Element>(
    ctx: &Context,
    call: &Call<'_>,
    range: &Descriptor<'_>,
    storage: &[T],
    root: usize,
    all: &mut [T],
) -> Result<()> {
    let lengths =
        (0..ctx.team().size()).map(|unit| if unit == root { range.layout.len() } else { 0 });
    redistribute(
        ctx,
        call,
        range.layout,
        storage,
        &Stretches::new(lengths, ctx.team().unit()),
        all,
    )
}
