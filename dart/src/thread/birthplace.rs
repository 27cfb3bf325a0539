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

    /// Makes a step, if this thread is in a simulation. If it should be and is not, that simulation fails.
    pub fn step(&self, step: Step) -> Option<Runner> {
        self.0.upgrade().inspect(|baton| drop(baton.runner(&step)));
        Runner::current().inspect(|me| drop(me.step(step)))
    }
}

/// Wakes the threads of this one's simulation that wait on the address.
pub(super) fn wake(address: usize) {
    Runner::current().inspect(|me| me.baton.wake(address));
}
