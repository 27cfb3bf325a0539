//! Making arrays.

use std::fmt::{self, Display};
use std::sync::Arc;

use dart::internal::{EnterExt, PartLens, SegmentExt};
use dart::{
    AllocId, Arg, Call, Context, Error, ErrorKind, Pending, Result, Segment, Team, fingerprint,
};
use dash_algorithms::Element;

use super::container::{Array, NArray};
use crate::pattern::{Axis, Coordinates, Distribution, Pattern};

impl<T: Element, const N: usize, I: Coordinates<N>> NArray<T, N, I> {
    /// Allocates a zeroed array that is blocked on every axis. Collective, from any thread: calls
    /// are matched by `id`.
    ///
    /// `shape` is the length of an [`Array`], else one extent an axis. It is an error on every unit
    /// if `id` is still in use, if the units disagree on an argument or on `T`, or if the array
    /// does not fit in memory.
    #[track_caller]
    pub fn new(team: &Team, id: impl Into<AllocId>, shape: I) -> Result<Self> {
        Self::with_distribution(team, id, shape, [Distribution::Blocked; N])
    }

    /// As [`Self::new`], with one distribution for all axes or one for each, over a balanced grid
    /// of units. Collective.
    ///
    /// ```
    /// use dash::Distribution::{Cyclic, Whole};
    ///
    /// dash::run_in_process(2, |ctx| {
    ///     let rows =
    ///         dash::Matrix::<f32>::with_distribution(ctx.team(), "rows", [6, 5], [Cyclic, Whole])?;
    ///     assert_eq!(rows.local_shape(), [3, 5]);
    ///     let dealt = dash::Matrix::<f32>::with_distribution(ctx.team(), "dealt", [6, 5], Cyclic)?;
    ///     assert_eq!(dealt.pattern().axes()[1].distribution(), Some(Cyclic));
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn with_distribution(
        team: &Team,
        id: impl Into<AllocId>,
        shape: I,
        distribution: impl Into<[Distribution; N]>,
    ) -> Result<Self> {
        Self::allocate(
            team,
            id.into(),
            ArrayRequest::distributed(team, shape.to_array(), distribution.into()),
        )
    }

    /// As [`Self::new`], with any pattern whose grid has at most as many units as the team.
    /// Collective.
    ///
    /// ```
    /// dash::run_in_process(4, |ctx| {
    ///     let a = dash::Matrix::<f32>::with_pattern(
    ///         ctx.team(),
    ///         "a",
    ///         dash::Pattern::tiled([7, 5], [3, 2], 4)?,
    ///     )?;
    ///     let b = dash::Matrix::<u8>::with_pattern(ctx.team(), "b", a.pattern().clone())?;
    ///     assert_eq!(b.local().len(), [12, 8, 9, 6][ctx.team().unit()]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn with_pattern(team: &Team, id: impl Into<AllocId>, pattern: Pattern<N>) -> Result<Self> {
        Self::allocate(team, id.into(), ArrayRequest::of(pattern))
    }

    /// As [`Self::new`], under an ID that the context [makes up](Context::fresh_id). Collective.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let a = dash::Matrix::<u8>::scratch(ctx, [4, 6])?;
    ///     let b = dash::Matrix::<f64>::scratch_like(ctx, &a)?;
    ///     assert_eq!(a.pattern(), b.pattern());
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn scratch(ctx: &Context, shape: I) -> Result<Self> {
        let _entered = ctx.enter("NArray::scratch");
        Self::new(ctx.team(), ctx.fresh_id()?, shape)
    }

    /// As [`Self::scratch`], with the pattern of `other`. Collective.
    #[track_caller]
    pub fn scratch_like<U: Element>(ctx: &Context, other: &NArray<U, N, I>) -> Result<Self> {
        let _entered = ctx.enter("NArray::scratch_like");
        Self::with_pattern(ctx.team(), ctx.fresh_id()?, other.pattern().clone())
    }

    /// Starts [`Self::new`] and returns at once. Collective; one thread may keep many IDs in flight
    /// in any order.
    ///
    /// ```
    /// dash::run_in_process(2, |ctx| {
    ///     let ids = if ctx.team().unit() == 0 {
    ///         ["x", "y"]
    ///     } else {
    ///         ["y", "x"]
    ///     };
    ///     for pending in ids.map(|id| dash::Array::<u8>::new_async(ctx.team(), id, 10)) {
    ///         assert_eq!(pending.wait()?.len(), 10);
    ///     }
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn new_async(team: &Team, id: impl Into<AllocId>, shape: I) -> Pending<Self> {
        Self::with_distribution_async(team, id, shape, [Distribution::Blocked; N])
    }

    /// Starts [`Self::with_distribution`] and returns at once. Collective.
    #[track_caller]
    pub fn with_distribution_async(
        team: &Team,
        id: impl Into<AllocId>,
        shape: I,
        distribution: impl Into<[Distribution; N]>,
    ) -> Pending<Self> {
        Self::allocate_async(
            team,
            id.into(),
            ArrayRequest::distributed(team, shape.to_array(), distribution.into()),
        )
    }

    /// Starts [`Self::with_pattern`] and returns at once. Collective.
    #[track_caller]
    pub fn with_pattern_async(
        team: &Team,
        id: impl Into<AllocId>,
        pattern: Pattern<N>,
    ) -> Pending<Self> {
        Self::allocate_async(team, id.into(), ArrayRequest::of(pattern))
    }

    #[track_caller]
    fn allocate(team: &Team, id: AllocId, request: ArrayRequest<N>) -> Result<Self> {
        let segment = Segment::with_lens(team, &id, request.lens(team), &request.args())?;
        Ok(Self::assemble(segment, request.pattern?))
    }

    #[track_caller]
    fn allocate_async(team: &Team, id: AllocId, request: ArrayRequest<N>) -> Pending<Self> {
        let pending = Segment::new_async(team, &id, request.lens(team), &request.args());
        pending.map(|segment| {
            Self::assemble(
                segment,
                request.pattern.expect("a bad pattern fails the allocation"),
            )
        })
    }
}

impl<T: Element> Array<T> {
    /// Allocates a zeroed, irregular array in which this unit holds `local_len` elements.
    /// Collective.
    #[track_caller]
    pub fn with_local_len(ctx: &Context, id: impl Into<AllocId>, local_len: usize) -> Result<Self> {
        let _entered = ctx.enter("Array::with_local_len");
        let id = id.into();
        let sizes = under_one_id("Array::with_local_len", ctx, &id, || {
            ctx.all_gather(local_len)
        })?;
        Self::with_pattern(
            ctx.team(),
            id,
            Pattern::from_axes([Axis::irregular(&sizes)?])?,
        )
    }

    /// Joins each unit's `elements`, in unit order, into an irregular array. Collective.
    ///
    /// ```
    /// dash::run_in_process(3, |ctx| {
    ///     let unit = ctx.team().unit();
    ///     let a = dash::Array::from_local(ctx, "a", vec![unit; unit])?;
    ///     assert_eq!(a.to_vec(ctx)?, [1, 2, 2]);
    ///     Ok(())
    /// })?;
    /// # dash::Result::Ok(())
    /// ```
    #[track_caller]
    pub fn from_local(
        ctx: &Context,
        id: impl Into<AllocId>,
        elements: impl AsRef<[T]>,
    ) -> Result<Self> {
        let _entered = ctx.enter("Array::from_local");
        let mut array = Self::with_local_len(ctx, id, elements.as_ref().len())?;
        array.local_mut().copy_from_slice(elements.as_ref());
        Ok(array)
    }
}

/// Runs `steps` once the units of `ctx` agree on `id`. Allocations under different IDs would wait
/// for each other.
#[track_caller]
pub(crate) fn under_one_id<R>(
    op: &'static str,
    ctx: &Context,
    id: &AllocId,
    steps: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let args = [Arg::shown("ID", fingerprint(id), id)];
    let call = Call::new(op, &args);
    call.check(ctx, Ok(()))?;
    call.scope(ctx, steps)
}

/// What this unit asks for. A bad pattern still goes through the collective, so that every unit
/// hears of it.
pub(crate) struct ArrayRequest<const N: usize> {
    shape: Shape<N>,
    pub(crate) pattern: Result<Pattern<N>>,
}

impl<const N: usize> ArrayRequest<N> {
    pub(crate) fn distributed(
        team: &Team,
        shape: [usize; N],
        distribution: [Distribution; N],
    ) -> Self {
        Self {
            shape: Shape(shape),
            pattern: Pattern::new(shape, distribution, team.size()),
        }
    }

    pub(crate) fn maybe(shape: [usize; N], pattern: Result<Pattern<N>>) -> Self {
        Self {
            shape: Shape(shape),
            pattern,
        }
    }

    pub(crate) fn of(pattern: Pattern<N>) -> Self {
        Self {
            shape: Shape(pattern.shape()),
            pattern: Ok(pattern),
        }
    }

    pub(crate) fn local_len(&self, team: &Team) -> Result<usize> {
        self.lens(team).map(|lens| lens(team.unit()))
    }

    pub(crate) fn lens(&self, team: &Team) -> Result<PartLens> {
        match &self.pattern {
            Ok(pattern) if pattern.units() <= team.size() => {
                let pattern = pattern.clone();
                Ok(Arc::new(move |unit| pattern.local_len(unit)))
            }
            Ok(pattern) => {
                let needed = pattern.units();
                let size = team.size();
                let cause = format!(
                    "the pattern is for {needed} units, but the team has {size}. Make it for \
                     {size}."
                );
                Err(Error::new(ErrorKind::InvalidArgument, cause))
            }
            Err(error) => Err(error.clone()),
        }
    }

    pub(crate) fn args(&self) -> [Arg<'_>; 2] {
        let shape = match self.shape.0[..] {
            [len] => Arg::number("length", len as u64),
            _ => Arg::shown("shape", fingerprint(&self.shape.0), &self.shape),
        };
        match &self.pattern {
            Ok(pattern) => [
                shape,
                Arg::shown("distribution", pattern.fingerprint(), pattern),
            ],
            Err(error) => [shape, Arg::shown("distribution", 0, error)],
        }
    }
}

struct Shape<const N: usize>([usize; N]);

impl<const N: usize> Display for Shape<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
