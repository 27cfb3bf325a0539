//! A simulation inside a program's own loom model.

use std::sync::Arc;

use super::simulation::Simulation;
use super::world::World;
use crate::base::error::Result;
use crate::base::wait::Origin;
use crate::collective::stream::context::Context;
use crate::runtime::life::live;
use crate::thread::scheduler::model::Model;

/// In words. Loom's default is too small for a protocol's futures.
const STACK_SIZE: usize = 1 << 17;

impl Simulation {
    /// Only under `--cfg loom`, inside `loom::model`: as [`run`](Self::run), with each unit on a
    /// thread of loom's. Loom then tries every order of the units' calls.
    #[track_caller]
    pub fn run_in_loom<R: Send + 'static>(
        &self,
        main: impl Fn(&Context) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Vec<R>> {
        let origin = Origin::here("the end of `run_in_loom`");
        let main = Arc::new(main);
        let model = Model::new();
        let world = World::new(self, Some(model.clone()))?;
        let engines: Vec<_> = (0..self.units).map(|me| world.engine(me)).collect();
        let served = engines.clone();
        let _running = model.start(move || {
            served
                .iter()
                .fold(false, |moved, engine| engine.progress() | moved)
        });
        let start = |engine| {
            let main = main.clone();
            let model = model.clone();
            let unit = move || {
                let ending = live(&engine, origin, false, &*main);
                model.settle();
                ending
            };
            loom::thread::Builder::new()
                .stack_size(STACK_SIZE)
                .spawn(unit)
                .expect("cannot start a unit's thread")
        };
        let threads: Vec<_> = engines.into_iter().map(start).collect();
        let join = |thread: loom::thread::JoinHandle<_>| {
            thread
                .join()
                .unwrap_or_else(|it| std::panic::resume_unwind(it))
        };
        world.results(threads.into_iter().map(join).collect())
    }
}
