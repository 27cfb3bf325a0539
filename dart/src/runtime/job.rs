//! A unit as a rank of an MPI job.

use std::fmt::Debug;
use std::panic::resume_unwind;
use std::time::Duration;

use super::life::{Ending, PROCESS_IS_SINGLE, live};
use super::start_up::start_up;
use crate::base::error::Error;
use crate::base::settings::{Settings, ThreadLevel};
use crate::engine::trouble::Fate;
use crate::engine::wait::Origin;
use crate::matching::context::Context;
use crate::sync::Relaxed;
use crate::transport::Transport;
use crate::transport::mpi::comm::Comm;
use crate::transport::mpi::library;

/// A launcher kills all ranks when one exits with a failure. The unit that failed first needs time to print why.
const TIME_TO_PRINT: Duration = Duration::from_millis(300);

/// Starts and ends MPI around [`run_unit`].
pub(super) fn run_whole<R, E: From<Error> + Debug>(
    settings: &Settings,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> Result<R, E> {
    // A bad value is reported after start-up, so that all units hear of it.
    let wanted = settings.with_environment().ok().and_then(|(settings, _)| settings.thread_level);
    library::initialize(wanted.unwrap_or(ThreadLevel::Multiple))?;
    let comm = Comm::of_world()?;
    let (me, size) = (comm.rank, comm.size);
    if size == 1 {
        crate::machine::launcher::note_lone_unit(Some(&library::name()));
    }
    let ending = run_unit(settings, comm, origin, main);
    library::finalize();
    let first_cause = ending.as_ref().map_or_else(Some, |ending| ending.first_cause.as_ref());
    if let Some(cause) = first_cause.filter(|cause| cause.unit().is_some_and(|unit| unit != me)) {
        cause.mark_as_told_elsewhere();
        std::thread::sleep(TIME_TO_PRINT);
    } else if size > 1 && first_cause.is_some_and(|cause| cause.unit() == Some(me)) {
        // The launcher may kill the others before they name this unit, and a panic's own text does not.
        crate::base::notice::notice(format_args!("unit {me} failed first; its error or panic is the cause"));
    }
    conclude(ending?)
}

pub(super) fn run_inside<R, E: From<Error> + Debug>(
    settings: &Settings,
    comm: Comm,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> Result<R, E> {
    conclude(run_unit(settings, comm, origin, main)?)
}

fn run_unit<R, E: From<Error> + Debug>(
    settings: &Settings,
    comm: Comm,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> crate::Result<Ending<R, E>> {
    let (engine, cluster) = start_up(settings, comm)?;
    PROCESS_IS_SINGLE.store(engine.site.thread_level == ThreadLevel::Single, Relaxed);
    let ending = live(&engine, origin, true, main);
    let is_dead = |unit: &usize| matches!(engine.mailbox.lock().trouble.fate(*unit), Some(Fate::Died));
    cluster.flush_inbox(
        &engine.site.near.keys().copied().filter(is_dead).collect::<Vec<_>>(),
        engine.site.settings.grace(),
    );
    if let Err(error) = cluster.network.close() {
        cluster.abort(&error);
    }
    Ok(ending)
}

/// MPI is out of the way by now, so unwinding blocks on nothing.
fn conclude<R, E: From<Error>>(ending: Ending<R, E>) -> Result<R, E> {
    let value = ending.outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
    ending.blame.map_or(Ok(value), |error| Err(error.into()))
}
