//! Building blocks for collectives, here and in the crates above.

use std::future::ready;
use std::sync::Arc;

use bytemuck::{Pod, bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};

use super::entry::Entered;
use super::witnesses::{WitnessList, Witnesses};
use crate::base::error::{Error, Result};
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::collective::stream::exchange::ExchangeFailure;
use crate::collective::stream::header::{Arg, Args, Header, OF_PHASE, describe, extend, signature};
use crate::collective::stream::payload::StepPayload;
use crate::collective::stream::reduction::{Combine, StepReduction};
use crate::collective::stream::state::{Stream, Turn, UnderWay};
use crate::engine::pending::{Pending, PendingExt};
use crate::transport::wire::codec::Buffer;

/// After a payload of this size the sender polls until MPI has sent it (`Engine::linger`).
pub(super) const LINGER_FROM: usize = 2048;

/// One collective call: its name, the arguments that all units must pass alike, and the caller's
/// line.
///
/// Each method takes this unit's contribution as a `Result`. If any unit brings an error, all
/// return the lowest such unit's, and the context stays usable.
///
/// ```
/// use dart::{Arg, Call};
/// dart::run_in_process(2, |ctx| {
///     let mine = ctx.team().unit() as u64;
///     assert_eq!(
///         Call::new("total", &[]).reduce(ctx, Ok(mine), |a, b| a + b)?,
///         1
///     );
///     assert!(
///         Call::new("resize", &[Arg::number("length", mine)])
///             .check(ctx, Ok(()))
///             .is_err()
///     );
///     Ok(())
/// })
/// .unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    origin: Origin,
    args: &'a [Arg<'a>],
    signature: u64,
    witnesses: Option<&'a Witnesses<'a>>,
}

#[inline]
pub(crate) fn in_unit_order<T: Pod>(
    mut op: impl FnMut(T, T) -> T,
) -> impl FnMut(&mut Buffer, &[u8], bool) {
    move |mine, theirs, is_lower| {
        let a = pod_read_unaligned(mine);
        let b = pod_read_unaligned(theirs);
        mine.copy_from_slice(bytes_of(&if is_lower { op(b, a) } else { op(a, b) }));
    }
}

/// A contribution as a unit's value and its consent.
#[inline]
fn unpack(local: Result<Buffer>) -> (Buffer, Result<()>) {
    local.map_or_else(|error| (Buffer::new(), Err(error)), |value| (value, Ok(())))
}

impl<'a> Call<'a> {
    /// A call named `op`. Errors and the profile give the line that calls this, so mark the
    /// functions in between `#[track_caller]`. Local.
    #[inline]
    #[track_caller]
    pub fn new(op: &'static str, args: &'a [Arg<'a>]) -> Self {
        Self::at(Origin::here(op), args)
    }

    #[inline]
    pub(crate) fn at(origin: Origin, args: &'a [Arg<'a>]) -> Self {
        Call {
            origin,
            args,
            signature: signature(origin.op, args),
            witnesses: None,
        }
    }

    pub(crate) fn of_phase(origin: Origin, args: &'a [Arg<'a>]) -> Self {
        Call {
            origin,
            args,
            signature: signature(origin.op, args) | OF_PHASE,
            witnesses: None,
        }
    }

    /// The program's own call, for errors and the profile.
    #[inline(always)]
    pub(super) fn origin_in(&self, ctx: &Context) -> Origin {
        ctx.outer.get().unwrap_or(self.origin)
    }

    #[inline]
    pub(crate) fn signature(&self, ctx: &Context) -> u64 {
        match &ctx.work_tag {
            Some(tag) => extend(self.signature, tag),
            None => self.signature,
        }
    }

    #[inline]
    pub(super) fn header<'h>(&'h self, ctx: &'h Context) -> Header<'h> {
        Header {
            signature: self.signature(ctx),
            args: Args::Borrowed(self.args),
            work_tag: ctx.work_tag.as_ref(),
            tag: None,
        }
    }

    #[inline(always)]
    pub(crate) fn begin(&self, ctx: &Context, blocks: bool) -> Result<Turn> {
        // A phase, or a call of an extension's, has not been counted by `enter`.
        if ctx.outer.get().is_none() {
            ctx.stream.pace.note_call();
        }
        ctx.stream.begin(self.origin_in(ctx), blocks)
    }

    /// The header exchange of a call that has begun, without a payload.
    #[inline]
    pub(crate) fn finish(
        &self,
        ctx: &Context,
        turn: Turn,
        valid: Result<()>,
    ) -> std::result::Result<(), ExchangeFailure> {
        self.finish_with(ctx, turn, valid, &mut ())
    }

    fn finish_with(
        &self,
        ctx: &Context,
        turn: Turn,
        valid: Result<()>,
        payload: &mut dyn StepPayload,
    ) -> std::result::Result<(), ExchangeFailure> {
        #[cfg(feature = "tracing")]
        let _span = tracing::debug_span!(
            target: "dash", "collective", unit = ctx.team().unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = payload.own_bytes()
        )
        .entered();
        let _timed = ctx.stream.engine().stopwatch(turn.origin);
        let exchange = ctx.stream.exchange(turn, self.header(ctx), valid, payload);
        ctx.stream.engine().block_on(exchange)
    }

    /// The header exchange. Long data may follow under the turn that it returns.
    #[inline]
    pub(crate) fn carry(
        &self,
        ctx: &Context,
        valid: Result<()>,
        payload: &mut dyn StepPayload,
    ) -> Result<Turn> {
        let turn = self.begin(ctx, true)?;
        match self.finish_with(ctx, turn, valid, payload) {
            Ok(()) => Ok(turn),
            Err(failure) => Err(self.fail_in_step(ctx, failure)),
        }
    }

    /// A unit that has met the others in an earlier call meets them again in this one, and fails
    /// that too.
    #[cold]
    pub(crate) fn fail_in_step(&self, ctx: &Context, mut failure: ExchangeFailure) -> Error {
        while failure.is_ahead() {
            let error = Error::from(failure);
            let again = self.begin(ctx, true);
            match again.map(|turn| self.finish(ctx, turn, Err(error.clone()))) {
                Ok(Err(next @ ExchangeFailure::Agreed { .. })) => failure = next,
                _ => return error,
            }
        }
        failure.into()
    }

    /// Combines the units' values in unit order, and shows `read` the result.
    #[inline]
    pub(crate) fn combine<R>(
        &self,
        ctx: &Context,
        mut local: Result<Buffer>,
        combine: &mut dyn FnMut(&mut Buffer, &[u8], bool),
        read: impl FnOnce(&[u8]) -> R,
    ) -> Result<R> {
        let Some(Witnesses { list, probe }) = self.witnesses else {
            return self.combine_payloads(ctx, local, combine, |_, result| Ok(read(result)));
        };
        let value_bytes = self.attach(ctx, &mut local, list);
        let mut fold = |mine: &mut Buffer, theirs: &[u8], is_lower| {
            list.fold(value_bytes, combine, mine, theirs, is_lower)
        };
        self.combine_payloads(ctx, local, &mut fold, |turn, result| {
            let (value, trailer) = result.split_at(value_bytes);
            let stream = &ctx.stream;
            if !trailer.is_empty()
                && let Some(finding) = list.examine(stream, turn, trailer, probe)?
            {
                stream.engine().block_on(finding.share(stream, turn))?;
            }
            Ok(read(value))
        })
    }

    #[inline]
    fn combine_payloads<R>(
        &self,
        ctx: &Context,
        local: Result<Buffer>,
        combine: &mut dyn FnMut(&mut Buffer, &[u8], bool),
        read: impl FnOnce(Turn, &[u8]) -> Result<R>,
    ) -> Result<R> {
        let (value, valid) = unpack(local);
        let mut reduction = StepReduction::in_unit_order(ctx.team().members(), value, combine);
        let turn = self.carry(ctx, valid, &mut reduction)?;
        if reduction.result().len() > LINGER_FROM {
            ctx.stream.engine().linger();
        }
        read(turn, reduction.result())
    }

    /// Appends the witnesses to this unit's value, and returns the size that it had.
    #[inline(always)]
    fn attach(&self, ctx: &Context, local: &mut Result<Buffer>, witnesses: &WitnessList) -> usize {
        let Ok(value) = local else {
            return 0;
        };
        let value_bytes = value.len();
        if let Err(error) = witnesses.attach(ctx, self.origin_in(ctx).at, value) {
            *local = Err(error);
        }
        value_bytes
    }

    /// Collective: succeeds if all units make this call and none brings an error.
    #[inline]
    pub fn check(&self, ctx: &Context, local: Result<()>) -> Result<()> {
        if self.witnesses.is_some() {
            return self.reduce(ctx, local, |(), ()| ());
        }
        self.carry(ctx, local, &mut ()).map(drop)
    }

    /// Collective, but sends nothing and waits for nobody: [`check`](Self::check) for a call that
    /// needs no other unit's data. An error in `local` is returned at once.
    ///
    /// The call is compared by the context's next message. If units have made different calls, or
    /// only some have had an error, the call that sends that message fails.
    ///
    /// ```
    /// use dart::{Arg, Call};
    /// dart::run_in_process(2, |ctx| {
    ///     let length = Arg::number("length", ctx.team().unit() as u64);
    ///     Call::new("resize", &[length]).check_later(ctx, Ok(()))?;
    ///     let error = ctx.barrier().unwrap_err().to_string();
    ///     assert!(error.contains("resize") && error.contains("disagree on the length"));
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[inline]
    pub fn check_later(&self, ctx: &Context, local: Result<()>) -> Result<()> {
        ctx.stream
            .defer(self.origin_in(ctx), &self.header(ctx), local)?;
        ctx.stream.engine().after_call();
        Ok(())
    }

    /// Collective: as [`check`](Self::check), and combines the units' values in unit order. `op`
    /// must be associative. Only the size of `T` is compared, unless the arguments include
    /// [`Arg::of_type`].
    #[inline]
    pub fn reduce<T: Pod>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        let value = local.map(|value| Buffer::from_slice(bytes_of(&value)));
        self.with_type::<T>()
            .combine(ctx, value, &mut in_unit_order(op), pod_read_unaligned)
    }

    /// Payloads of different sizes must never meet, even if the caller left the type out of the
    /// arguments.
    #[inline]
    pub(super) fn with_type<T>(&self) -> Self {
        Call {
            signature: self.signature.wrapping_add(size_of::<T>() as u64).max(1),
            ..*self
        }
    }

    /// Starts a reduction as a task, whose outcome is what `read` makes of the result.
    fn start<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        ctx: &Context,
        local: Result<Buffer>,
        combine: Box<dyn Combine + Send>,
        read: impl FnOnce(Arc<Stream>, Turn, Buffer) -> F + Send + 'static,
    ) -> Pending<T> {
        let turn = match self.begin(ctx, false) {
            Ok(turn) => turn,
            Err(error) => return Pending::ready(Err(error)),
        };
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = ctx.team().unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = local.as_ref().map_or(0, |payload| payload.len()), "started"
        );
        let stream = UnderWay::new(&ctx.stream);
        let signature = self.signature(ctx);
        let args = describe(self.args);
        let work_tag = ctx.work_tag.clone();
        let owner = ctx.stream.clone();
        ctx.stream.unwaited.note_start(turn);
        let pending = Pending::spawn(ctx.team().engine(), async move {
            let stream = stream;
            let header = Header {
                signature,
                args: Args::Kept(&args),
                work_tag: work_tag.as_ref(),
                tag: None,
            };
            let (value, valid) = unpack(local);
            let mut reduction =
                StepReduction::in_unit_order(stream.0.team.members(), value, combine);
            match stream.0.exchange(turn, header, valid, &mut reduction).await {
                // Later calls have their turns already, so this one cannot be made again.
                Err(failure) if failure.is_ahead() => {
                    return Err(stream.0.abandon(turn, failure.into()));
                }
                outcome => outcome?,
            }
            read(
                stream.0.clone(),
                turn,
                Buffer::from_slice(reduction.result()),
            )
            .await
        });
        pending.unless(move || owner.check_cancelled(turn))
    }

    /// Runs the steps of a larger collective. Errors and the profile then give them this call's
    /// name and line, and a panic among them fails the context on all units. Local: it compares
    /// nothing, so make one of the steps a `check`.
    #[inline]
    pub fn scope<R>(&self, ctx: &Context, steps: impl FnOnce() -> R) -> R {
        let _entered = Entered::new(ctx, self.origin);
        steps()
    }
}

/// What the algorithms need beyond the public methods of [`Call`].
pub trait CallExt<'a> {
    /// This call, with an answer that `witnesses` check. They ride on its [`check`](Call::check) or
    /// reduction, whose value must have one size on all units. Local.
    fn with_witnesses(&self, witnesses: &'a Witnesses<'a>) -> Self;

    /// Collective: [`check`](Call::check), which then returns the value in `local`.
    fn agree<T>(&self, ctx: &Context, local: Result<T>) -> Result<T>;

    /// Collective: [`check_later`](Call::check_later) for a call whose next step is an exchange
    /// among all units. An error in `local` is brought to that exchange, so all units return it
    /// from this call.
    fn check_with_next_step(&self, ctx: &Context, local: Result<()>) -> Result<()>;

    /// Collective: combines vectors of any lengths; `op` gets the lower units' first.
    fn reduce_vec<T: Pod>(
        &self,
        ctx: &Context,
        local: Result<Vec<T>>,
        op: impl FnMut(Vec<T>, Vec<T>) -> Vec<T>,
    ) -> Result<Vec<T>>;

    /// Collective: [`reduce`](Call::reduce) without waiting. It also matches the blocking form on
    /// other units.
    fn reduce_async<T: Pod + Send>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl FnMut(T, T) -> T + Send + 'static,
    ) -> Pending<T>;

    /// Collective: [`reduce_async`](Self::reduce_async), with an answer that `witnesses` check.
    /// `probe` is the one that they were made with, and runs on whichever thread finishes the call.
    fn reduce_async_with_witnesses<T: Pod + Send>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl FnMut(T, T) -> T + Send + 'static,
        witnesses: WitnessList,
        probe: impl Fn(&[u8], Option<&[u8]>) -> Option<u64> + Send + Sync + 'static,
    ) -> Pending<T>;
}

impl<'a> CallExt<'a> for Call<'a> {
    #[inline]
    fn with_witnesses(&self, witnesses: &'a Witnesses<'a>) -> Self {
        Call {
            witnesses: Some(witnesses),
            ..*self
        }
    }

    #[inline]
    fn agree<T>(&self, ctx: &Context, local: Result<T>) -> Result<T> {
        self.check(ctx, local.as_ref().map(drop).map_err(Clone::clone))?;
        local
    }

    #[inline]
    fn check_with_next_step(&self, ctx: &Context, local: Result<()>) -> Result<()> {
        match local {
            Ok(()) => self.check_later(ctx, local),
            Err(_) => self.check(ctx, local),
        }
    }

    fn reduce_vec<T: Pod>(
        &self,
        ctx: &Context,
        local: Result<Vec<T>>,
        mut op: impl FnMut(Vec<T>, Vec<T>) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut combine = |mine: &mut Buffer, theirs: &[u8], is_lower: bool| {
            let a = pod_collect_to_vec(mine);
            let b = pod_collect_to_vec(theirs);
            *mine = Buffer::from_slice(cast_slice(&if is_lower { op(b, a) } else { op(a, b) }));
        };
        let payload = local.map(|values| Buffer::from_slice(cast_slice(&values)));
        self.with_type::<T>()
            .combine(ctx, payload, &mut combine, pod_collect_to_vec)
    }

    fn reduce_async<T: Pod + Send>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl FnMut(T, T) -> T + Send + 'static,
    ) -> Pending<T> {
        let payload = local.map(|value| Buffer::from_slice(bytes_of(&value)));
        let read = |_, _, result: Buffer| ready(Ok(pod_read_unaligned(&result)));
        self.with_type::<T>()
            .start(ctx, payload, Box::new(in_unit_order(op)), read)
    }

    fn reduce_async_with_witnesses<T: Pod + Send>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl FnMut(T, T) -> T + Send + 'static,
        witnesses: WitnessList,
        probe: impl Fn(&[u8], Option<&[u8]>) -> Option<u64> + Send + Sync + 'static,
    ) -> Pending<T> {
        let mut payload = local.map(|value| Buffer::from_slice(bytes_of(&value)));
        let value_bytes = self.attach(ctx, &mut payload, &witnesses);
        let list = Arc::new(witnesses);
        let fold = {
            let list = list.clone();
            let mut combine = in_unit_order(op);
            move |mine: &mut Buffer, theirs: &[u8], is_lower| {
                list.fold(value_bytes, &mut combine, mine, theirs, is_lower)
            }
        };
        let read = move |stream: Arc<Stream>, turn, result: Buffer| async move {
            let (value, trailer) = result.split_at(value_bytes);
            if let Some(finding) = list.examine(&stream, turn, trailer, &probe)? {
                finding.share(&stream, turn).await?;
            }
            Ok(pod_read_unaligned(value))
        };
        self.with_type::<T>()
            .start(ctx, payload, Box::new(fold), read)
    }
}
