//! Units as threads of this process.

use std::fmt::Debug;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use super::world::World;
use crate::base::error::{Error, Result};
use crate::base::notice::notice;
use crate::base::settings::Settings;
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::runtime::builder::Builder;
use crate::runtime::life::live;
use crate::sys::census::TestHarness;
use crate::thread::scheduler::stage::Fault;
use crate::transport::links::NetworkModel;

/// Runs `main` on `units` threads of this process, each as one unit, and returns their results. It
/// needs no MPI.
///
/// If a unit panics or returns an error, the job's first such failure is returned. Unlike
/// [`run`](crate::run) it has a fixed error type, so that tests need no annotations; wrap others
/// with [`Error::other`].
///
/// ```
/// assert_eq!(
///     dart::run_in_process(3, |ctx| ctx.all_reduce(1, |a, b| a + b)).unwrap(),
///     [3, 3, 3]
/// );
/// ```
#[track_caller]
pub fn run_in_process<R: Send>(
    units: usize,
    main: impl Fn(&Context) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    Simulation::new(units).run(main)
}

/// [`run_in_process`] with pretended nodes, a hostile network, dying units or a seeded schedule,
/// for tests.
///
/// ```
/// let nodes = dart::Simulation::new(4)
///     .nodes(2)
///     .shuffle(7)
///     .run(|ctx| Ok(ctx.split_by_node()?.size()));
/// assert_eq!(nodes.unwrap(), [2, 2, 2, 2]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation {
    pub(super) units: usize,
    pub(super) nodes: usize,
    pub(super) network: Option<NetworkModel>,
    pub(super) shuffle: Option<u64>,
    pub(super) kills: Vec<(usize, u64)>,
    pub(super) faults: Vec<Fault>,
    pub(super) settings: Settings,
    pub(super) has_read_environment: bool,
    pub(super) seed: Option<u64>,
    pub(super) deaths: usize,
    pub(super) step_limit: u64,
}

impl Simulation {
    /// A simulation of `units` units, on one node.
    pub fn new(units: usize) -> Self {
        Simulation {
            units,
            nodes: 1,
            network: None,
            shuffle: None,
            kills: Vec::new(),
            faults: Vec::new(),
            settings: Settings::default(),
            has_read_environment: false,
            seed: None,
            deaths: 0,
            step_limit: (units as u64).saturating_mul(20_000).max(2_000_000),
        }
    }

    /// Deals the units out, in blocks, to `nodes` nodes, which share no memory.
    pub fn nodes(self, nodes: usize) -> Self {
        Simulation { nodes, ..self }
    }

    /// Models a network, so that a [`deterministic`](Self::deterministic) run forecasts the time
    /// that a program spends communicating.
    ///
    /// A message between nodes takes `latency`, plus the time for its bytes on the link of its
    /// sender's node, in the virtual time of [`thread::now`](crate::thread::now). Computing takes
    /// none, unless the program sleeps for it. `dash-info --sweep` prints both numbers for a real
    /// network.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let latency = Duration::from_micros(2);
    /// let model = dart::Simulation::new(64).nodes(16).network(latency, 12e9);
    /// let times = model.deterministic(1).run(|ctx| {
    ///     let start = dart::thread::now();
    ///     ctx.barrier()?;
    ///     Ok(dart::thread::now() - start)
    /// })?;
    /// // Sixteen nodes meet in four rounds.
    /// assert!(times.iter().all(|&time| 4 * latency <= time && time < 5 * latency));
    /// # dart::Result::Ok(())
    /// ```
    pub fn network(self, latency: Duration, bytes_per_second: f64) -> Self {
        let network = Some(NetworkModel {
            latency,
            bytes_per_second,
        });
        Simulation { network, ..self }
    }

    /// Delays messages at random, so that those of different senders overtake each other. The
    /// delays are real, so runs with one seed differ. A [`deterministic`](Self::deterministic) run
    /// ignores it, and does better.
    pub fn shuffle(self, seed: u64) -> Self {
        Simulation {
            shuffle: Some(seed),
            ..self
        }
    }

    /// Lets `unit` die when it has begun `after_collectives` collectives.
    /// Its calls then fail, and its result is left out.
    pub fn kill(mut self, unit: usize, after_collectives: u64) -> Self {
        self.kills.push((unit, after_collectives));
        self
    }

    /// Lets a call of `unit` fail with what `error` returns, or panic if that does, once the unit
    /// has made `after_calls`. The steps within an algorithm count as calls too, so a loop over
    /// `after_calls` tries a program's handling of errors at every point. It needs a
    /// [`deterministic`](Self::deterministic) run or an [exploration](Self::explore).
    ///
    /// ```
    /// for after_calls in 0..3 {
    ///     let simulation =
    ///         dart::Simulation::new(2).fail(1, after_calls, || dart::Error::other("no luck"));
    ///     let outcome = simulation
    ///         .deterministic(7)
    ///         .run(|ctx| (0..3).try_for_each(|_| ctx.barrier()));
    ///     assert!(outcome.unwrap_err().to_string().contains("no luck"));
    /// }
    /// ```
    pub fn fail(mut self, unit: usize, after_calls: u64, error: fn() -> Error) -> Self {
        self.faults.push(Fault {
            unit,
            after_calls,
            error,
        });
        self
    }

    /// Takes the builder's settings.
    pub fn settings(self, builder: Builder) -> Self {
        Simulation {
            settings: builder.settings,
            ..self
        }
    }

    /// Runs one thread at a time, in virtual time. The seed decides the order of threads, messages
    /// and asynchronous calls, so one seed always gives one outcome. The program takes its threads,
    /// locks and sleeps from [`thread`](crate::thread).
    ///
    /// A deadlock is an [`ErrorKind::Timeout`](crate::ErrorKind), at once. A thread that the
    /// simulation does not know, or that blocks where the simulation cannot see, is an
    /// [`ErrorKind::WrongThread`](crate::ErrorKind).
    ///
    /// ```
    /// let deadlock = dart::Simulation::new(2).deterministic(7).run(|ctx| {
    ///     ctx.team()
    ///         .context(("mistyped", ctx.team().unit()))?
    ///         .barrier()
    /// });
    /// assert!(deadlock.unwrap_err().to_string().contains("deadlock"));
    /// ```
    pub fn deterministic(self, seed: u64) -> Self {
        Simulation {
            seed: Some(seed),
            ..self
        }
    }

    /// Lets the seed kill up to `most` units, never all, each at any step. Their results are left
    /// out. It needs a [`deterministic`](Self::deterministic) run or an
    /// [exploration](Self::explore).
    pub fn deaths(self, most: usize) -> Self {
        Simulation {
            deaths: most,
            ..self
        }
    }

    /// A deterministic run fails after `steps` calls and messages, on the assumption that it polls
    /// for ever. The default is 20,000 for each unit, and at least 2,000,000.
    pub fn step_limit(self, steps: u64) -> Self {
        Simulation {
            step_limit: steps,
            ..self
        }
    }

    /// Runs `main` on each unit, and returns the survivors' results.
    #[track_caller]
    pub fn run<R: Send>(&self, main: impl Fn(&Context) -> Result<R> + Sync) -> Result<Vec<R>> {
        let origin = Origin::here("the end of `run`");
        if let Some(seed) = self.seed {
            let run = self.run_schedule(seed, origin, &main)?;
            return run.outcome.map_err(|error| {
                if run.record.verdict.is_some() {
                    run.record.report(&error)
                } else {
                    error
                }
            });
        }
        let world = World::new(self, None)?;
        let _harness = TestHarness::if_this_is_a_test();
        let unit = |me| live(&world.engine(me), origin, false, &main);
        let endings = std::thread::scope(|s| {
            join(Vec::from_iter(
                (0..self.units).map(|me| spawn_unit(s, me, move || unit(me))),
            ))
        });
        world.results(endings)
    }

    /// See `Site::crowding`.
    pub(super) fn crowding(&self) -> u32 {
        self.units.div_ceil(64) as u32
    }

    /// Fills in the `DASH_*` variables, which an exploration does only once.
    pub(super) fn with_environment(self) -> Result<Self> {
        if self.has_read_environment {
            return Ok(self);
        }
        let (settings, warnings) = self.settings.with_environment()?;
        static WARNED: std::sync::Once = std::sync::Once::new();
        WARNED.call_once(|| warnings.iter().for_each(notice));
        Ok(Simulation {
            settings,
            has_read_environment: true,
            ..self
        })
    }

    /// What `run` does where there is no MPI: one unit, on the calling thread.
    #[cfg_attr(has_mpi, expect(dead_code))]
    pub(crate) fn run_alone<R, E: From<Error> + Debug>(
        &self,
        origin: Origin,
        main: impl FnOnce(&Context) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        live(&World::new(self, None)?.engine(0), origin, false, main)
            .outcome
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

pub(super) fn spawn_unit<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    me: usize,
    work: impl FnOnce() -> R + Send + 'scope,
) -> ScopedJoinHandle<'scope, R> {
    let builder = std::thread::Builder::new()
        .name(format!("unit-{me}"))
        .stack_size(8 << 20);
    builder
        .spawn_scoped(scope, work)
        .expect("cannot start a unit's thread")
}

pub(super) fn join<R>(threads: Vec<ScopedJoinHandle<'_, R>>) -> Vec<R> {
    threads
        .into_iter()
        .map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
        .collect()
}
