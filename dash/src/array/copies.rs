//! Copies that `copy` cannot make: within one array, and between teams.

use dart::internal::{CallExt, EnterExt};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::internal::{
    DescriptorExt, Layout, redistribute, redistribute_by_position, reserved,
};
use dash_algorithms::{Descriptor, Element, GlobalRange, GlobalRangeMut};

use super::container::NArray;
use crate::pattern::{Coordinates, Region, Selection};

impl<T: Element, const N: usize, I: Coordinates<N>> NArray<T, N, I> {
    /// Copies `region` to the box of its shape that starts at `to`. The two may overlap. Collective.
    ///
    /// A unit needs a buffer as large as its part of the region.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let mut a = dash::Array::<usize>::new(ctx.team(), "a", 5)?;
    ///     dash::generate(ctx, &mut a, |i| i)?;
    ///     a.copy_within(ctx, ..4, 1)?;
    ///     assert_eq!(a.to_vec(ctx)?, [0, 0, 1, 2, 3]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn copy_within(&mut self, ctx: &Context, region: impl Region<N>, to: I) -> Result<()> {
        let _entered = ctx.enter("NArray::copy_within");
        let source = self.slice(region);
        let start = to.to_array();
        let target = self.slice(std::array::from_fn::<_, N, _>(|n| {
            start[n]..start[n].saturating_add(source.shape()[n])
        }));
        let (from, storage) = source.parts();
        let to = target.parts().0;
        let args = [from.arg("source"), to.arg("target")];
        let len = from.layout().local_len();
        let buffer = from
            .check(ctx)
            .and(to.check(ctx))
            .and_then(|()| reserved(len, self.id()));
        let mut buffer = Call::new("NArray::copy_within", &args).agree(ctx, buffer)?;
        for span in from.layout().spans(0..len) {
            buffer.extend_from_slice(&storage[span]);
        }

        let from = source.selection().packed();
        let to = target.selection().clone();
        redistribute(
            ctx,
            &Call::new("NArray::copy_within", &[]),
            &from,
            &buffer,
            &to,
            self.local_mut(),
        )
    }
}

/// [`copy`](crate::copy) between ranges of two teams, which may share units or not. Collective on a
/// context whose team includes both.
///
/// Each unit passes the ranges of the teams that it belongs to, and `None` for the others. Lists are
/// not supported. If you hold an `Option` of an array, pass `a.as_ref().map(|a| a as _)`, or the
/// same with `as_mut`.
///
/// ```
/// use dash::Array;
///
/// dash::run_in_process(3, |ctx| {
///     let is_producer = ctx.team().unit() < 2;
///     let team = ctx.split(usize::from(is_producer), 0)?;
///     let mut a = Array::<u8>::new(&team, "a", 4)?;
///     if is_producer {
///         a.local_mut().fill(1 + team.unit() as u8);
///         dash::copy_between_teams(ctx, Some(&a), None)?;
///     } else {
///         dash::copy_between_teams(ctx, None, Some(&mut a))?;
///         assert_eq!(a.local(), [1, 1, 2, 2]);
///     }
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn copy_between_teams<T: Element, const N: usize, I: Coordinates<N>>(
    ctx: &Context,
    source: Option<&dyn GlobalRange<Item = T, Index = I>>,
    target: Option<&mut dyn GlobalRangeMut<Item = T, Index = I>>,
) -> Result<()> {
    let _entered = ctx.enter("copy_between_teams");
    let (from, source) = source.map(|range| range.parts()).unzip();
    let (to, target) = target.map(|range| range.parts_mut()).unzip();
    let args = [Arg::of_type::<T>(), Arg::number("number of axes", N as u64)];
    let call = Call::new("copy_between_teams", &args);
    let from = shared_layout::<N>(ctx, &call, "source", from)?;
    let to = shared_layout::<N>(ctx, &call, "target", to)?;
    if !(&from as &dyn Layout).has_shape_of(&to) {
        let message = format!(
            "copy_between_teams: the source has shape {:?}, but the target has shape {:?}. Pass ranges of one shape.",
            from.shape(),
            to.shape()
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    // In the larger team an owner's number is no sum over the axes, which a move by axes needs.
    redistribute_by_position(
        ctx,
        &call,
        &from,
        source.unwrap_or_default(),
        &to,
        target.unwrap_or_default(),
    )
}

/// What a unit says of the range that it has passed.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Holder {
    /// Its numbers in the context's team and in the range's.
    unit: usize,
    member: usize,
    members: usize,
    range: u64,
}

/// The layout of a range that only some units have, with units as `ctx` numbers them. Collective.
fn shared_layout<const N: usize>(
    ctx: &Context,
    call: &Call<'_>,
    role: &str,
    range: Option<Descriptor<'_>>,
) -> Result<impl Layout + use<N>> {
    let refuse = |why: String| Error::new(ErrorKind::InvalidArgument, format!("the {role}{why}"));
    let selection = range.map(|range| {
        range.error().map_or(Ok(()), |error| Err(error.clone()))?;
        let selection = range.layout().as_any().downcast_ref::<Selection<N>>();
        selection
            .cloned()
            .ok_or_else(|| refuse(format!(", {range}, is a list. Copy it to an array first.")))
    });
    let holder = range.map(|range| Holder {
        unit: ctx.team().unit(),
        member: range.team().unit(),
        members: range.team().size(),
        range: fingerprint(&(range.fingerprint(), range.team().name())),
    });
    let own = selection
        .clone()
        .transpose()
        .map(|_| Vec::from_iter(holder));
    let mut holders = call.reduce_vec(ctx, own, |lower, upper| [lower, upper].concat())?;
    holders.sort_by_key(|holder| holder.member);
    let Some(&first) = holders.first() else {
        return Err(refuse(
            " is `None` on every unit. The units of its team must pass it.".into(),
        ));
    };
    if let Some(other) = holders.iter().find(|holder| holder.range != first.range) {
        let message = format!(
            "units {} and {} have passed different {role}s. Pass the same.",
            first.unit, other.unit
        );
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    if holders.len() != first.members {
        return Err(refuse(format!(
            " belongs to {} units, but {} have passed it. All must, on a context whose team includes them.",
            first.members,
            holders.len()
        )));
    }

    let selection = selection.transpose()?;
    let words = selection
        .as_ref()
        .filter(|_| ctx.team().unit() == first.unit)
        .map(Selection::to_words);
    let words = call.reduce_vec(ctx, Ok(words.unwrap_or_default()), |lower, upper| {
        [lower, upper].concat()
    })?;
    let selection = selection.map_or_else(|| Selection::from_words(&words), Ok)?;
    Ok(selection.renumbered(holders.iter().map(|holder| holder.unit).collect()))
}
