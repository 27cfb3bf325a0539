//! Service threads are kept from run to run, as starting and ending threads is a third of a short
//! run.
//!
//! The program's threads are always new, so that no thread-local of theirs outlives its run.

use std::sync::Arc;

use parking_lot::Mutex;

use super::baton::{Baton, BatonTurn, Runner};
use crate::sync::scheduler::Errand;
use crate::sys::threads::Core;

const MOST_SPARES: usize = 64;

static SPARES: Mutex<Vec<Arc<Spare>>> = Mutex::new(Vec::new());

#[derive(Default)]
struct Spare {
    turn: Arc<BatonTurn>,
    job: Mutex<Option<(Runner, Core, Errand)>>,
}

impl Baton {
    /// `work` must not panic.
    pub fn start_service(self: &Arc<Self>, work: Errand) -> std::io::Result<Runner> {
        let kept = SPARES.lock().pop();
        let spare = kept.map_or_else(Spare::start, Ok)?;
        let runner = self.enlist_with(None, 0, spare.turn.clone());
        *spare.job.lock() = Some((runner.clone(), Core::here(), work));
        Ok(runner)
    }
}

impl Spare {
    fn start() -> std::io::Result<Arc<Self>> {
        let spare = Arc::<Spare>::default();
        let own = spare.clone();
        std::thread::Builder::new()
            .name("dash-service".into())
            .spawn(move || own.live())?;
        Ok(spare)
    }

    fn live(self: Arc<Self>) {
        let mut bound_to = None;
        loop {
            self.turn.take();
            let (runner, core, work) = self.job.lock().take().expect("a turn comes with a job");
            if bound_to.replace(core) != Some(core) {
                core.bind();
            }
            let _finish = runner.begin();
            work();
            let mut spares = SPARES.lock();
            if spares.len() >= MOST_SPARES {
                return;
            }
            spares.push(self.clone());
        }
    }
}
