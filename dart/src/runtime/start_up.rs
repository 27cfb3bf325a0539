//! The ranks of a job find their nodes, map each other's heaps and agree on the settings.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use crate::base::error::{Error, Result, error};
use crate::base::notice::notice;
use crate::base::settings::{Settings, ThreadLevel};
use crate::engine::Engine;
use crate::machine::cores::{self, Mask};
use crate::machine::site::Site;
use crate::memory::arenas::Arenas;
use crate::memory::limit::memory_limit;
use crate::memory::mapping::nameless_file;
use crate::transport::cluster::Cluster;
use crate::transport::mpi::comm::Comm;
use crate::transport::mpi::library;
use crate::transport::mpi::network::{Network, survives_failures};
use crate::transport::mpi::window::Window;
use crate::wire::codec::{Field, decode};

/// What each rank tells all others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    first_on_node: u64,
    pid: u32,
    /// The heap's file, or -1.
    fd: i32,
    inode: u64,
    memory_bytes: u64,
    is_bound: u32,
    has_warnings: u32,
    /// The settings that all units must share, each as its value plus one, or 0 if this rank has none.
    shared: [u64; 6],
    mask: Mask,
}

fn shared_values(settings: &Settings) -> [u64; 6] {
    let millis = |time: Option<Duration>| time.map(|time| time.as_millis().clamp(1, 1 << 50) as u64);
    let (block, rma, shared) = (
        settings.block_bytes.map(|bytes| bytes as u64),
        settings.rma.map(u64::from),
        settings.shared_memory.map(u64::from),
    );
    [block, rma, shared, millis(settings.stall_report), millis(settings.timeout), millis(settings.grace)]
        .map(|value| value.map_or(0, |value| value + 1))
}

/// The lowest rank that has a value decides: launchers do not pass variables on to every host.
fn adopt_shared_values(settings: &mut Settings, cards: &[Card]) {
    let value = |place: usize| cards.iter().find_map(|card| card.shared[place].checked_sub(1));
    settings.block_bytes = value(0).map(|bytes| bytes as usize);
    [settings.rma, settings.shared_memory] = [1, 2].map(|place| value(place).map(|on| on == 1));
    [settings.stall_report, settings.timeout, settings.grace] =
        [3, 4, 5].map(|place| value(place).map(Duration::from_millis));
}

/// Collective: the error of the lowest rank that has one, on all ranks.
fn first_error(comm: &Comm, mine: Option<&Error>) -> Result<Option<Error>> {
    let Some(rank) = comm.all_gather(u8::from(mine.is_some()))?.iter().position(|&failed| failed == 1) else {
        return Ok(None);
    };
    let error: Error = decode(&comm.broadcast(rank, mine.map(|error| error.encoded().to_vec()).unwrap_or_default())?)?;
    Ok(Some(Error::with_unit(error.kind(), Some(rank), format!("unit {rank}: {error}"))))
}

fn new_heap() -> std::io::Result<(Arenas, i32, u64)> {
    let file = nameless_file()?;
    let (fd, inode) = (file.as_raw_fd(), file.metadata()?.ino());
    let arenas = Arenas::new(Some(file));
    arenas.grow_to(0)?;
    Ok((arenas, fd, inode))
}

fn open_heap(card: &Card) -> std::io::Result<Arc<Arenas>> {
    let path = format!("/proc/{}/fd/{}", card.pid, card.fd);
    // In another PID namespace that number is some other process.
    if std::fs::metadata(&path)?.ino() != card.inode {
        return Err(std::io::Error::other("it runs in another PID namespace"));
    }
    let arenas = Arenas::new(Some(File::options().read(true).write(true).open(path)?));
    arenas.area(0)?;
    Ok(Arc::new(arenas))
}

/// Collective: the heaps of the other units of this node, if every unit of the node can map all.
fn map_neighbours(
    comm: &Comm,
    cards: &[Card],
    nodes: &[u32],
    own_heap: Result<()>,
) -> Result<BTreeMap<usize, Arc<Arenas>>> {
    let node: Vec<_> = (0..comm.size).filter(|&unit| nodes[unit] == nodes[comm.rank]).collect();
    let open = |&unit: &usize| {
        Ok((unit, open_heap(&cards[unit]).map_err(|cause| error!(Io, "unit {unit}'s memory: {cause}"))?))
    };
    let heaps: Result<BTreeMap<_, _>> =
        own_heap.and_then(|()| node.iter().filter(|&&unit| unit != comm.rank).map(open).collect());
    let failed = comm.all_gather(u8::from(heaps.is_err() && node.len() > 1))?;
    if let (Err(cause), true) = (&heaps, failed.iter().position(|&failed| failed == 1) == Some(comm.rank)) {
        notice(format_args!(
            "unit {} cannot share memory with its node ({cause}), so the node uses messages, which is slower. Run a node's \
             ranks as one user, in one PID namespace, with /proc mounted.",
            comm.rank
        ));
    }
    Ok(heaps.ok().filter(|_| node.iter().all(|&unit| failed[unit] == 0)).unwrap_or_default())
}

/// Collective: the window, or why there is none.
fn open_window(comm: &Comm, settings: &Settings, has_far: bool) -> Result<std::result::Result<Window, String>> {
    let reason = match settings.rma {
        Some(false) => "DASH_RMA is off".to_owned(),
        _ if !has_far => "all units share memory".to_owned(),
        Some(true) if survives_failures() => {
            let text = "DASH_RMA is on, but in a fault-tolerant job RMA could read from a dead rank; unset it.";
            return Err(Error::new(crate::ErrorKind::Setting, text));
        }
        _ if survives_failures() => "RMA could read from a dead rank".to_owned(),
        None if !library::has_tested_rma() => format!("RMA is not known to work on {}", library::name()),
        None if settings.timeout.is_some() && library::name().starts_with("Open MPI") => {
            "DASH_TIMEOUT is set, and Open MPI's RMA can block for ever on a silent rank".to_owned()
        }
        _ => {
            let window = Window::new(comm);
            let Some(error) = first_error(comm, window.as_ref().err())? else { return window.map(Ok) };
            if settings.rma == Some(true) {
                return Err(Error::with_unit(
                    crate::ErrorKind::Setting,
                    error.unit(),
                    format!("DASH_RMA is on, but this MPI makes no window; unset it. {error}"),
                ));
            }
            if comm.rank == 0 {
                notice(format_args!(
                    "far reads use messages, as this MPI makes no window; DASH_RMA=off skips the attempt. {error}"
                ));
            }
            "this MPI could not make a window".to_owned()
        }
    };
    Ok(Err(reason))
}

/// Collective.
pub(super) fn start_up(settings: &Settings, comm: Comm) -> Result<(Arc<Engine>, Arc<Cluster>)> {
    let (me, read) = (comm.rank, settings.with_environment());
    if let Some(error) = first_error(&comm, read.as_ref().err())? {
        comm.free();
        return Err(error);
    }
    let ((mut settings, warnings), heap) = (read?, new_heap());
    let (fd, inode) = heap.as_ref().map_or((-1, 0), |(_, fd, inode)| (*fd, *inode));
    let (mask, (cores, quota)) = (cores::mask_of(0), cores::available());
    let cards = comm.all_gather(Card {
        first_on_node: comm.first_on_node()? as u64,
        pid: std::process::id(),
        fd,
        inode,
        memory_bytes: memory_limit(),
        is_bound: (cores::count(&mask) < cores::count(&cores::mask_of(std::os::unix::process::parent_id()))).into(),
        has_warnings: (!warnings.is_empty()).into(),
        shared: shared_values(&settings),
        mask,
    })?;
    let is_first = |test: fn(&Card) -> bool| cards.iter().position(test) == Some(me);
    warnings.iter().filter(|_| is_first(|card| card.has_warnings == 1)).for_each(notice);
    adopt_shared_values(&mut settings, &cards);

    let firsts: Vec<_> = (0..comm.size as u64).filter(|&unit| cards[unit as usize].first_on_node == unit).collect();
    let nodes: Vec<_> =
        cards.iter().map(|card| firsts.partition_point(|&first| first < card.first_on_node) as u32).collect();
    let own_heap = heap.as_ref().map(drop).map_err(|cause| error!(Io, "its own memory: {cause}"));
    let mut near = if settings.shared_memory == Some(false) {
        BTreeMap::new()
    } else {
        map_neighbours(&comm, &cards, &nodes, own_heap)?
    };
    near.insert(me, Arc::new(heap.map_or_else(|_| Arenas::new(None), |(arenas, ..)| arenas)));
    let has_far = near.len() < comm.size;
    let (window, rma) = match open_window(&comm, &settings, has_far)? {
        Ok(window) => (Some(window), Ok(())),
        Err(reason) => (None, Err(reason)),
    };

    let wanted = settings.thread_level.unwrap_or(ThreadLevel::Multiple);
    let thread_level = library::thread_level().min(wanted);
    if me == 0 && thread_level == ThreadLevel::Single && wanted != thread_level {
        notice(
            "MPI allows one thread only, so units serve each other only inside DASH calls. Start MPI with MPI_THREAD_MULTIPLE.",
        );
    }
    let overlaps =
        |unit: &usize| nodes[*unit] == nodes[me] && cards[*unit].mask.iter().zip(mask).any(|(a, b)| a & b != 0);
    let sharers = (0..comm.size).filter(overlaps).count().max(1);
    let home = (thread_level == ThreadLevel::Single).then(|| std::thread::current().id());
    let network = Network::new(comm, settings.block_bytes(), window, home, has_far);
    let cluster = Arc::new(Cluster::new(me, &Vec::from_iter(near.clone()), network)?);
    let site = Site {
        me,
        nodes,
        near,
        memory_bytes: cards.iter().map(|card| card.memory_bytes).min().unwrap_or_default(),
        library: library::name(),
        thread_level,
        rma,
        survives_failures: survives_failures(),
        cores,
        threads: settings.pool_threads(thread_level, quota / sharers),
        reports_binding: is_first(|card| card.is_bound == 1),
        settings,
    };
    cores::note_threads(&site, site.threads);
    Ok((Arc::new(Engine::new(site, Box::new(cluster.clone()), Arc::default())), cluster))
}
