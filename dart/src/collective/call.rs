//! Building blocks for collectives, here and in the crates above.

use std::fmt::{self, Write};

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_collect_to_vec, pod_read_unaligned};

use crate::base::error::{Result, error};
use crate::engine::pending::Pending;
use crate::engine::wait::Origin;
use crate::matching::context::Context;
use crate::matching::exchange::{Failure, Header};
use crate::matching::flags::Step;
use crate::matching::header::{Arg, Args, OF_PHASE, describe, signature};
use crate::matching::stream::{PanicGuard, Stream, Turn, UnderWay};
use crate::sync::Relaxed;
use crate::wire::codec::Buffer;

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

pub(crate) type DynCombine<'a> = &'a mut dyn FnMut(&mut Buffer, &[u8], bool);

#[inline]
pub(super) fn in_unit_order<T: Pod>(mut op: impl FnMut(T, T) -> T) -> impl FnMut(&mut Buffer, &[u8], bool) {
    move |mine, theirs, is_lower| {
        let (a, b) = (pod_read_unaligned(mine), pod_read_unaligned(theirs));
        mine.copy_from_slice(bytes_of(&if is_lower { op(b, a) } else { op(a, b) }));
    }
}

/// Appends received bytes, which need not be aligned.
pub(super) fn append<T: Pod>(values: &mut Vec<T>, bytes: &[u8]) {
    let start = values.len();
    values.resize(start + bytes.len() / size_of::<T>(), T::zeroed());
    cast_slice_mut(&mut values[start..]).copy_from_slice(bytes);
}

impl<'a> Call<'a> {
    /// Local.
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

    pub(crate) fn signature(&self) -> u64 {
        self.signature
    }

    /// Such as `sum (range: array "a")`.
    pub(super) fn in_words(&self) -> String {
        let mut words = String::with_capacity(128) + self.origin.op;
        for arg in self.args {
            let _ = write!(words, " ({arg:?})");
        }
        words
    }

    #[inline]
    pub(crate) fn begin(&self, ctx: &Context, blocks: bool) -> Result<Turn> {
        ctx.stream.begin(ctx.outer.get().unwrap_or(self.origin), blocks)
    }

    /// The header exchange of a call that has begun, without a payload.
    #[inline]
    pub(crate) fn finish(&self, ctx: &Context, turn: Turn, valid: Result<()>) -> std::result::Result<(), Failure> {
        self.finish_with(ctx, turn, valid, &mut Step::default(), &mut |_, _, _| ())
    }

    fn finish_with(
        &self,
        ctx: &Context,
        turn: Turn,
        valid: Result<()>,
        step: &mut Step,
        combine: DynCombine<'_>,
    ) -> std::result::Result<(), Failure> {
        #[cfg(feature = "tracing")]
        let _span = tracing::debug_span!(
            target: "dash", "collective", unit = ctx.team().unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = step.payload.len()
        )
        .entered();
        let header = Header { signature: self.signature, args: Args::Borrowed(self.args), tag: None };
        ctx.stream.engine().block_on(ctx.stream.exchange_in_place(turn, header, valid, step, combine))
    }

    /// The header exchange, with a payload.
    #[inline]
    pub(crate) fn run(&self, ctx: &Context, local: Result<Buffer>, combine: DynCombine<'_>) -> Result<Buffer> {
        let mut step = Step::default();
        let valid = local.map(|payload| step.payload = payload);
        self.finish_with(ctx, self.begin(ctx, true)?, valid, &mut step, combine)?;
        Ok(step.payload)
    }

    /// The header exchange alone. Data may follow under the turn that it returns.
    #[inline]
    pub(crate) fn open(&self, ctx: &Context, local: Result<()>) -> Result<Turn> {
        let turn = self.begin(ctx, true)?;
        self.finish(ctx, turn, local)?;
        Ok(turn)
    }

    /// Collective: succeeds if all units make this call and none brings an error.
    #[inline]
    pub fn check(&self, ctx: &Context, local: Result<()>) -> Result<()> {
        self.open(ctx, local).map(drop)
    }

    /// Collective: combines the units' values in unit order.
    #[inline]
    pub fn reduce<T: Pod>(&self, ctx: &Context, local: Result<T>, op: impl FnMut(T, T) -> T) -> Result<T> {
        let (call, mut step) = (self.with_type::<T>(), Step::default());
        let valid = local.map(|value| step.payload.extend_from_slice(bytes_of(&value)));
        call.finish_with(ctx, call.begin(ctx, true)?, valid, &mut step, &mut in_unit_order(op))?;
        Ok(pod_read_unaligned(&step.payload))
    }

    /// Payloads of different sizes must never meet, even if the caller left the type out of the arguments.
    #[inline]
    fn with_type<T>(&self) -> Self {
        Call { signature: self.signature.wrapping_add(size_of::<T>() as u64).max(1), ..*self }
    }

    /// Collective: combines vectors of any lengths; `op` gets the lower units' first.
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
        Ok(pod_collect_to_vec(&self.with_type::<T>().run(ctx, payload, &mut combine)?))
    }

    /// Collective: [`reduce`](Self::reduce) without waiting. It also matches the blocking form on other units.
    pub fn reduce_async<T: Pod + Send>(
        &self,
        ctx: &Context,
        local: Result<T>,
        op: impl FnMut(T, T) -> T + Send + 'static,
    ) -> Pending<T> {
        let payload = local.map(|value| Buffer::from_slice(bytes_of(&value)));
        self.with_type::<T>().start(ctx, payload, Box::new(in_unit_order(op))).map(|bytes| pod_read_unaligned(&bytes))
    }

    fn start(&self, ctx: &Context, local: Result<Buffer>, mut combine: Box<SendCombine>) -> Pending<Buffer> {
        let turn = match self.begin(ctx, false) {
            Ok(turn) => turn,
            Err(error) => return Pending::ready(Err(error)),
        };
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = ctx.team().unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = local.as_ref().map_or(0, |payload| payload.len()), "started"
        );
        let (stream, signature, args) = (UnderWay::new(&ctx.stream), self.signature, describe(self.args));
        Pending::spawn(ctx.team().engine(), async move {
            let (stream, header) = (stream, Header { signature, args: Args::Kept(&args), tag: None });
            stream.0.exchange(turn, header, local, &mut *combine).await
        })
    }

    /// Runs the steps of a larger collective: they report this call's name and line, and a panic fails the context.
    #[inline]
    pub fn scope<R>(&self, ctx: &Context, steps: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a Context, Option<Origin>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.outer.set(self.1);
            }
        }
        let restore = Restore(ctx, ctx.outer.get());
        ctx.outer.set(restore.1.or(Some(self.origin)));
        let guard = PanicGuard(&ctx.stream, None);
        let outcome = steps();
        guard.disarm();
        outcome
    }

    /// Local: a view of what other units contribute to this call's coming [`reduce`](Self::reduce).
    pub fn lookout<'c>(&self, ctx: &'c Context) -> Lookout<'c> {
        Lookout { stream: &ctx.stream, seq: ctx.stream.calls.load(Relaxed), signature: self.signature }
    }

    /// Collective: each slice of `sends` lands in the slice that its unit lists for this one in `receives`. A unit appears
    /// at most once in each list, and empty slices may be left out.
    pub fn exchange<T: Pod>(
        &self,
        ctx: &Context,
        sends: &[(usize, &[T])],
        receives: &mut [(usize, &mut [T])],
    ) -> Result<()> {
        let sends: Vec<_> = sends.iter().map(|&(unit, values)| (unit, cast_slice(values))).collect();
        let receives: Vec<_> = receives.iter_mut().map(|(unit, values)| (*unit, cast_slice_mut(values))).collect();
        let mut units = sends.iter().map(|send| send.0).chain(receives.iter().map(|receive| receive.0));
        let turn = self.with_type::<T>().open(ctx, units.try_for_each(|unit| ctx.team().check_unit("a peer", unit)))?;
        move_bytes(&ctx.stream, turn, size_of::<T>(), sends, receives)
    }
}

type SendCombine = dyn FnMut(&mut Buffer, &[u8], bool) + Send;

/// A transfer whose lengths both sides know.
pub(super) fn move_bytes(
    stream: &Stream,
    turn: Turn,
    element_size: usize,
    mut sends: Vec<(usize, &[u8])>,
    mut receives: Vec<(usize, &mut [u8])>,
) -> Result<()> {
    sends.retain(|(_, bytes)| !bytes.is_empty());
    receives.retain(|(_, bytes)| !bytes.is_empty());
    let sources: Vec<_> = receives.iter().map(|(unit, _)| *unit).collect();
    let unequal = |unit| error!(Mismatch, "unit {unit} sent another number of elements than this unit expects.");
    stream.transfer(turn, element_size, &sends, &sources, &mut |place, bytes| {
        let (unit, room) = &mut receives[place];
        room.split_off_mut(..bytes.len()).map(|room| room.copy_from_slice(bytes)).ok_or_else(|| unequal(*unit))
    })?;
    receives
        .iter()
        .find(|(_, room)| !room.is_empty())
        .map_or(Ok(()), |(unit, _)| Err(stream.abandon(turn, unequal(*unit))))
}

/// Lets a search stop early, with no message of its own: a unit that has finished enters the reduction, and its partial
/// results reach every unit that is still searching and needs them.
pub struct Lookout<'a> {
    stream: &'a Stream,
    seq: u64,
    signature: u64,
}

impl Lookout<'_> {
    /// Whether a partial result has arrived that satisfies `test`. Local; any thread.
    pub fn any<T: Pod>(&self, mut test: impl FnMut(T) -> bool) -> bool {
        let (engine, signature) = (self.stream.engine(), self.signature.wrapping_add(size_of::<T>() as u64).max(1));
        if self.stream.team.size() == 1 {
            return false;
        }
        engine.progress();
        let Some(mailbox) = engine.mailbox.try_lock() else { return false };
        self.stream.any_step(&mailbox, self.seq, &mut |step| {
            step.signature == signature && test(pod_read_unaligned(&step.payload))
        })
    }
}

impl fmt::Debug for Lookout<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookout").field("context", &self.stream.key.id).finish()
    }
}
