//! Building blocks for collectives, here and in the crates above.

use std::fmt::{self, Write};

use bytemuck::{Pod, bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};

use crate::base::error::Result;
use crate::base::id::AllocId;
use crate::engine::pending::Pending;
use crate::stream::cargo::Cargo;
use crate::stream::context::Context;
use crate::stream::exchange::{Failure, Header};
use crate::stream::header::{Arg, Args, OF_PHASE, describe, signature, with_work_tag};
use crate::stream::reduction::{Combine, Reduction, partial_results};
use crate::stream::state::{PanicGuard, Stream, Turn, UnderWay};
use crate::sync::Relaxed;
use crate::waiting::wait::Origin;
use crate::wire::codec::Buffer;

/// A shorter step leaves without further help from its sender.
pub(super) const LINGER_FROM: usize = 2048;

/// One collective call: its name, the arguments that all units must pass alike, and the caller's line.
///
/// Each method takes this unit's contribution as a `Result`. If any unit brings an error, all return the lowest such
/// unit's, and the context stays usable.
///
/// ```
/// use dart::{Arg, Call};
/// dart::run_in_process(2, |ctx| {
///     let mine = ctx.team().unit() as u64;
///     assert_eq!(Call::new("total", &[]).reduce(ctx, Ok(mine), |a, b| a + b)?, 1);
///     assert!(Call::new("resize", &[Arg::number("length", mine)]).check(ctx, Ok(())).is_err());
///     Ok(())
/// })
/// .unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    origin: Origin,
    args: &'a [Arg<'a>],
    signature: u64,
}

#[inline]
pub(crate) fn in_unit_order<T: Pod>(mut op: impl FnMut(T, T) -> T) -> impl FnMut(&mut Buffer, &[u8], bool) {
    move |mine, theirs, is_lower| {
        let (a, b) = (pod_read_unaligned(mine), pod_read_unaligned(theirs));
        mine.copy_from_slice(bytes_of(&if is_lower { op(b, a) } else { op(a, b) }));
    }
}

/// A contribution as a unit's value and its consent.
#[inline]
fn unpack(local: Result<Buffer>) -> (Buffer, Result<()>) {
    local.map_or_else(|error| (Buffer::new(), Err(error)), |value| (value, Ok(())))
}

impl<'a> Call<'a> {
    /// A call named `op`. Errors and the profile give the line that calls this, so mark the functions in between
    /// `#[track_caller]`. Local.
    #[inline]
    #[track_caller]
    pub fn new(op: &'static str, args: &'a [Arg<'a>]) -> Self {
        Self::at(Origin::here(op), args)
    }

    #[inline]
    pub(crate) fn at(origin: Origin, args: &'a [Arg<'a>]) -> Self {
        Call { origin, args, signature: signature(origin.op, args) }
    }

    pub(crate) fn of_phase(origin: Origin, args: &'a [Arg<'a>]) -> Self {
        Call { origin, args, signature: signature(origin.op, args) | OF_PHASE }
    }

    #[inline]
    pub(crate) fn signature(&self, ctx: &Context) -> u64 {
        with_work_tag(self.signature, ctx.work_tag.as_ref())
    }

    /// Such as `sum (range: array "a")`.
    pub(super) fn in_words(&self, ctx: &Context) -> String {
        let mut words = String::with_capacity(128) + self.origin.op;
        for arg in self.args {
            let _ = write!(words, " ({arg:?})");
        }
        if let Some(tag) = &ctx.work_tag {
            let _ = write!(words, " (tag: {tag})");
        }
        words
    }

    #[inline(always)]
    pub(crate) fn begin(&self, ctx: &Context, blocks: bool) -> Result<Turn> {
        ctx.stream.begin(ctx.outer.get().unwrap_or(self.origin), blocks)
    }

    /// The header exchange of a call that has begun, without a payload.
    #[inline]
    pub(crate) fn finish(&self, ctx: &Context, turn: Turn, valid: Result<()>) -> std::result::Result<(), Failure> {
        self.finish_with(ctx, turn, valid, &mut ())
    }

    fn finish_with(
        &self,
        ctx: &Context,
        turn: Turn,
        valid: Result<()>,
        cargo: &mut dyn Cargo,
    ) -> std::result::Result<(), Failure> {
        #[cfg(feature = "tracing")]
        let _span = tracing::debug_span!(
            target: "dash", "collective", unit = ctx.team().unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = cargo.own_bytes()
        )
        .entered();
        let _timed = ctx.stream.engine().stopwatch(turn.origin);
        let (args, work_tag) = (Args::Borrowed(self.args), ctx.work_tag.as_ref());
        let header = Header { signature: self.signature(ctx), args, work_tag, tag: None };
        ctx.stream.engine().block_on(ctx.stream.exchange(turn, header, valid, cargo))
    }

    /// The header exchange. Long data may follow under the turn that it returns.
    #[inline]
    pub(crate) fn carry(&self, ctx: &Context, valid: Result<()>, cargo: &mut dyn Cargo) -> Result<Turn> {
        let turn = self.begin(ctx, true)?;
        self.finish_with(ctx, turn, valid, cargo)?;
        Ok(turn)
    }

    /// Combines the units' values in unit order, and shows `read` the result.
    #[inline]
    pub(crate) fn combine<R>(
        &self,
        ctx: &Context,
        local: Result<Buffer>,
        combine: &mut dyn FnMut(&mut Buffer, &[u8], bool),
        read: impl FnOnce(&[u8]) -> R,
    ) -> Result<R> {
        let (value, valid) = unpack(local);
        let mut reduction = Reduction::in_unit_order(ctx.team().members(), value, combine);
        self.carry(ctx, valid, &mut reduction)?;
        if reduction.result().len() > LINGER_FROM {
            ctx.stream.engine().linger();
        }
        Ok(read(reduction.result()))
    }

    /// Collective: succeeds if all units make this call and none brings an error.
    #[inline]
    pub fn check(&self, ctx: &Context, local: Result<()>) -> Result<()> {
        self.carry(ctx, local, &mut ()).map(drop)
    }

    /// Collective: as [`check`](Self::check), and combines the units' values in unit order. `op` must be associative. Only
    /// the size of `T` is compared, unless the arguments include [`Arg::of_type`].
    #[inline]
    pub fn reduce<T: Pod>(&self, ctx: &Context, local: Result<T>, op: impl FnMut(T, T) -> T) -> Result<T> {
        let value = local.map(|value| Buffer::from_slice(bytes_of(&value)));
        self.with_type::<T>().combine(ctx, value, &mut in_unit_order(op), pod_read_unaligned)
    }

    /// Payloads of different sizes must never meet, even if the caller left the type out of the arguments.
    #[inline]
    pub(super) fn with_type<T>(&self) -> Self {
        Call { signature: self.signature.wrapping_add(size_of::<T>() as u64).max(1), ..*self }
    }

    /// Collective: combines vectors of any lengths; `op` gets the lower units' first.
    #[doc(hidden)]
    pub fn reduce_vec<T: Pod>(
        &self,
        ctx: &Context,
        local: Result<Vec<T>>,
        mut op: impl FnMut(Vec<T>, Vec<T>) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut combine = |mine: &mut Buffer, theirs: &[u8], is_lower: bool| {
            let (a, b) = (pod_collect_to_vec(mine), pod_collect_to_vec(theirs));
            *mine = Buffer::from_slice(cast_slice(&if is_lower { op(b, a) } else { op(a, b) }));
        };
        let payload = local.map(|values| Buffer::from_slice(cast_slice(&values)));
        self.with_type::<T>().combine(ctx, payload, &mut combine, pod_collect_to_vec)
    }

    /// Collective: [`reduce`](Self::reduce) without waiting. It also matches the blocking form on other units.
    #[doc(hidden)]
    pub fn reduce_async<T: Pod + Send>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl FnMut(T, T) -> T + Send + 'static,
    ) -> Pending<T> {
        let payload = local.map(|value| Buffer::from_slice(bytes_of(&value)));
        self.with_type::<T>().start(ctx, payload, Box::new(in_unit_order(op))).map(|bytes| pod_read_unaligned(&bytes))
    }

    fn start(&self, ctx: &Context, local: Result<Buffer>, combine: Box<dyn Combine + Send>) -> Pending<Buffer> {
        let turn = match self.begin(ctx, false) {
            Ok(turn) => turn,
            Err(error) => return Pending::ready(Err(error)),
        };
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = ctx.team().unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = local.as_ref().map_or(0, |payload| payload.len()), "started"
        );
        let (stream, signature, args) = (UnderWay::new(&ctx.stream), self.signature(ctx), describe(self.args));
        let (work_tag, witness) = (ctx.work_tag.clone(), ctx.stream.clone());
        ctx.stream.unwaited.note_start(turn);
        let pending = Pending::spawn(ctx.team().engine(), async move {
            let stream = stream;
            let header = Header { signature, args: Args::Kept(&args), work_tag: work_tag.as_ref(), tag: None };
            let (value, valid) = unpack(local);
            let mut reduction = Reduction::in_unit_order(stream.0.team.members(), value, combine);
            stream.0.exchange(turn, header, valid, &mut reduction).await?;
            Ok(Buffer::from_slice(reduction.result()))
        });
        pending.unless(move || witness.check_cancelled(turn))
    }

    /// Runs the steps of a larger collective. Errors and the profile then give them this call's name and line, and a panic
    /// among them fails the context on all units. Local: it compares nothing, so make one of the steps a `check`.
    #[inline]
    pub fn scope<R>(&self, ctx: &Context, steps: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a Context, Option<Origin>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.outer.set(self.1);
            }
        }
        let _timed = ctx.stream.engine().stopwatch(self.origin);
        let restore = Restore(ctx, ctx.outer.get());
        ctx.outer.set(restore.1.or(Some(self.origin)));
        let guard = PanicGuard(&ctx.stream, None);
        let outcome = steps();
        guard.disarm();
        outcome
    }

    /// Local: a view of what other units contribute to this call's coming [`reduce`](Self::reduce).
    #[doc(hidden)]
    pub fn lookout<'c>(&self, ctx: &'c Context) -> Lookout<'c> {
        let (stream, work_tag) = (&*ctx.stream, ctx.work_tag.as_ref());
        Lookout { stream, seq: stream.calls.load(Relaxed), signature: self.signature, work_tag }
    }
}

/// Lets a search stop early, with no message of its own: a unit that has finished enters the reduction, and its partial
/// results reach the units that it meets there. One that stops for such a result must hand it on as its own, so that it
/// also reaches the units of its node.
pub struct Lookout<'a> {
    stream: &'a Stream,
    seq: u64,
    signature: u64,
    work_tag: Option<&'a AllocId>,
}

impl Lookout<'_> {
    /// Whether a partial result has arrived that satisfies `test`. Local; any thread.
    pub fn any<T: Pod>(&self, mut test: impl FnMut(T) -> bool) -> bool {
        let signature = with_work_tag(self.signature.wrapping_add(size_of::<T>() as u64).max(1), self.work_tag);
        if self.stream.team.size() == 1 {
            return false;
        }
        self.stream.engine().progress();
        self.stream.any_step(self.seq, &mut |theirs, payload| {
            theirs == signature
                && partial_results(self.stream.team.members(), payload).any(|found| test(pod_read_unaligned(found)))
        })
    }
}

impl fmt::Debug for Lookout<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookout").field("context", &self.stream.key.id).finish()
    }
}
