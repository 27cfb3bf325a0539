//! Leaving `run`: a unit announces its end, serves the others until all have left, and agrees with
//! them on how the job went.

use std::cell::Cell;
use std::future::poll_fn;
use std::time::Duration;

use crate::base::error::{Error, ErrorKind, error};
use crate::base::id::DataKey;
use crate::base::notice::notice;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::context::Context;
use crate::collective::stream::team::Team;
use crate::engine::Engine;
use crate::engine::failure::state::{Fate, WaitStatus};
use crate::engine::matching::epilogue::Epilogue;
use crate::engine::verbs::neighbours::Inquiry;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::sync::clock::Moment;
use crate::transport::wire::codec::{WireField, decode};
use crate::transport::wire::message::Message;

/// How much longer the other units wait before they abort, so that the failed unit ends the job and
/// prints the cause.
const HEAD_START: Duration = Duration::from_secs(1);
/// Key the two last exchanges. No stream or team has this token.
const FAILURES: DataKey = DataKey {
    token: 2,
    seq: 0,
    tag: 0,
};
const MISMATCHES: DataKey = DataKey { tag: 1, ..FAILURES };

pub(crate) enum JobFailure {
    /// The first failure of a unit.
    OfUnit(Error),
    /// All units have ended well, but the last calls on some context differed.
    Mismatch(Error),
}

/// False for a unit that a simulation has killed, whose calls are refused with `PeerDied`.
pub(super) fn has_left(engine: &Engine) -> bool {
    engine
        .refusal()
        .is_some_and(|refusal| refusal.kind() == ErrorKind::ShutDown)
}

/// Of two causes, the one that did not follow from the other; else the lower unit's.
fn earlier(a: Option<Error>, b: Option<Error>) -> Option<Error> {
    let rank = |cause: &Error| (cause.lineage().is_echo, cause.lineage().depth, cause.unit());
    a.into_iter().chain(b).min_by_key(rank)
}

/// Announces this unit's end, and waits for all others'. `bounded`: after a failure, abort the job
/// unless all units leave within the grace period.
pub(crate) fn leave(
    world: &Team,
    origin: Origin,
    bounded: bool,
    cause: Option<Error>,
    ctx: Option<Context>,
) -> Option<JobFailure> {
    let engine = world.engine();
    let me = engine.site().me;
    let cause = engine.breakdown().or(cause);
    let refusal = error!(
        ShutDown,
        "`run` has ended on unit {me}. Finish all calls inside it."
    );
    engine.depart(refusal, cause.clone());
    drop(ctx);

    let farewell = Farewell {
        world,
        origin,
        bounded,
        own: cause,
        failed_at: Cell::new(None),
    };
    let failure = if engine.site().survives_failures {
        farewell.with_each()
    } else {
        farewell.along_edges()
    };
    engine.stop_watching_for_deadlock();
    // Lets pending asynchronous calls fail with the error that `depart` has set.
    engine.progress();
    if engine.site().settings.report_leaks == Some(true) {
        let leaked = engine.held_names(|_| true);
        if !leaked.is_empty() {
            notice(format_args!(
                "unit {me} leaked at shutdown: {}",
                leaked.join(", ")
            ));
        }
    }
    failure
}

struct Farewell<'a> {
    world: &'a Team,
    origin: Origin,
    bounded: bool,
    /// This unit's failure.
    own: Option<Error>,
    failed_at: Cell<Option<Moment>>,
}

impl Farewell<'_> {
    fn along_edges(&self) -> Option<JobFailure> {
        if self.own.is_none() {
            self.see_letters_arrive();
        }
        if let Some(cause) = self.earliest_of_all(FAILURES, self.own.clone()) {
            return Some(JobFailure::OfUnit(cause));
        }
        self.earliest_of_all(MISMATCHES, self.find_mismatch())
            .map(JobFailure::Mismatch)
    }

    /// For jobs that survive deaths. No edge can be relied on there, so every unit has sent `Left`
    /// to all others, and sends them what it finds afterwards.
    fn with_each(&self) -> Option<JobFailure> {
        let engine = self.world.engine();
        let others = || self.world.members().others();
        let mut cause = self.own.clone();
        for unit in others() {
            if let Fate::Failed(theirs) = self.wait(unit, || engine.fate_of(unit)) {
                cause = earlier(cause, Some(theirs));
            }
        }
        // Whatever this unit has heard, another may be waiting for it: a unit can die while it
        // tells of its failure.
        let mut mismatch = if cause.is_none() && has_left(engine) {
            self.find_mismatch()
        } else {
            None
        };
        for unit in others().filter(|&unit| !engine.has_died(unit)) {
            self.send(unit, MISMATCHES, &mismatch);
        }
        for unit in others() {
            mismatch = earlier(mismatch, self.receive(unit, MISMATCHES));
        }
        cause
            .map(JobFailure::OfUnit)
            .or(mismatch.map(JobFailure::Mismatch))
    }

    fn see_letters_arrive(&self) {
        let engine = self.world.engine();
        for unit in engine
            .addressees()
            .into_iter()
            .filter(|&unit| unit != engine.site().me)
        {
            // If it has failed, the next exchange says so.
            _ = engine.await_arrivals_at(unit, self.outside());
        }
    }

    fn find_unreceived(&self) -> Option<Error> {
        let engine = self.world.engine();
        let me = engine.site().me;
        // A death leaves sends behind through no fault of the program.
        if self
            .world
            .members()
            .others()
            .any(|unit| engine.has_died(unit))
        {
            return None;
        }
        let (name, from) = engine.unasked_letters().into_iter().next()?;
        let message = format!(
            "unit {me} never received the {name} from unit {from}. Give each `send` a `receive` with the same ID."
        );
        Some(Error::with_unit(ErrorKind::Mismatch, Some(me), message))
    }

    /// An all-reduce of errors.
    fn earliest_of_all(&self, key: DataKey, mut error: Option<Error>) -> Option<Error> {
        let schedule = &self.world.members().schedule;
        for round in &schedule.rounds {
            let edges = &schedule.edges[round.clone()];
            for edge in edges {
                self.send(edge.port.peer, key, &error);
            }
            for edge in edges {
                let theirs = self.receive(edge.port.peer, key);
                if edge.listens {
                    error = earlier(error, theirs);
                }
            }
        }
        error
    }

    /// Compares the calls that only the ends of their contexts can. All units have left by now. So
    /// a peer whose end marker does not arrive before its answer never made the context, or has
    /// not dropped it.
    fn find_mismatch(&self) -> Option<Error> {
        let engine = self.world.engine();
        let mut answers = Vec::new();
        for (peer, ours) in engine.unanswered_epilogues() {
            let inquiry = Inquiry {
                key_hash: ours.key.key_hash(),
                token: 0,
                seq: None,
            };
            let history = engine.inquire(peer, inquiry, self.outside()).ok().flatten();
            answers.push((peer, ours, history.unwrap_or_default()));
        }
        let still_unanswered = engine.unanswered_epilogues();
        let of_answers = answers.into_iter().find_map(|(peer, ours, history)| {
            let is_unanswered = still_unanswered
                .iter()
                .any(|(other, epilogue)| *other == peer && std::sync::Arc::ptr_eq(epilogue, &ours));
            if !is_unanswered || engine.is_disturbed(&ours.team) {
                return None;
            }
            let next_header = ours.epilogue.next_header;
            ours.compare(
                peer,
                &Epilogue {
                    next_header,
                    setbacks: 0,
                    history,
                },
            )
        });
        engine
            .mismatch_of_epilogues()
            .or(of_answers)
            .or_else(|| self.find_unreceived())
    }

    fn send(&self, to: usize, key: DataKey, error: &Option<Error>) {
        let message = Message::Data {
            key_hash: key.token,
            key,
        };
        self.world.engine().send(to, &message, &[&error.encoded()]);
    }

    /// A unit that has died has nothing to tell.
    fn receive(&self, from: usize, key: DataKey) -> Option<Error> {
        let engine = self.world.engine();
        self.wait(from, || {
            // Its last message is delivered before the news of its death.
            let is_silent = engine.has_died(from);
            match engine.take_data(key, Some(from)) {
                Some(packet) => Some(decode(&packet).unwrap_or_else(Some)),
                None => is_silent.then_some(None),
            }
        })
    }

    fn outside(&self) -> Wait<'_> {
        Wait::outside(self.world.members(), None, self.origin, Reliance::Nobody)
    }

    fn wait<T>(&self, from: usize, take: impl Fn() -> Option<T>) -> T {
        let engine = self.world.engine();
        let key = WakeKey::token(FAILURES.token, FAILURES.seq);
        let mut watch = Watch::new(engine, self.outside(), key, Some(from));
        let watch_the_time = |now| {
            let own = self.own.clone().or_else(|| engine.breakdown());
            let known = engine
                .failures_of_others()
                .into_iter()
                .map(Some)
                .fold(own, earlier);
            if let Some(cause) = known.filter(|_| self.bounded) {
                self.abort_if_late(&cause, now);
            }
            WaitStatus::Unsure
        };
        let taken = engine.block_on(poll_fn(|cx| {
            watch.poll(cx.waker(), || take().map(Ok), watch_the_time)
        }));
        taken.expect("a wait that relies on nobody does not fail")
    }

    fn abort_if_late(&self, cause: &Error, now: Moment) {
        let engine = self.world.engine();
        let since = self.failed_at.get().unwrap_or(now);
        self.failed_at.set(Some(since));
        let head_start = if cause.unit() == Some(engine.site().me) {
            Duration::ZERO
        } else {
            HEAD_START
        };
        if now - since > engine.site().settings.grace().saturating_add(head_start) {
            // The hook has printed a panic's text already.
            let shown = if cause.message().starts_with("panic: ") {
                "a panic, shown above"
            } else {
                cause.message()
            };
            let unit = cause.unit().unwrap_or_default();
            engine.transport().abort(&error!(
                PeerFailed,
                "not all units left `run` within DASH_GRACE after unit {unit} failed: {shown}"
            ));
        }
    }
}
