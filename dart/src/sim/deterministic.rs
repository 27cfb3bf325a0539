//! One run of a simulation under the scheduler.

use std::sync::Arc;
use std::time::Duration;

use super::simulation::{Simulation, join, spawn_unit};
use super::world::World;
use crate::base::error::Result;
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::runtime::life::live;
use crate::sync::scheduler::Scheduler;
use crate::sys::threads::SharedCore;
use crate::thread::scheduler::baton::{Baton, killed};
use crate::thread::scheduler::strategy::Strategy;
use crate::thread::scheduler::supervisor::RunRecord;

/// Longer than any timer of the runtime that can end a wait, apart from `DASH_TIMEOUT`.
const LONGEST_TIMER: Duration = Duration::from_secs(5);
/// A longer timeout is not waited for: the deadlock is reported in its place.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct SeededRun<R> {
    pub outcome: Result<Vec<R>>,
    pub record: RunRecord,
}

impl Simulation {
    /// Returns `Err` only if the simulation is set up wrongly. The program's own failure is in
    /// `SeededRun::outcome`.
    pub(super) fn run_schedule<R: Send>(
        &self,
        seed: u64,
        origin: Origin,
        main: &(dyn Fn(&Context) -> Result<R> + Sync),
    ) -> Result<SeededRun<R>> {
        let mut strategy = Strategy::new(seed);
        let deaths = strategy.deaths(self.deaths, self.units);
        let baton = Baton::new(strategy, self.step_limit);
        baton.plan_faults(&self.faults);
        if self.network.is_some() {
            baton.model_time();
        }
        let world = World::new(self, Some(baton.clone()))?;
        let timeout = world
            .settings
            .timeout
            .filter(|timeout| *timeout <= LONGEST_TIMEOUT);
        let engines: Vec<_> = (0..self.units).map(|me| world.engine(me)).collect();
        for (step, unit) in deaths {
            let judge = Arc::downgrade(&baton);
            let fabric = world.fabric.clone();
            let engine = engines[unit].clone();
            let kill = move || {
                if let Some(baton) = judge.upgrade().filter(|baton| baton.is_running(unit)) {
                    baton.note_death(unit);
                    fabric.cut_off(unit);
                    engine.depart(killed(), None);
                }
            };
            baton.at_step(step, Box::new(kill));
        }
        let _core = SharedCore::here();
        let (record, endings) = std::thread::scope(|scope| {
            let start = |(me, engine)| {
                let runner = baton.enlist(me);
                spawn_unit(scope, me, move || {
                    let main = |ctx: &_| {
                        runner
                            .watch_for_panic(|| main(ctx))
                            .inspect_err(|_| runner.note_failure(None))
                    };
                    runner.clone().run(|| live(engine, origin, false, main))
                })
            };
            let threads = engines.iter().enumerate().map(start).collect();
            let engines = engines.clone();
            let break_down = move |verdict| {
                engines
                    .iter()
                    .for_each(|engine| engine.break_down(&verdict))
            };
            (
                baton.supervise(
                    timeout.unwrap_or_default() + LONGEST_TIMER * self.crowding(),
                    break_down,
                ),
                join(threads),
            )
        });
        Ok(SeededRun {
            outcome: record
                .verdict
                .clone()
                .map_or_else(|| world.results(endings), Err),
            record,
        })
    }
}
