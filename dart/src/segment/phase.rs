//! Entering and leaving a phase, which is a [failure scope](crate::collective::failure_scope) with
//! a collective entry.

use std::fmt::Debug;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::map::SegmentMap;
use super::tracker::Tracker;
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::failure::Failure;
use crate::base::panics;
use crate::base::wait::Origin;
use crate::collective::call::Call;
use crate::collective::failure_scope::{FailureScope, failure_scope_id};
use crate::collective::stream::context::{Context, ContextExt};
use crate::collective::stream::exchange::ExchangeFailure;
use crate::collective::stream::header::{Arg, fingerprint};
use crate::sync::{Relaxed, SeqCst};

pub(super) struct Phase<'a> {
    pub ctx: &'a Context,
    pub segment_map: &'a SegmentMap,
    /// Set if other units may still be in the phase when this one is out of it.
    pub in_doubt: &'a AtomicBool,
    /// An earlier phase broke off, and units left in it would make this one unsafe or its data
    /// stale. The entry fails.
    pub is_barred: bool,
    pub origin: Origin,
}

/// Sets `in_doubt` unless it is forgotten: when the exit breaks off, or when the entry or the exit
/// unwinds, as a panicking `tracing` subscriber can make them.
struct Doubt<'a>(&'a AtomicBool);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl SegmentMap {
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
        let ctx = self.ctx;
        let entry = entry?;
        let doubt = Doubt(self.in_doubt);
        let id = failure_scope_id(ctx.stream.token.load(Relaxed), entry);
        let exit = Origin {
            op: "the end of a phase",
            ..self.origin
        };
        let failure_scope = FailureScope {
            ctx,
            id,
            label: ("phase", entry),
            exit,
        };
        let tracker = Arc::new(Tracker::of_phase(id));
        let outcome = failure_scope.run(|| body(tracker.clone()));
        let _timed = ctx.team().engine().stopwatch(exit);
        let exit = failure_scope.leave(
            Failure::of_outcome(&outcome),
            tracker.flush(ctx.team().engine()),
        );
        if exit.is_together {
            std::mem::forget(doubt);
        }
        let outcome = outcome.unwrap_or_else(|panic| {
            panics::remember(&*panic);
            ctx.has_told_of_panic.set(true);
            resume_unwind(panic)
        });
        match exit.outcome {
            // Survivors that heard of a death sooner have left and freed their parts, so the body's
            // error may be a symptom.
            Err(death) if death.kind() == ErrorKind::PeerDied => Err(death.into()),
            exit => outcome.and_then(|value| Ok(exit.map(|()| value)?)),
        }
    }

    /// Returns the entry's number on the context.
    fn enter(&self) -> Result<u64> {
        let ctx = self.ctx;
        let segment_map = self.segment_map;
        let mut valid = ctx.expect_team(&segment_map.team, &segment_map.key.id);
        if self.is_barred {
            valid = Err(error!(
                PeerFailed,
                "{} was in a phase when a unit failed. Only its local part can still be used.",
                segment_map.key
            ));
        }
        let args = [Arg::shown(
            "array",
            segment_map.fingerprint(),
            &segment_map.key.id,
        )];
        let call = Call::of_phase(self.origin, &args);
        // Finish the asynchronous collectives first. One could end the stream on some units after
        // others have entered.
        ctx.stream.await_pending();
        let turn = call.begin(ctx, true)?;
        segment_map.team.engine().transport().publish();
        let entered = call.finish(ctx, turn, valid);
        if matches!(entered, Err(ExchangeFailure::Broken(_)))
            && ctx.stream.may_have_completed_elsewhere(turn)
        {
            self.in_doubt.store(true, SeqCst);
        }
        entered
            .map(|()| turn.count())
            .map_err(|failure| call.fail_in_step(ctx, failure))
    }
}
