//! The MPI job of a benchmark: its ranks, their cores, and the calls that keep them in step.

use std::time::Duration;

use dash::{Builder, Context, Result};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Every row runs on this many cores, however many the machine has.
pub const CORES: usize = 2;

/// One rank's view of the job.
pub struct Job {
    pub(crate) world: SimpleCommunicator,
    cores: Vec<usize>,
    _universe: Universe,
}

impl Job {
    /// Initialises MPI and binds this rank. Launch without binding: a launcher would put the ranks
    /// of two pretended hosts on one core.
    pub fn start(level: Threading) -> Self {
        // Unwinding would finalize MPI, which waits for ranks that never come.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::exit(1)
        }));

        let allowed = sched_getaffinity(None).expect("the CPU mask");
        let cores: Vec<_> = (0..CpuSet::MAX_CPU)
            .filter(|&core| allowed.is_set(core))
            .take(CORES)
            .collect();
        assert_eq!(
            cores.len(),
            CORES,
            "the benchmarks need {CORES} cores: launch with `--bind-to none`"
        );

        let (universe, granted) = mpi::initialize_with_threading(level).expect("MPI starts once");
        assert!(
            granted >= level,
            "this benchmark needs the thread level {level:?}"
        );
        let job = Job {
            world: universe.world(),
            cores,
            _universe: universe,
        };
        if job.size() == CORES {
            bind(&job.cores[job.rank()..][..1]);
        } else {
            bind(&job.cores);
        }
        job
    }

    /// This rank's number.
    pub fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.world.size() as usize
    }

    /// Runs `body` in a DASH runtime that has this rank's share of the cores.
    pub fn dash<R>(&self, body: impl FnOnce(&Context) -> Result<R>) -> Result<R> {
        self.builder().run_on(&self.world, body)
    }

    pub(crate) fn builder(&self) -> Builder {
        Builder::new().threads(CORES.div_ceil(self.size()))
    }

    /// A rayon pool on all the job's cores, for the baselines that use one process.
    pub(crate) fn pool(&self) -> rayon::ThreadPool {
        let cores = self.cores.clone();
        let builder = rayon::ThreadPoolBuilder::new()
            .num_threads(CORES)
            .start_handler(move |_| bind(&cores));
        builder.build().expect("a rayon pool")
    }

    /// `MPI_Allreduce` of one value.
    pub fn all_reduce<T: Equivalence + Default>(&self, value: T, operation: SystemOperation) -> T {
        let mut result = T::default();
        self.world.all_reduce_into(&value, &mut result, operation);
        result
    }

    /// Runs `work` on rank 0 while the others sleep; a blocking call would spin on a core that it
    /// needs.
    pub(crate) fn alone(&self, work: impl FnOnce() -> Result<Duration>) -> Result<Duration> {
        let result = if self.rank() == 0 {
            work()
        } else {
            Ok(Duration::ZERO)
        };
        let mut barrier = self.world.immediate_barrier();
        while let Err(pending) = barrier.test() {
            barrier = pending;
            std::thread::sleep(Duration::from_millis(5));
        }
        result
    }

    /// The indices of this rank's block of `len` elements.
    pub(crate) fn block(&self, len: usize) -> std::ops::Range<usize> {
        let each = len.div_ceil(self.size());
        (self.rank() * each).min(len)..((self.rank() + 1) * each).min(len)
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}

/// Binds the calling thread, and the threads that it starts later.
fn bind(cores: &[usize]) {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    sched_setaffinity(None, &set).expect("binding to allowed cores");
}
