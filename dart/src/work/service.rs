//! Questions that one thread asks, and that all units answer together.

use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::batch::{ItemBatch, Seat, lock};
use super::desk::Desk;
use super::relay::{Note, Relay};
use super::{new_thread, no_thread, order, threads_are_off};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::failure::Failure;
use crate::base::id::DataKey;
use crate::base::panics;
use crate::base::wait::Origin;
use crate::base::within::Within;
use crate::collective::call::Call;
use crate::collective::failure_scope::{FailureScope, failure_scope_id};
use crate::collective::stream::context::Context;
use crate::collective::stream::header::{Arg, fingerprint};
use crate::engine::failure::state::blame;
use crate::engine::pending::{Pending, PendingExt};
use crate::thread::{self, Mutex};
use crate::transport::wire::packet::Packet;
use crate::transport::wire::payload::Payload;

/// The way to ask a running service; see [`serve`]. Clones are handles to one service, for any
/// thread or task.
pub struct Service<Q: ?Sized, A>(Arc<Desk<A>>, PhantomData<fn(&Q)>);

impl<Q: Payload + ?Sized, A> Service<Q, A> {
    /// Has every unit run its handler on the question, and returns what this unit's handler did.
    /// One-sided; any thread, but not a handler.
    ///
    /// It is an error if any unit's handler fails or panics, if the question has over 1 MiB, or if
    /// the service has stopped.
    #[track_caller]
    pub fn ask(&self, question: &Q) -> Result<A> {
        let origin = Origin::here("ask");
        let _timed = self.0.relay.team.engine().stopwatch(origin);
        let number = self.0.ask(origin, question.payload_bytes())?;
        self.0
            .relay
            .team
            .engine()
            .block_on(self.0.answer(origin, number))
    }

    /// [`ask`](Self::ask) without waiting. One-sided. The handlers run even if the handle is
    /// dropped.
    #[track_caller]
    pub fn ask_async(&self, question: &Q) -> Pending<A>
    where
        A: Send + 'static,
    {
        let origin = Origin::here("ask");
        let desk = self.0.clone();
        match desk.ask(origin, question.payload_bytes()) {
            Ok(number) => Pending::spawn(self.0.relay.team.engine(), async move {
                desk.answer(origin, number).await
            }),
            Err(error) => Pending::ready(Err(error)),
        }
    }
}

impl<Q: ?Sized, A> Clone for Service<Q, A> {
    fn clone(&self) -> Self {
        Service(self.0.clone(), PhantomData)
    }
}

impl<Q: ?Sized, A> Debug for Service<Q, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service")
            .field("id", &self.0.relay.name.id)
            .field("team", &self.0.relay.team)
            .finish()
    }
}

/// Answers questions while `clients` runs, and returns what that does. Collective.
///
/// Any thread of any unit may [`ask`](Service::ask), and many at once. Every unit then runs its own
/// `handler` on the question, as an item of [`par_map`](crate::par_map) is run: on one of
/// [`ctx.workers()`](Context::workers) threads, with a context and IDs of its own. A handler's
/// error or panic goes to the asker, and the service goes on.
///
/// The service stops when `clients` has returned on every unit, and all questions are answered.
/// Until then it may be idle for any time: it sleeps, and `DASH_TIMEOUT` does not count. If
/// `clients` fails on a unit, further questions are refused, and `serve` fails on all.
///
/// ```
/// let answers = dart::run_in_process(3, |ctx| {
///     let mine = ["ant", "bee", "asp"][ctx.team().unit()];
///     let count = |ctx: &dart::Context, prefix: &str| {
///         ctx.all_reduce(u32::from(mine.starts_with(prefix)), |a, b| a + b)
///     };
///     // Only unit 1 knows the question.
///     dart::serve(ctx, count, |service| {
///         if ctx.team().unit() == 1 {
///             service.ask("a")
///         } else {
///             Ok(0)
///         }
///     })
/// });
/// assert_eq!(answers.unwrap(), [0, 2, 0]);
/// ```
#[track_caller]
pub fn serve<Q: Payload + ?Sized, A: Send, R, E: From<Error> + Debug>(
    ctx: &Context,
    handler: impl Fn(&Context, &Q) -> Result<A> + Sync,
    clients: impl FnOnce(&Service<Q, A>) -> std::result::Result<R, E>,
) -> std::result::Result<R, E> {
    let origin = Origin::here("serve");
    let team = ctx.team();
    let kind = std::any::type_name::<Q>();
    let args = [Arg::shown(
        "type of the questions",
        fingerprint(&kind),
        &kind,
    )];
    let call = Call::at(origin, &args);
    let engine = team.engine();
    let no_items = if engine.can_start_threads() {
        Ok(order::hash_of(&[(); 0]))
    } else {
        Err(threads_are_off("serve"))
    };
    let batch = ItemBatch::open(ctx, call, origin, no_items, usize::MAX)?;
    let key = DataKey {
        token: batch.id(),
        seq: 0,
        tag: 0,
    };
    let desk = Arc::new(Desk::new(Relay {
        team: team.clone(),
        name: ctx.stream.key.clone(),
        key,
    }));
    let queue = Mutex::new(QuestionQueue {
        batch: &batch,
        desk: &desk,
        origin,
        taken: 0,
        goodbyes: 0,
        is_over: false,
    });
    let worker = || {
        // Leave any failure scope that `serve` was called in, so that a failure there does not end
        // the workers' waits.
        let _outside = Within::default().enter();
        while let Some((seat, number, question)) = { lock(&queue).next() } {
            let (outcome, exit) =
                seat.run(|ctx| Q::with_payload(&question, |question| handler(ctx, question)));
            let answer = outcome
                .unwrap_or_else(|_| Err(exit.outcome.clone().expect_err("a panic fails the item")));
            desk.deliver(
                number,
                answer.and_then(|answer| exit.outcome.map(|()| answer)),
            );
        }
    };
    let exit = Origin {
        op: "the end of `serve`",
        ..origin
    };
    let failure_scope = FailureScope {
        ctx,
        id: failure_scope_id(batch.id(), u64::MAX),
        label: ("service", 0),
        exit,
    };
    let started = thread::scope(|scope| {
        let start = || scope.try_spawn(new_thread("dash-item"), worker).map(drop);
        let first = start().map_err(|cause| no_thread(&cause));
        // If the system refuses a further thread, the others do its share.
        let _ = (1..batch.workers)
            .filter(|_| first.is_ok())
            .try_for_each(|_| start());
        let has_begun = catch_unwind(AssertUnwindSafe(|| call.check(ctx, first)));
        if !matches!(has_begun, Ok(Ok(()))) {
            desk.relay.send(team.unit(), &Note::Quit {}, &[]);
        }
        has_begun.unwrap_or_else(|panic| resume_unwind(panic))?;
        let outcome = failure_scope.run(|| clients(&Service(desk.clone(), PhantomData)));
        let failure = Failure::of_outcome(&outcome);
        desk.say_goodbye(
            failure
                .clone()
                .map(|failure| engine.failure_in(team.members(), failure)),
        );
        // After a failure, leave before the workers are joined. That ends the waits of other units'
        // clients for this unit, without which they would never say goodbye and the workers never
        // stop.
        Result::Ok((
            outcome,
            failure.map(|failure| failure_scope.leave(Some(failure), Ok(()))),
        ))
    });
    engine.discard_data(key);
    let (outcome, exit) = started?;
    let exit = exit.unwrap_or_else(|| failure_scope.leave(None, Ok(())));
    let outcome = outcome.unwrap_or_else(|panic| {
        panics::remember(&*panic);
        resume_unwind(panic)
    });
    match exit.outcome {
        Err(death) if death.kind() == ErrorKind::PeerDied => Err(death.into()),
        exit => outcome.and_then(|value| Ok(exit.map(|()| value)?)),
    }
}

/// The questions in their agreed order. The worker that holds the queue's lock waits for the next
/// one.
struct QuestionQueue<'a, A> {
    batch: &'a ItemBatch,
    desk: &'a Desk<A>,
    origin: Origin,
    taken: usize,
    goodbyes: usize,
    is_over: bool,
}

impl<'a, A> QuestionQueue<'a, A> {
    fn next(&mut self) -> Option<(Seat<'a>, u64, Packet)> {
        let relay = &self.desk.relay;
        while !self.is_over {
            let received = relay.receive(self.origin);
            let (note, question) = received
                .unwrap_or_else(|error| (Note::Stop { cause: Some(error) }, Packet::default()));
            if let Note::Question { number } = note {
                relay.pass_down(&note, &question);
                self.taken += 1;
                return Some((self.batch.seat(self.taken - 1), number, question));
            }
            self.obey(note);
        }
        None
    }

    fn obey(&mut self, note: Note) {
        let desk = self.desk;
        let relay = &self.desk.relay;
        match &note {
            Note::Goodbye { cause } => {
                cause.iter().for_each(|cause| {
                    self.obey(Note::Closed {
                        cause: blame(cause, relay.team.members()),
                    })
                });
                self.goodbyes += 1;
                if self.goodbyes == relay.team.size() {
                    self.obey(Note::Stop { cause: None });
                }
            }
            Note::Closed { cause } => {
                relay.pass_down(&note, &[]);
                desk.close(cause, false);
            }
            Note::Stop { cause } => {
                relay.pass_down(&note, &[]);
                cause.iter().for_each(|cause| desk.close(cause, true));
                desk.say_goodbye(cause.clone());
                self.is_over = true;
            }
            Note::Quit {} => self.is_over = true,
            Note::Question { .. } => (),
        }
    }
}
