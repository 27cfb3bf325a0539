//! The engines of a simulation's units, and what they share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::simulation::Simulation;
use crate::base::error::{Error, Result, error};
use crate::base::node_map::NodeMap;
use crate::base::settings::{Settings, ThreadLevel};
use crate::base::unit_state::new_job_id;
use crate::engine::site::Site;
use crate::engine::{Engine, Fuse, SimulationHooks};
use crate::memory::arenas::Arenas;
use crate::memory::budget::Budgets;
use crate::memory::limit::memory_limit;
use crate::runtime::life::Ending;
use crate::sync::Relaxed;
use crate::sync::clock::Clock;
use crate::sync::scheduler::Scheduler;
use crate::sys::cores;
use crate::thread::scheduler::baton::killed;
use crate::transport::Transport;
use crate::transport::in_process::{Fabric, InProcess};
use crate::transport::links::{Links, NetworkModel};

pub(super) struct World<'a> {
    job_id: u64,
    plan: &'a Simulation,
    pub settings: Settings,
    nodes: NodeMap,
    heaps: Vec<Arc<Arenas>>,
    pub fabric: Arc<Fabric>,
    scheduler: Option<Arc<dyn Scheduler>>,
    memory_bytes: u64,
    cores: (usize, usize),
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Simulation, scheduler: Option<Arc<dyn Scheduler>>) -> Result<Self> {
        let (units, nodes) = (plan.units, plan.nodes);
        if units == 0 || nodes == 0 {
            return Err(error!(
                InvalidArgument,
                "a simulation needs a unit and a node, but has {units} and {nodes}."
            ));
        }
        if let Some((unit, _)) = plan.kills.iter().find(|(unit, _)| *unit >= units) {
            return Err(error!(
                InvalidArgument,
                "a simulation cannot kill unit {unit}. Name a unit below {units}."
            ));
        }
        if let Some(fault) = plan.faults.iter().find(|fault| fault.unit >= units) {
            return Err(error!(
                InvalidArgument,
                "a simulation has no unit {} to fail. Name one below {units}.", fault.unit
            ));
        }
        let is_possible = |model: &NetworkModel| {
            model.bytes_per_second >= 1.0 && model.latency <= Duration::from_secs(3600)
        };
        if let Some(model) = plan.network.filter(|model| !is_possible(model)) {
            return Err(error!(
                InvalidArgument,
                "a simulation cannot model a latency of {:?} with {} bytes a second. Pass an hour at most, and at least 1 byte a second.",
                model.latency,
                model.bytes_per_second
            ));
        }
        let needs_seed = plan.deaths > 0 || !plan.faults.is_empty() || plan.network.is_some();
        if needs_seed
            && scheduler
                .as_ref()
                .is_none_or(|scheduler| scheduler.is_model())
        {
            return Err(error!(
                InvalidArgument,
                "`deaths`, `fail` and `network` need a seed. Call `deterministic` and `run`, or `explore`."
            ));
        }
        let mut settings = plan.clone().with_environment()?.settings;
        if scheduler.is_some() {
            // No scheduler sees the pool's threads.
            (settings.threads, settings.service_core) = (Some(1), Some(false));
            // Virtual time means something only under a model, and an exploration would print a
            // profile for each schedule.
            if plan.network.is_none() || plan.seed.is_none() {
                settings.profile = None;
            }
        }
        crate::sys::ulimit::survive_file_size_limit();
        static MACHINE: std::sync::OnceLock<(u64, (usize, usize))> = std::sync::OnceLock::new();
        let (memory_bytes, cores) = *MACHINE.get_or_init(|| (memory_limit(), cores::available()));
        let heaps = (0..units).map(|_| Arc::new(Arenas::new(None))).collect();
        let nodes = NodeMap::even(units, nodes);
        let links = plan.network.map(|model| Links::new(model, nodes.clone()));
        let fabric = Fabric::new(units, plan.shuffle, scheduler.clone(), links);
        Ok(World {
            job_id: new_job_id(),
            plan,
            settings,
            nodes,
            heaps,
            fabric,
            scheduler,
            memory_bytes,
            cores,
        })
    }

    /// The survivors' results, or the job's first failure.
    pub fn results<R>(&self, endings: Vec<Ending<R, Error>>) -> Result<Vec<R>> {
        let survivors: Vec<_> = endings
            .into_iter()
            .enumerate()
            .filter(|(unit, _)| !self.fabric.is_dead(*unit))
            .collect();
        if let Some((_, ending)) = survivors.iter().find(|(_, ending)| ending.blame.is_some()) {
            let culprit = survivors
                .iter()
                .find(|(unit, _)| Some(*unit) == ending.first_cause.as_ref().and_then(Error::unit));
            let own_error =
                culprit.and_then(|(_, ending)| ending.outcome.as_ref().ok()?.as_ref().err());
            return Err(own_error
                .or(ending.blame.as_ref())
                .expect("found above")
                .clone());
        }
        survivors
            .into_iter()
            .map(|(_, ending)| {
                ending
                    .outcome
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    }

    pub fn engine(&self, me: usize) -> Arc<Engine> {
        self.engine_on(
            me,
            Arc::new(InProcess {
                fabric: self.fabric.clone(),
                me,
            }),
        )
    }

    fn engine_on(&self, me: usize, transport: Arc<dyn Transport>) -> Arc<Engine> {
        let units = self.plan.units;
        let settings = &self.settings;
        let node = self.nodes.node_of(me);
        let on_node = self.nodes.units_on(node);
        let is_near = |unit: &usize| *unit == me || settings.shared_memory != Some(false);
        let thread_level = settings.thread_level.unwrap_or(ThreadLevel::Multiple);
        let site = Site {
            job_id: self.job_id,
            me,
            near: on_node
                .iter()
                .copied()
                .filter(is_near)
                .map(|unit| (unit, self.heaps[unit].clone()))
                .collect(),
            offers_are_forbidden: false.into(),
            pid: None,
            memory: Budgets::uniform(node, &on_node, self.memory_bytes),
            nodes: self.nodes.clone(),
            crowding: self.plan.crowding(),
            settings: settings.clone(),
            library: "in-process".into(),
            is_open_mpi: false,
            thread_level,
            rma: Err("there is no RMA in-process".into()),
            survives_failures: !self.plan.kills.is_empty() || self.plan.deaths > 0,
            cores: self.cores.0,
            threads: settings.pool_threads(thread_level, self.cores.1 / units),
            has_service_core: settings.has_service_core(thread_level, self.cores.1 / units),
            reports_binding: false,
        };
        let clock = match self.scheduler.clone() {
            Some(scheduler) => Clock::without_stops(move || scheduler.elapsed()),
            None => Clock::read_seldom(site.crowding),
        };
        let hooks = SimulationHooks {
            scheduler: self.scheduler.clone(),
            fuse: self.fuse(me),
        };
        Arc::new(Engine::new(site, transport, clock, hooks))
    }

    /// What kills unit `me` after the planned number of collectives, if any.
    fn fuse(&self, me: usize) -> Option<Fuse> {
        let kills = self.plan.kills.iter().filter(|(unit, _)| *unit == me);
        let last = kills.map(|(_, after)| *after).min()?;
        let fabric = self.fabric.clone();
        let begun = AtomicU64::new(0);
        Some(Box::new(move |engine| {
            if begun.fetch_add(1, Relaxed) >= last {
                fabric.kill(me);
                if let Some(scheduler) = engine.scheduler() {
                    scheduler.note_death(me);
                }
                engine.depart(killed(), None);
            }
        }))
    }
}

#[cfg(all(test, not(dash_loom)))]
mod tests {
    use super::*;
    use crate::base::wait::Origin;
    use crate::runtime::life::live;
    use crate::sync::bell::Doorbell;
    use crate::transport::Event;
    use crate::{Context, ErrorKind};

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
        let world = World::new(&plan, None).unwrap();
        let unit = |me| {
            let faulty = PanicsOnServiceThread(
                InProcess {
                    fabric: world.fabric.clone(),
                    me,
                },
                std::sync::Once::new(),
            );
            let engine = if me == 0 {
                world.engine_on(me, Arc::new(faulty))
            } else {
                world.engine(me)
            };
            let main = |ctx: &Context| {
                while me == 0 && engine.admit(None).is_ok() {
                    std::thread::yield_now();
                }
                Result::Ok(ctx.barrier().unwrap_err())
            };
            // The panic can come before the unit has its first context.
            live(&engine, Origin::here("test"), false, main)
                .outcome
                .unwrap()
                .unwrap_or_else(|error| error)
        };
        let errors = std::thread::scope(|s| {
            [0, 1]
                .map(|me| s.spawn(move || unit(me)))
                .map(|unit| unit.join().unwrap())
        });
        assert_eq!(
            errors.each_ref().map(Error::kind),
            [ErrorKind::Transport, ErrorKind::PeerFailed]
        );
        assert!(
            errors
                .iter()
                .all(|error| error.to_string().contains("a bug in the transport"))
        );
    }
}
