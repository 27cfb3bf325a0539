//! The simulation in which a mutex or a channel was made.

use std::sync::{Arc, Weak};

use crate::sync::scheduler::{Scheduler, SchedulingPoint};
use crate::thread::scheduler::baton::{Baton, Runner};

#[derive(Clone)]
pub(super) struct Birthplace(Weak<Baton>);

impl Birthplace {
    pub fn here() -> Self {
        Birthplace(Runner::current().map_or_else(Weak::new, |me| Arc::downgrade(&me.baton)))
    }

    /// Begins a call, before and after which the scheduler may switch threads, if this thread is in
    /// a simulation. If the mutex or channel was made in a running simulation that does not know
    /// this thread, that simulation fails.
    pub fn call(&self, step: SchedulingPoint) -> CallGuard {
        self.0.upgrade().inspect(|baton| drop(baton.runner(&step)));
        CallGuard(Runner::current().inspect(|me| drop(me.step(step))))
    }
}

/// A call under way, with its thread's part in a simulation. The call ends when this is dropped.
#[must_use]
pub(super) struct CallGuard(pub Option<Runner>);

impl Drop for CallGuard {
    fn drop(&mut self) {
        if let Some(me) = &self.0 {
            me.after_call();
        }
    }
}

/// When dropped, wakes the threads of this one's simulation that wait on the address, and lets them
/// run. As a struct's last field, it follows the drop of the lock or sender that they wait for.
pub(super) struct WakeOnDrop(pub usize);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        if let Some(me) = Runner::current() {
            me.baton.wake(self.0);
            me.after_call();
        }
    }
}
