//! The service thread: it drives the engine while the program's own threads compute.
//!
//! It often shares their core. If it spun there it would halve their speed, and if it yielded it
//! would lose a whole time slice. A thread that wakes from a timed sleep runs at once. So it naps,
//! for as long as the rhythm of its work says. In a long nap it also listens to the doorbell.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::Engine;
use super::rhythm::Rhythm;
use super::watchdog::TICK;
use crate::base::error::{Error, Result, error};
use crate::sync::bell::Bell;
use crate::sync::{Acquire, AtomicBool, Relaxed, Release, SeqCst, fence};
use crate::sys::census::Presence;
use crate::sys::cores;
use crate::thread::scheduler::baton::Runner;

/// A nap of this length or more is spent on the doorbell, so that `leave_to_service` can end it.
const LONG_NAP: Duration = Duration::from_micros(250);
/// The longest nap while a thread of the program drives the engine instead.
const LONGEST_STAND_BY: Duration = Duration::from_millis(2);
/// The length of a sleep when nothing needs polling, because all urgent work rings the doorbell.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Signals {
    /// How many requests have come, whichever thread took them in.
    requests: std::sync::atomic::AtomicU64,
    /// Set when a call leaves work to the service thread, which clears it.
    has_work: AtomicBool,
    /// The service thread is in `sleep_long`, and must be woken for new work.
    sleeps_long: AtomicBool,
    stop: AtomicBool,
    /// What short naps sleep on. Only `stop_service` rings it.
    nap: Bell,
}

impl Signals {
    /// Only for the thread that holds the driver's lock, as the increment is not atomic.
    #[inline]
    pub fn note_request(&self) {
        self.requests
            .store(self.requests.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    fn note_work(&self) {
        // A plain store would hide an earlier thread's work from the thread that takes the flag.
        self.has_work.swap(true, Release);
    }
}

impl Engine {
    /// Tells the service thread of work, such as a task or an unfinished send, that the caller will
    /// not poll for.
    pub fn leave_to_service(&self) {
        self.service.note_work();
        // Pairs with the fence in `arm`: either the thread sees the work, or this sees that it must
        // be woken.
        fence(SeqCst);
        if self.service.sleeps_long.load(Relaxed) {
            self.transport().doorbell().ring(true);
        }
    }

    pub(crate) fn stop_service(&self) {
        self.service.stop.store(true, Relaxed);
        self.service.nap.ring();
        self.transport().doorbell().ring(true);
    }

    /// The service thread's main loop. It returns after `stop_service`.
    pub(crate) fn serve(&self) {
        let signals = &self.service;
        let mut rhythm = Rhythm::default();
        let mut stand_by = LONG_NAP;
        let (mut tasks_polled, mut requests) = (self.tasks.polls(), 0);
        let mut has_new_requests =
            || std::mem::replace(&mut requests, signals.requests.load(Relaxed)) != requests;
        // This thread runs the program's code too, in asynchronous reductions, so it is no mere
        // bystander.
        let mut presence = self.proves_deadlocks().then(Presence::enter);
        while !signals.stop.load(Relaxed) {
            self.note_fruitless_look(&mut presence);
            self.tick(self.clock.now());
            // Stand by while a thread of the program waits, or has just served requests: it is
            // faster than this one could be on the same core. Never under a scheduler, which must
            // be free to run this thread at any point, nor in a crowd, where naps are too costly.
            let stands_by =
                (has_new_requests() && !self.site.has_service_core) || self.crew.is_on_watch();
            if stands_by && self.scheduler().is_none() && self.site.crowding == 1 {
                signals.nap.nap(stand_by);
                stand_by = (stand_by * 2).min(LONGEST_STAND_BY);
                continue;
            }
            while self.look() == Some(true) && !signals.stop.load(Relaxed) {
                self.tick(self.clock.now());
            }
            let now = self.clock.now();
            let polls = self.tasks.polls();
            let has_run_tasks =
                std::mem::replace(&mut tasks_polled, polls) != polls && self.tasks.any_unfinished();
            if signals.has_work.swap(false, Acquire) | has_new_requests() | has_run_tasks {
                rhythm.note_work(now);
            } else {
                rhythm.note_no_work(now);
            }
            let nap = rhythm.next_nap(now);
            if self.site.has_service_core {
                std::thread::yield_now();
            } else if nap < LONG_NAP && !self.never_spins() {
                signals.nap.nap(nap);
                rhythm.note_nap(nap, self.clock.now() - now);
            } else if self.sleep_long(nap) && has_new_requests() {
                rhythm.note_work(self.clock.now());
            }
            stand_by = LONG_NAP;
        }
    }

    /// Whether anything moved, or `None` if another thread is delivering.
    fn look(&self) -> Option<bool> {
        // Open MPI may report at its next call what it has found in this one.
        let moved =
            self.try_progress()? || self.transport().has_network() && self.try_progress()?;
        if moved && self.transport().is_busy() {
            self.service.note_work();
        }
        Some(moved)
    }

    /// Polls once more, and then sleeps on the doorbell. Returns true, without sleeping, if that
    /// poll found work.
    fn sleep_long(&self, nap: Duration) -> bool {
        let signals = &self.service;
        let transport = self.transport();
        signals.sleeps_long.store(true, Relaxed);
        // Any message may be the one that a task waits for.
        let doorbell = transport.doorbell();
        let armed = if self.tasks.any_unfinished() {
            doorbell.any.arm()
        } else {
            doorbell.urgent.arm()
        };
        let moved = self.try_progress();
        match moved {
            // The thread that is delivering may have missed an arrival.
            None => signals.nap.nap(LONG_NAP),
            Some(false) if !signals.has_work.load(Relaxed) && !signals.stop.load(Relaxed) => {
                let longest = if self.scheduler().is_some() {
                    TICK
                } else {
                    LONGEST_SLEEP
                };
                armed.sleep(if transport.has_network() || transport.is_busy() {
                    nap
                } else {
                    longest * self.site.crowding
                });
            }
            Some(_) => (),
        }
        signals.sleeps_long.store(false, Relaxed);
        moved == Some(true)
    }
}

pub(super) fn panicked(payload: &(dyn Any + Send)) -> Error {
    error!(
        Transport,
        "the runtime panicked while serving other units: {}",
        crate::base::panics::text(payload)
    )
}

/// Stops the thread on drop.
pub(crate) struct ServiceThread(Arc<Engine>, Option<Thread>);

enum Thread {
    Free(JoinHandle<()>),
    Scheduled(Runner),
}

impl ServiceThread {
    pub fn start(engine: &Arc<Engine>) -> Result<Self> {
        let shared = engine.clone();
        let serve = move || {
            while let Err(panic) = catch_unwind(AssertUnwindSafe(|| shared.serve())) {
                shared.break_down(&panicked(&*panic));
            }
        };
        let start = || match Runner::current().filter(|_| engine.scheduler().is_some()) {
            Some(me) => me
                .baton
                .start_service(Box::new(serve))
                .map(Thread::Scheduled),
            None => {
                let promptly = move || {
                    cores::ask_for_prompt_wake_ups();
                    serve();
                };
                std::thread::Builder::new()
                    .name("dash-service".into())
                    .spawn(promptly)
                    .map(Thread::Free)
            }
        };
        let thread = engine.can_start_threads().then(start);
        let thread = thread.transpose().map_err(|cause| {
            error!(
                Transport,
                "cannot start the service thread: {}",
                crate::sys::ulimit::explain(&cause)
            )
        })?;
        Ok(ServiceThread(engine.clone(), thread))
    }
}

impl Drop for ServiceThread {
    fn drop(&mut self) {
        self.0.stop_service();
        match self.1.take() {
            Some(Thread::Free(thread)) => drop(thread.join()),
            Some(Thread::Scheduled(thread)) => Runner::current()
                .into_iter()
                .for_each(|me| me.join(&thread)),
            None => (),
        }
    }
}
