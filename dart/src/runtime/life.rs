//! One unit's life, on either transport: run the closure, then serve the others until all have
//! left.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Debug;
use std::future::poll_fn;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::profiling::Collection;
use crate::base::error::{Error, ErrorKind, error};
use crate::base::id::DataKey;
use crate::base::mishap::Mishap;
use crate::base::notice::notice;
use crate::base::panics;
use crate::base::settings::ThreadLevel;
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::context::Context;
use crate::collective::stream::identity::Work;
use crate::collective::stream::team::Team;
use crate::engine::failure::news::{Fate, Outlook, blame};
use crate::engine::waiting::wakers::Key;
use crate::engine::watch::Watch;
use crate::engine::{Engine, ServiceThread};
use crate::profile::Stopwatch;
use crate::sync::Relaxed;
use crate::sync::clock::Moment;
use crate::sync::scheduler::Step;
use crate::transport::wire::codec::{Field, decode};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

/// How much longer the other units wait before they abort, so that the failed unit ends the job and
/// prints the cause.
const HEAD_START: Duration = Duration::from_secs(1);
/// Keys the last exchange. No stream or team has this token.
const FAREWELL: DataKey = DataKey {
    token: 2,
    seq: 0,
    tag: 0,
};

/// Whether the thread level is `Single`: for the whole process in an MPI job, and by thread for
/// in-process units.
pub(crate) static PROCESS_IS_SINGLE: AtomicBool = AtomicBool::new(false);
thread_local! {
    static UNIT_IS_SINGLE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_threaded() -> bool {
    !PROCESS_IS_SINGLE.load(Relaxed) && !UNIT_IS_SINGLE.get()
}

pub(crate) struct Ending<R, E> {
    pub outcome: std::thread::Result<std::result::Result<R, E>>,
    /// This unit's failure.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    pub cause: Option<Error>,
    /// The job's first failure, as all units agree.
    pub first_cause: Option<Error>,
    /// `first_cause` as the error that the other units return, which names the failed unit.
    pub blame: Option<Error>,
}

/// `bounded`: after a failure, abort the job unless all units leave within the grace period.
pub(crate) fn live<R, E: From<Error> + Debug>(
    engine: &Arc<Engine>,
    origin: Origin,
    bounded: bool,
    main: impl FnOnce(&Context) -> std::result::Result<R, E>,
) -> Ending<R, E> {
    panics::start_recording();
    engine.settle_here();
    let _main = Work::Main.enter();
    let was_single = UNIT_IS_SINGLE.replace(engine.site.thread_level == ThreadLevel::Single);
    let (world, service) = (Team::world(engine.clone()), ServiceThread::start(engine));
    // The context outlives the closure, so that the other units hear of this unit's failure before
    // its end marker.
    let ctx = service
        .as_ref()
        .map_err(Error::clone)
        .and_then(|_| Context::new(&world, "main".into()));
    let timed = Stopwatch::of_region(
        engine.profile(),
        Origin {
            op: "run",
            ..origin
        },
    );
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        call_apart(main, ctx.as_ref().map_err(Error::clone)?)
    }));
    drop(timed);
    let cause = match &outcome {
        Ok(Ok(_)) => None,
        Ok(Err(error)) => Some(engine.own_failure(Mishap::of_error(error))),
        Err(panic) => Some(cause_of_panic(engine, &**panic)),
    };
    engine.scheduler.iter().for_each(|scheduler| {
        scheduler.note(Step {
            op: origin.op,
            name: None,
            at: origin.at,
        })
    });
    let timed = engine.stopwatch(origin);
    let first_cause = leave(&world, origin, bounded, cause.clone(), ctx.ok());
    drop(timed);
    // A unit that a simulation has killed gets here too, but its calls are refused with `PeerDied`,
    // not `ShutDown`.
    let has_left = || {
        engine
            .failures
            .news()
            .refusal()
            .is_some_and(|refusal| refusal.kind() == ErrorKind::ShutDown)
    };
    if let Some(profile) = engine
        .profile()
        .filter(|_| first_cause.is_none() && has_left())
    {
        Collection {
            world: &world,
            profile,
            origin,
        }
        .run();
    }
    drop(service);
    engine.unit_state.clear();
    UNIT_IS_SINGLE.set(was_single);
    Ending {
        outcome,
        cause,
        blame: first_cause
            .as_ref()
            .map(|cause| blame(cause, world.members())),
        first_cause,
    }
}

/// Keeps the program's closure a function of its own, so that `perf` and debuggers show its name.
/// The compiler inlines a closure of any size into its only caller, but not into two callers that
/// are both cold.
#[inline(never)]
fn call_apart<R>(main: impl FnOnce(&Context) -> R, ctx: &Context) -> R {
    #[cold]
    #[inline(never)]
    fn never_called<R>(main: impl FnOnce(&Context) -> R, ctx: &Context) -> R {
        main(black_box(ctx))
    }
    #[cold]
    #[inline(never)]
    fn called<R>(main: impl FnOnce(&Context) -> R, ctx: &Context) -> R {
        main(ctx)
    }
    if black_box(true) {
        called(main, ctx)
    } else {
        never_called(main, ctx)
    }
}

/// If the panic only passes on another thread's, as from `join().unwrap()` or a scope, report that
/// thread's instead.
fn cause_of_panic(engine: &Engine, panic: &(dyn Any + Send)) -> Error {
    let (text, earlier) = (
        panics::text(panic),
        engine.failures.news().first_panic.clone(),
    );
    let is_echo = text.contains("Any { .. }") || text.contains("a scoped thread panicked");
    earlier
        .filter(|_| is_echo)
        .unwrap_or_else(|| engine.own_failure(Mishap::of_panic(panic)))
}

/// Of two causes, the one that did not follow from the other; else the lower unit's.
fn earlier(a: Option<Error>, b: Option<Error>) -> Option<Error> {
    a.into_iter()
        .chain(b)
        .min_by_key(|cause| (cause.lineage().is_echo, cause.lineage().depth, cause.unit()))
}

/// Announces this unit's end, waits for all others', and returns the job's first failure.
pub(crate) fn leave(
    world: &Team,
    origin: Origin,
    bounded: bool,
    cause: Option<Error>,
    ctx: Option<Context>,
) -> Option<Error> {
    let engine = world.engine();
    let breakdown = engine.failures.news().breakdown.clone();
    let cause = breakdown.map(|(error, _)| error).or(cause);
    engine.depart(
        error!(
            ShutDown,
            "`run` has ended on unit {}. Finish all calls inside it.", engine.site.me
        ),
        cause.clone(),
    );
    drop(ctx);
    let farewell = Farewell {
        world,
        origin,
        bounded,
        own: cause.clone(),
        failed_at: Cell::new(None),
    };
    let first_cause = if engine.site.survives_failures {
        farewell.with_each(cause)
    } else {
        farewell.along_edges(cause)
    };
    engine.stop_watching_for_deadlock();
    // Lets pending asynchronous calls fail with the error that `depart` has set.
    engine.progress();
    if engine.site.settings.report_leaks == Some(true) {
        let mut leaked: Vec<_> = engine
            .names
            .lock()
            .held()
            .map(ToString::to_string)
            .collect();
        leaked.sort();
        if !leaked.is_empty() {
            notice(format_args!(
                "unit {} leaked at shutdown: {}",
                engine.site.me,
                leaked.join(", ")
            ));
        }
    }
    first_cause
}

struct Farewell<'a> {
    world: &'a Team,
    origin: Origin,
    bounded: bool,
    own: Option<Error>,
    failed_at: Cell<Option<Moment>>,
}

impl Farewell<'_> {
    /// An all-reduce of the causes.
    fn along_edges(&self, mut cause: Option<Error>) -> Option<Error> {
        let (engine, members) = (self.world.engine(), self.world.members());
        let (schedule, message) = (
            &members.schedule,
            Message::Data {
                digest: FAREWELL.token,
                key: FAREWELL,
            },
        );
        for round in schedule
            .rounds
            .iter()
            .map(|round| &schedule.edges[round.clone()])
        {
            round.iter().for_each(|edge| {
                engine
                    .outbox
                    .send(edge.port.peer, &message, &[&cause.encoded()])
            });
            for edge in round {
                let packet: Packet = self.wait(edge.port.peer, || {
                    engine.parcels.lock().take(FAREWELL, edge.port.peer)
                });
                let theirs = decode(&packet).unwrap_or_else(Some);
                cause = if edge.listens {
                    earlier(cause, theirs)
                } else {
                    cause
                };
            }
        }
        cause
    }

    /// For jobs that survive deaths. No edge can be relied on there, so every unit has sent `Left`
    /// to all others.
    fn with_each(&self, cause: Option<Error>) -> Option<Error> {
        let cause_of = |unit| {
            let cause_in = |fate: &Fate| {
                if let Fate::Failed(cause) = fate {
                    Some(cause.clone())
                } else {
                    None
                }
            };
            self.wait(unit, || {
                self.world.engine().failures.news().fate(unit).map(cause_in)
            })
        };
        self.world
            .members()
            .others()
            .map(cause_of)
            .fold(cause, earlier)
    }

    fn wait<T>(&self, from: usize, take: impl Fn() -> Option<T>) -> T {
        let (engine, wait) = (
            self.world.engine(),
            Wait::outside(self.world.members(), None, self.origin, Reliance::Nobody),
        );
        let mut watch = Watch::new(
            engine,
            wait,
            Key::token(FAREWELL.token, FAREWELL.seq),
            Some(from),
        );
        let watch_the_time = |now| {
            let news = engine.failures.news();
            let own = self
                .own
                .as_ref()
                .or(news.breakdown.as_ref().map(|(error, _)| error));
            let known = news
                .failures()
                .cloned()
                .map(Some)
                .fold(own.cloned(), earlier);
            drop(news);
            known
                .filter(|_| self.bounded)
                .inspect(|cause| self.abort_if_late(cause, now));
            Outlook::Unsure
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
        let head_start = if cause.unit() == Some(engine.site.me) {
            Duration::ZERO
        } else {
            HEAD_START
        };
        if now - since > engine.site.settings.grace().saturating_add(head_start) {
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
