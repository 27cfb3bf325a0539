//! The service thread: it drives the engine while the program's own threads compute.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Engine;
use crate::base::error::{Error, Result, error};
use crate::sync::{Bell, Relaxed, SeqCst};

/// After serving a request, the next is likely to follow soon.
const STAY_AWAKE: Duration = Duration::from_micros(300);
/// MPI cannot wake the thread, so a request to a unit that has long been left alone waits up to this long.
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// Where no request can come, or an arrival wakes the thread.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Signals {
    /// Another thread has driven the engine since the service thread last looked.
    attended: AtomicBool,
    asleep_for_long: AtomicBool,
    stop: AtomicBool,
    wake: Bell,
}

impl Signals {
    #[inline]
    pub fn note_driver(&self) {
        if !self.attended.load(Relaxed) {
            self.attended.store(true, Relaxed);
        }
    }

    /// There is work that nobody may be waiting for.
    pub fn note_work(&self) {
        if self.asleep_for_long.load(Relaxed) && self.asleep_for_long.swap(false, Relaxed) {
            self.wake.ring();
        }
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
            while let Err(panic) = catch_unwind(AssertUnwindSafe(|| serve(&shared))) {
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
        self.0.service.stop.store(true, SeqCst);
        self.0.service.wake.ring();
        self.0.bell.ring();
        if let Some(thread) = self.1.take() {
            let _ = thread.join();
        }
    }
}

fn serve(engine: &Engine) {
    let signals = &engine.service;
    let is_rung = engine.transport.rings_bell();
    let gets_requests = !is_rung && engine.site.near.len() < engine.site.nodes.len();
    let mut worked = Instant::now();
    loop {
        let (wakes, rings) = (signals.wake.rings(), engine.bell.rings());
        if signals.stop.load(SeqCst) {
            return;
        }
        let now = Instant::now();
        engine.tick(now);
        // A waiting thread serves faster than this one could, and may need the same core.
        if signals.attended.swap(false, Relaxed) {
            let is_needed_soon = is_rung || gets_requests || engine.has_tasks();
            signals.wake.sleep(wakes, if is_needed_soon { LONGEST_NAP / 4 } else { LONGEST_NAP });
        } else if engine.progress() {
            worked = now;
        } else if !is_rung && now - worked < STAY_AWAKE {
            std::thread::yield_now();
        } else if gets_requests || engine.has_tasks() || engine.transport.is_busy() {
            signals.wake.sleep(wakes, ((now - worked) / 8).min(LONGEST_NAP));
        } else if is_rung {
            engine.bell.sleep(rings, LONGEST_SLEEP);
        } else {
            signals.asleep_for_long.store(true, Relaxed);
            signals.wake.sleep(wakes, LONGEST_SLEEP);
            if !signals.asleep_for_long.swap(false, Relaxed) {
                worked = Instant::now();
            }
        }
    }
}
