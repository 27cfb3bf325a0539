//! What start-up found out about the job, its nodes and this unit's cores.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::base::node_map::NodeMap;
use crate::base::notice::notice;
use crate::base::settings::{Settings, ThreadLevel};
use crate::memory::arenas::Arenas;
use crate::memory::budget::Budgets;
use crate::memory::control::Posted;
use crate::memory::heap::Heap;
use crate::memory::huge_pages::HugePages;
use crate::memory::ledger::Ledger;
use crate::memory::span::Span;
use crate::sync::Relaxed;
use crate::sys::ulimit;

pub(crate) struct Site {
    pub me: usize,
    /// Random, and the same on all units.
    pub job_id: u64,
    pub nodes: NodeMap,
    /// 1, unless very many units share this process. Idle threads then nap so many times as long,
    /// which keeps the cost of all of them together from growing.
    pub crowding: u32,
    /// The heaps that this unit can map, its own included.
    pub near: BTreeMap<usize, Arc<Arenas>>,
    /// This process's ID, if the other units in `near` are separate processes.
    pub pid: Option<u32>,
    /// Set once the system has refused a neighbour a read of this process's memory. Long data then
    /// goes in blocks.
    pub offers_are_forbidden: AtomicBool,
    pub memory: Budgets,
    pub settings: Settings,
    pub library: String,
    pub is_open_mpi: bool,
    pub thread_level: ThreadLevel,
    /// Whether far reads use RMA, or why not.
    pub rma: Result<(), String>,
    pub survives_failures: bool,
    pub cores: usize,
    pub threads: usize,
    pub has_service_core: bool,
    /// Whether this unit prints the job's one notice that the launcher's binding leaves threads
    /// short of cores.
    pub reports_binding: bool,
}

impl Site {
    /// This unit's heap.
    pub fn new_heap(&self) -> Arc<Heap> {
        let arenas = self.near[&self.me].clone();
        let huge_pages =
            HugePages::choose(self.settings.huge_pages, arenas.is_shared(), self.threads);
        Heap::new(
            arenas,
            Ledger::new(self.me, &self.memory, &self.near),
            self.rma.is_ok(),
            huge_pages,
        )
    }

    /// The most bytes of a long transfer that cross the network as one message: few enough to stay
    /// in cache between copies. Open MPI sends up to 64 KiB over TCP without waiting for the
    /// receiver. Other MPIs wait for it from a few KiB on, so they do better with fewer, larger
    /// messages.
    #[inline]
    pub fn far_block_bytes(&self) -> usize {
        self.settings.block_bytes().min(if self.is_open_mpi {
            60 << 10
        } else {
            240 << 10
        })
    }

    /// Bytes of `owner`'s heap, or `None` if they must be reached by messages.
    #[inline]
    pub fn map(&self, owner: usize, offset: u64, len: usize) -> Option<Span> {
        self.near
            .get(&owner)?
            .span(offset, len)
            .inspect_err(|cause| self.note_unmapped(owner, cause))
            .ok()
    }

    /// Prints the notice once for the whole node, guarded by a word in the first near unit's heap.
    #[cold]
    fn note_unmapped(&self, owner: usize, cause: &std::io::Error) {
        let said = self
            .near
            .values()
            .next()
            .and_then(|first| Posted::SaidUnmapped.of(first));
        if said.is_none_or(|said| said.swap(1, Relaxed) == 0) {
            notice(format_args!(
                "unit {} cannot map some of unit {owner}'s arrays, so it uses messages for them, \
                 which is slower: {}",
                self.me,
                ulimit::explain(cause)
            ));
        }
    }

    pub fn path_to(&self, unit: usize) -> AccessPath {
        if self.near.contains_key(&unit) {
            return AccessPath::Memory;
        }
        let place = if self.nodes.node_of(unit) == self.nodes.node_of(self.me) {
            "shared memory is off"
        } else {
            "it is on another node"
        };
        match &self.rma {
            Ok(()) => AccessPath::Rma {
                reason: place.to_owned(),
            },
            Err(why) => AccessPath::Messages {
                reason: format!("{place}; {why}"),
            },
        }
    }
}

/// How one-sided calls reach a unit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessPath {
    /// Loads, stores and CPU atomics on mapped memory.
    Memory,
    /// Requests to the unit's service thread.
    #[non_exhaustive]
    Messages {
        /// Why there is no faster path.
        reason: String,
    },
    /// MPI's one-sided gets for bulk reads in a `read` phase, and requests for the rest.
    #[non_exhaustive]
    Rma {
        /// Why the unit's memory is not mapped.
        reason: String,
    },
}

impl fmt::Display for AccessPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AccessPath::Memory => f.write_str("shared memory (it is on this node)"),
            AccessPath::Messages { reason } => write!(f, "messages ({reason})"),
            AccessPath::Rma { reason } => write!(f, "RMA for bulk reads, else messages ({reason})"),
        }
    }
}

/// Facts about the running job, as this unit sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobInfo {
    /// The MPI library and its version, or "in-process".
    pub library: String,
    /// The thread level in force.
    pub thread_level: ThreadLevel,
    /// Nodes in the whole job.
    pub nodes: usize,
    /// Cores on which this unit may run.
    pub cores: usize,
    /// Threads for this unit's local work.
    pub threads: usize,
    /// The size of the pieces in which long transfers travel.
    pub block_bytes: usize,
    /// The memory of the smallest node or cgroup.
    pub memory_bytes: u64,
    /// The memory of this unit's own node or cgroup, which it shares with the other units there.
    pub own_memory_bytes: u64,
    /// Whether the other units go on when one is killed.
    pub survives_failures: bool,
    /// Each `DASH_*` variable with the value in force.
    pub settings: Vec<(&'static str, String)>,
}

impl From<&Site> for JobInfo {
    fn from(site: &Site) -> Self {
        JobInfo {
            library: site.library.clone(),
            thread_level: site.thread_level,
            nodes: site.nodes.node_count(),
            cores: site.cores,
            threads: site.threads,
            block_bytes: site.settings.block_bytes(),
            memory_bytes: site.memory.least_in_job,
            own_memory_bytes: site
                .memory
                .of(site.me)
                .next()
                .map_or(0, |budget| budget.limit.bytes),
            survives_failures: site.survives_failures,
            settings: site.settings.listed(),
        }
    }
}
