//! The state of a deterministic run, and the choice of what happens next. Nothing here blocks.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use super::baton::BatonTurn;
use super::strategy::{Rank, Strategy};
use super::trace::{Trace, TraceEvent, Who};
use crate::base::error::{Error, error};
use crate::sync::scheduler::{Errand, SchedulingPoint};

/// The time that each choice takes, so that a loop that polls sees another thread's sleep end.
const TURN_TIME: Duration = Duration::from_micros(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ThreadStatus {
    Ready,
    Asleep {
        address: usize,
        until: Option<Duration>,
        /// A timed sleep of the runtime, not of the program. Its expiry is no progress, so it
        /// cannot hide a deadlock.
        is_nap: bool,
    },
    /// The thread blocks or spins outside the scheduler, so the supervisor has taken the baton from
    /// it.
    Astray,
    Finished,
}

pub(super) struct SimulatedThread {
    /// `None` for a service thread.
    pub who: Option<Who>,
    /// The address of the `thread::Scope` that spawned this thread, or 0.
    pub scope: usize,
    pub status: ThreadStatus,
    pub rank: Rank,
    pub turn: Arc<BatonTurn>,
    pub last_step: Option<SchedulingPoint>,
    pub system_id: u32,
}

/// A queue of errands that run in order: the messages from one unit to another, or an asynchronous
/// call's effect.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DeliveryLane {
    Link { from: usize, to: usize },
    Completion(u64),
}

/// A call that is to fail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub unit: usize,
    /// How many of the unit's calls come first.
    pub after_calls: u64,
    pub error: fn() -> Error,
}

#[derive(Clone, Copy)]
enum Actor {
    Thread(usize),
    Lane(DeliveryLane),
}

pub(super) enum Next {
    Thread(usize),
    Errand(Errand),
    Nobody,
}

pub(super) struct Stage {
    pub strategy: Strategy,
    step_limit: u64,
    /// If all threads wait and the program has made no step for this long, no timer of the runtime
    /// will end a wait, so the run is deadlocked.
    pub longest_quiet: Duration,
    pub threads: Vec<SimulatedThread>,
    /// The places in `threads` of those that have not finished.
    pub live: Vec<usize>,
    lanes: BTreeMap<DeliveryLane, (Rank, VecDeque<Errand>)>,
    /// Errands that run as soon as `steps` reaches their number, such as a unit's death.
    pub appointments: Vec<(u64, Errand)>,
    pub faults: Vec<Fault>,
    /// The thread with the baton.
    pub running: Option<usize>,
    /// Counts the program's calls and the errands.
    pub steps: u64,
    /// Those of the steps that follow a call. They do not count towards the limit.
    pub steps_after_calls: u64,
    pub turns: u64,
    pub now: Duration,
    moved_at: Duration,
    pub dead_units: Vec<usize>,
    pub trace: Trace,
    /// An error that the scheduler itself found, such as a deadlock. It is returned in place of the
    /// program's results.
    pub verdict: Option<Error>,
    /// Makes every call on every unit fail with the verdict.
    pub break_down: Option<Box<dyn FnOnce(Error) + Send>>,
    /// The step at which `stop` scheduled `break_down`.
    pub stopped_at: Option<u64>,
    /// While set, virtual time does not jump as long as a thread is `Astray`, since that thread may
    /// come back.
    pub awaits_strays: bool,
    pub first_panic: Option<(Who, String)>,
}

impl Stage {
    pub fn new(strategy: Strategy, step_limit: u64) -> Self {
        Stage {
            strategy,
            step_limit,
            longest_quiet: Duration::ZERO,
            threads: Vec::new(),
            live: Vec::new(),
            lanes: BTreeMap::new(),
            appointments: Vec::new(),
            faults: Vec::new(),
            running: None,
            steps: 0,
            steps_after_calls: 0,
            turns: 0,
            now: Duration::ZERO,
            moved_at: Duration::ZERO,
            dead_units: Vec::new(),
            trace: Trace::default(),
            verdict: None,
            break_down: None,
            stopped_at: None,
            awaits_strays: true,
            first_panic: None,
        }
    }

    pub fn live_threads(&self) -> impl Iterator<Item = &SimulatedThread> {
        self.live.iter().map(|&thread| &self.threads[thread])
    }

    pub fn is_over(&self) -> bool {
        self.live.is_empty() && self.running.is_none()
    }

    pub fn queue(&mut self, lane: DeliveryLane, errand: Errand) {
        self.lanes
            .entry(lane)
            .or_insert_with(|| (self.strategy.new_rank(), VecDeque::new()))
            .1
            .push_back(errand);
    }

    pub fn wake_if(&mut self, test: impl Fn(usize, Option<Duration>) -> bool) {
        for &thread in &self.live {
            let status = &mut self.threads[thread].status;
            if matches!(*status, ThreadStatus::Asleep { address, until, .. } if test(address, until))
            {
                *status = ThreadStatus::Ready;
            }
        }
    }

    /// A thread of the program goes on with a call.
    pub fn record(&mut self, thread: usize, step: SchedulingPoint) {
        self.note_movement();
        self.threads[thread].last_step = Some(step.clone());
        if let Some(who) = self.threads[thread].who {
            self.trace.add(TraceEvent::Call(who, step));
        }
    }

    /// Counts a call of `thread`, and returns the fault that strikes it.
    pub fn fault_for(&mut self, thread: usize) -> Option<Fault> {
        let unit = self.threads[thread].who?.unit;
        let due = self
            .faults
            .iter()
            .position(|fault| fault.unit == unit && fault.after_calls == 0);
        let due = due.map(|place| self.faults.remove(place));
        for fault in self.faults.iter_mut().filter(|fault| fault.unit == unit) {
            fault.after_calls = fault.after_calls.saturating_sub(1);
        }
        due
    }

    pub fn note_movement(&mut self) {
        (self.steps, self.moved_at) = (self.steps + 1, self.now);
    }

    /// Records `verdict` unless there is one already, and returns the one that stands.
    pub fn object(&mut self, verdict: Error) -> Error {
        self.trace.close();
        self.verdict.get_or_insert(verdict).clone()
    }

    /// Records the verdict, makes all calls fail with it, and wakes every thread.
    pub fn stop(&mut self, verdict: Error) {
        let verdict = self.object(verdict);
        if let Some(break_down) = self.break_down.take() {
            self.appointments = vec![(0, Box::new(move || break_down(verdict)))];
            (self.stopped_at, self.moved_at) = (Some(self.steps), self.now);
            self.wake_if(|_, _| true);
        }
    }

    pub fn choose(&mut self) -> Next {
        loop {
            if self.steps - self.steps_after_calls > self.step_limit && self.stopped_at.is_none() {
                self.stop(self.endless());
            }
            if let Some(place) = self
                .appointments
                .iter()
                .position(|(step, _)| *step <= self.steps)
            {
                return Next::Errand(self.appointments.remove(place).1);
            }
            let now = self.now.saturating_add(TURN_TIME);
            (self.now, self.turns) = (now, self.turns + 1);
            self.wake_if(|_, until| until.is_some_and(|until| until <= now));
            match self.pick() {
                Some(Actor::Thread(thread)) => return Next::Thread(thread),
                Some(Actor::Lane(lane)) => return Next::Errand(self.take_errand(lane)),
                None if self.pass_time() => (),
                None => return Next::Nobody,
            }
        }
    }

    fn pick(&mut self) -> Option<Actor> {
        let first_live = self.live.first().copied().unwrap_or(self.threads.len());
        let mut rest = self.threads[first_live..].iter_mut();
        let mut next = first_live;
        let threads = self.live.iter().filter_map(|&place| {
            let thread = rest.nth(place - std::mem::replace(&mut next, place + 1))?;
            (thread.status == ThreadStatus::Ready)
                .then_some((Actor::Thread(place), &mut thread.rank))
        });
        let lanes = self
            .lanes
            .iter_mut()
            .map(|(lane, (rank, _))| (Actor::Lane(*lane), rank));
        self.strategy.pick(
            self.steps,
            &mut threads
                .chain(lanes)
                .collect::<smallvec::SmallVec<[_; 16]>>(),
        )
    }

    fn take_errand(&mut self, lane: DeliveryLane) -> Errand {
        self.steps += 1;
        let (_, errands) = self.lanes.get_mut(&lane).expect("it was picked");
        let errand = errands.pop_front().expect("an empty lane is removed");
        if errands.is_empty() {
            self.lanes.remove(&lane);
        }
        errand
    }

    /// Called when nothing is ready: jumps to the next timer, or stops the run as deadlocked.
    /// Returns false if there is nothing left to choose.
    fn pass_time(&mut self) -> bool {
        if self.live.is_empty()
            || self.awaits_strays
                && self
                    .live_threads()
                    .any(|it| it.status == ThreadStatus::Astray)
        {
            return false;
        }
        let timers = || {
            self.live_threads()
                .filter_map(|thread| match thread.status {
                    ThreadStatus::Asleep { until, is_nap, .. } => Some((until?, is_nap)),
                    _ => None,
                })
        };
        let will_move = timers().any(|(_, is_nap)| !is_nap);
        match timers().map(|(until, _)| until).min() {
            Some(next) if will_move || next - self.moved_at <= self.longest_quiet => {
                self.now = next
            }
            _ if self.stopped_at.is_some() => return false,
            _ => self.stop(self.deadlock()),
        }
        true
    }

    fn deadlock(&self) -> Error {
        error!(
            Timeout,
            "deadlock: every thread waits, and nothing is on its way.{}\nLook for a mistyped ID, \
             calls in opposite orders on one thread, or a write that nobody makes.",
            self.whereabouts("waits in")
        )
    }

    fn endless(&self) -> Error {
        error!(
            Timeout,
            "the run has not ended after {} steps.{}\nLook for a loop that polls for ever. If the \
             program just needs more, raise `Simulation::step_limit`.",
            self.step_limit,
            self.whereabouts("was last in")
        )
    }

    fn whereabouts(&self, verb: &str) -> String {
        let mut text = String::new();
        for (who, step) in self
            .live_threads()
            .filter_map(|thread| thread.who.zip(thread.last_step.as_ref()))
        {
            let _ = write!(text, "\n  {who} {verb} {step}");
        }
        if let Some((who, panic)) = &self.first_panic {
            let _ = write!(text, "\n  {who} had panicked: {panic}");
        }
        text
    }
}
