//! Passing the baton, which is the right to run: the side of the scheduler that the job's threads
//! call.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::stage::{DeliveryLane, Fault, Next, SimulatedThread, Stage, ThreadStatus};
use super::strategy::Strategy;
use super::trace::{TraceEvent, Who};
use crate::base::error::{Error, Result, error};
use crate::base::panics;
use crate::sync::scheduler::{Errand, Scheduler, SchedulingPoint, Writes, set_current};
use crate::sys::threads;

/// Once a run is stopped, its calls fail. A program that still goes on for this many steps is
/// unwound by a panic.
const STEPS_TO_LEAVE: u64 = 10_000;

/// The made-up address on which those sleep who wait for a thread's end. No real one is odd.
fn end_of(thread: usize) -> usize {
    2 * thread + 1
}

/// Where a thread waits for the baton.
#[derive(Default)]
pub(super) struct BatonTurn(std::sync::Mutex<bool>, std::sync::Condvar);

impl BatonTurn {
    pub fn give(&self) {
        *self.0.lock().expect("nothing panics under it") = true;
        self.1.notify_one();
    }

    pub fn take(&self) {
        let given = self
            .1
            .wait_while(self.0.lock().expect("nothing panics under it"), |given| {
                !*given
            });
        *given.expect("nothing panics under it") = false;
    }
}

pub(crate) struct Baton {
    pub(super) stage: Mutex<Stage>,
    pub(super) is_over: Condvar,
    writes: Writes,
    /// The `Instant` that the program sees at virtual time 0.
    epoch: Instant,
    this: Weak<Baton>,
}

/// One thread of a deterministic run.
#[derive(Clone)]
pub(crate) struct Runner {
    pub baton: Arc<Baton>,
    place: usize,
}

/// When dropped, removes its thread from the run and passes the baton on.
pub(super) struct Finish(Runner);

thread_local! {
    /// Has no destructor, so that the destructors of the program's thread-locals can still use it.
    static ME: RefCell<ManuallyDrop<Option<Runner>>> = const { RefCell::new(ManuallyDrop::new(None)) };
    /// Set first, and so destroyed last: the thread's result and its other thread-locals are
    /// dropped under the baton.
    static FINISH: Cell<Option<Finish>> = const { Cell::new(None) };
}

pub(crate) fn killed() -> Error {
    error!(PeerDied, "the simulation has killed this unit.")
}

impl Baton {
    pub fn new(strategy: Strategy, step_limit: u64) -> Arc<Self> {
        Arc::new_cyclic(|this| Baton {
            stage: Mutex::new(Stage::new(strategy, step_limit)),
            is_over: Condvar::new(),
            writes: Writes::default(),
            epoch: Instant::now(),
            this: this.clone(),
        })
    }

    /// From now on only messages and sleeps take time.
    pub fn model_time(&self) {
        self.stage.lock().models_time = true;
    }

    pub fn now(&self) -> Instant {
        self.epoch + self.elapsed()
    }

    /// Makes room for a thread of the program's that is about to start.
    pub fn enlist(self: &Arc<Self>, unit: usize) -> Runner {
        self.enlist_with(Some(unit), 0, Arc::default())
    }

    /// A service thread has no `unit`.
    pub(super) fn enlist_with(
        self: &Arc<Self>,
        unit: Option<usize>,
        scope: usize,
        turn: Arc<BatonTurn>,
    ) -> Runner {
        let mut stage = self.stage.lock();
        let number = |unit| {
            stage
                .threads
                .iter()
                .rev()
                .find_map(|it| it.who.filter(|who| who.unit == unit))
        };
        let who = unit.map(|unit| Who {
            unit,
            thread: number(unit).map_or(0, |last| last.thread + 1),
        });
        let rank = stage.strategy.new_rank();
        let place = stage.add_thread(SimulatedThread {
            who,
            scope,
            status: ThreadStatus::Ready,
            rank,
            turns_in_a_row: 0,
            turn,
            last_step: None,
            system_id: 0,
        });

        Runner {
            baton: self.clone(),
            place,
        }
    }

    pub fn at_step(&self, step: u64, errand: Errand) {
        self.stage.lock().appointments.push((step, errand));
    }

    pub fn plan_faults(&self, faults: &[Fault]) {
        self.stage.lock().faults = faults.to_vec();
    }

    pub fn is_running(&self, unit: usize) -> bool {
        self.stage
            .lock()
            .live_threads()
            .any(|thread| thread.who == Some(Who { unit, thread: 0 }))
    }

    /// This thread's runner, or `None` once the run is over. A call from an unknown thread stops
    /// the run with an error.
    pub fn runner(&self, what: impl std::fmt::Display) -> Result<Option<Runner>> {
        if let Some(me) = Runner::current().filter(|me| std::ptr::eq(&*me.baton, self)) {
            return Ok(Some(me));
        }
        let mut stage = self.stage.lock();
        if stage.is_over() {
            return Ok(None);
        }
        let objection = error!(
            WrongThread,
            "{what} came from a thread that the deterministic simulation does not know. Start \
             threads with `dash::thread::scope` or `dash::thread::spawn`, not with std or rayon."
        );
        stage.stop(objection.clone());
        Err(objection)
    }

    fn queue(&self, lane: DeliveryLane, due: Duration, errand: Errand) {
        match self.runner("a message") {
            Ok(None) => errand(),
            _ => self.stage.lock().queue(lane, due, errand),
        }
    }
}

impl Runner {
    pub fn current() -> Option<Runner> {
        ME.with_borrow(|me| Option::clone(me))
    }

    /// For a thread that this one is about to start.
    pub fn child(&self, scope: usize) -> Runner {
        let unit = self.baton.stage.lock().threads[self.place]
            .who
            .map(|who| who.unit);
        self.baton.enlist_with(unit, scope, Arc::default())
    }

    /// The body of the new thread: waits for the baton, then runs `work`.
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        FINISH.set(Some(self.begin()));
        let turn = self.baton.stage.lock().threads[self.place].turn.clone();
        turn.take();
        self.watch_for_panic(work)
    }

    /// Makes this the runner of the calling thread.
    pub(super) fn begin(&self) -> Finish {
        ME.set(ManuallyDrop::new(Some(self.clone())));
        set_current(Some(self.baton.clone()));
        self.baton.stage.lock().threads[self.place].system_id = threads::own_id();
        Finish(self.clone())
    }

    /// For a thread that could not be started.
    pub fn withdraw(&self) {
        self.baton
            .stage
            .lock()
            .set_status(self.place, ThreadStatus::Finished);
    }

    pub fn watch_for_panic<R>(&self, work: impl FnOnce() -> R) -> R {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            self.note_failure(Some(panics::text(&*panic)));
            resume_unwind(panic)
        })
    }

    /// Ends the trace, unless the failure is that of a killed unit.
    pub fn note_failure(&self, panic: Option<String>) {
        let mut stage = self.baton.stage.lock();
        if let Some(who) = stage.threads[self.place]
            .who
            .filter(|who| !stage.dead_units.contains(&who.unit))
        {
            stage.trace.add(TraceEvent::Failure(who));
            stage.trace.close();
            stage.first_panic = stage.first_panic.take().or(panic.map(|text| (who, text)));
        }
    }

    /// Lets the seed choose, and returns when this thread is chosen.
    fn pass<'a>(
        &'a self,
        mut stage: MutexGuard<'a, Stage>,
        status: ThreadStatus,
    ) -> MutexGuard<'a, Stage> {
        match status {
            ThreadStatus::Ready => stage.stay_ready(self.place),
            _ => stage.set_status(self.place, status),
        }
        let mut successor = None;
        // Another thread holds the baton only if the supervisor took it from this one
        // (`ThreadStatus::Astray`).
        if *stage.running.get_or_insert(self.place) == self.place {
            stage.running = loop {
                match stage.choose() {
                    Next::Errand(errand) => MutexGuard::unlocked(&mut stage, errand),
                    Next::Thread(next) if next == self.place => return stage,
                    Next::Thread(next) => break Some(next),
                    Next::Nobody => break None,
                }
            };
            successor = stage.running.map(|next| stage.threads[next].turn.clone());
        }
        let own = stage.threads[self.place].turn.clone();
        MutexGuard::unlocked(&mut stage, || {
            successor.inspect(|turn| turn.give());
            if status != ThreadStatus::Finished {
                own.take();
            }
        });
        stage
    }

    /// See [`Scheduler::step`].
    pub fn step(&self, step: SchedulingPoint) -> Result<()> {
        let mut stage = self.baton.stage.lock();
        stage.threads[self.place].last_step = Some(step.clone());
        let mut stage = self.pass(stage, ThreadStatus::Ready);
        let is_dead = stage.threads[self.place]
            .who
            .is_some_and(|who| stage.dead_units.contains(&who.unit));
        if let Some(stopped_at) = stage.stopped_at {
            stage.note_movement();
            let verdict = stage.verdict.clone();
            let is_overdue = stage.steps > stopped_at + STEPS_TO_LEAVE;
            drop(stage);
            unwind_if(is_overdue);
            return verdict.map_or(Ok(()), Err);
        }
        if is_dead {
            stage.note_movement();
            return Err(killed());
        }
        stage.record(self.place, step);
        Ok(())
    }

    /// See [`Scheduler::after_call`].
    pub fn after_call(&self) {
        let mut stage = self.baton.stage.lock();
        if stage.stopped_at.is_none() {
            stage = self.pass(stage, ThreadStatus::Ready);
            stage.steps += 1;
            stage.steps_after_calls += 1;
        }
    }

    /// A wait in `crate::thread`, until `wake` is called for the address or virtual time reaches
    /// `until`. It may return early. Such a wait cannot return an error, so in a run that has been
    /// stopped it unwinds.
    pub fn wait(&self, address: usize, until: Option<Duration>) {
        let is_stopped = self.baton.stage.lock().stopped_at.is_some();
        unwind_if(is_stopped);
        self.pass(
            self.baton.stage.lock(),
            ThreadStatus::Asleep {
                address,
                until,
                is_nap: false,
            },
        )
        .note_movement();
    }

    pub fn join(&self, other: &Runner) {
        self.wait_for_end_of(other.place);
    }

    fn wait_for_end_of(&self, thread: usize) {
        let mut stage = self.baton.stage.lock();
        while stage.threads[thread].status != ThreadStatus::Finished {
            let status = ThreadStatus::Asleep {
                address: end_of(thread),
                until: None,
                is_nap: false,
            };
            stage = self.pass(stage, status);
        }
    }

    /// Waits for the scope's threads, if any is left.
    pub fn join_scope(&self, scope: usize, step: SchedulingPoint) {
        let any_left = || {
            let stage = self.baton.stage.lock();
            // A scope's threads are younger than the one that joins it.
            let mut younger = stage.live.range(self.place..).copied();
            younger.find(|&place| stage.threads[place].scope == scope)
        };
        if any_left().is_some() {
            self.baton.note(step);
        }
        while let Some(thread) = any_left() {
            self.wait_for_end_of(thread);
        }
    }

    pub fn is_finished(&self) -> bool {
        self.baton.stage.lock().threads[self.place].status == ThreadStatus::Finished
    }
}

fn unwind_if(condition: bool) {
    if condition && !std::thread::panicking() {
        resume_unwind(Box::new("the simulation has been stopped"));
    }
}

impl Drop for Finish {
    fn drop(&mut self) {
        let Runner { baton, place } = &self.0;
        let mut stage = baton.stage.lock();

        stage.note_movement();
        stage.wake(end_of(*place));
        if self.0.pass(stage, ThreadStatus::Finished).is_over() {
            baton.is_over.notify_one();
        }
        set_current(None);
        drop(ManuallyDrop::into_inner(
            ME.replace(ManuallyDrop::new(None)),
        ));
    }
}

impl Scheduler for Baton {
    fn step(&self, step: SchedulingPoint) -> Result<()> {
        let Some(me) = self.runner(&step)? else {
            return Ok(());
        };
        me.step(step)?;
        let fault = self.stage.lock().fault_for(me.place);
        fault.map_or(Ok(()), |fault| Err((fault.error)()))
    }

    fn after_call(&self) {
        if let Some(me) = Runner::current().filter(|me| std::ptr::eq(&*me.baton, self)) {
            me.after_call();
        }
    }

    fn note(&self, step: SchedulingPoint) {
        if let Ok(Some(me)) = self.runner(&step) {
            self.stage.lock().record(me.place, step);
        }
    }

    fn note_death(&self, unit: usize) {
        let mut stage = self.stage.lock();
        if !stage.dead_units.contains(&unit) {
            stage.dead_units.push(unit);
            stage.trace.add(TraceEvent::Death(unit));
        }
    }

    fn elapsed(&self) -> Duration {
        self.stage.lock().now
    }

    fn give_way(&self) {
        if let Ok(Some(me)) = self.runner("a poll") {
            self.stage.lock().give_way(me.place);
        }
    }

    fn sleep(&self, address: usize, at_most: Duration) {
        if let Some(me) = Runner::current() {
            let stage = self.stage.lock();
            let until = Some(stage.now.saturating_add(at_most));
            drop(me.pass(
                stage,
                ThreadStatus::Asleep {
                    address,
                    until,
                    is_nap: true,
                },
            ));
        }
    }

    fn wake(&self, address: usize) {
        self.stage.lock().wake(address);
    }

    fn deliver(&self, from: usize, to: usize, due: Duration, errand: Errand) {
        self.queue(DeliveryLane::Link { from, to }, due, errand);
    }

    fn delays_call(&self) -> bool {
        self.stage.lock().strategy.delays_call()
    }

    fn complete(&self, errand: Errand) {
        let (stage, this) = (self.stage.lock(), self.this.clone());
        let caller = stage.running.map(|place| &stage.threads[place]);
        let call = caller.and_then(|it| it.who.zip(it.last_step.clone()));
        let lane = DeliveryLane::Completion(stage.steps);
        drop(stage);
        let traced = move || {
            if let Some((baton, (who, step))) = this.upgrade().zip(call) {
                baton
                    .stage
                    .lock()
                    .trace
                    .add(TraceEvent::Completion(who, step));
            }
            errand();
        };
        self.queue(lane, Duration::ZERO, Box::new(traced));
    }

    fn writes(&self) -> &Writes {
        &self.writes
    }
}
