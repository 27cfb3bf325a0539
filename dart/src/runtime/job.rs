//! A unit as a rank of an MPI job.

use std::error::Error as _;
use std::fmt::Debug;
use std::panic::resume_unwind;
use std::sync::Arc;

use super::closing::{Closing, close_network};
use super::life::{Ending, PROCESS_IS_SINGLE, live};
use super::start_up::start_up;
use crate::base::error::Error;
use crate::base::failure::Failure;
use crate::base::notice::notice;
use crate::base::settings::{Settings, ThreadLevel};
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::engine::Engine;
use crate::sync::Relaxed;
use crate::sys::census::Bystander;
use crate::transport::cluster::Cluster;
use crate::transport::mpi::comm::Comm;
use crate::transport::mpi::{library, table};

/// Starts and ends MPI around a unit's life.
pub(super) fn run_whole<R, E: From<Error> + Debug>(
    settings: &Settings,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> Result<R, E> {
    // A bad value is reported after start-up, so that all units hear of it.
    let read = settings.with_environment().map(|(settings, _)| settings);
    let own_settings = read.as_ref().unwrap_or(settings);
    let wanted = own_settings.thread_level.unwrap_or(ThreadLevel::Multiple);
    let (initialized, _threads_of_mpi) = Bystander::of_mpi(|| {
        // A bad value may be why no library was found. The library may set signal handlers as it loads.
        table::fill(own_settings).map_err(|error| read.clone().err().unwrap_or(error))?;
        library::initialize(wanted)
    });
    initialized?;
    let comm = Comm::of_world()?;
    let mut closing = Closing {
        me: comm.rank,
        units: comm.size,
        grace: own_settings.grace(),
        cause: None,
    };
    let ending = match start_unit(settings, comm) {
        Ok(unit) => {
            let ending = live(&unit.engine, origin, true, main);
            closing.grace = unit.engine.site().settings.grace();
            closing.cause = ending.first_cause.clone();
            let _deadline = closing.limit_failed_job();
            close_network(unit.engine, &unit.cluster, closing.cause.as_ref());
            Ok(ending)
        }
        Err(error) => {
            closing.cause = Some(error.clone());
            Err(error)
        }
    };
    let first = closing
        .cause
        .clone()
        .and_then(|cause| Some((cause.unit()?, cause)));
    let me = closing.me;
    // The launcher may kill the other units before they name this one, and a panic's text names no
    // unit.
    if closing.units > 1 && first.as_ref().is_some_and(|(unit, _)| *unit == me) {
        notice(format_args!(
            "unit {me} failed first; its error or panic is the cause"
        ));
    }
    closing.end_mpi();
    match (ending, first.filter(|(unit, _)| *unit != me)) {
        (ending, None) => conclude(ending?),
        (Ok(ending), Some((unit, cause))) => conclude(leave_the_telling(ending, unit, &cause)),
        (Err(error), Some((unit, _))) => Err(error.told_by(unit).into()),
    }
}

/// Shortens what this unit's `main` will print, if that only repeats the `first` failure, which
/// `unit` prints.
fn leave_the_telling<R, E: From<Error> + Debug>(
    mut ending: Ending<R, E>,
    unit: usize,
    first: &Error,
) -> Ending<R, E> {
    ending.blame = ending.blame.map(|error| error.told_by(unit));
    if let Ok(Err(returned)) = &mut ending.outcome
        && let Some(cause) = ending
            .cause
            .as_ref()
            .filter(|cause| cause.repeats(first, unit))
    {
        let Failure { text, inner } = Failure::of_error(returned);
        let quoted = cause
            .source()
            .and_then(|source| source.downcast_ref::<Error>());
        // An error to which the program has added something stays as it is.
        let is_all = |error: &Error| Failure::of_error(&E::from(error.clone())).text == text;
        if let Some(error) = inner.or(quoted.cloned()).filter(is_all) {
            *returned = error.told_by(unit).into();
        }
    }
    ending
}

pub(super) fn run_inside<R, E: From<Error> + Debug>(
    settings: &Settings,
    comm: Comm,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> Result<R, E> {
    let unit = start_unit(settings, comm)?;
    let ending = live(&unit.engine, origin, true, main);
    close_network(unit.engine, &unit.cluster, ending.first_cause.as_ref());
    conclude(ending)
}

/// A unit that is ready to run the program's closure.
struct Unit {
    engine: Arc<Engine>,
    cluster: Arc<Cluster>,
    _threads_of_mpi: Vec<Bystander>,
}

/// Collective.
fn start_unit(settings: &Settings, comm: Comm) -> crate::Result<Unit> {
    let (started, _threads_of_mpi) = Bystander::of_mpi(|| start_up(settings, comm));
    let (engine, cluster) = started?;
    PROCESS_IS_SINGLE.store(engine.site().thread_level == ThreadLevel::Single, Relaxed);
    Ok(Unit {
        engine,
        cluster,
        _threads_of_mpi,
    })
}

/// Resumes a panic only now that the network has closed, so that unwinding cannot block in it.
fn conclude<R, E: From<Error>>(ending: Ending<R, E>) -> Result<R, E> {
    let value = ending
        .outcome
        .unwrap_or_else(|panic| resume_unwind(panic))?;
    ending.blame.map_or(Ok(value), |error| Err(error.into()))
}
