//! The state of a deterministic run, and the choice of what happens next. Nothing here blocks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use super::baton::BatonTurn;
use super::ready::{Actor, ReadyActors};
use super::strategy::{Rank, Strategy};
use super::trace::{Trace, TraceEvent, Who};
use crate::base::error::{Error, error};
use crate::sync::scheduler::{Errand, SchedulingPoint};

/// The time that each choice takes, so that a loop that polls sees another thread's sleep end.
const TURN_TIME: Duration = Duration::from_micros(1);
/// Where time is modelled, choices take none. A thread that has had so many turns without waiting
/// is taken to poll, and sleeps for `TURN_TIME`.
const TURNS_OF_A_POLL: u32 = 1000;
/// A verdict tells of so many threads.
const MOST_LISTED: usize = 64;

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
    /// Only [`Stage::set_status`] changes it.
    pub status: ThreadStatus,
    /// While the thread is ready, `Stage::ready` has the current one.
    pub rank: Rank,
    pub turns_in_a_row: u32,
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
    pub live: BTreeSet<usize>,
    ready: ReadyActors,
    /// The threads that are asleep, by their address and by the end of their sleep.
    sleepers: BTreeSet<(usize, usize)>,
    timers: BTreeSet<(Duration, usize)>,
    /// How many of the timers are the program's, and no naps.
    program_timers: usize,
    strays: usize,
    lanes: BTreeMap<DeliveryLane, VecDeque<Errand>>,
    /// Messages on a modelled network, by their time of arrival and then in the order of sending.
    in_flight: BTreeMap<Duration, Vec<(DeliveryLane, Errand)>>,
    /// Only messages and sleeps take time.
    pub models_time: bool,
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
            live: BTreeSet::new(),
            ready: ReadyActors::default(),
            sleepers: BTreeSet::new(),
            timers: BTreeSet::new(),
            program_timers: 0,
            strays: 0,
            lanes: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            models_time: false,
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

    /// Adds a thread that is ready, and returns its place.
    pub fn add_thread(&mut self, thread: SimulatedThread) -> usize {
        let place = self.threads.len();
        self.ready.add(Actor::Thread(place), thread.rank);
        self.threads.push(thread);
        self.live.insert(place);
        place
    }

    pub fn set_status(&mut self, place: usize, status: ThreadStatus) {
        let thread = &mut self.threads[place];
        match std::mem::replace(&mut thread.status, status) {
            old if old == status => return,
            ThreadStatus::Ready => {
                thread.rank = self
                    .ready
                    .remove(Actor::Thread(place))
                    .expect("it was ready");
            }
            ThreadStatus::Asleep {
                address,
                until,
                is_nap,
            } => {
                self.sleepers.remove(&(address, place));
                if let Some(until) = until {
                    self.timers.remove(&(until, place));
                    self.program_timers -= usize::from(!is_nap);
                }
            }
            ThreadStatus::Astray => self.strays -= 1,
            ThreadStatus::Finished => (),
        }
        match status {
            ThreadStatus::Ready => self.ready.add(Actor::Thread(place), thread.rank),
            ThreadStatus::Asleep {
                address,
                until,
                is_nap,
            } => {
                thread.turns_in_a_row = 0;
                self.sleepers.insert((address, place));
                if let Some(until) = until {
                    self.timers.insert((until, place));
                    self.program_timers += usize::from(!is_nap);
                }
            }
            ThreadStatus::Astray => self.strays += 1,
            ThreadStatus::Finished => _ = self.live.remove(&place),
        }
    }

    /// The thread offers the baton, and could go on.
    pub fn stay_ready(&mut self, place: usize) {
        let turns = &mut self.threads[place].turns_in_a_row;
        *turns = turns.saturating_add(1);
        let status = if self.models_time && *turns > TURNS_OF_A_POLL {
            ThreadStatus::Asleep {
                address: 0,
                until: Some(self.now + TURN_TIME),
                is_nap: false,
            }
        } else {
            ThreadStatus::Ready
        };
        self.set_status(place, status);
    }

    /// The thread polls, and can get no further by itself.
    pub fn give_way(&mut self, place: usize) {
        self.threads[place].turns_in_a_row = TURNS_OF_A_POLL;
        if let Some(mut rank) = self.ready.remove(Actor::Thread(place)) {
            self.strategy.demote(&mut rank);
            self.ready.add(Actor::Thread(place), rank);
        }
    }

    /// Lets `errand` run at some point from the time `due` on.
    pub fn queue(&mut self, lane: DeliveryLane, due: Duration, errand: Errand) {
        if due > self.now {
            return self.in_flight.entry(due).or_default().push((lane, errand));
        }
        let errands = self.lanes.entry(lane).or_default();
        if errands.is_empty() {
            self.ready.add(Actor::Lane(lane), self.strategy.new_rank());
        }
        errands.push_back(errand);
    }

    pub fn wake(&mut self, address: usize) {
        while let Some(&(_, place)) = self
            .sleepers
            .range((address, 0)..=(address, usize::MAX))
            .next()
        {
            self.set_status(place, ThreadStatus::Ready);
        }
    }

    fn wake_all(&mut self) {
        while let Some(&(_, place)) = self.sleepers.first() {
            self.set_status(place, ThreadStatus::Ready);
        }
    }

    /// Ends the sleeps, and lands the messages, whose time has come.
    fn release_due(&mut self) {
        while let Some(&(until, place)) = self.timers.first()
            && until <= self.now
        {
            self.set_status(place, ThreadStatus::Ready);
        }
        while let Some(first) = self.in_flight.first_entry()
            && *first.key() <= self.now
        {
            for (lane, errand) in first.remove() {
                self.queue(lane, Duration::ZERO, errand);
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
            self.wake_all();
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
            if !self.models_time {
                self.now = self.now.saturating_add(TURN_TIME);
            }
            self.turns += 1;
            self.release_due();
            match self.ready.pick(&mut self.strategy, self.steps) {
                Some(Actor::Thread(thread)) => return Next::Thread(thread),
                Some(Actor::Lane(lane)) => return Next::Errand(self.take_errand(lane)),
                None if self.pass_time() => (),
                None => return Next::Nobody,
            }
        }
    }

    fn take_errand(&mut self, lane: DeliveryLane) -> Errand {
        self.steps += 1;
        let errands = self.lanes.get_mut(&lane).expect("it was picked");
        let errand = errands.pop_front().expect("an empty lane is removed");
        if errands.is_empty() {
            self.lanes.remove(&lane);
            self.ready.remove(Actor::Lane(lane));
        }
        errand
    }

    /// Called when nothing is ready: jumps to the next timer, or stops the run as deadlocked.
    /// Returns false if there is nothing left to choose.
    fn pass_time(&mut self) -> bool {
        if self.live.is_empty() && self.in_flight.is_empty()
            || self.awaits_strays && self.strays > 0
        {
            return false;
        }
        let will_move = self.program_timers > 0 || !self.in_flight.is_empty();
        let timer = self.timers.first().map(|&(until, _)| until);
        let arrival = self.in_flight.keys().next().copied();
        match timer.into_iter().chain(arrival).min() {
            Some(next) if will_move || next - self.moved_at <= self.longest_quiet => {
                self.now = next;
                // A slow link is no standstill.
                if arrival == Some(next) {
                    self.moved_at = next;
                }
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
            .take(MOST_LISTED)
        {
            let _ = write!(text, "\n  {who} {verb} {step}");
        }
        if let Some((who, panic)) = &self.first_panic {
            let _ = write!(text, "\n  {who} had panicked: {panic}");
        }
        text
    }
}
