//! The scheduler for a program's own loom model, in which loom chooses.
//!
//! Loom's threads are coroutines on one real thread, and change only at loom's own operations. So
//! each stretch between two calls or sleeps starts with an update of one atomic of loom's. All
//! stretches then conflict, and loom tries them in every order. A model has few threads, so whoever
//! has sent messages also does the work of the service threads.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::error::{Result, error};
use crate::base::panics;
use crate::base::within::Within;
use crate::sync::SeqCst;
use crate::sync::scheduler::{Errand, Scheduler, SchedulingPoint, Writes, set_current};
use crate::thread::pool::InAlgorithm;

/// Each reading advances the clock by this much, so that timers expire at once and no wait depends
/// on time.
const JUMP: Duration = Duration::from_secs(10);

/// Drives every unit's engine once, and returns whether anything moved.
type Service = Arc<dyn Fn() -> bool + Send + Sync>;

pub(crate) struct Model {
    order: loom::sync::atomic::AtomicUsize,
    real_thread: ThreadId,
    state: Mutex<ModelState>,
    writes: Writes,
}

#[derive(Default)]
struct ModelState {
    service: Option<Service>,
    sleepers: Vec<(usize, loom::thread::Thread)>,
    /// Asynchronous calls take effect as late as they can: when a thread waits.
    completions: Vec<Errand>,
    now: Duration,
    /// The text of loom's panic, once it has given up on the run. Loom must not be called after
    /// that.
    verdict: Option<String>,
}

/// Makes the model the scheduler of this thread, until dropped.
pub(crate) struct RunningModel(Arc<Model>);

impl Model {
    pub fn new() -> Arc<Self> {
        Arc::new(Model {
            order: Default::default(),
            real_thread: std::thread::current().id(),
            state: Mutex::default(),
            writes: Writes::default(),
        })
    }

    pub fn start(
        self: &Arc<Self>,
        service: impl Fn() -> bool + Send + Sync + 'static,
    ) -> RunningModel {
        self.state.lock().service = Some(Arc::new(service));
        set_current(Some(self.clone()));
        RunningModel(self.clone())
    }

    /// Delivers what has been sent, and what follows from that.
    pub fn settle(&self) {
        self.unwind_if_stopped();
        let (service, _outside) = (self.state.lock().service.clone(), InAlgorithm::suspend());
        while service.as_ref().is_some_and(|serve| serve()) {}
    }

    /// Runs an operation of loom's, in which other threads may run.
    fn switch(&self, operation: impl FnOnce()) {
        if std::thread::panicking() {
            return;
        }
        self.unwind_if_stopped();
        let _outside = (InAlgorithm::suspend(), Within::default().enter());
        if let Err(panic) = catch_unwind(AssertUnwindSafe(operation)) {
            self.state.lock().verdict = Some(panics::text(&*panic));
            resume_unwind(panic);
        }
    }

    /// The runtime catches a unit's panics, but loom's must reach loom.
    fn unwind_if_stopped(&self) {
        let verdict = self
            .state
            .lock()
            .verdict
            .clone()
            .filter(|_| !std::thread::panicking());
        verdict
            .into_iter()
            .for_each(|text| resume_unwind(Box::new(text)));
    }

    fn let_loom_choose(&self) {
        self.switch(|| _ = self.order.fetch_add(1, SeqCst));
    }
}

impl Drop for RunningModel {
    fn drop(&mut self) {
        set_current(None);
        // Breaks a reference cycle: the state's closures own engines, which own the model.
        let state = std::mem::take(&mut *self.0.state.lock());
        drop(state);
        self.0.writes.forget_wakers();
    }
}

impl Scheduler for Model {
    fn step(&self, step: SchedulingPoint) -> Result<()> {
        if std::thread::current().id() != self.real_thread {
            return Err(error!(
                WrongThread,
                "{step} came from a thread that loom does not know. Use `loom::thread`."
            ));
        }
        self.settle();
        self.let_loom_choose();
        Ok(())
    }

    fn elapsed(&self) -> Duration {
        let mut state = self.state.lock();
        state.now += JUMP;
        state.now
    }

    fn give_way(&self) {
        let completions = std::mem::take(&mut self.state.lock().completions);
        completions.into_iter().for_each(|errand| errand());
        self.settle();
        self.switch(loom::thread::yield_now);
    }

    fn sleep(&self, address: usize, _at_most: Duration) {
        self.unwind_if_stopped();
        let me = loom::thread::current();
        let is_asleep = || {
            self.state
                .lock()
                .sleepers
                .iter()
                .any(|(_, thread)| thread.id() == me.id())
        };
        self.state.lock().sleepers.push((address, me.clone()));
        self.settle();
        if is_asleep() && !self.state.lock().completions.is_empty() {
            self.let_loom_choose();
            let completions = std::mem::take(&mut self.state.lock().completions);
            completions.into_iter().for_each(|errand| errand());
            self.settle();
        }
        if is_asleep() && !std::thread::panicking() {
            self.switch(loom::thread::park);
            self.let_loom_choose();
        }
        self.state
            .lock()
            .sleepers
            .retain(|(_, thread)| thread.id() != me.id());
    }

    fn wake(&self, address: usize) {
        let mut state = self.state.lock();
        let woken: Vec<_> = state
            .sleepers
            .extract_if(.., |(sleeps_on, _)| *sleeps_on == address)
            .collect();
        if state.verdict.is_none() {
            woken.iter().for_each(|(_, thread)| thread.unpark());
        }
    }

    fn deliver(&self, _from: usize, _to: usize, _due: Duration, errand: Errand) {
        errand();
    }

    fn delays_call(&self) -> bool {
        true
    }

    fn complete(&self, errand: Errand) {
        self.state.lock().completions.push(errand);
    }

    fn writes(&self) -> &Writes {
        &self.writes
    }

    fn is_model(&self) -> bool {
        true
    }
}
