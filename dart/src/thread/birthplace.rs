//! The simulation in which a mutex or a channel was made.

use std::sync::{Arc, Weak};

use crate::scheduler::baton::{Baton, Runner};
use crate::sync::scheduler::{Scheduler, Step};

#[derive(Clone)]
pub(super) struct Birthplace(Weak<Baton>);

impl Birthplace {
    pub fn here() -> Self {
        Birthplace(Runner::current().map_or_else(Weak::new, |me| Arc::downgrade(&me.baton)))
    }

    /// Lets the scheduler switch threads, if this thread is in a simulation. If the mutex or channel was made in a
    /// running simulation that does not know this thread, that simulation fails.
    pub fn step(&self, step: Step) -> Option<Runner> {
        self.0.upgrade().inspect(|baton| drop(baton.runner(&step)));
        Runner::current().inspect(|me| drop(me.step(step)))
    }
}

/// Wakes the threads of this one's simulation that wait on the address.
pub(super) fn wake(address: usize) {
    Runner::current().inspect(|me| me.baton.wake(address));
}
