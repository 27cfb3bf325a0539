//! A stretch of the program that all units leave together: a phase, a work item, or the clients of
//! a service.
//!
//! A unit that fails inside *deserts*. It tells the others, which ends their waits for it in that
//! failure scope and no other waits. Then it goes to the exit, and repeats it until all are there.
//! Each repeat meets the collective that the others are in, and fails it. So nobody hangs, and the
//! context's calls stay in step.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::call::Call;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::failure::Failure;
use crate::base::flood::is_flooded;
use crate::base::wait::{Origin, Standing};
use crate::base::within::Within;
use crate::collective::stream::context::Context;
use crate::collective::stream::ending::decline_strays;
use crate::collective::stream::exchange::ExchangeFailure;
use crate::collective::stream::header::{Arg, fingerprint};
use crate::collective::stream::state::Turn;
use crate::engine::failure::state::blame;
use crate::transport::wire::message::Message;

pub(crate) struct FailureScope<'a> {
    pub ctx: &'a Context,
    /// From [`failure_scope_id`].
    pub id: u64,
    /// The kind of failure scope, such as "phase", and its number, for error messages.
    pub label: (&'static str, u64),
    pub exit: Origin,
}

pub(crate) struct Exit {
    pub outcome: Result<()>,
    /// Every unit is known to have left. That is so unless the team has broken up.
    pub is_together: bool,
}

/// The ID of failure scope number `place` under `parent`, a stream's token or a batch's ID. It is
/// odd, and so never 0.
#[inline]
pub(crate) fn failure_scope_id(parent: u64, place: u64) -> u64 {
    fingerprint(&(parent, place)) | 1
}

impl FailureScope<'_> {
    #[inline]
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> std::thread::Result<R> {
        let _entered = Within {
            failure_scope: self.id,
            stream: self.ctx.stream.proposal,
        }
        .enter();
        catch_unwind(AssertUnwindSafe(body))
    }

    /// Collective. The outcome is an error if any unit brings a `failure`, or else an error in
    /// `local`.
    #[inline]
    pub fn leave(&self, failure: Option<Failure>, local: Result<()>) -> Exit {
        let exit = match failure {
            None => self.meet(local),
            Some(failure) => self.desert(failure),
        };
        if exit.outcome.is_err() {
            self.ctx.team().engine().forget_desertions(self.id);
            decline_strays(self.ctx.team().engine(), self.id);
            self.ctx.team().engine().discard_letters_of(self.id);
        }
        exit
    }

    #[cold]
    fn desert(&self, failure: Failure) -> Exit {
        let engine = self.ctx.team().engine();
        let members = self.ctx.team().members();
        let cause = engine.failure_in(members, failure);
        let desertion = Message::Desertion {
            failure_scope: self.id,
            cause: cause.clone(),
        };
        // Those that wait for this unit in a collective need not wait for the rumour to settle.
        if is_flooded(members.size()) {
            for edge in &members.schedule.edges {
                engine.send(edge.port.peer, &desertion, &[]);
            }
        }
        engine.announce(&members.world, self.id, &desertion);
        self.meet(Err(blame(&cause, members)))
    }

    #[inline]
    fn meet(&self, local: Result<()>) -> Exit {
        self.ctx.stream.await_pending();
        let mut first_error = None;
        loop {
            match self.try_exit(self.ctx, local.clone()) {
                Ok(()) => break,
                Err(ExchangeFailure::Agreed {
                    error,
                    is_same_call,
                    ..
                }) => {
                    first_error.get_or_insert(error);
                    if is_same_call {
                        break;
                    }
                }
                Err(ExchangeFailure::Broken(error)) => return self.meet_elsewhere(error),
            }
        }
        Exit {
            outcome: first_error.map_or(Ok(()), Err),
            is_together: true,
        }
    }

    /// Meets on a new context, because the failure scope's own has ended, as after a panic in an
    /// algorithm's closure. No other call was under way beside the exit, so no unit can have
    /// completed the exit, and all come here.
    #[cold]
    fn meet_elsewhere(&self, error: Error) -> Exit {
        // Failure scope IDs are odd, so this even scope cannot clash with one.
        let team = self.ctx.team().in_scope(self.id ^ 1);
        let is_whole = error.kind() != ErrorKind::PeerDied
            && team.engine().admit(Some(team.members())).is_ok();
        let meet = || {
            Context::new(&team, self.ctx.id().clone())
                .is_ok_and(|ctx| self.try_exit(&ctx, Ok(())).is_ok())
        };
        Exit {
            is_together: is_whole && meet(),
            outcome: Err(error),
        }
    }

    #[inline]
    fn try_exit(
        &self,
        ctx: &Context,
        local: Result<()>,
    ) -> std::result::Result<(), ExchangeFailure> {
        let args = [Arg::shown(self.label.0, self.id, &self.label.1)];
        let call = Call::of_phase(self.exit, &args);
        // A simulation may plant a panic here. Unwinding would skip the exit, at which the other
        // units wait.
        let begun =
            catch_unwind(AssertUnwindSafe(|| call.begin(ctx, true))).unwrap_or_else(|panic| {
                let cause = ctx.team().engine().own_failure(Failure::of_panic(&*panic));
                ctx.fail(&cause);
                Err(cause)
            });
        let turn = begun.map_err(ExchangeFailure::Broken)?;
        call.finish(
            ctx,
            Turn {
                standing: Standing::Apart,
                ..turn
            },
            local,
        )
    }
}
