//! Units as threads of this process.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::builder::Builder;
use super::life::{Ending, live};
use crate::base::error::{Error, Result, error};
use crate::base::notice::notice;
use crate::base::settings::{Settings, ThreadLevel};
use crate::base::unit_state::new_job_id;
use crate::engine::Engine;
use crate::machine::cores;
use crate::machine::site::Site;
use crate::memory::arenas::Arenas;
use crate::memory::budget::Budgets;
use crate::memory::limit::memory_limit;
use crate::stream::context::Context;
use crate::sync::Relaxed;
use crate::sync::clock::Clock;
use crate::transport::Transport;
use crate::transport::in_process::{Fabric, InProcess};
use crate::waiting::wait::Origin;

/// Runs `main` on `units` threads of this process, each as one unit, and returns their results. It needs no MPI.
///
/// If a unit panics or returns an error, the job's first such failure is returned. Unlike [`run`](crate::run) it has a
/// fixed error type, so that tests need no annotations; wrap others with [`Error::other`].
///
/// ```
/// assert_eq!(dart::run_in_process(3, |ctx| ctx.all_reduce(1, |a, b| a + b)).unwrap(), [3, 3, 3]);
/// ```
#[track_caller]
pub fn run_in_process<R: Send>(units: usize, main: impl Fn(&Context) -> Result<R> + Sync) -> Result<Vec<R>> {
    Simulation::new(units).run(main)
}

/// [`run_in_process`] with pretended nodes, a hostile network or dying units, for tests.
///
/// ```
/// let nodes = dart::Simulation::new(4).nodes(2).shuffle(7).run(|ctx| Ok(ctx.split_by_node()?.size()));
/// assert_eq!(nodes.unwrap(), [2, 2, 2, 2]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation {
    units: usize,
    nodes: usize,
    shuffle: Option<u64>,
    kills: Vec<(usize, u64)>,
    settings: Settings,
}

impl Simulation {
    /// So many units, on one node.
    pub fn new(units: usize) -> Self {
        Simulation { units, nodes: 1, shuffle: None, kills: Vec::new(), settings: Settings::default() }
    }

    /// Deals the units out, in blocks, to so many nodes, which share no memory.
    pub fn nodes(self, nodes: usize) -> Self {
        Simulation { nodes, ..self }
    }

    /// Delays messages at random, so that those of different senders overtake each other.
    pub fn shuffle(self, seed: u64) -> Self {
        Simulation { shuffle: Some(seed), ..self }
    }

    /// Lets `unit` die when it has begun so many collectives. Its calls then fail, and its result is left out.
    pub fn kill(mut self, unit: usize, after_collectives: u64) -> Self {
        self.kills.push((unit, after_collectives));
        self
    }

    /// Takes the builder's settings.
    pub fn settings(self, builder: Builder) -> Self {
        Simulation { settings: builder.settings, ..self }
    }

    /// Runs `main` on each unit, and returns the survivors' results.
    #[track_caller]
    pub fn run<R: Send>(&self, main: impl Fn(&Context) -> Result<R> + Sync) -> Result<Vec<R>> {
        let (origin, world) = (Origin::here("the end of `run`"), self.world()?);
        let unit = |me| live(&world.engine(me), origin, false, &main);
        let endings: Vec<Ending<R, Error>> = std::thread::scope(|s| {
            let spawn = |me| {
                std::thread::Builder::new()
                    .name(format!("unit-{me}"))
                    .stack_size(8 << 20)
                    .spawn_scoped(s, move || unit(me))
            };
            let threads: Vec<_> = (0..self.units).map(|me| spawn(me).expect("cannot start a unit's thread")).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let survivors: Vec<_> =
            endings.into_iter().enumerate().filter(|(unit, _)| !world.fabric.is_dead(*unit)).collect();
        if let Some((_, ending)) = survivors.iter().find(|(_, ending)| ending.blame.is_some()) {
            let culprit =
                survivors.iter().find(|(unit, _)| Some(*unit) == ending.first_cause.as_ref().and_then(Error::unit));
            let own_error = culprit.and_then(|(_, ending)| ending.outcome.as_ref().ok()?.as_ref().err());
            return Err(own_error.or(ending.blame.as_ref()).expect("found above").clone());
        }
        survivors
            .into_iter()
            .map(|(_, ending)| ending.outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    }

    /// What `run` does where there is no MPI: one unit, on the calling thread.
    #[cfg_attr(feature = "mpi", expect(dead_code))]
    pub(super) fn run_alone<R, E: From<Error> + Debug>(
        &self,
        origin: Origin,
        main: impl FnOnce(&Context) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        live(&self.world()?.engine(0), origin, false, main)
            .outcome
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub(super) fn world(&self) -> Result<World<'_>> {
        let (units, nodes) = (self.units, self.nodes);
        if units == 0 || nodes == 0 {
            return Err(error!(InvalidArgument, "a simulation needs a unit and a node, but has {units} and {nodes}."));
        }
        if let Some((unit, _)) = self.kills.iter().find(|(unit, _)| *unit >= units) {
            return Err(error!(InvalidArgument, "a simulation cannot kill unit {unit}. Name a unit below {units}."));
        }
        let (settings, warnings) = self.settings.with_environment()?;
        crate::memory::ulimit::survive_file_size_limit();
        static WARNED: std::sync::Once = std::sync::Once::new();
        WARNED.call_once(|| warnings.iter().for_each(notice));
        static MACHINE: std::sync::OnceLock<(u64, (usize, usize))> = std::sync::OnceLock::new();
        let (memory_bytes, cores) = *MACHINE.get_or_init(|| (memory_limit(), cores::available()));
        let heaps = (0..self.units).map(|_| Arc::new(Arenas::new(None))).collect();
        Ok(World {
            job_id: new_job_id(),
            plan: self,
            settings,
            heaps,
            fabric: Fabric::new(self.units, self.shuffle),
            memory_bytes,
            cores,
        })
    }
}

pub(super) struct World<'a> {
    job_id: u64,
    plan: &'a Simulation,
    settings: Settings,
    heaps: Vec<Arc<Arenas>>,
    fabric: Arc<Fabric>,
    memory_bytes: u64,
    cores: (usize, usize),
}

impl World<'_> {
    /// For the unit's own thread.
    pub fn engine(&self, me: usize) -> Arc<Engine> {
        self.engine_on(me, Arc::new(InProcess { fabric: self.fabric.clone(), me }))
    }

    fn engine_on(&self, me: usize, transport: Arc<dyn Transport>) -> Arc<Engine> {
        let (units, settings) = (self.plan.units, &self.settings);
        let nodes: Vec<_> = (0..units).map(|unit| (unit * self.plan.nodes.min(units) / units) as u32).collect();
        let is_near = |unit: &usize| *unit == me || nodes[*unit] == nodes[me] && settings.shared_memory != Some(false);
        let thread_level = settings.thread_level.unwrap_or(ThreadLevel::Multiple);
        let site = Site {
            job_id: self.job_id,
            me,
            near: (0..units).filter(is_near).map(|unit| (unit, self.heaps[unit].clone())).collect(),
            pid: None,
            memory: Budgets::uniform(&nodes, self.memory_bytes),
            nodes,
            settings: settings.clone(),
            library: "in-process".into(),
            is_open_mpi: false,
            thread_level,
            rma: Err("there is no RMA in-process".into()),
            survives_failures: !self.plan.kills.is_empty(),
            cores: self.cores.0,
            threads: settings.pool_threads(thread_level, self.cores.1 / units),
            has_service_core: settings.has_service_core(thread_level, self.cores.1 / units),
            reports_binding: false,
        };
        let mut engine = Engine::new(site, transport, Clock::default());
        if let Some(last) = self.plan.kills.iter().filter(|(unit, _)| *unit == me).map(|(_, after)| *after).min() {
            let (fabric, begun) = (self.fabric.clone(), AtomicU64::new(0));
            engine.fuse = Some(Box::new(move |engine| {
                if begun.fetch_add(1, Relaxed) >= last {
                    fabric.kill(me);
                    engine.depart(error!(PeerDied, "the simulation has killed this unit."), None);
                }
            }));
        }
        Arc::new(engine)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::ErrorKind;
    use crate::sync::bell::Doorbell;
    use crate::transport::Event;

    struct PanicsOnServiceThread(InProcess, std::sync::Once);

    impl Transport for PanicsOnServiceThread {
        fn send(&self, to: usize, parts: &[&[u8]], is_urgent: bool) {
            self.0.send(to, parts, is_urgent);
        }

        fn doorbell(&self) -> &Doorbell {
            self.0.doorbell()
        }

        fn is_busy(&self) -> bool {
            self.0.is_busy()
        }

        fn poll(&self, clock: &Clock, events: &mut Vec<Event>) -> bool {
            if std::thread::current().name() == Some("dash-service") && !self.1.is_completed() {
                self.1.call_once(|| ());
                panic!("a bug in the transport");
            }
            self.0.poll(clock, events)
        }
    }

    #[test]
    fn a_panic_on_the_service_thread_reaches_waiting_and_later_calls() {
        let plan = Simulation::new(2);
        let world = plan.world().unwrap();
        let unit = |me| {
            let faulty = PanicsOnServiceThread(InProcess { fabric: world.fabric.clone(), me }, std::sync::Once::new());
            let engine = if me == 0 { world.engine_on(me, Arc::new(faulty)) } else { world.engine(me) };
            let main = |ctx: &Context| {
                while me == 0 && engine.admit(None).is_ok() {
                    std::thread::yield_now();
                }
                Result::Ok(ctx.barrier().unwrap_err())
            };
            // The panic can come before the unit has its first context.
            live(&engine, Origin::here("test"), false, main).outcome.unwrap().unwrap_or_else(|error| error)
        };
        let errors =
            std::thread::scope(|s| [0, 1].map(|me| s.spawn(move || unit(me))).map(|unit| unit.join().unwrap()));
        assert_eq!(errors.each_ref().map(Error::kind), [ErrorKind::Transport, ErrorKind::PeerFailed]);
        assert!(errors.iter().all(|error| error.to_string().contains("a bug in the transport")));
    }
}
