//! The service thread: it drives the engine while the program's own threads compute.
//!
//! It often shares their core. If it spun there it would halve their speed, and if it yielded it would lose a whole time
//! slice. A thread that wakes from a timed sleep runs at once. So it naps, briefly while work is recent, and for longer
//! as that recedes. Once its naps are long, it also listens to the doorbell.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::Engine;
use crate::base::error::{Error, Result, error};
use crate::machine::cores;
use crate::sync::bell::Bell;
use crate::sync::clock::Moment;
use crate::sync::{Acquire, AtomicBool, Relaxed, Release, SeqCst, fence};

/// Each nap costs the computing thread a few microseconds.
const SHORTEST_NAP: Duration = Duration::from_micros(70);
/// Beyond this, the thread is woken for work that it is left.
const LONG_NAP: Duration = Duration::from_micros(250);
/// While a waiting thread does the work.
const LONGEST_STAND_BY: Duration = Duration::from_millis(1);
/// The network wakes nobody, so a request to a unit that has long been left alone waits up to this long.
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// Where all that is urgent rings.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Signals {
    /// Since the thread last looked, a request has come or a call has left work behind.
    has_work: AtomicBool,
    sleeps_long: AtomicBool,
    stop: AtomicBool,
    /// Only `stop` rings it.
    nap: Bell,
}

impl Signals {
    #[inline]
    pub fn note_work(&self) {
        // A plain store would hide an earlier thread's work from the thread that takes the flag.
        self.has_work.swap(true, Release);
    }
}

impl Engine {
    /// There is work that no thread of the program may come back to.
    pub fn leave_to_service(&self) {
        self.service.note_work();
        // Pairs with the fence in `arm`: either the thread sees the work, or this sees that it must be woken.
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

    /// The thread's whole life.
    pub(crate) fn serve(&self) {
        let (signals, mut worked_at, mut stand_by) = (&self.service, Moment::default(), SHORTEST_NAP);
        while !signals.stop.load(Relaxed) {
            let now = self.clock.now();
            self.tick(now);
            if signals.has_work.swap(false, Acquire) {
                worked_at = now;
            }
            let nap = ((now - worked_at) / 16).clamp(SHORTEST_NAP, LONGEST_NAP);
            if self.crew.is_on_watch() {
                // A waiting thread serves faster than this one could, and may need the same core.
                stand_by = (stand_by * 2).min(LONGEST_STAND_BY);
                signals.nap.nap(nap.max(stand_by));
                continue;
            }
            stand_by = SHORTEST_NAP;
            if self.site.has_service_core {
                self.poll_or(std::thread::yield_now);
            } else if nap < LONG_NAP && !cfg!(loom) {
                self.poll_or(|| signals.nap.nap(nap));
            } else if self.sleep_long(nap) && self.tasks.any_unfinished() {
                worked_at = now;
            }
        }
    }

    fn poll_or(&self, pause: impl FnOnce()) {
        // Open MPI reports at its next call what it has found in this one.
        if !(self.progress() || self.transport().has_network() && self.progress()) {
            pause();
        } else if self.tasks.any_unfinished() || self.transport().is_busy() {
            self.service.note_work();
        }
    }

    /// Returns whether it found work instead.
    fn sleep_long(&self, nap: Duration) -> bool {
        let (signals, transport) = (&self.service, self.transport());
        signals.sleeps_long.store(true, Relaxed);
        // Any message may be the one that a task waits for.
        let armed = if self.tasks.any_unfinished() {
            transport.doorbell().any.arm()
        } else {
            transport.doorbell().urgent.arm()
        };
        let look =
            || self.try_progress().and_then(|moved| Some(moved || transport.has_network() && self.try_progress()?));
        let moved = look();
        match moved {
            // The thread that is delivering may have missed an arrival.
            None => signals.nap.nap(LONG_NAP),
            Some(false) if !signals.has_work.load(Relaxed) && !signals.stop.load(Relaxed) => {
                armed.sleep(if transport.has_network() || transport.is_busy() { nap } else { LONGEST_SLEEP });
            }
            Some(_) => (),
        }
        signals.sleeps_long.store(false, Relaxed);
        moved == Some(true)
    }
}

pub(super) fn panicked(payload: &(dyn Any + Send)) -> Error {
    error!(Transport, "the runtime panicked while serving other units: {}", crate::base::panics::text(payload))
}

/// Stops the thread on drop.
pub(crate) struct Service(Arc<Engine>, Option<JoinHandle<()>>);

impl Service {
    pub fn start(engine: &Arc<Engine>) -> Result<Self> {
        let shared = engine.clone();
        let serve = move || {
            cores::ask_for_prompt_wake_ups();
            while let Err(panic) = catch_unwind(AssertUnwindSafe(|| shared.serve())) {
                shared.break_down(&panicked(&*panic));
            }
        };
        let thread =
            engine.home.is_none().then(|| std::thread::Builder::new().name("dash-service".into()).spawn(serve));
        let thread = thread.transpose().map_err(|cause| {
            error!(Transport, "cannot start the service thread: {}", crate::memory::ulimit::explain(&cause))
        })?;
        Ok(Service(engine.clone(), thread))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.0.stop_service();
        if let Some(thread) = self.1.take() {
            let _ = thread.join();
        }
    }
}
