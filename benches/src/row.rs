//! What a row of the results compares.

use dash::{Context, Error, Result};

use crate::figure::Figure;
use crate::job::Job;
use crate::timing::Timer;

/// A benchmark that needs an `On`: it prepares its data, hands its work to the timer, and checks
/// its results.
pub type Benchmark<On> = Box<dyn Fn(&On, Timer<'_>) -> Result<()>>;

/// A named comparison. Its result is that of its worst case.
#[derive(Debug)]
pub struct Row {
    /// The name that `scripts/bench` takes.
    pub name: &'static str,
    /// The largest ratio that meets the target, if there is one.
    pub target: Option<f64>,
    /// What DASH does.
    pub ours: &'static str,
    /// What that is compared with.
    pub baseline: &'static str,
    /// What kind of thing that is. `None` unless the ratio is that of two sides' times.
    pub rival: Option<Rival>,

    /// Where the ranks of each side run.
    pub place: Place,
    /// The operations in a batch.
    pub count: Count,
    /// Most rows have one, with an empty name.
    pub cases: Vec<Case>,
}

/// What a timed row's baseline is. Only a row against one of the first two can be a win over MPI.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rival {
    /// The same job and algorithm, written by hand with MPI.
    Mpi,
    /// The same job written by hand with MPI, by another algorithm.
    MpiByOtherAlgorithm,
    /// A library that does the job itself, such as PETSc or rayon.
    Library,
    /// DASH at another job, or a limit of the hardware.
    Yardstick,
}

/// The ranks of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// So many on one host.
    OneHost(usize),
    /// One on each of two hosts.
    TwoHosts,
}

/// How many operations make a batch.
#[derive(Clone, Copy, Debug)]
pub enum Count {
    /// Enough to fill its time, and no fewer than this.
    AtLeast(u64),
    /// For work whose result depends on the count, or most of whose time does not count.
    Exactly(u64),
}

/// One comparison of a row.
pub struct Case {
    /// Parts joined by `/`, such as `broadcast/1KiB`.
    pub name: String,
    /// How it is measured.
    pub method: Method,
}

type Measurement = Box<dyn Fn(&Job) -> Result<Figure>>;

/// How a case is measured.
#[expect(missing_debug_implementations)]
pub enum Method {
    /// Batches of DASH and of the baseline in turn.
    InTurn(Side, Side),
    /// By a function of its own, in one job.
    Direct(Measurement),
}

/// One side of a comparison.
#[expect(missing_debug_implementations)]
pub enum Side {
    /// In a DASH runtime with its default settings.
    Dash(Benchmark<Context>),
    /// The same, with `DASH_PROFILE=on`.
    Profiled(Benchmark<Context>),
    /// By hand, at `MPI_THREAD_SINGLE`.
    Mpi(Benchmark<Job>),
    /// By hand with threads, at this level.
    Threads(mpi::Threading, Benchmark<Job>),
    /// The program of this name in `peers/`, and its benchmark.
    Peer(&'static str, &'static str),
}

impl Method {
    /// The kind of rival that such a baseline usually is.
    pub fn rival(&self) -> Option<Rival> {
        let Method::InTurn(_, baseline) = self else {
            return None;
        };
        Some(match baseline {
            Side::Mpi(_) | Side::Threads(mpi::Threading::Multiple, _) => Rival::Mpi,
            Side::Threads(..) | Side::Peer(..) => Rival::Library,
            Side::Dash(_) | Side::Profiled(_) => Rival::Yardstick,
        })
    }
}

impl Row {
    /// Keeps the cases whose names have all the parts of `filter`.
    pub fn only(mut self, filter: &str) -> Result<Self> {
        let known = self
            .cases
            .iter()
            .map(|case| &case.name[..])
            .collect::<Vec<_>>()
            .join(" ");
        self.cases.retain(|case| {
            filter
                .split('/')
                .all(|wanted| case.name.split('/').any(|part| part == wanted))
        });
        if self.cases.is_empty() {
            return Err(Error::other(format!(
                "{} has no case {filter:?}; its cases are [{known}]",
                self.name
            )));
        }
        Ok(self)
    }

    /// The C program that it is compared with, if any.
    pub fn peer(&self) -> Option<&'static str> {
        if let Method::InTurn(_, Side::Peer(program, _)) = self.cases[0].method {
            Some(program)
        } else {
            None
        }
    }
}

impl std::fmt::Debug for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
