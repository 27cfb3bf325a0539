//! The waker of a thread that blocks.

use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use crate::sync::bell::Bell;
use crate::sync::{Acquire, AtomicBool, Relaxed, Release};
use crate::transport::Transport;

pub(crate) struct Parker {
    woken: AtomicBool,
    bell: Bell,
    /// The thread sleeps on its unit's doorbell, and not on `bell`.
    is_at_door: AtomicBool,
    transport: Arc<dyn Transport>,
}

impl Parker {
    pub fn new(transport: Arc<dyn Transport>) -> Arc<Self> {
        Arc::new(Parker {
            woken: AtomicBool::new(false),
            bell: Bell::default(),
            is_at_door: AtomicBool::new(false),
            transport,
        })
    }

    /// Forgets earlier wake-ups. Call it before each poll: any later wake-up then ends or prevents
    /// the next sleep.
    pub fn reset(&self) {
        self.woken.swap(false, Acquire);
    }

    /// Sleeps until this thread is woken.
    pub fn park(&self, at_most: Duration) {
        let armed = self.bell.arm();
        if !self.woken.load(Relaxed) {
            armed.sleep(at_most);
        }
    }

    /// Sleeps until this thread is woken or a message arrives. `last_look` returns how long, or
    /// `None` if it found work.
    pub fn watch_door(&self, last_look: impl FnOnce() -> Option<Duration>) {
        self.is_at_door.store(true, Relaxed);
        let armed = self.transport.doorbell().any.arm();
        if let Some(at_most) = last_look().filter(|_| !self.woken.load(Relaxed)) {
            armed.sleep(at_most);
        }
        self.is_at_door.store(false, Relaxed);
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.woken.swap(true, Release);
        // The ring's fence also orders the two flags against the sleeper's `arm`.
        self.bell.ring();
        if self.is_at_door.load(Relaxed) {
            self.transport.doorbell().any.ring();
        }
    }
}
