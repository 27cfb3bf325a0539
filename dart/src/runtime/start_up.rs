//! The ranks of a job find their nodes, map each other's heaps and agree on the settings.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::neighbours::{HeapAddress, map_neighbours, new_heap};
use crate::base::bytes::Bytes;
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::node_map::NodeMap;
use crate::base::notice::notice;
use crate::base::settings::{Profiling, Settings, ThreadLevel};
use crate::base::unit_state::new_job_id;
use crate::engine::binding::note_threads;
use crate::engine::site::Site;
use crate::engine::{Engine, SimulationHooks};
use crate::memory::arenas::Arenas;
use crate::memory::budget::Budgets;
use crate::memory::limit::{Limits, own_limits};
use crate::memory::mapping::Mapping;
use crate::sync::clock::Clock;
use crate::sys::cores::{self, Mask};
use crate::sys::executable;
use crate::sys::launcher::check_lone_unit;
use crate::sys::ulimit;
use crate::transport::cluster::Cluster;
use crate::transport::mpi::comm::Comm;
use crate::transport::mpi::library;
use crate::transport::mpi::network::{Network, survives_failures};
use crate::transport::mpi::window::MpiWindow;
use crate::transport::wire::codec::{WireField, decode};

/// What each rank tells the others of its node.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    rank: usize,
    heap: HeapAddress,
    limits: Limits,
    mask: Mask,
}

/// Collective. The lowest rank that has a value decides: launchers do not pass variables on to every
/// host.
fn agree_on_settings(comm: &Comm, settings: &mut Settings) -> Result<()> {
    let millis =
        |time: Option<Duration>| time.map(|time| time.as_millis().clamp(1, 1 << 50) as u64);
    let [
        block_bytes,
        rma,
        shared_memory,
        stall_report,
        timeout,
        grace,
    ] = comm.first_values([
        settings.block_bytes.map(|bytes| bytes as u64),
        settings.rma.map(u64::from),
        settings.shared_memory.map(u64::from),
        millis(settings.stall_report),
        millis(settings.timeout),
        millis(settings.grace),
    ])?;
    settings.block_bytes = block_bytes.map(|bytes| bytes as usize);
    settings.rma = rma.map(|on| on == 1);
    settings.shared_memory = shared_memory.map(|on| on == 1);
    settings.stall_report = stall_report.map(Duration::from_millis);
    settings.timeout = timeout.map(Duration::from_millis);
    settings.grace = grace.map(Duration::from_millis);
    Ok(())
}

/// Collective. It guesses the launcher's rule from the node of rank 0. Only if some rank lies
/// elsewhere than that says do all ranks hear of each other.
fn find_nodes(comm: &Comm, on_node: &[usize]) -> Result<NodeMap> {
    let first_node = [on_node.len(), on_node.get(1).copied().unwrap_or(1)];
    let [each, second] = comm
        .first_values(first_node.map(|number| Some(number as u64)))?
        .map(|number| number.unwrap_or(1) as usize);
    let guesses = [
        NodeMap::filled(comm.size, each),
        NodeMap::even(comm.size, comm.size.div_ceil(each)),
        NodeMap::dealt(comm.size, second),
    ];
    let is_wrong = |guess: &NodeMap| guess.leader_of(guess.node_of(comm.rank)) != on_node[0];
    let objections = comm.first_ranks(guesses.each_ref().map(is_wrong))?;
    match guesses
        .into_iter()
        .zip(objections)
        .find(|(_, objection)| objection.is_none())
    {
        Some((map, _)) => Ok(map),
        None => {
            let leaders = comm.all_gather(on_node[0] as u32)?;
            Ok(NodeMap::from_labels(
                leaders.into_iter().map(|leader| leader as usize),
            ))
        }
    }
}

/// Collective: `rank`'s `DASH_PROFILE`. All units must share it too, but it may hold a path.
fn profiling_of(rank: usize, comm: &Comm, settings: &Settings) -> Result<Profiling> {
    let path = settings
        .timeline()
        .map_or(&[][..], |path| path.as_os_str().as_bytes());
    Ok(
        match &comm.broadcast(rank, [&[settings.is_profiled().into()], path].concat())?[..] {
            [1] => Profiling::Table,
            [1, path @ ..] => Profiling::Timeline(OsStr::from_bytes(path).into()),
            _ => Profiling::Off,
        },
    )
}

/// Collective: the error of the lowest rank that has one, on all ranks.
fn first_error(comm: &Comm, mine: Option<&Error>) -> Result<Option<Error>> {
    let [Some(rank)] = comm.first_ranks([mine.is_some()])? else {
        return Ok(None);
    };
    let error: Error = decode(
        &comm.broadcast(
            rank,
            mine.map(|error| error.encoded().to_vec())
                .unwrap_or_default(),
        )?,
    )?;
    Ok(Some(Error::with_unit(
        error.kind(),
        Some(rank),
        format!("unit {rank}: {error}"),
    )))
}

/// Collective. Types and operations are compared by name, so builds that differ in what a name
/// means would go unnoticed. It needs no more than a few plain numbers, on whose format any two
/// builds agree.
fn check_executables(comm: &Comm, settings: &Settings) -> Result<()> {
    // A rank that may not read its own executable brings 0, as do all ranks that run a copy with
    // the same rights.
    let build = executable::fingerprint().unwrap_or(0);
    let allowed = settings.allow_different_executables.map(u64::from);
    let [first_build, allowed] = comm.first_values([Some(build), allowed])?;
    let [other] = comm.first_ranks([first_build != Some(build)])?;
    let Some(unit) = other.filter(|_| allowed != Some(1)) else {
        return Ok(());
    };
    let text = format!(
        "units 0 and {unit} run different executables. Build once, and start that file or a copy \
         of it on every host. If they are meant to differ, and agree in all element types and \
         closures, set DASH_ALLOW_DIFFERENT_EXECUTABLES=on."
    );
    Err(Error::with_unit(ErrorKind::Mismatch, Some(unit), text))
}

/// Collective: this rank's settings and the warnings about them, or the reason why the job must not
/// start.
fn admit(comm: &Comm, settings: &Settings) -> Result<(Settings, Vec<String>)> {
    let read = settings.with_environment();
    if let Some(error) = first_error(comm, read.as_ref().err())? {
        return Err(error);
    }
    let (settings, warnings) = read?;
    // What counts is MPI's world: a program may well give `run_on` a communicator of one rank.
    if library::is_alone() {
        check_lone_unit(&settings, Some(&library::name()))?;
    }
    check_executables(comm, &settings)?;
    Ok((settings, warnings))
}

/// The network's buffers are ordinary allocations, whose failure would abort the process.
fn check_room_for_buffers(settings: &Settings) -> Result<()> {
    let bytes = 16 * settings.block_bytes();
    Mapping::new(None, 0, bytes).map(drop).map_err(|cause| {
        let bytes = Bytes(bytes as u64);
        let cause = ulimit::explain(&cause);
        error!(
            OutOfMemory,
            "no room for {bytes} of buffers: {cause} A lower DASH_BLOCK_BYTES needs less."
        )
    })
}

/// Collective: the window, or why there is none.
fn open_window(
    comm: &Comm,
    settings: &Settings,
    has_far: bool,
) -> Result<std::result::Result<MpiWindow, String>> {
    if settings.rma != Some(true) {
        return Ok(Err("DASH_RMA is off".to_owned()));
    }
    if !has_far {
        return Ok(Err("all units share memory".to_owned()));
    }
    if survives_failures() {
        return Err(error!(
            Setting,
            "DASH_RMA is on, but in a fault-tolerant job RMA could read from a dead rank; unset it."
        ));
    }
    let window = MpiWindow::new(comm);
    match first_error(comm, window.as_ref().err())? {
        None => window.map(Ok),
        Some(error) => Err(Error::with_unit(
            ErrorKind::Setting,
            error.unit(),
            format!("DASH_RMA is on, but this MPI makes no window; unset it. {error}"),
        )),
    }
}

/// Collective.
pub(super) fn start_up(settings: &Settings, comm: Comm) -> Result<(Arc<Engine>, Arc<Cluster>)> {
    let me = comm.rank;
    let (mut settings, warnings) = match admit(&comm, settings) {
        Ok(admitted) => admitted,
        Err(error) => {
            comm.free();
            return Err(error);
        }
    };
    let (heap, address) = new_heap();
    let mask = cores::mask_of(0);
    let (cores, quota) = cores::available();
    let limits = own_limits();
    let is_bound =
        cores::count(&mask) < cores::count(&cores::mask_of(std::os::unix::process::parent_id()));
    let [first_bound, first_warned, first_profiled] =
        comm.first_ranks([is_bound, !warnings.is_empty(), settings.profile.is_some()])?;
    if first_warned == Some(me) {
        warnings.iter().for_each(notice);
    }
    agree_on_settings(&comm, &mut settings)?;
    if let Some(error) = first_error(&comm, check_room_for_buffers(&settings).err().as_ref())? {
        comm.free();
        return Err(error);
    }
    if let Some(rank) = first_profiled {
        settings.profile = Some(profiling_of(rank, &comm, &settings)?);
    }
    let least_limit = limits
        .iter()
        .map(|limit| limit.bytes)
        .fold(i64::MAX as u64, u64::min);
    let [least_limit] = comm
        .least([least_limit.cast_signed()])?
        .map(i64::cast_unsigned);
    let [job_id] = comm
        .first_values([Some(new_job_id())])?
        .map(Option::unwrap_or_default);

    let node = comm.of_node()?;
    let cards = node.all_gather(Card {
        rank: me,
        heap: address,
        limits,
        mask,
    })?;
    let nodes = find_nodes(&comm, &Vec::from_iter(cards.iter().map(|card| card.rank)))?;
    let mut near = if settings.shared_memory == Some(false) {
        BTreeMap::new()
    } else {
        let addresses = cards.iter().map(|card| (card.rank, card.heap)).collect();
        map_neighbours(&comm, &node, &addresses, heap.as_ref().err())?
    };
    node.free();
    near.insert(me, Arc::new(heap.unwrap_or_else(|_| Arenas::new(None))));
    let has_far = near.len() < comm.size;
    let (window, rma) = match open_window(&comm, &settings, has_far)? {
        Ok(window) => (Some(window), Ok(())),
        Err(reason) => (None, Err(reason)),
    };

    let wanted = settings.thread_level.unwrap_or(ThreadLevel::Multiple);
    let thread_level = library::thread_level().min(wanted);
    if me == 0 && thread_level == ThreadLevel::Single && wanted != thread_level {
        notice(
            "MPI allows one thread only, so units serve each other only inside DASH calls. Start \
             MPI with MPI_THREAD_MULTIPLE.",
        );
    }
    let overlaps = |card: &&Card| card.mask.iter().zip(mask).any(|(a, b)| a & b != 0);
    let sharers = cards.iter().filter(overlaps).count().max(1);
    let home = (thread_level == ThreadLevel::Single).then(|| std::thread::current().id());
    let network = Network::new(comm, settings.block_bytes(), window, home, has_far);
    let cluster = Arc::new(Cluster::new(me, &Vec::from_iter(near.clone()), network)?);
    let site = Site {
        job_id,
        me,
        memory: Budgets::new(
            nodes.node_of(me),
            cards.iter().map(|card| (card.rank, card.limits)),
            least_limit,
        ),
        nodes,
        crowding: 1,
        offers_are_forbidden: false.into(),
        pid: (near.len() > 1).then(std::process::id),
        near,
        is_open_mpi: library::name().starts_with("Open MPI"),
        library: library::name(),
        thread_level,
        rma,
        survives_failures: survives_failures(),
        cores,
        threads: settings.pool_threads(thread_level, quota / sharers),
        has_service_core: settings.has_service_core(thread_level, quota / sharers),
        reports_binding: first_bound == Some(me),
        settings,
    };
    if me == 0 && site.settings.service_core == Some(true) && !site.has_service_core {
        notice(
            "DASH_SERVICE_CORE is ignored: a unit needs two cores and the `multiple` or \
             `serialized` thread level.",
        );
    }
    note_threads(&site, site.threads);
    Ok((
        Arc::new(Engine::new(
            site,
            cluster.clone(),
            Clock::default(),
            SimulationHooks::default(),
        )),
        cluster,
    ))
}
