//! A unit as a rank of an MPI job.

use std::fmt::Debug;
use std::panic::resume_unwind;
use std::sync::Arc;

use super::closing::Closing;
use super::life::{Ending, PROCESS_IS_SINGLE, live};
use super::start_up::start_up;
use crate::base::error::Error;
use crate::base::notice::notice;
use crate::base::settings::{Settings, ThreadLevel};
use crate::engine::Engine;
use crate::failure::news::Fate;
use crate::machine::census::Bystander;
use crate::machine::launcher::note_lone_unit;
use crate::stream::context::Context;
use crate::sync::Relaxed;
use crate::transport::cluster::Cluster;
use crate::transport::mpi::comm::Comm;
use crate::transport::mpi::library;
use crate::waiting::wait::Origin;

/// Starts and ends MPI around [`run_unit`].
pub(super) fn run_whole<R, E: From<Error> + Debug>(
    settings: &Settings,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> Result<R, E> {
    // A bad value is reported after start-up, so that all units hear of it.
    let wanted = settings.with_environment().ok().and_then(|(settings, _)| settings.thread_level);
    let wanted = wanted.unwrap_or(ThreadLevel::Multiple);
    let (initialized, _threads_of_mpi) = Bystander::of_mpi(|| library::initialize(wanted));
    initialized?;
    let comm = Comm::of_world()?;
    let (me, units) = (comm.rank, comm.size);
    if units == 1 {
        note_lone_unit(Some(&library::name()));
    }
    let (ending, closing) = match run_unit(settings, comm, origin, main) {
        Ok((ending, closing)) => (Ok(ending), closing),
        Err(error) => {
            let (thread_level, grace) = (library::thread_level().min(wanted), settings.grace());
            let (cause, close_network) = (Some(error.clone()), Arc::new(|| Ok(())));
            (Err(error), Closing { me, units, thread_level, grace, cause, has_unsent: false, close_network })
        }
    };
    let own = ending.as_ref().ok().and_then(|ending| ending.cause.as_ref());
    match closing.cause.as_ref().and_then(|cause| Some((cause, cause.unit()?))) {
        Some((cause, unit)) if unit != me => cause.mark_as_told_elsewhere(unit, own),
        // The launcher may kill the other units before they name this one, and a panic's text names no unit.
        Some(_) if units > 1 => notice(format_args!("unit {me} failed first; its error or panic is the cause")),
        _ => (),
    }
    closing.end_mpi();
    conclude(ending?)
}

pub(super) fn run_inside<R, E: From<Error> + Debug>(
    settings: &Settings,
    comm: Comm,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> Result<R, E> {
    let (ending, closing) = run_unit(settings, comm, origin, main)?;
    closing.leave_mpi_running();
    conclude(ending)
}

fn run_unit<R, E: From<Error> + Debug>(
    settings: &Settings,
    comm: Comm,
    origin: Origin,
    main: impl FnOnce(&Context) -> Result<R, E>,
) -> crate::Result<(Ending<R, E>, Closing)> {
    let (started, _threads_of_mpi) = Bystander::of_mpi(|| start_up(settings, comm));
    let (engine, cluster) = started?;
    PROCESS_IS_SINGLE.store(engine.site.thread_level == ThreadLevel::Single, Relaxed);
    let ending = live(&engine, origin, true, main);
    let closing = prepare_closing(engine, cluster, ending.first_cause.clone());
    Ok((ending, closing))
}

/// Hands the other units this one's last messages, without which they cannot leave.
fn prepare_closing(engine: Arc<Engine>, cluster: Arc<Cluster>, cause: Option<Error>) -> Closing {
    let site = &engine.site;
    let (grace, start) = (site.settings.grace(), engine.clock.now());
    let is_dead = |unit: &usize| matches!(engine.failures.news().fate(*unit), Some(Fate::Died));
    cluster.flush_inbox(&site.near.keys().copied().filter(is_dead).collect::<Vec<_>>(), &engine.clock, grace);
    // After a failure the others leave by themselves, and what is sent to a dead unit may never be taken.
    let has_unsent = || cause.is_none() && !site.survives_failures && cluster.network.has_unsent();
    while has_unsent() && engine.clock.now() - start < grace {
        cluster.network.poll(&engine.clock, &mut Vec::new());
        std::thread::yield_now();
    }
    let (me, units, thread_level, has_unsent) = (site.me, site.nodes.len(), site.thread_level, has_unsent());
    let close_network = Arc::new(move || {
        // Keeps the engine alive until the network has closed, because its heap is attached to the MPI window.
        let _engine = &engine;
        cluster.network.close()
    });
    Closing { me, units, thread_level, grace, cause, has_unsent, close_network }
}

/// Resumes a panic only now that MPI has been closed or given up on, so that unwinding cannot block in it.
fn conclude<R, E: From<Error>>(ending: Ending<R, E>) -> Result<R, E> {
    let value = ending.outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
    ending.blame.map_or(Ok(value), |error| Err(error.into()))
}
