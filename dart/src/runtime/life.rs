//! One unit's life, on either transport: run the closure, then serve the others until all have
//! left.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Debug;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::farewell::{JobFailure, has_left, leave};
use super::profiling;
use crate::base::error::{Error, ErrorKind};
use crate::base::failure::Failure;
use crate::base::panics;
use crate::base::settings::ThreadLevel;
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::collective::stream::identity::Work;
use crate::collective::stream::team::Team;
use crate::engine::failure::state::blame;
use crate::engine::{Engine, ServiceThread};
use crate::profile::Stopwatch;
use crate::sync::Relaxed;
use crate::sync::scheduler::SchedulingPoint;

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
    #[cfg_attr(not(has_mpi), expect(dead_code))]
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
    let was_single = UNIT_IS_SINGLE.replace(engine.site().thread_level == ThreadLevel::Single);
    let world = Team::world(engine.clone());
    let service = ServiceThread::start(engine);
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
        Ok(Err(error)) => Some(engine.own_failure(Failure::of_error(error))),
        Err(panic) => Some(cause_of_panic(engine, &**panic)),
    };
    if let Some(scheduler) = engine.scheduler() {
        scheduler.note(SchedulingPoint {
            op: origin.op,
            name: None,
            at: origin.at,
        });
    }
    let timed = engine.stopwatch(origin);
    let failure = leave(&world, origin, bounded, cause.clone(), ctx.ok());
    drop(timed);
    if let Some(profile) = engine.profile()
        && failure.is_none()
        && has_left(engine)
    {
        profiling::collect(&world, profile, origin);
    }
    drop(service);
    engine.unit_state().clear();
    UNIT_IS_SINGLE.set(was_single);
    let (blame, first_cause) = match failure {
        None => (None, None),
        Some(JobFailure::OfUnit(cause)) => (Some(blame(&cause, world.members())), Some(cause)),
        Some(JobFailure::Mismatch(error)) => (Some(error.clone()), Some(error)),
    };
    Ending {
        outcome,
        cause,
        first_cause,
        blame,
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

/// The panic may only pass on another thread's, as from `join().unwrap()` or a scope. So if an
/// earlier one has ended a context here, that one leads.
fn cause_of_panic(engine: &Engine, panic: &(dyn Any + Send)) -> Error {
    let failure = Failure::of_panic(panic);
    match engine.first_panic() {
        Some(earlier) if earlier.message() != failure.text => {
            let text = format!("{earlier}; then, on the thread of `run`, {}", failure.text);
            earlier.caused(ErrorKind::PeerFailed, earlier.unit(), text)
        }
        _ => engine.own_failure(failure),
    }
}
