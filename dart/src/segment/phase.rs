//! Entering and leaving a phase.
//!
//! A unit that fails inside goes to the exit and repeats it until all are there. Each repeat meets the collective that the
//! others are in, and fails it. So nobody hangs, and the context's calls stay in step.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::reach::Reach;
use super::tracker::Tracker;
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::mishap::Mishap;
use crate::base::panics;
use crate::collective::call::Call;
use crate::failure::news::blame;
use crate::stream::context::Context;
use crate::stream::exchange::Failure;
use crate::stream::header::{Arg, fingerprint};
use crate::sync::{Relaxed, SeqCst};
use crate::waiting::wait::Origin;
use crate::wire::message::Message;

pub(super) struct Phase<'a> {
    pub ctx: &'a Context,
    pub reach: &'a Reach,
    /// Set if other units may still be in the phase when this one is out of it.
    pub in_doubt: &'a AtomicBool,
    pub origin: Origin,
}

/// Dropped only if the entry or the exit unwinds, as a `tracing` subscriber can make them.
struct Doubt<'a>(&'a AtomicBool);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Reach {
    pub fn fingerprint(&self) -> u64 {
        fingerprint(&(self.target.team, self.target.segment))
    }
}

impl Phase<'_> {
    pub fn run<R, E: From<Error> + Debug>(
        &self,
        body: impl FnOnce(Arc<Tracker>) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        let doubt = Doubt(self.in_doubt);
        let entry = self.enter();
        std::mem::forget(doubt);
        let (entry, doubt, tracker) = (entry?, Doubt(self.in_doubt), Arc::<Tracker>::default());
        let outcome = catch_unwind(AssertUnwindSafe(|| body(tracker.clone())));
        let failure = Mishap::of_outcome(&outcome);
        let exit = self.exit(entry, &tracker, failure);
        std::mem::forget(doubt);
        let outcome = outcome.unwrap_or_else(|panic| {
            panics::remember(&*panic);
            resume_unwind(panic)
        });
        match exit {
            // Survivors that heard of a death sooner have left and freed their parts, so the body's error may be a symptom.
            Err(death) if death.kind() == ErrorKind::PeerDied => Err(death.into()),
            exit => outcome.and_then(|value| Ok(exit.map(|()| value)?)),
        }
    }

    /// Returns the entry's number on the context.
    fn enter(&self) -> Result<u64> {
        let (ctx, reach) = (self.ctx, self.reach);
        let mut valid = ctx.expect_team(&reach.team, &reach.key.id);
        if self.in_doubt.load(SeqCst) {
            valid = Err(error!(
                PeerFailed,
                "{} was in a phase when a unit failed. Only its local part can still be used.", reach.key
            ));
        }
        let args = [Arg::shown("array", reach.fingerprint(), &reach.key.id)];
        let call = Call::of_phase(self.origin, &args);
        let turn = call.begin(ctx, true)?;
        reach.team.engine().transport().publish();
        let entered = call.finish(ctx, turn, valid);
        self.in_doubt.fetch_or(matches!(entered, Err(Failure::Broken(_))), SeqCst);
        entered.map(|()| turn.seq).map_err(Error::from)
    }

    fn exit(&self, entry: u64, tracker: &Tracker, failure: Option<Mishap>) -> Result<()> {
        let (ctx, engine, members) = (self.ctx, self.reach.team.engine(), self.reach.team.members());
        let flushed = tracker.flush(engine);
        let cause = failure.map(|mishap| engine.failure_in(members, mishap));
        let sound_alarm = |cause: Option<Error>| {
            let alarm = Message::Alarm { token: ctx.stream.token.load(Relaxed), cause };
            members.others().for_each(|unit| engine.outbox.send(unit, &alarm, &[]));
        };
        cause.iter().for_each(|cause| sound_alarm(Some(cause.clone())));
        let local = cause.as_ref().map_or(flushed, |cause| Err(blame(cause, members)));
        let args = [Arg::number("phase", entry)];
        let call = Call::of_phase(Origin { op: "the end of a phase", ..self.origin }, &args);
        let mut first_error = None;
        loop {
            let turn = call.begin(ctx, true).map_err(Failure::Broken);
            match turn.and_then(|turn| call.finish(ctx, turn, local.clone())) {
                Ok(()) => break,
                Err(Failure::Agreed { error, is_same_call }) => {
                    first_error.get_or_insert(error);
                    if is_same_call {
                        break;
                    }
                }
                Err(Failure::Broken(error)) => {
                    self.in_doubt.store(true, SeqCst);
                    first_error = Some(error);
                    break;
                }
            }
        }
        cause.iter().for_each(|_| sound_alarm(None));
        first_error.map_or(Ok(()), Err)
    }
}
