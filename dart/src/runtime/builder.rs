//! The entry points, and the settings that they take.

use std::fmt::Debug;
use std::time::Duration;

use crate::base::error::Error;
use crate::base::settings::{Profiling, Settings, ThreadLevel};
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::sys::ulimit;
#[cfg(has_mpi)]
use crate::transport::mpi::{comm::Comm, table};

/// Starts MPI, runs `main` as this rank's unit, serves the other units until all have finished, and
/// ends MPI.
///
/// Without `mpirun`, or with neither the `mpi` nor the `any-mpi` feature, there is one unit. A
/// process can call it once.
/// If any unit panics or returns an error, it fails on all; units that do not leave within
/// `DASH_GRACE` are aborted. It also fails, before `main` starts, if the ranks run different
/// executables, if each would run alone under another MPI's launcher, or if `any-mpi` finds no
/// library that it can use.
///
/// MPI ends on the calling thread, and may take its time. After a failure, and on MPICH 4, it ends
/// as the process exits.
///
/// ```no_run
/// fn main() -> dart::Result<()> {
///     dart::run(|ctx| {
///         println!("unit {} of {}", ctx.team().unit(), ctx.team().size());
///         ctx.barrier()
///     })
/// }
/// ```
#[track_caller]
pub fn run<R, E: From<Error> + Debug>(main: impl FnOnce(&Context) -> Result<R, E>) -> Result<R, E> {
    Builder::new().run(main)
}

/// Whether threads other than the one that called `run` may communicate. Local; any thread.
///
/// ```
/// let single = dart::Builder::new().thread_level(dart::ThreadLevel::Single);
/// assert_eq!(
///     dart::Simulation::new(1)
///         .settings(single)
///         .run(|_| Ok(dart::is_threaded()))
///         .unwrap(),
///     [false]
/// );
/// ```
pub fn is_threaded() -> bool {
    super::life::is_threaded()
}

/// Settings for [`run`]. What is not set here is read from the `DASH_*` variables.
///
/// ```no_run
/// dart::Builder::new()
///     .threads(4)
///     .timeout(std::time::Duration::from_secs(600))
///     .run(|ctx| ctx.barrier())
///     .unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) settings: Settings,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, value: $type) -> Self {
            self.settings.$name = Some(value);
            self
        }
    )*};
}

impl Builder {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// `DASH_THREADS`: threads for a unit's local work.
        /// By default its cores, divided among the units that share them.
        threads: usize,
        /// `DASH_THREAD_LEVEL`: the most to ask of MPI.
        thread_level: ThreadLevel,
        /// `DASH_BLOCK_BYTES`: the largest size of the pieces in which long transfers travel.
        block_bytes: usize,
        /// `DASH_RMA`: whether far reads in a `read` phase use MPI's one-sided calls.
        rma: bool,
        /// `DASH_SHARED_MEMORY`: whether the units of a node map each other's memory.
        shared_memory: bool,
        /// `DASH_HUGE_PAGES`: whether large arrays get huge pages, which commits their memory when
        /// they are allocated.
        huge_pages: bool,
        /// `DASH_SERVICE_CORE`: whether the service thread polls all the time, on a core that local
        /// work then leaves to it.
        service_core: bool,
        /// `DASH_STALL_REPORT`: how long a call waits before the unit prints who waits for what.
        stall_report: Duration,
        /// `DASH_TIMEOUT`: how long a call waits before the job fails. By default for ever.
        timeout: Duration,
        /// `DASH_GRACE`: how long the other units get to leave `run` after a failure, before the
        /// job is aborted.
        grace: Duration,
        /// `DASH_REPORT_LEAKS`: whether shutdown lists the contexts and allocations that are still
        /// alive.
        report_leaks: bool,
        /// `DASH_ALLOW_LONE_RANKS`: whether each rank may run the program alone, as a job of one
        /// unit, when a launcher has started several that MPI does not connect. By default that is
        /// an error.
        allow_lone_ranks: bool,
        /// `DASH_ALLOW_DIFFERENT_EXECUTABLES`: whether the ranks may run different builds. By
        /// default that is an error, because builds that differ in an element type or a closure
        /// give wrong results.
        allow_different_executables: bool,
    }

    /// `DASH_PROFILE`: whether the end of `run` prints where the time went, by call site.
    pub fn profile(mut self, on: bool) -> Self {
        self.settings.profile = Some(if on { Profiling::Table } else { Profiling::Off });
        self
    }

    /// `DASH_PROFILE=FILE.json`: as `profile(true)`, and also writes a timeline that Perfetto
    /// opens.
    pub fn timeline(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.settings.profile = Some(Profiling::Timeline(path.into()));
        self
    }

    /// `DASH_MPI_LIBRARY`: the path or the file name of the library that the feature `any-mpi` loads.
    /// By default it is that of the launcher's MPI. An MPI that is linked or loaded already comes
    /// first.
    pub fn mpi_library(mut self, file: impl Into<std::path::PathBuf>) -> Self {
        self.settings.mpi_library = Some(file.into());
        self
    }

    /// As [`run`], with these settings.
    #[track_caller]
    pub fn run<R, E: From<Error> + Debug>(
        self,
        main: impl FnOnce(&Context) -> Result<R, E>,
    ) -> Result<R, E> {
        let origin = Origin::here("the end of `run`");
        // Before MPI starts, since the files that it creates may exceed `ulimit -f` too.
        ulimit::survive_file_size_limit();
        #[cfg(has_mpi)]
        return super::job::run_whole(&self.settings, origin, main);
        #[cfg(not(has_mpi))]
        {
            crate::sys::launcher::check_lone_unit(&self.settings.with_environment()?.0, None)?;
            crate::Simulation::new(1)
                .settings(self)
                .run_alone(origin, main)
        }
    }

    /// Collective over `communicator`: runs `main` inside an MPI program that starts and ends MPI
    /// itself. DASH uses a duplicate of the communicator, so the program's own messages are safe.
    /// It may be called more than once.
    ///
    /// At the serialized level, wrap MPI calls made inside `main` in
    /// [`Team::exclusive_mpi`](crate::Team::exclusive_mpi).
    ///
    /// ```no_run
    /// let (universe, _) =
    ///     dart::mpi::initialize_with_threading(dart::mpi::Threading::Multiple).unwrap();
    /// dart::Builder::new()
    ///     .run_on(&universe.world(), |ctx| ctx.barrier())
    ///     .unwrap();
    /// ```
    #[cfg(feature = "mpi")]
    #[track_caller]
    pub fn run_on<R, E: From<Error> + Debug>(
        self,
        communicator: &impl crate::mpi::traits::Communicator,
        main: impl FnOnce(&Context) -> Result<R, E>,
    ) -> Result<R, E> {
        ulimit::survive_file_size_limit();
        table::fill_from_host()?;
        let comm = Comm::duplicate(table::linked::from_bindings(communicator))?;
        let origin = Origin::here("the end of `run_on`");
        super::job::run_inside(&self.settings, comm, origin, main)
    }

    /// Collective over the communicator: runs `main` inside a C, Fortran or Python program that
    /// starts and ends MPI itself. `handle` is the communicator's integer in Fortran, which C gets
    /// from `MPI_Comm_c2f` and mpi4py from `py2f`. DASH uses a duplicate, so the program's own
    /// messages are safe. It may be called more than once.
    ///
    /// It fails if MPI is not running, and for `MPI_COMM_NULL` or an intercommunicator.
    ///
    /// # Safety
    /// While MPI is running, `handle` must name a live communicator or `MPI_COMM_NULL`. Not every
    /// MPI checks that.
    ///
    /// ```no_run
    /// /// # Safety
    /// /// `communicator` is the Fortran handle of a live communicator.
    /// #[unsafe(no_mangle)]
    /// pub unsafe extern "C" fn meet(communicator: i32) -> bool {
    ///     let builder = dart::Builder::new();
    ///     // SAFETY: the caller vouches for the handle.
    ///     unsafe { builder.run_on_handle(communicator, |ctx| ctx.barrier()) }.is_ok()
    /// }
    /// ```
    #[cfg(has_mpi)]
    #[allow(unsafe_code)]
    #[track_caller]
    pub unsafe fn run_on_handle<R, E: From<Error> + Debug>(
        self,
        handle: i32,
        main: impl FnOnce(&Context) -> Result<R, E>,
    ) -> Result<R, E> {
        ulimit::survive_file_size_limit();
        table::fill_from_host()?;
        // SAFETY: the contract is this function's own.
        let comm = unsafe { Comm::of_fortran_handle(handle) }?;
        let origin = Origin::here("the end of `run_on_handle`");
        super::job::run_inside(&self.settings, comm, origin, main)
    }
}
